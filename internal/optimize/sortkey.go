package optimize

import (
	"encoding/binary"
	"math"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// sortKey encodes a batch's rows so that their bytes compare as the table's sort order says.
type sortKey []sortColumn

type sortColumn struct {
	table.SortField
	values *vector.Vector
}

func newSortKey(order table.SortOrder, batch *vector.Vector) (key sortKey) {
	for _, field := range order.Fields() {
		if values := batch.Column(field.SourceID()); values != nil {
			key = append(key, sortColumn{field, transformed(field.Transform, values)})
		}
	}
	return key
}

func transformed(transform iceberg.Transform, from *vector.Vector) *vector.Vector {
	if transform.Equals(iceberg.IdentityTransform{}) {
		return from
	}
	to := vector.NewVector(iceberg.NestedField{Type: transform.ResultType(from.Field.Type)})
	for i := range from.Len() {
		if result := transform.Apply(iceberg.Optional[iceberg.Literal]{Val: from.Literal(i), Valid: !from.IsNull(i)}); result.Valid {
			to.AppendConstant(result.Val.Any(), 1)
		} else {
			to.AppendNull()
		}
	}
	return to
}

func (k sortKey) append(dst []byte, row int) []byte {
	const nullFirst, present, nullLast = 0, 1, 2
	for _, c := range k {
		switch {
		case !c.values.IsNull(row):
			start := len(dst) + 1
			dst = appendOrdered(append(dst, present), c.values, row)
			for i := start; c.Direction == table.SortDESC && i < len(dst); i++ {
				dst[i] = ^dst[i]
			}
		case c.NullOrder == table.NullsFirst:
			dst = append(dst, nullFirst)
		default:
			dst = append(dst, nullLast)
		}
	}
	return dst
}

// appendOrdered adds a value in bytes that compare as the values do. A string ends with two zero bytes, and a zero within
// it is escaped, so that a string sorts before those that start with it.
func appendOrdered(dst []byte, v *vector.Vector, row int) []byte {
	const sign = 1 << 63
	switch v.Kind {
	case vector.String, vector.Binary, vector.Fixed, vector.UUID:
		for _, b := range v.Bytes(row) {
			dst = append(dst, b)
			if b == 0 {
				dst = append(dst, 0xff)
			}
		}
		return append(dst, 0, 0)
	case vector.Decimal:
		b := v.Bytes(row)
		return append(append(dst, b[0]^0x80), b[1:]...)
	case vector.Float, vector.Double:
		f := v.Float(row)
		switch {
		case math.IsNaN(f):
			return binary.BigEndian.AppendUint64(dst, math.MaxUint64)
		case math.Signbit(f):
			return binary.BigEndian.AppendUint64(dst, ^math.Float64bits(f))
		}
		return binary.BigEndian.AppendUint64(dst, math.Float64bits(f)|sign)
	default:
		return binary.BigEndian.AppendUint64(dst, uint64(v.Int(row))^sign)
	}
}
