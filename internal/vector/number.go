package vector

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

var (
	errNotNumber = errors.New("it is not a number (write it with a point and no thousands separators)")
	errFraction  = errors.New("it has a fraction")
	errRange     = errors.New("it is out of range")
	errRounded   = errors.New("it has more digits than the type keeps")
)

// tooNarrow says that a value would fit if its column had a wider type that Iceberg can change to.
type tooNarrow struct{ wider iceberg.Type }

func (e *tooNarrow) Error() string { return "it needs the wider type " + e.wider.String() }

// number is ±(whole ++ fraction) × 10^exponent, with no zeros at either end of its digits.
type number struct {
	negative        bool
	whole, fraction []byte
	exponent        int
}

func (n *number) digits() int { return len(n.whole) + len(n.fraction) }

func leadingDigits(s []byte) (digits, rest []byte) {
	i := 0
	for i < len(s) && s[i]-'0' <= 9 {
		i++
	}
	return s[:i], s[i:]
}

func parseNumber(s []byte) (n number, ok bool) {
	if len(s) > 0 && (s[0] == '-' || s[0] == '+') {
		n.negative, s = s[0] == '-', s[1:]
	}
	n.whole, s = leadingDigits(s)
	if len(s) > 0 && s[0] == '.' {
		n.fraction, s = leadingDigits(s[1:])
	}
	if n.digits() == 0 {
		return n, false
	}
	if len(s) > 0 {
		exponent, err := strconv.ParseInt(string(s[1:]), 10, 24)
		if s[0]|0x20 != 'e' || err != nil {
			return n, false
		}
		n.exponent = int(exponent)
	}
	n.fraction = bytes.TrimRight(n.fraction, "0")
	n.exponent -= len(n.fraction)
	n.whole = bytes.TrimLeft(n.whole, "0")
	if len(n.whole) == 0 {
		n.fraction = bytes.TrimLeft(n.fraction, "0")
	}
	if len(n.fraction) == 0 {
		trimmed := bytes.TrimRight(n.whole, "0")
		n.whole, n.exponent = trimmed, n.exponent+len(n.whole)-len(trimmed)
	}
	if n.digits() == 0 {
		n.exponent = 0
	}
	return n, true
}

func (n *number) equal(other number) bool {
	return n.exponent == other.exponent && string(n.whole)+string(n.fraction) == string(other.whole)+string(other.fraction)
}

// unscaled returns n × 10^scale and the digits that it takes.
func (n *number) unscaled(scale int) (value decimal128.Num, precision int, err error) {
	zeros := n.exponent + scale
	precision = n.digits() + zeros
	switch {
	case n.digits() == 0:
		return value, 0, nil
	case zeros < 0:
		return value, 0, errFraction
	case precision > change.MaxPrecision:
		return value, 0, errRange
	}
	var high, low uint64
	push := func(digit byte) {
		carry, product := bits.Mul64(low, 10)
		var overflow uint64
		low, overflow = bits.Add64(product, uint64(digit-'0'), 0)
		high = high*10 + carry + overflow
	}
	for _, digit := range n.whole {
		push(digit)
	}
	for _, digit := range n.fraction {
		push(digit)
	}
	for range zeros {
		push('0')
	}
	if n.negative {
		return decimal128.New(int64(high), low).Negate(), precision, nil
	}
	return decimal128.New(int64(high), low), precision, nil
}

// ParseInt reads any spelling of a whole number that fits 64 bits, such as 12, 12.0 or 1.2e1.
func ParseInt(s []byte) (int64, error) {
	if n, ok := shortInt(s); ok {
		return n, nil
	}
	return parseScaled(s, 0)
}

func parseScaled(s []byte, scale int) (int64, error) {
	n, ok := parseNumber(s)
	if !ok {
		return 0, errNotNumber
	}
	value, _, err := n.unscaled(scale)
	if err == nil && value.HighBits() != int64(value.LowBits())>>63 {
		err = errRange
	}
	return int64(value.LowBits()), err
}

func parseDecimal(s []byte, t iceberg.DecimalType) (decimal128.Num, error) {
	n, ok := parseNumber(s)
	if !ok {
		return decimal128.Num{}, errNotNumber
	}
	value, precision, err := n.unscaled(t.Scale())
	switch {
	case errors.Is(err, errFraction):
		err = fmt.Errorf("it has more than %d digits after the point", t.Scale())
	case err == nil && precision > t.Precision():
		err = &tooNarrow{iceberg.DecimalTypeOf(precision, t.Scale())}
	}
	return value, err
}

// parseDouble returns the nearest double. It refuses a whole number that would change, and a fraction
// with more digits than any double has, unless they are that double's own.
func parseDouble(s []byte) (float64, error) {
	f, err := strconv.ParseFloat(string(s), 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, errRange
	case err == nil && (math.IsNaN(f) || math.IsInf(f, 0)):
		return f, nil
	case err == nil && f != 0 && len(s) <= 15 && s[len(s)-1] <= '9' && !bytes.ContainsAny(s, "xX"):
		return f, nil
	}
	n, ok := parseNumber(s)
	switch {
	case err != nil || !ok:
		return 0, errNotNumber
	case f == 0 && n.digits() > 0:
		return 0, errRange
	case n.digits() <= 15, n.digits() <= 17 && n.exponent < 0, roundTrips(n, f, 64):
		return f, nil
	}
	return 0, errRounded
}

// roundTrips reports whether printing f gives n again, either in the shortest form or with as many digits as n has.
func roundTrips(n number, f float64, size int) bool {
	var buf [40]byte
	for _, precision := range [...]int{-1, min(n.digits(), 800) - 1} {
		if printed, _ := parseNumber(strconv.AppendFloat(buf[:0], f, 'e', precision, size)); n.equal(printed) {
			return true
		}
	}
	return false
}

func parseFloat(s []byte) (float64, error) {
	f, err := parseDouble(s)
	if err != nil || float64(float32(f)) == f || math.IsNaN(f) {
		return f, err
	}
	// Rounding the double again could land on the wrong side of a tie, so the text is read anew.
	narrow, err := strconv.ParseFloat(string(s), 32)
	if n, _ := parseNumber(s); err == nil && roundTrips(n, narrow, 32) {
		return narrow, nil
	}
	return 0, &tooNarrow{iceberg.PrimitiveTypes.Float64}
}

// NumberType returns the narrowest of long, double, decimal(38,0) and string that holds a JSON number exactly.
func NumberType(value []byte) iceberg.Type {
	if !bytes.ContainsAny(value, ".eE") {
		if _, err := ParseInt(value); err == nil {
			return iceberg.PrimitiveTypes.Int64
		}
		if len(bytes.TrimPrefix(value, []byte("-"))) <= change.MaxPrecision {
			return iceberg.DecimalTypeOf(change.MaxPrecision, 0)
		}
	} else if FitsDouble(value) {
		return iceberg.PrimitiveTypes.Float64
	}
	return iceberg.PrimitiveTypes.String
}

// FitsDouble reports whether a double column takes the JSON number.
func FitsDouble(value []byte) bool {
	_, err := parseDouble(value)
	return err == nil
}
