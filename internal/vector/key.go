package vector

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

// Key is the columns that identify a row.
type Key []*Vector

// KeyOf returns the columns of a batch that have the given field ids.
func KeyOf(batch *Vector, ids []int) Key {
	key := make(Key, len(ids))
	for i, id := range ids {
		key[i] = batch.Column(id)
	}
	return key
}

// Append adds the encoded key of row i to dst. Two rows have the same encoding exactly when their values
// are equal, and widening a column's type does not change it.
func (k Key) Append(dst []byte, i int) []byte {
	for _, v := range k {
		dst = v.AppendKey(dst, i)
	}
	return dst
}

// AppendKey adds the encoding of value i, which starts with a zero byte only if it is null.
func (v *Vector) AppendKey(dst []byte, i int) []byte {
	if v.nulls[i] {
		return append(dst, 0)
	}
	switch v.Kind {
	case String, Binary, Fixed, UUID:
		b := v.Bytes(i)
		return append(binary.AppendUvarint(dst, uint64(len(b))+1), b...)
	case Decimal:
		n := v.Decimal(i)
		return binary.AppendVarint(binary.AppendVarint(append(dst, 1), n.HighBits()), int64(n.LowBits()))
	case Float, Double:
		return binary.BigEndian.AppendUint64(append(dst, 1), math.Float64bits(v.Float(i)))
	case Struct, List, Map:
		return append(v.AppendJSON(append(dst, 1), i), 0)
	default:
		return appendOrdered(dst, v.Int(i))
	}
}

// appendOrdered adds a byte for the sign and length, and then the bytes that count. The encodings sort as the numbers do,
// so rows that are loaded in the order of their keys fill an index on disk from one end, and it need not merge them.
func appendOrdered(dst []byte, n int64) []byte {
	sign := n >> 63
	length := (bits.Len64(uint64(n^sign)) + 7) / 8
	dst = append(dst, byte(0x80+length)^byte(sign))
	return binary.BigEndian.AppendUint64(dst, uint64(n)<<(64-8*length))[:len(dst)+length]
}

// SmallKey returns the number, if an encoded key is one integer that fits.
func SmallKey(key []byte) (n uint32, ok bool) {
	if len(key) > 5 || int(key[0]) != 0x80+len(key)-1 {
		return 0, false
	}
	for _, b := range key[1:] {
		n = n<<8 | uint32(b)
	}
	return n, true
}

// Literal returns value i of a primitive vector, or nil if it is null.
func (v *Vector) Literal(i int) iceberg.Literal {
	if v.nulls[i] {
		return nil
	}
	switch v.Kind {
	case Bool:
		return iceberg.BoolLiteral(v.Int(i) != 0)
	case Int:
		return iceberg.Int32Literal(v.Int(i))
	case Long:
		return iceberg.Int64Literal(v.Int(i))
	case Float:
		return iceberg.Float32Literal(v.Float(i))
	case Double:
		return iceberg.Float64Literal(v.Float(i))
	case Decimal:
		return iceberg.DecimalLiteral{Val: v.Decimal(i), Scale: v.decimalType().Scale()}
	case Date:
		return iceberg.DateLiteral(v.Int(i))
	case Time:
		return iceberg.TimeLiteral(v.Int(i))
	case Timestamp, TimestampTz:
		return iceberg.TimestampLiteral(v.Int(i))
	case UUID:
		return iceberg.UUIDLiteral(uuid.UUID(v.Bytes(i)))
	case Fixed:
		return iceberg.FixedLiteral(bytes.Clone(v.Bytes(i)))
	case Binary:
		return iceberg.BinaryLiteral(bytes.Clone(v.Bytes(i)))
	default:
		return iceberg.StringLiteral(v.Bytes(i))
	}
}

func (v *Vector) decimalType() iceberg.DecimalType {
	t, _ := v.Field.Type.(iceberg.DecimalType)
	return t
}
