package vector

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/endian"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

// AppendArrow adds values start to end of an array read from a data file. The file may have been written
// with a narrower type, or with fewer or other struct fields.
func (v *Vector) AppendArrow(from arrow.Array, start, end int) error {
	if extension, ok := from.(array.ExtensionArray); ok {
		from = extension.Storage()
	}
	if from, ok := from.(*array.Struct); ok && v.Kind == Struct {
		return appendStruct(v, from, start, end)
	}
	if from, ok := from.(*array.Dictionary); ok {
		return appendDictionary(v, from, start, end)
	}
	add := arrowReader(v, from)
	if add == nil {
		return fmt.Errorf("column %q is %s in the table but %s in the file", v.Field.Name, v.Field.Type, from.DataType())
	}
	hasNulls := from.NullN() > 0
	if start < end && copyValues(v, from, start, end) {
		first := len(v.nulls) - start
		v.nulls = append(v.nulls, make([]bool, end-start)...)
		for i := start; hasNulls && i < end; i++ {
			v.nulls[first+i] = from.IsNull(i)
		}
		return nil
	}
	for i := start; i < end; i++ {
		if hasNulls && from.IsNull(i) {
			v.AppendNull()
		} else if err := add(i); err != nil {
			return err
		}
	}
	return nil
}

// copyValues copies the values in bulk if Arrow lays them out as the vector does, and reports whether it did.
// The caller adds their null flags.
func copyValues(v *Vector, from arrow.Array, start, end int) bool {
	switch from.DataType().ID() {
	case arrow.INT32, arrow.INT64, arrow.FLOAT32, arrow.FLOAT64, arrow.DATE32, arrow.TIME64, arrow.TIMESTAMP:
	default:
		return false
	}
	if t, _ := from.DataType().(arrow.FixedWidthDataType); t.Bytes() != v.width || unitOf(from) != arrow.Microsecond || endian.IsBigEndian {
		return false
	}
	data := from.Data()
	v.data = append(v.data, data.Buffers()[1].Bytes()[(data.Offset()+start)*v.width:(data.Offset()+end)*v.width]...)
	return true
}

func appendDictionary(v *Vector, from *array.Dictionary, start, end int) error {
	for i := start; i < end; i++ {
		if from.IsNull(i) {
			v.AppendNull()
		} else if err := v.AppendArrow(from.Dictionary(), from.GetValueIndex(i), from.GetValueIndex(i)+1); err != nil {
			return err
		}
	}
	return nil
}

func appendStruct(v *Vector, from *array.Struct, start, end int) error {
	structType, _ := from.DataType().(*arrow.StructType)
	fields := structType.Fields()
	for _, child := range v.Children {
		found := slices.IndexFunc(fields, func(f arrow.Field) bool {
			if id, ok := f.Metadata.GetValue("PARQUET:field_id"); ok && id != "-1" {
				return id == strconv.Itoa(child.Field.ID)
			}
			return strings.EqualFold(f.Name, child.Field.Name)
		})
		if found < 0 {
			child.AppendConstant(nil, end-start)
		} else if err := child.AppendArrow(from.Field(found), start, end); err != nil {
			return err
		}
	}
	for i := start; i < end; i++ {
		v.nulls = append(v.nulls, from.IsNull(i))
	}
	return nil
}

func reader[T any](get func(int) T, put func(T)) func(int) error {
	return func(i int) error { put(get(i)); return nil }
}

func intReader[T ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32](v *Vector, from arrow.Array, get func(int) T) func(int) error {
	unit := unitOf(from)
	if v.Kind != Int && v.Kind != Long && (v.Kind < Date || v.Kind > TimestampTz) {
		return nil
	}
	return func(i int) error {
		n := int64(get(i))
		if unit != arrow.Microsecond {
			n = arrow.Timestamp(n).ToTime(unit).UnixMicro()
		}
		v.AppendInt(n)
		return nil
	}
}

