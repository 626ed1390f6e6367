package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
)

// PartitionField is an entry of `partition_by`.
type PartitionField struct {
	Column    string
	Transform iceberg.Transform
}

var transformCall = regexp.MustCompile(`^(\w+)\s*\((.*)\)$`)

var simpleTransforms = map[string]iceberg.Transform{
	"identity": iceberg.IdentityTransform{}, "void": iceberg.VoidTransform{},
	"year": iceberg.YearTransform{}, "month": iceberg.MonthTransform{}, "day": iceberg.DayTransform{}, "hour": iceberg.HourTransform{},
}

// ParsePartitionField reads a column's name, or a transform as Spark's SQL spells it.
func ParsePartitionField(text string) (PartitionField, error) {
	bare := func(name string) string { return strings.Trim(strings.TrimSpace(name), "`") }
	text = strings.TrimSpace(text)
	call := transformCall.FindStringSubmatch(text)
	if call == nil && text != "" && (text[0] == '`' || !strings.ContainsAny(text, "()")) {
		return PartitionField{Column: bare(text), Transform: iceberg.IdentityTransform{}}, nil
	}
	if call != nil {
		name := strings.TrimSuffix(strings.ToLower(call[1]), "s")
		if t := simpleTransforms[name]; t != nil && bare(call[2]) != "" {
			return PartitionField{Column: bare(call[2]), Transform: t}, nil
		}
		size, source, _ := strings.Cut(call[2], ",")
		if _, err := strconv.Atoi(bare(size)); err != nil {
			size, source = source, size
		}
		n, err := strconv.ParseInt(bare(size), 10, 32)
		switch {
		case err != nil || n < 1 || bare(source) == "":
		case name == "bucket":
			return PartitionField{Column: bare(source), Transform: iceberg.BucketTransform{NumBuckets: int(n)}}, nil
		case name == "truncate":
			return PartitionField{Column: bare(source), Transform: iceberg.TruncateTransform{Width: int(n)}}, nil
		}
	}
	return PartitionField{}, fmt.Errorf("partition_by: %q is not a column's name, year(c), month(c), day(c), hour(c), bucket(n, c) or "+
		"truncate(n, c) with n at least 1; within [ ], put an entry that has a comma in quotes", text)
}

// String spells the field as `partition_by` takes it.
func (p PartitionField) String() string {
	switch transform := p.Transform.(type) {
	case iceberg.IdentityTransform:
		return p.Column
	case iceberg.BucketTransform:
		return fmt.Sprintf("bucket(%d, %s)", transform.NumBuckets, p.Column)
	case iceberg.TruncateTransform:
		return fmt.Sprintf("truncate(%d, %s)", transform.Width, p.Column)
	}
	return fmt.Sprintf("%s(%s)", p.Transform, p.Column)
}

// ByTime reports whether the field is a year, month, day or hour.
func (p PartitionField) ByTime() bool {
	_, ok := p.Transform.(iceberg.TimeTransform)
	return ok
}
