// Package vector holds rows as typed columns. It is the one place where values are converted: from
// JSON on the way in, from Arrow when files are read, and to keys, JSON and Parquet's plain encoding on the way out.
//
// Start with Vector, and then Converter.Append. A value in its usual spelling takes the fast path in fast.go. Any other
// takes the general path in value.go, and then the checks in ambiguous.go. A value is stored exactly, or its row is refused.
package vector

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
)

// Kind is an Iceberg type without its parameters.
type Kind uint8

// The kinds of format versions 1 and 2. Unsupported stands for all others.
const (
	Unsupported Kind = iota
	Bool
	Int
	Long
	Float
	Double
	Decimal
	Date
	Time
	Timestamp
	TimestampTz
	UUID
	Fixed
	String
	Binary
	Struct
	List
	Map
)

// KindOf returns a type's kind.
func KindOf(t iceberg.Type) Kind {
	kind, _ := describe(t)
	return kind
}

// describe returns a type's kind and the bytes that each value takes, or 0 if that varies.
func describe(t iceberg.Type) (Kind, int) {
	switch t := t.(type) {
	case iceberg.BooleanType:
		return Bool, 1
	case iceberg.Int32Type:
		return Int, 4
	case iceberg.Int64Type:
		return Long, 8
	case iceberg.Float32Type:
		return Float, 4
	case iceberg.Float64Type:
		return Double, 8
	case iceberg.DecimalType:
		return Decimal, 16
	case iceberg.DateType:
		return Date, 4
	case iceberg.TimeType:
		return Time, 8
	case iceberg.TimestampType:
		return Timestamp, 8
	case iceberg.TimestampTzType:
		return TimestampTz, 8
	case iceberg.UUIDType:
		return UUID, 16
	case iceberg.FixedType:
		return Fixed, t.Len()
	case iceberg.StringType:
		return String, 0
	case iceberg.BinaryType:
		return Binary, 0
	case *iceberg.StructType:
		return Struct, 0
	case *iceberg.ListType:
		return List, 0
	case *iceberg.MapType:
		return Map, 0
	}
	return Unsupported, 0
}

// Vector holds one field's values, laid out as in Arrow. Unlike an Arrow builder it can be read while it
// grows and cut back, which is how a row that fails halfway is taken out again.
//
// Between values, nulls has one entry for each value, and offsets one more than that. A null of a fixed-width kind takes
// its width in data, and a null struct has a null in each child.
type Vector struct {
	Field iceberg.NestedField
	Kind  Kind
	// Children are a struct's fields, a list's element, or a map's key and value.
	Children []*Vector

	width   int
	nulls   []bool
	data    []byte
	offsets []int // Where each value starts in data or Children, for kinds with no fixed width.

	// A sparse vector has only these: the values that were given, and the index of each.
	stored    *Vector
	positions []int32
}

// NewVector returns an empty vector.
func NewVector(field iceberg.NestedField) *Vector {
	v := &Vector{Field: field}
	v.Kind, v.width = describe(field.Type)
	if v.width == 0 && v.Kind != Struct {
		v.offsets = []int{0}
	}
	if nested, ok := field.Type.(iceberg.NestedType); ok {
		for _, child := range nested.Fields() {
			v.Children = append(v.Children, NewVector(child))
		}
	}
	return v
}

// NewBatch returns an empty struct vector whose values are rows and whose children are columns.
func NewBatch(columns []iceberg.NestedField) *Vector {
	return NewVector(iceberg.NestedField{Type: &iceberg.StructType{FieldList: columns}, Required: true})
}

// Len returns the number of values.
func (v *Vector) Len() int { return len(v.nulls) }

// Size returns the bytes that the values take.
func (v *Vector) Size() int {
	if v.stored != nil {
		return v.stored.Size() + 4*len(v.positions)
	}
	size := len(v.data) + 4*len(v.offsets)
	for _, child := range v.Children {
		size += child.Size()
	}
	return size
}

// IsNull reports whether value i is null.
func (v *Vector) IsNull(i int) bool { return v.nulls[i] }

// AnyNull reports whether any of the given values is null.
func (v *Vector) AnyNull(rows []int32) bool {
	return slices.ContainsFunc(rows, func(i int32) bool { return v.nulls[i] })
}

// Int returns value i of a boolean, integer, date (days), or time or timestamp (microseconds) vector.
func (v *Vector) Int(i int) int64 {
	switch v.width {
	case 8:
		return int64(binary.LittleEndian.Uint64(v.data[i*8:]))
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(v.data[i*4:])))
	}
	return int64(v.data[i])
}

// Float returns value i of a float or double vector.
func (v *Vector) Float(i int) float64 {
	if v.Kind == Float {
		return float64(math.Float32frombits(uint32(v.Int(i))))
	}
	return math.Float64frombits(uint64(v.Int(i)))
}