// arrowReader returns a function that appends one value of from, or nil if the types do not go together.
func arrowReader(v *Vector, from arrow.Array) func(int) error {
	switch a := from.(type) {
	case *array.Int8:
		return intReader(v, a, a.Value)
	case *array.Int16:
		return intReader(v, a, a.Value)
	case *array.Int32:
		return intReader(v, a, a.Value)
	case *array.Int64:
		return intReader(v, a, a.Value)
	case *array.Uint8:
		return intReader(v, a, a.Value)
	case *array.Uint16:
		return intReader(v, a, a.Value)
	case *array.Uint32:
		return intReader(v, a, a.Value)
	case *array.Date32:
		return intReader(v, a, a.Value)
	case *array.Time32:
		return intReader(v, a, a.Value)
	case *array.Time64:
		return intReader(v, a, a.Value)
	case *array.Timestamp:
		return intReader(v, a, a.Value)
	}
	switch v.Kind {
	case Bool:
		if a, ok := from.(*array.Boolean); ok {
			return reader(a.Value, v.appendBool)
		}
	case Float, Double:
		if a, ok := from.(*array.Float32); ok {
			return reader(a.Value, func(f float32) { v.appendFloat(float64(f)) })
		}
		if a, ok := from.(*array.Float64); ok {
			return reader(a.Value, v.appendFloat)
		}
	case Decimal:
		if a, ok := from.(interface{ Value(int) decimal128.Num }); ok {
			return reader(a.Value, v.appendDecimal)
		}
	case String, Binary, Fixed, UUID:
		if a, ok := from.(interface{ Value(int) []byte }); ok {
			return reader(a.Value, v.AppendBytes)
		}
		if a, ok := from.(interface{ Value(int) string }); ok {
			return reader(a.Value, func(s string) { v.data = append(v.data, s...); v.Seal() })
		}
	case List, Map:
		if a, ok := from.(array.ListLike); ok {
			return func(i int) error { return appendList(v, a, i) }
		}
	}
	return nil
}

func unitOf(a arrow.Array) arrow.TimeUnit {
	if t, ok := a.DataType().(arrow.TemporalWithUnit); ok {
		return t.TimeUnit()
	}
	return arrow.Microsecond
}

func appendList(v *Vector, from array.ListLike, i int) error {
	start, end := from.ValueOffsets(i)
	for c, child := range v.Children {
		values := from.ListValues()
		if entries, ok := values.(*array.Struct); ok && v.Kind == Map {
			values = entries.Field(c)
		}
		if err := child.AppendArrow(values, int(start), int(end)); err != nil {
			return err
		}
	}
	v.Seal()
	return nil
}

func (v *Vector) appendBool(b bool) {
	if b {
		v.AppendInt(1)
	} else {
		v.AppendInt(0)
	}
}

// AppendConstant adds a partition value, as manifests hold it, or null for nil, count times.
func (v *Vector) AppendConstant(value any, count int) {
	for range count {
		switch x := Plain(value).(type) {
		case bool:
			v.appendBool(x)
		case int64:
			v.AppendInt(x)
		case float64:
			v.appendFloat(x)
		case decimal128.Num:
			v.appendDecimal(x)
		case string:
			v.AppendBytes([]byte(x))
		default:
			v.AppendNull()
		}
	}
}

// Plain reduces a partition value to nil, bool, int64, float64, decimal128.Num or string, so that values
// from different writers and from before a column was widened compare equal.
func Plain(value any) any {
	switch x := value.(type) {
	case int, int32, iceberg.Date, iceberg.Time, iceberg.Timestamp:
		return reflect.ValueOf(x).Int()
	case float32:
		return float64(x)
	case iceberg.Decimal:
		return x.Val
	case iceberg.DecimalLiteral:
		return x.Val
	case uuid.UUID:
		return string(x[:])
	case []byte:
		return string(x)
	}
	return value
}
