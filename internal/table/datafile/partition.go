package datafile

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// Partition is one partition under one spec.
type Partition struct {
	SpecID int
	// Values holds the transformed values by partition field id.
	Values map[int]any
	// Key is equal for two partitions exactly when they are the same.
	Key string
	// Void says that the spec has only fields that are always null, as format version 1 leaves in place of dropped ones.
	Void bool
}

// NewPartition returns the partition that has the given values.
func NewPartition(specID int, values map[int]any) Partition {
	key := strconv.AppendInt(nil, int64(specID), 10)
	for _, id := range slices.Sorted(maps.Keys(values)) {
		if value := vector.Plain(values[id]); value != nil {
			key = fmt.Appendf(key, "/%d=%#v", id, value)
		}
	}
	if len(values) == 0 {
		values = nil
	}
	return Partition{SpecID: specID, Values: values, Key: string(key)}
}

// Global reports whether the spec is unpartitioned, so that an equality delete in it reaches every partition.
func (p Partition) Global() bool { return len(p.Values) == 0 || p.Void }

// Rows is some of a batch's rows, in the order in which they are written.
type Rows struct {
	Batch *vector.Vector
	Index []int32
	// onePath says that the rows are position deletes, and that their column of paths holds one value for them all.
	onePath bool
}

// within maps up to blockRows row indexes to indexes in a column's vector. They differ only for the shared path of position deletes.
func (r Rows) within(l *leaf, index []int32) []int32 {
	if r.onePath && l.field.ID == PositionColumns[0].ID {
		return allFirst[:len(index)]
	}
	return index
}

var allFirst [blockRows]int32

// Group is the rows that belong to one partition.
type Group struct {
	Partition Partition
	Rows      []Rows
}

// Count returns the number of rows.
func (g *Group) Count() (n int) {
	for _, rows := range g.Rows {
		n += len(rows.Index)
	}
	return n
}

// Split sorts rows into their partitions, keeping their order. Each batch must hold the spec's source columns.
func Split(spec iceberg.PartitionSpec, all []Rows) []*Group {
	var groups []*Group
	var key []byte
	byKey := map[string]*Group{}
	for _, rows := range all {
		sources := sourcesOf(spec, rows.Batch)
		if len(sources) == 0 && len(rows.Index) > 0 {
			if groups == nil {
				groups = []*Group{{Partition: NewPartition(spec.ID(), nil)}}
			}
			groups[0].Rows = append(groups[0].Rows, rows)
			continue
		}
		for _, row := range rows.Index {
			key = key[:0]
			for _, source := range sources {
				key = source.appendKey(key, int(row))
			}
			group := byKey[string(key)]
			if group == nil {
				group = &Group{Partition: partitionOf(spec.ID(), sources, int(row))}
				byKey[string(key)] = group
				groups = append(groups, group)
			}
			if n := len(group.Rows); n == 0 || group.Rows[n-1].Batch != rows.Batch {
				group.Rows = append(group.Rows, Rows{Batch: rows.Batch})
			}
			last := &group.Rows[len(group.Rows)-1]
			last.Index = append(last.Index, row)
		}
	}
	return groups
}

// source is a partition field with the column that feeds it, which is nil for a field that is always null.
type source struct {
	field    iceberg.PartitionField
	values   *vector.Vector
	identity bool
}

func sourcesOf(spec iceberg.PartitionSpec, batch *vector.Vector) []source {
	var sources []source
	for _, field := range spec.Fields() {
		s := source{field: field, identity: field.Transform.Equals(iceberg.IdentityTransform{})}
		if !field.Transform.Equals(iceberg.VoidTransform{}) {
			s.values = batch.Column(field.SourceID())
		}
		sources = append(sources, s)
	}
	return sources
}

func (s source) value(row int) any {
	if s.values == nil || s.values.IsNull(row) {
		return nil
	}
	result := s.field.Transform.Apply(iceberg.Optional[iceberg.Literal]{Val: s.values.Literal(row), Valid: true})
	if !result.Valid {
		return nil
	}
	return result.Val.Any()
}

func (s source) appendKey(key []byte, row int) []byte {
	if s.identity && s.values != nil {
		return s.values.AppendKey(key, row)
	}
	switch value := vector.Plain(s.value(row)).(type) {
	case nil:
		return append(key, 0)
	case int64:
		return binary.AppendVarint(append(key, 1), value)
	case string:
		return append(binary.AppendUvarint(key, uint64(len(value))+1), value...)
	default:
		return fmt.Appendf(key, "\x01%v\x00", value)
	}
}

func partitionOf(specID int, sources []source, row int) Partition {
	values := make(map[int]any, len(sources))
	for _, s := range sources {
		values[s.field.FieldID] = s.value(row)
	}
	return NewPartition(specID, values)
}

// directory names a partition's folder. Engines take partition values from manifests and never from the
// path, so it is only a hint for people, cut down to characters that nothing decodes.
func directory(spec iceberg.PartitionSpec, schema *iceberg.Schema, p Partition) []string {
	const maxLength = 48
	plain := func(text string) string {
		text = strings.Map(func(r rune) rune {
			if isASCIIWord(r) || r == '-' {
				return r
			}
			return '_'
		}, text)
		return text[:min(len(text), maxLength)]
	}
	var names []string
	for _, field := range spec.Fields() {
		from, _ := schema.FindTypeByID(field.SourceID())
		text := "null"
		if value := p.Values[field.FieldID]; value != nil && from != nil {
			text = field.Transform.ToHumanStrType(field.Transform.ResultType(from), value)
		}
		names = append(names, plain(field.Name)+"="+plain(text))
	}
	return names
}
