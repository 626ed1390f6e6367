package value

import (
	"slices"
	"strconv"

	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
)

// A typed decimal has at most maxDigits digits, and so is below decimalLimit. A longer one travels as text.
const (
	maxDigits    = 18
	decimalLimit = 1e18
)

func addUint64(row typed.Row, n uint64) typed.Row {
	if n < decimalLimit {
		return row.Decimal(int64(n), 0)
	}
	return row.Text(strconv.AppendUint(make([]byte, 0, 20), n, 10))
}

// addDecimalText reads a DECIMAL as the server prints it.
func addDecimalText(row typed.Row, text []byte) (typed.Row, error) {
	var unscaled int64
	sign, scale := int64(1), 0
	for i, c := range text {
		switch {
		case c == '-':
			sign = -1
		case c == '.':
			scale = len(text) - i - 1
		case unscaled >= decimalLimit/10, scale > maxDigits:
			return row.Text(appendDigits(make([]byte, 0, 80), text)), nil
		default:
			unscaled = unscaled*10 + int64(c-'0')
		}
	}
	return row.Decimal(sign*unscaled, scale), nil
}

// appendDigits leaves out leading zeros, such as the padding of ZEROFILL.
func appendDigits(dst, value []byte) []byte {
	for len(value) > 1 && value[0] == '0' && value[1] != '.' {
		value = value[1:]
	}
	return append(dst, value...)
}

// decimalEncoder reads stored DECIMALs, whose form appendDecimal describes.
func decimalEncoder(precision, scale int) encodeFunc {
	if precision > maxDigits {
		var text []byte
		return func(row typed.Row, value []byte) (typed.Row, error) {
			text = appendDecimal(text[:0], value, precision, scale)
			return addDecimalText(row, text)
		}
	}
	type group struct {
		bytes int
		limit uint64
	}
	var groups []group
	whole := precision - scale
	for _, digits := range slices.Concat([]int{whole % 9}, slices.Repeat([]int{9}, whole/9+scale/9), []int{scale % 9}) {
		groups = append(groups, group{binlog.DecimalBytes(digits), powersOfTen[digits]})
	}
	return func(row typed.Row, value []byte) (typed.Row, error) {
		sign, invert := int64(1), byte(0)
		if value[0]&0x80 == 0 {
			sign, invert = -1, 0xFF
		}
		var unscaled uint64
		signBit := byte(0x80)
		for _, g := range groups {
			var n uint64
			for _, b := range value[:g.bytes] {
				n = n<<8 | uint64(b^invert^signBit)
				signBit = 0
			}
			unscaled, value = unscaled*g.limit+n, value[g.bytes:]
		}
		return row.Decimal(sign*int64(unscaled), scale), nil
	}
}

// appendDecimal spells a stored DECIMAL. Each side of the point is big-endian groups of nine digits, with
// the short group outermost. The first bit is set for a positive number, and a negative one is inverted.
func appendDecimal(dst, value []byte, precision, scale int) []byte {
	var invert byte
	if value[0]&0x80 == 0 {
		invert = 0xFF
		dst = append(dst, '-')
	}
	at := 0
	group := func(digits int) {
		var n uint32
		for end := at + binlog.DecimalBytes(digits); at < end; at++ {
			b := value[at] ^ invert
			if at == 0 {
				b ^= 0x80
			}
			n = n<<8 | uint32(b)
		}
		dst = appendPadded(dst, uint64(n), digits)
	}

	start := len(dst)
	dst = append(dst, '0')
	whole := precision - scale
	group(whole % 9)
	for range whole / 9 {
		group(9)
	}
	dst = appendDigits(dst[:start], dst[start:])
	if scale > 0 {
		dst = append(dst, '.')
		for range scale / 9 {
			group(9)
		}
		group(scale % 9)
	}
	return dst
}

// appendPadded appends the last digits of n, with leading zeros. It can append up to nine.
func appendPadded(dst []byte, n uint64, digits int) []byte {
	start := len(dst)
	dst = append(dst, "000000000"[:digits]...)
	for i := len(dst) - 1; i >= start; i-- {
		dst[i], n = '0'+byte(n%10), n/10
	}
	return dst
}
