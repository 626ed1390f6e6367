package vector

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
)

// AppendPlain adds the given values of a primitive vector in Parquet's PLAIN encoding, except that a boolean takes a byte.
// A decimal of up to 18 digits is an integer, and any other takes length bytes.
func (v *Vector) AppendPlain(dst []byte, rows []int32, length int) []byte {
	switch {
	case v.width == 0:
		for _, i := range rows {
			value := v.data[v.offsets[i]:v.offsets[i+1]]
			dst = append(binary.LittleEndian.AppendUint32(dst, uint32(len(value))), value...)
		}
	case v.Kind != Decimal:
		for len(rows) > 0 {
			n := 1
			for n < len(rows) && rows[n] == rows[0]+int32(n) {
				n++
			}
			dst = append(dst, v.data[int(rows[0])*v.width:(int(rows[0])+n)*v.width]...)
			rows = rows[n:]
		}
	case v.decimalType().Precision() > fastDigits:
		for _, i := range rows {
			dst = append(dst, v.Bytes(int(i))[v.width-length:]...)
		}
	default:
		for _, i := range rows {
			dst = binary.LittleEndian.AppendUint64(dst, v.Decimal(int(i)).LowBits())[:len(dst)+length]
		}
	}
	return dst
}

// Extremes returns which of the given values of a primitive vector are the least and the greatest, or -1 if there is none but NaN.
func (v *Vector) Extremes(rows []int32) (least, greatest int, nans int64) {
	if v.Kind == Float || v.Kind == Double {
		isNaN := func(i int32) bool { return math.IsNaN(v.Float(int(i))) }
		if all := len(rows); slices.ContainsFunc(rows, isNaN) {
			rows = slices.DeleteFunc(slices.Clone(rows), isNaN)
			nans = int64(all - len(rows))
		}
	}
	if len(rows) == 0 {
		return -1, -1, nans
	}
	least, greatest = int(rows[0]), int(rows[0])
	switch v.Kind {
	case String, Binary, Fixed, UUID:
		low, high := v.Bytes(least), v.Bytes(least)
		for _, i := range rows {
			value := v.Bytes(int(i))
			if len(value) > 0 && len(low) > 0 && value[0] > low[0] && value[0] < high[0] {
				continue
			}
			if bytes.Compare(value, high) > 0 {
				high, greatest = value, int(i)
			} else if bytes.Compare(value, low) < 0 {
				low, least = value, int(i)
			}
		}
	case Decimal:
		low, high := v.Decimal(least), v.Decimal(least)
		for _, i := range rows {
			if value := v.Decimal(int(i)); value.Greater(high) {
				high, greatest = value, int(i)
			} else if low.Greater(value) {
				low, least = value, int(i)
			}
		}
	default:
		// With all but the sign of a negative number flipped, floats are ordered as integers are, and -0 comes before 0.
		var flip int64
		if v.Kind == Float || v.Kind == Double {
			flip = 1<<(8*v.width-1) - 1
		}
		low, high := int64(math.MaxInt64), int64(math.MinInt64)
		for _, i := range rows {
			value := v.Int(int(i))
			value ^= value >> 63 & flip
			if value > high {
				high, greatest = value, int(i)
			}
			if value < low {
				low, least = value, int(i)
			}
		}
	}
	return least, greatest, nans
}
