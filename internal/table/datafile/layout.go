package datafile

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// leaf is one Parquet column.
type leaf struct {
	field iceberg.NestedField
	// name is the Iceberg path, by which table properties name the column.
	name string
	// fieldIDs holds the field ids from the top-level column down to this one.
	fieldIDs []int
	repeated bool

	column *schema.Column
	// length is the size in bytes of a decimal.
	length int
	// bloom and metricsMode are what the table's properties ask for.
	bloom       bool
	metricsMode int
}

// appendBare adds a value as Parquet's statistics and Bloom filters take it: plain, but with no length before it.
func (l *leaf) appendBare(dst []byte, v *vector.Vector, i int) []byte {
	if l.column.PhysicalType() == parquet.Types.ByteArray {
		return append(dst, v.Bytes(i)...)
	}
	return v.AppendPlain(dst, []int32{int32(i)}, l.length)
}

// vectors returns the vectors from the top-level column down to the leaf.
func (l *leaf) vectors(batch *vector.Vector) []*vector.Vector {
	path := make([]*vector.Vector, len(l.fieldIDs))
	for depth, id := range l.fieldIDs {
		children := batch.Stored().Children
		batch = children[slices.IndexFunc(children, func(v *vector.Vector) bool { return v.Field.ID == id })]
		path[depth] = batch
	}
	return path
}

// layout is the Parquet schema of a list of columns, as Iceberg's specification maps them.
type layout struct {
	schema *schema.Schema
	leaves []*leaf
}

func newLayout(columns []iceberg.NestedField, properties iceberg.Properties) (*layout, error) {
	l := &layout{}
	nodes, err := l.nodes(columns, leaf{})
	if err != nil {
		return nil, err
	}
	root, err := schema.NewGroupNode("table", parquet.Repetitions.Required, nodes, -1)
	if err != nil {
		return nil, err
	}
	l.schema = schema.NewSchema(root)
	for i, at := range l.leaves {
		at.column = l.schema.Column(i)
		at.metricsMode = metricsMode(at, i, properties)
		physical := at.column.PhysicalType()
		at.bloom = physical != parquet.Types.Boolean && properties.GetBool("write.parquet.bloom-filter-enabled.column."+at.name, false)
		at.length = physical.ByteSize()
		if physical == parquet.Types.FixedLenByteArray {
			at.length = at.column.TypeLength()
		}
	}
	return l, nil
}

func (l *layout) nodes(fields []iceberg.NestedField, parent leaf) (schema.FieldList, error) {
	var nodes schema.FieldList
	taken := map[string]bool{}
	for _, field := range fields {
		name := AvroName(field.Name, unicode.IsLetter)
		for taken[name] {
			name += "_"
		}
		taken[name] = true
		node, err := l.node(name, leaf{
			field: field, name: strings.TrimPrefix(parent.name+"."+field.Name, "."),
			fieldIDs: append(slices.Clip(parent.fieldIDs), field.ID), repeated: parent.repeated,
		})
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

func (l *layout) node(name string, at leaf) (schema.Node, error) {
	id, repetition := int32(at.field.ID), parquet.Repetitions.Optional
	if at.field.Required {
		repetition = parquet.Repetitions.Required
	}
	nested, ok := at.field.Type.(iceberg.NestedType)
	if !ok {
		l.leaves = append(l.leaves, &at)
		logical, physical, length := primitive(at.field.Type)
		return schema.NewPrimitiveNodeLogical(name, repetition, logical, physical, length, id)
	}
	kind := vector.KindOf(nested)
	at.repeated = at.repeated || kind != vector.Struct
	children, err := l.nodes(nested.Fields(), at)
	if err != nil {
		return nil, err
	}
	if kind == vector.Struct {
		return schema.NewGroupNode(name, repetition, children, id)
	}
	entryName, logical := "list", schema.NewListLogicalType()
	if kind == vector.Map {
		entryName, logical = "key_value", schema.MapLogicalType{}
	}
	entries, err := schema.NewGroupNode(entryName, parquet.Repetitions.Repeated, children, -1)
	if err != nil {
		return nil, err
	}
	return schema.NewGroupNodeLogical(name, repetition, schema.FieldList{entries}, logical, id)
}

// parquetTypes maps the primitive kinds that need no length.
var parquetTypes = map[vector.Kind]struct {
	logical  schema.LogicalType
	physical parquet.Type
}{
	vector.Bool:        {schema.NoLogicalType{}, parquet.Types.Boolean},
	vector.Int:         {schema.NoLogicalType{}, parquet.Types.Int32},
	vector.Long:        {schema.NoLogicalType{}, parquet.Types.Int64},
	vector.Float:       {schema.NoLogicalType{}, parquet.Types.Float},
	vector.Double:      {schema.NoLogicalType{}, parquet.Types.Double},
	vector.Date:        {schema.DateLogicalType{}, parquet.Types.Int32},
	vector.Time:        {schema.NewTimeLogicalType(false, schema.TimeUnitMicros), parquet.Types.Int64},
	vector.Timestamp:   {schema.NewTimestampLogicalType(false, schema.TimeUnitMicros), parquet.Types.Int64},
	vector.TimestampTz: {schema.NewTimestampLogicalType(true, schema.TimeUnitMicros), parquet.Types.Int64},
	vector.String:      {schema.StringLogicalType{}, parquet.Types.ByteArray},
}

func primitive(t iceberg.Type) (logical schema.LogicalType, physical parquet.Type, length int) {
	if known, ok := parquetTypes[vector.KindOf(t)]; ok {
		return known.logical, known.physical, -1
	}
	switch t := t.(type) {
	case iceberg.UUIDType:
		return schema.UUIDLogicalType{}, parquet.Types.FixedLenByteArray, 16
	case iceberg.FixedType:
		return schema.NoLogicalType{}, parquet.Types.FixedLenByteArray, t.Len()
	case iceberg.DecimalType:
		logical = schema.NewDecimalLogicalType(int32(t.Precision()), int32(t.Scale()))
		switch {
		case t.Precision() <= 9:
			return logical, parquet.Types.Int32, -1
		case t.Precision() <= 18:
			return logical, parquet.Types.Int64, -1
		}
		// A digit takes log2(10) bits, and the sign one more.
		return logical, parquet.Types.FixedLenByteArray, (t.Precision()*3322/1000+1)/8 + 1
	}
	return schema.NoLogicalType{}, parquet.Types.ByteArray, -1
}

// AvroName escapes a name as Iceberg's Java library does for Avro and Parquet schemas. Besides ASCII
// letters, digits and underscores, it keeps the characters that keep accepts.
func AvroName(name string, keep func(rune) bool) string {
	var b strings.Builder
	for i, r := range name {
		switch {
		case i == 0 && r >= '0' && r <= '9':
			b.WriteString("_" + string(r))
		case isASCIIWord(r) || keep(r):
			b.WriteRune(r)
		default:
			fmt.Fprintf(&b, "_x%X", r)
		}
	}
	return b.String()
}

func isASCIIWord(r rune) bool {
	return r == '_' || (r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)))
}
