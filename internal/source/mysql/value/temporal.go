package value

import (
	"strconv"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
)

// moment is a date and a time of day, or a span of hours, with no check that it exists.
type moment struct {
	year, month, day, hour, minute, second, micro uint64
	negative                                      bool
}

// unpack reads MySQL's packed form: bit fields for the date and time above 24 bits of microseconds.
func unpack(packed int64) moment {
	n := uint64(max(packed, -packed))
	yearMonth := n >> 46
	return moment{yearMonth / 13, yearMonth % 13, n >> 41 & 31, n >> 36 & 31, n >> 30 & 63, n >> 24 & 63, n & 0xFFFFFF, packed < 0}
}

// unpackTime is unpack for a TIME, whose hours take the date's bits.
func unpackTime(packed int64) moment {
	m := unpack(packed)
	m.hour = uint64(max(packed, -packed)) >> 36 & 1023
	return m
}

// fromDigits reads the decimal number YYYYMMDDhhmmss.
func fromDigits(n uint64) moment {
	return moment{year: n / 1e10, month: n / 1e8 % 100, day: n / 1e6 % 100, hour: n / 1e4 % 100, minute: n / 100 % 100, second: n % 100}
}

func fromEpoch(seconds, micro uint64) moment {
	if seconds == 0 && micro == 0 {
		return moment{}
	}
	t := time.Unix(int64(seconds), 0).UTC()
	year, month, day := t.Date()
	return moment{uint64(year), uint64(month), uint64(day), seconds / 3600 % 24, seconds / 60 % 60, seconds % 60, micro, false}
}

func (m *moment) appendDate(dst []byte) []byte {
	dst = append(appendPadded(dst, m.year, 4), '-')
	dst = append(appendPadded(dst, m.month, 2), '-')
	return appendPadded(dst, m.day, 2)
}

var powersOfTen = [...]uint64{1, 10, 100, 1e3, 1e4, 1e5, 1e6}

func (m *moment) appendTime(dst []byte, digits int) []byte {
	if m.negative {
		dst = append(dst, '-')
	}
	if m.hour > 99 {
		dst = strconv.AppendUint(dst, m.hour/100, 10)
	}
	dst = append(appendPadded(dst, m.hour, 2), ':')
	dst = append(appendPadded(dst, m.minute, 2), ':')
	dst = appendPadded(dst, m.second, 2)
	if digits == 0 {
		return dst
	}
	return appendPadded(append(dst, '.'), m.micro/powersOfTen[6-digits], digits)
}

// appendJSON spells a date, with its time unless digits is negative. One with a zero month or day is null.
func (m moment) appendJSON(dst []byte, digits int, suffix string) []byte {
	if m.month == 0 || m.day == 0 {
		return append(dst, "null"...)
	}
	dst = m.appendDate(append(dst, '"'))
	if digits >= 0 {
		dst = m.appendTime(append(dst, 'T'), digits)
	}
	return append(dst, suffix...)
}

// microseconds reads a stored fraction, which has two digits for each byte.
func microseconds(fraction []byte) uint64 {
	return mysql.BFixedLengthInt(fraction) * powersOfTen[6-2*len(fraction)]
}

func temporalEncoder(stored binlog.Column) encodeFunc {
	digits := stored.Size
	switch stored.Type {
	case mysql.MYSQL_TYPE_YEAR:
		return plain(func(dst, v []byte) []byte { return strconv.AppendInt(dst, int64(v[0])+1900*int64(min(v[0], 1)), 10) })
	case mysql.MYSQL_TYPE_DATE:
		return plain(func(dst, v []byte) []byte {
			n := mysql.FixedLengthInt(v)
			return moment{year: n >> 9, month: n >> 5 & 15, day: n & 31}.appendJSON(dst, -1, `"`)
		})
	case mysql.MYSQL_TYPE_DATETIME2:
		return plain(func(dst, v []byte) []byte {
			return unpack(int64((mysql.BFixedLengthInt(v[:5])-1<<39)<<24|microseconds(v[5:]))).appendJSON(dst, digits, `"`)
		})
	case mysql.MYSQL_TYPE_TIMESTAMP2:
		return plain(func(dst, v []byte) []byte {
			return fromEpoch(mysql.BFixedLengthInt(v[:4]), microseconds(v[4:])).appendJSON(dst, digits, `Z"`)
		})
	case mysql.MYSQL_TYPE_TIME2:
		return quoted(func(dst, v []byte) []byte {
			// The whole value, fraction and all, is one number offset by half its range.
			n := int64(mysql.BFixedLengthInt(v)) - 1<<(8*len(v)-1)
			size, fractionBits := max(n, -n), 8*(len(v)-3)
			m := unpackTime(size >> fractionBits << 24)
			m.micro = uint64(size&(1<<fractionBits-1)) * powersOfTen[6-fractionBits/4]
			m.negative = n < 0
			return m.appendTime(dst, digits)
		})
	// The rest are the formats of tables made before MySQL 5.6.4.
	case mysql.MYSQL_TYPE_DATETIME:
		return plain(func(dst, v []byte) []byte { return fromDigits(mysql.FixedLengthInt(v)).appendJSON(dst, 0, `"`) })
	case mysql.MYSQL_TYPE_TIMESTAMP:
		return plain(func(dst, v []byte) []byte { return fromEpoch(mysql.FixedLengthInt(v), 0).appendJSON(dst, 0, `Z"`) })
	}
	return quoted(func(dst, v []byte) []byte {
		n := int64(mysql.FixedLengthInt(v)<<40) >> 40
		m := fromDigits(uint64(max(n, -n)))
		m.hour += 100 * m.day
		m.negative = n < 0
		return m.appendTime(dst, 0)
	})
}