// Decimal returns the unscaled value i of a decimal vector.
func (v *Vector) Decimal(i int) decimal128.Num {
	b := v.data[i*16:]
	return decimal128.New(int64(binary.BigEndian.Uint64(b)), binary.BigEndian.Uint64(b[8:]))
}

// Bytes returns value i of a string, binary, fixed or uuid vector, or a decimal in big-endian form. For other
// primitives, it returns bytes that are equal exactly when the values are the same.
func (v *Vector) Bytes(i int) []byte {
	if v.width > 0 {
		return v.data[i*v.width : (i+1)*v.width]
	}
	return v.data[v.offsets[i]:v.offsets[i+1]]
}

// Span returns the range of Children that belongs to value i of a list or map vector.
func (v *Vector) Span(i int) (start, end int) { return v.offsets[i], v.offsets[i+1] }

// Column returns the child with the given field id, or nil.
func (v *Vector) Column(id int) *Vector {
	for _, child := range v.Children {
		if child.Field.ID == id {
			return child
		}
		if child.Kind == Struct {
			if found := child.Column(id); found != nil {
				return found
			}
		}
	}
	return nil
}

// AppendNull adds a null.
func (v *Vector) AppendNull() {
	if v.stored != nil {
		return
	}
	v.nulls = append(v.nulls, true)
	switch {
	case v.Kind == Struct:
		for _, child := range v.Children {
			child.AppendNull()
		}
	case v.width > 0:
		v.data = append(v.data, make([]byte, v.width)...)
	default:
		v.offsets = append(v.offsets, v.offsets[len(v.offsets)-1])
	}
}

// AppendInt adds a value of one of the kinds that Int reads.
func (v *Vector) AppendInt(n int64) {
	v.nulls = append(v.nulls, false)
	switch v.width {
	case 8:
		binary.LittleEndian.PutUint64(v.extend(8), uint64(n))
	case 4:
		binary.LittleEndian.PutUint32(v.extend(4), uint32(n))
	default:
		v.data = append(v.data, byte(n))
	}
}

// extend adds n bytes to data for the caller to fill. Unlike appending a slice, it writes no pointer unless data
// must grow, and so does not wake the garbage collector's write barrier for each value.
func (v *Vector) extend(n int) []byte {
	start := len(v.data)
	if cap(v.data)-start < n {
		v.data = slices.Grow(v.data, n)
	}
	v.data = v.data[:start+n]
	return v.data[start:]
}

func (v *Vector) appendFloat(f float64) {
	if v.Kind == Float {
		v.AppendInt(int64(math.Float32bits(float32(f))))
	} else {
		v.AppendInt(int64(math.Float64bits(f)))
	}
}

func (v *Vector) appendDecimal(n decimal128.Num) {
	v.nulls = append(v.nulls, false)
	value := v.extend(16)
	binary.BigEndian.PutUint64(value, uint64(n.HighBits()))
	binary.BigEndian.PutUint64(value[8:], n.LowBits())
}

// AppendBytes adds a value of one of the kinds that Bytes reads.
func (v *Vector) AppendBytes(b []byte) {
	copy(v.extend(len(b)), b)
	v.Seal()
}

// Seal completes a value whose bytes or children have been appended.
func (v *Vector) Seal() {
	v.nulls = append(v.nulls, false)
	switch v.Kind {
	case String, Binary:
		v.offsets = append(v.offsets, len(v.data))
	case List, Map:
		v.offsets = append(v.offsets, v.Children[0].Len())
	}
}

// AppendRange adds values start to end of a vector of the same type.
func (v *Vector) AppendRange(from *Vector, start, end int) {
	if from.stored != nil {
		v.appendSparseRange(from, start, end)
		return
	}
	v.nulls = append(v.nulls, from.nulls[start:end]...)
	if v.offsets != nil {
		shift := v.offsets[len(v.offsets)-1] - from.offsets[start]
		for _, offset := range from.offsets[start+1 : end+1] {
			v.offsets = append(v.offsets, offset+shift)
		}
		start, end = from.offsets[start], from.offsets[end]
	}
	for i, child := range v.Children {
		child.AppendRange(from.Children[i], start, end)
	}
	if v.Children == nil {
		unit := max(v.width, 1)
		v.data = append(v.data, from.data[start*unit:end*unit]...)
	}
}

// Cut drops the values from n on, along with any that is half appended.
func (v *Vector) Cut(n int) {
	if v.stored != nil {
		v.cutSparse(n)
		return
	}
	v.nulls = v.nulls[:n]
	if v.offsets != nil {
		v.offsets = v.offsets[:n+1]
		n = v.offsets[n]
	}
	for _, child := range v.Children {
		child.Cut(n)
	}
	if v.Children == nil && v.Kind != Struct {
		v.data = v.data[:n*max(v.width, 1)]
	}
}

// All returns the indexes of all the values.
func (v *Vector) All() []int32 {
	rows := make([]int32, v.Len())
	for i := range rows {
		rows[i] = int32(i)
	}
	return rows
}
