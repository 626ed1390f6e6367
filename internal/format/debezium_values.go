package format

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

const (
	// maxDigits is the most digits that PostgreSQL lets a decimal have before its point.
	maxDigits = 131072
	// maxZeros bounds the zeros that a scale may add, so that a short record cannot spell a huge value.
	maxZeros = 1000
)

var (
	errNotUnscaled = errors.New("it is not a decimal in base64; if Debezium runs with decimal.handling.mode=string, set `format_options.text_decimals: true`")
	errDecimalSize = fmt.Errorf("it is over the limit of %d KiB, or its scale adds more than %d zeros", maxDigits/2>>10, maxZeros)
)

func appendBase64(buf, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(buf, '"'), data), '"')
}

// appendUnscaled spells a decimal sent as its unscaled integer: base64 of big-endian two's complement.
func appendUnscaled(buf, value []byte, scale int) ([]byte, error) {
	var small [24]byte
	data, err := base64.StdEncoding.AppendDecode(small[:0], bytesOf(value))
	switch {
	case err != nil || len(data) == 0:
		return nil, errNotUnscaled
	case len(data) > maxDigits/2 || scale > maxZeros+3*len(data) || scale < -maxZeros:
		return nil, errDecimalSize
	}
	var n, modulus big.Int
	n.SetBytes(data)
	if data[0] >= 0x80 {
		n.Sub(&n, modulus.SetBit(&modulus, 8*len(data), 1))
	}
	return vector.AppendDecimal(buf, &n, scale), nil
}

// fixedDecimal reads Kafka Connect's Decimal. With decimal.format=NUMERIC it is a plain number already.
func fixedDecimal(scale int) change.Rewrite {
	return func(buf, value []byte) ([]byte, error) {
		if !isString(value) || bytes.IndexByte(value, '.') >= 0 {
			return value, nil
		}
		return appendUnscaled(buf, value, scale)
	}
}

// unsigned undoes the wrapping of a number past 63 bits.
func unsigned(buf, value []byte) ([]byte, error) {
	if n, err := strconv.ParseInt(string(value), 10, 64); err == nil {
		return strconv.AppendUint(buf, uint64(n), 10), nil
	}
	return value, nil
}

// variableDecimal reads {scale, value}, and lets other values pass. It drops the zeros that end a fraction,
// so that 1 and 1.0 are one key in a string column too.
func variableDecimal(buf, value []byte) ([]byte, error) {
	if !isObject(value) {
		return value, nil
	}
	scaleText, unscaled, ok := twoMembers(value, "scale", "value")
	scale, err := vector.ParseInt(scaleText)
	if !ok || err != nil || !isString(unscaled) {
		return value, nil
	}
	buf, err = appendUnscaled(buf, unscaled, int(scale))
	if err != nil || scale <= 0 {
		return buf, err
	}
	return append(bytes.TrimSuffix(bytes.TrimRight(buf[:len(buf)-1], "0"), []byte{'.'}), '"'), nil
}

// wellKnownBinary takes the WKB out of a geometry, and lets other values pass.
func wellKnownBinary(_, value []byte) ([]byte, error) {
	if wkb := member(value, "wkb"); isString(wkb) {
		return wkb, nil
	}
	return value, nil
}

// bitsField reads Bits, whose low byte comes first, as our own inputs store the column: MySQL's as a
// number, and PostgreSQL's as text of ones and zeros.
func bitsField(length int, d dialect) change.Field {
	field := change.Field{Type: types.Int64}
	asText := d.connector == "postgresql" || length > 64
	if asText {
		field.Type = types.String
	} else if length == 64 {
		field.Type = change.Uint64Type
	}
	if length > maxDigits {
		length = 0 // BIT VARYING with no limit.
	}
	field.Rewrite = func(buf, value []byte) ([]byte, error) {
		data, err := base64.StdEncoding.AppendDecode(nil, bytesOf(value))
		if err != nil || !isString(value) || !asText && len(data) > 8 {
			return nil, errors.New("it is not a string of bits in base64")
		}
		slices.Reverse(data)
		n := new(big.Int).SetBytes(data)
		if asText {
			return fmt.Appendf(buf, `"%0*b"`, max(length, 0), n), nil
		}
		return n.Append(buf, 10), nil
	}
	return field
}

// dropZ removes the Z that time.precision.mode=isostring puts on values that have no zone.
func dropZ(buf, value []byte) ([]byte, error) {
	if text, found := bytes.CutSuffix(value, []byte(`Z"`)); found {
		return append(append(buf, text...), '"'), nil
	}
	return value, nil
}

// structuredTime reads the objects of time.precision.mode=structured.
func structuredTime(kind vector.Kind) change.Rewrite {
	return func(buf, value []byte) ([]byte, error) {
		var t struct {
			Year, Month, Day, Hour, Minute, Second, Nanos, OffsetSeconds int
			SpecialValue                                                 string
		}
		if err := json.Unmarshal(value, &t); err != nil {
			return nil, errors.New("it is not an object of year, month, day, hour, minute, second and nanos")
		}
		if t.SpecialValue != "" {
			return jsonscan.Quote(buf, t.SpecialValue), nil
		}
		// The parts are spelled out unchecked, so that zero dates and impossible ones meet the usual rules.
		buf = append(buf, '"')
		if kind != vector.Time {
			buf = fmt.Appendf(buf, "%.4d-%02d-%02d", t.Year, t.Month, t.Day)
		}
		if kind == vector.Timestamp || kind == vector.TimestampTz {
			buf = append(buf, 'T')
		}
		if kind != vector.Date {
			buf = fmt.Appendf(buf, "%02d:%02d:%02d.%09d", t.Hour, t.Minute, t.Second, t.Nanos)
		}
		if kind == vector.TimestampTz {
			buf = time.Time{}.In(time.FixedZone("", t.OffsetSeconds)).AppendFormat(buf, "Z07:00:00")
		}
		return append(buf, '"'), nil
	}
}
