package vector

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
	"slices"
)

// AppendPlain adds the given values of a primitive vector in Parquet's PLAIN encoding, except that a boolean takes a byte.
// A decimal of up to 18 digits is an integer, and any other takes length bytes.
func (v *Vector) AppendPlain(dst []byte, rows []int32, length int) []byte {
	switch {
	case v.width == 0:
		return appendPlainBytes(dst, v.data, v.offsets, rows)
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
		data := v.data
		for _, i := range rows {
			dst = binary.LittleEndian.AppendUint64(dst, binary.BigEndian.Uint64(data[16*int(i)+8:]))[:len(dst)+length]
		}
	}
	return dst
}

func appendPlainBytes(dst, data []byte, offsets []int, rows []int32) []byte {
	// A short value is copied together with what follows it, since a copy of fixed size needs no call or branch.
	const short = 32
	for _, i := range rows {
		start, end := offsets[i], offsets[i+1]
		dst = binary.LittleEndian.AppendUint32(dst, uint32(end-start))
		if at := len(dst); end-start <= short && start+short <= len(data) && at+short <= cap(dst) {
			block := [short]byte(data[start:])
			*(*[short]byte)(dst[at : at+short]) = block
			dst = dst[:at+end-start]
		} else {
			dst = append(dst, data[start:end]...)
		}
	}
	return dst
}

// A Fingerprint stands for a value of a primitive vector. It is the value itself if that is short, and else a hash.
type Fingerprint struct{ Low, High uint64 }

// exactBytes is the longest string that fits a fingerprint beside its length.
const exactBytes = 15

var fingerprintSeed = maphash.MakeSeed()

// Fingerprints fills dst with the fingerprints of the given values. It reports whether they are all exact, so that
// a value of this type with the same fingerprint is the same value.
func (v *Vector) Fingerprints(dst []Fingerprint, rows []int32) (exact bool) {
	data, width := v.data, v.width
	dst = dst[:len(rows)]
	if width > 0 && width <= 16 {
		low, high := lowBytes(width), lowBytes(max(width-8, 0))
		for k, i := range rows {
			dst[k] = Fingerprint{paddedWord(data, int(i)*width) & low, paddedWord(data, int(i)*width+8) & high}
		}
		return true
	}
	exact = true
	for k, i := range rows {
		value := v.Bytes(int(i))
		if len(value) > exactBytes {
			dst[k] = Fingerprint{maphash.Bytes(fingerprintSeed, value), math.MaxUint64}
			exact = false
			continue
		}
		start := v.offsets[i]
		mask := &prefixMasks[len(value)]
		dst[k] = Fingerprint{paddedWord(data, start) & mask.Low, paddedWord(data, start+8)&mask.High | uint64(len(value))<<56}
	}
	return exact
}

var prefixMasks = func() (masks [exactBytes + 1]Fingerprint) {
	for n := range masks {
		masks[n] = Fingerprint{lowBytes(n), lowBytes(max(n-8, 0))}
	}
	return masks
}()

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
		least, greatest = extremeBytes(v, rows)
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

func extremeBytes(v *Vector, rows []int32) (least, greatest int) {
	// The first eight bytes, as a big-endian number, place most values between the extremes so far.
	prefix := func(value []byte) uint64 { return bits.ReverseBytes64(paddedWord(value, 0)) }
	least, greatest = int(rows[0]), int(rows[0])
	low := prefix(v.Bytes(least))
	high := low
	for _, i := range rows {
		value := v.Bytes(int(i))
		switch p := prefix(value); {
		case low < p && p < high:
		case p > high || p == high && bytes.Compare(value, v.Bytes(greatest)) > 0:
			high, greatest = p, int(i)
		case p < low || p == low && bytes.Compare(value, v.Bytes(least)) < 0:
			low, least = p, int(i)
		}
	}
	return least, greatest
}
