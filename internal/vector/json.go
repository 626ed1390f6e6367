package vector

import (
	"encoding/base64"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// AppendJSON adds value i to dst in its canonical spelling (see change.Rewrite).
func (v *Vector) AppendJSON(dst []byte, i int) []byte {
	i = v.Find(i)
	if i < 0 {
		return append(dst, "null"...)
	}
	v = v.Stored()
	switch v.Kind {
	case Bool:
		return strconv.AppendBool(dst, v.Int(i) != 0)
	case Int, Long:
		return strconv.AppendInt(dst, v.Int(i), 10)
	case Float, Double:
		return AppendFloat(dst, v.Float(i), v.width*8)
	case Decimal:
		return AppendDecimal(dst, v.Decimal(i).BigInt(), v.decimalType().Scale())
	case Date, Time, Timestamp, TimestampTz:
		return AppendTime(dst, v.Kind, v.Int(i))
	case UUID:
		return jsonscan.Quote(dst, uuid.UUID(v.Bytes(i)).String())
	case Fixed, Binary:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v.Bytes(i)), '"')
	case Struct:
		return appendJoined(dst, "{}", 0, len(v.Children), func(dst []byte, c int) []byte {
			return v.Children[c].AppendJSON(append(jsonscan.Quote(dst, v.Children[c].Field.Name), ':'), i)
		})
	case List:
		return appendJoined(dst, "[]", v.offsets[i], v.offsets[i+1], v.Children[0].AppendJSON)
	case Map:
		return appendJoined(dst, "{}", v.offsets[i], v.offsets[i+1], func(dst []byte, j int) []byte {
			if key := v.Children[0].AppendJSON(nil, j); key[0] == '"' {
				dst = append(dst, key...)
			} else {
				dst = jsonscan.Quote(dst, key)
			}
			return v.Children[1].AppendJSON(append(dst, ':'), j)
		})
	default:
		return jsonscan.Quote(dst, v.Bytes(i))
	}
}

func appendJoined(dst []byte, brackets string, start, end int, item func([]byte, int) []byte) []byte {
	dst = append(dst, brackets[0])
	for i := start; i < end; i++ {
		if i > start {
			dst = append(dst, ',')
		}
		dst = item(dst, i)
	}
	return append(dst, brackets[1])
}

// AppendFloat adds the canonical JSON of a float of 32 or 64 bits.
func AppendFloat(dst []byte, f float64, bits int) []byte {
	switch abs := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case abs != 0 && (abs < 1e-6 || abs >= 1e15):
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	default:
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	}
}

// AppendDecimal adds the canonical JSON of unscaled × 10^-scale.
func AppendDecimal(dst []byte, unscaled *big.Int, scale int) []byte {
	digits, negative := strings.CutPrefix(unscaled.String(), "-")
	dst = append(dst, '"')
	if negative {
		dst = append(dst, '-')
	}
	switch {
	case scale > 0:
		digits = strings.Repeat("0", max(scale+1-len(digits), 0)) + digits
		dst = append(append(append(dst, digits[:len(digits)-scale]...), '.'), digits[len(digits)-scale:]...)
	case digits == "0":
		dst = append(dst, '0')
	default:
		dst = append(append(dst, digits...), strings.Repeat("0", -scale)...)
	}
	return append(dst, '"')
}

// AppendTime adds the canonical JSON of a date in days, or of a time or timestamp in microseconds.
func AppendTime(dst []byte, kind Kind, n int64) []byte {
	dst = append(dst, '"')
	switch kind {
	case Date:
		dst = time.Unix(n*secondsPerDay, 0).UTC().AppendFormat(dst, time.DateOnly)
	case Time:
		dst = time.UnixMicro(n).UTC().AppendFormat(dst, "15:04:05.999999")
	case Timestamp:
		dst = time.UnixMicro(n).UTC().AppendFormat(dst, "2006-01-02T15:04:05.999999")
	default:
		dst = time.UnixMicro(n).UTC().AppendFormat(dst, time.RFC3339Nano)
	}
	return append(dst, '"')
}
