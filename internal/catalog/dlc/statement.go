package dlc

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/metastore"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// Spark fills in ${variables} even between quotes, and DLC cuts a text at semicolons. So a statement holds only
// plain names, and its strings have every other character escaped.
var (
	plainName = regexp.MustCompile(`^\w+$`)
	plainText = regexp.MustCompile(`^[\w.,:/@=() -]$`)
)

func quoteNames(names ...string) (string, error) {
	for _, name := range names {
		if !plainName.MatchString(name) {
			return "", fault.Refuse("DLC's SQL takes only letters, digits and _ in a name, which rules out %q: choose another", name)
		}
	}
	return "`" + strings.Join(names, "`.`") + "`", nil
}

func quoteText(text string) string {
	var quoted strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		char := string(rune(unit))
		if plainText.MatchString(char) {
			quoted.WriteString(char)
		} else {
			fmt.Fprintf(&quoted, `\u%04X`, unit)
		}
	}
	return "'" + quoted.String() + "'"
}

// quoteField gives a field whose name is not plain another, which lasts until the table is finished.
func quoteField(f iceberg.NestedField) string {
	if !plainName.MatchString(f.Name) {
		return fmt.Sprintf("`dlc_connect_field_%d`", f.ID)
	}
	return "`" + f.Name + "`"
}

func createDatabaseSQL(name string) (string, error) {
	quoted, err := quoteNames(name)
	return "CREATE DATABASE IF NOT EXISTS " + quoted, err
}

// createTableSQL comes as near to a definition as Spark's SQL can. Without a location the table is native.
func createTableSQL(catalog string, name lake.Name, def lake.Definition, location string) (string, error) {
	quoted, err := quoteNames(catalog, name.Namespace, name.Table)
	if err != nil {
		return "", err
	}
	clauses := []string{fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s)", quoted, sqlFields(def.Schema.Fields(), " "))}
	if location != "" {
		clauses = append(clauses, "USING iceberg")
	}
	if partitions := sqlPartitions(def); partitions != "" {
		clauses = append(clauses, "PARTITIONED BY ("+partitions+")")
	}
	if location != "" {
		clauses = append(clauses, "LOCATION "+quoteText(location))
	}
	clauses = append(clauses, "TBLPROPERTIES ("+sqlProperties(def.Properties)+")")
	return strings.Join(clauses, "\n"), nil
}

func sqlFields(all []iceberg.NestedField, separator string) string {
	spelled := make([]string, len(all))
	for i, f := range all {
		spelled[i] = quoteField(f) + separator + sqlType(f.Type)
	}
	return strings.Join(spelled, ", ")
}

func sqlType(t iceberg.Type) string {
	switch t := t.(type) {
	case *iceberg.ListType:
		return "array<" + sqlType(t.Element) + ">"
	case *iceberg.MapType:
		return "map<" + sqlType(t.KeyType) + ", " + sqlType(t.ValueType) + ">"
	case *iceberg.StructType:
		return "struct<" + sqlFields(t.FieldList, ": ") + ">"
	}
	return metastore.HiveType(t)
}

func sqlPartitions(def lake.Definition) string {
	var spelled []string
	for _, partition := range def.Spec.Fields() {
		i := slices.IndexFunc(def.Schema.Fields(), func(f iceberg.NestedField) bool { return f.ID == partition.SourceID() })
		if i < 0 { // A nested source waits until the table is finished.
			continue
		}
		column := quoteField(def.Schema.Field(i))
		switch t := partition.Transform.(type) {
		case iceberg.IdentityTransform:
			spelled = append(spelled, column)
		case iceberg.BucketTransform:
			spelled = append(spelled, fmt.Sprintf("bucket(%d, %s)", t.NumBuckets, column))
		case iceberg.TruncateTransform:
			spelled = append(spelled, fmt.Sprintf("truncate(%d, %s)", t.Width, column))
		case iceberg.YearTransform, iceberg.MonthTransform, iceberg.DayTransform, iceberg.HourTransform:
			spelled = append(spelled, fmt.Sprintf("%ss(%s)", t, column))
		}
	}
	return strings.Join(spelled, ", ")
}

// declared matches the properties that DLC may act on as it creates a table. The rest wait until the table is
// finished: Spark reserves some, and refuses others that name a column which quoteField has renamed.
var declared = regexp.MustCompile(`^(format-version$|write\.upsert\.enabled$|dlc\.|smart-optimizer\.)`)

func sqlProperties(properties iceberg.Properties) string {
	spelled := []string{quoteText(unfinished) + "=" + quoteText(unfinishedVersion)}
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		if declared.MatchString(key) {
			spelled = append(spelled, quoteText(key)+"="+quoteText(properties[key]))
		}
	}
	return strings.Join(spelled, ", ")
}
