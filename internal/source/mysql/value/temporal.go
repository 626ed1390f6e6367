package value

import (
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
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

func (m *moment) appendDate(dst []byte) []byte {
	dst = append(appendPadded(dst, m.year, 4), '-')
	dst = append(appendPadded(dst, m.month, 2), '-')
	return appendPadded(dst, m.day, 2)
}

var powersOfTen = [...]uint64{1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}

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

var dateKinds = map[string]typed.Kind{"date": typed.Date, "datetime": typed.Timestamp, "timestamp": typed.TimestampTz}

// daysBefore counts the days of a common year before each month, and then all of them.
var daysBefore = [...]uint64{1: 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365}

// days counts the days since 1970. It reports false for a date that does not exist.
func (m *moment) days() (int64, bool) {
	const daysBefore1970 = 719162
	if m.year == 0 || m.month > 12 {
		return 0, false
	}
	first, end := daysBefore[m.month], daysBefore[m.month+1]
	if m.month >= 2 && m.year%4 == 0 && (m.year%100 != 0 || m.year%400 == 0) {
		end++
		first += min(m.month-2, 1)
	}
	years := m.year - 1
	return int64(years*365+years/4-years/100+years/400+first+m.day-1) - daysBefore1970, first+m.day <= end
}

// micros counts the microseconds since midnight.
func (m *moment) micros() int64 { return int64(((m.hour*60+m.minute)*60+m.second)*1e6 + m.micro) }

// addDate adds a date, with its time unless the kind is Date. One with a zero month or day is null.
func (m *moment) addDate(row typed.Row, kind typed.Kind, digits int) typed.Row {
	const microsInDay = 24 * 60 * 60 * 1e6
	if m.month == 0 || m.day == 0 {
		return row.Null()
	}
	days, exists := m.days()
	switch {
	case !exists:
		text := m.appendDate(nil)
		if kind != typed.Date {
			text = m.appendTime(append(text, 'T'), digits)
		}
		return row.Text(text)
	case kind == typed.Date:
		return row.Date(days)
	case kind == typed.Timestamp:
		return row.Timestamp(days*microsInDay+m.micros(), typed.Style(digits))
	}
	return row.TimestampTz(days*microsInDay+m.micros(), typed.Style(digits))
}

// addTime adds a TIME, which is text unless it lies within one day.
func (m *moment) addTime(row typed.Row, digits int) typed.Row {
	if m.negative || m.hour > 23 {
		return row.Text(m.appendTime(make([]byte, 0, 20), digits))
	}
	return row.Time(m.micros(), typed.Style(digits))
}

// addInstant adds a stored TIMESTAMP, whose zero stands for the zero date.
func addInstant(row typed.Row, seconds, micro uint64, digits int) typed.Row {
	if seconds == 0 && micro == 0 {
		return row.Null()
	}
	return row.TimestampTz(int64(seconds*1e6+micro), typed.Style(digits))
}

func addYear(row typed.Row, value []byte) (typed.Row, error) {
	return row.Int(int64(value[0]) + 1900*int64(min(value[0], 1))), nil
}

// microseconds reads a stored fraction, which has two digits for each byte.
func microseconds(fraction []byte) uint64 {
	return mysql.BFixedLengthInt(fraction) * powersOfTen[6-2*len(fraction)]
}

func temporalEncoder(c sqlddl.Column, stored binlog.Column) encodeFunc {
	code, kind, digits := stored.Type, dateKinds[c.Type], stored.Size
	return func(row typed.Row, v []byte) (typed.Row, error) {
		var m moment
		switch code {
		case mysql.MYSQL_TYPE_DATE:
			n := mysql.FixedLengthInt(v)
			m = moment{year: n >> 9, month: n >> 5 & 15, day: n & 31}
		case mysql.MYSQL_TYPE_DATETIME2:
			m = unpack(int64((mysql.BFixedLengthInt(v[:5])-1<<39)<<24 | microseconds(v[5:])))
		case mysql.MYSQL_TYPE_TIMESTAMP2:
			return addInstant(row, mysql.BFixedLengthInt(v[:4]), microseconds(v[4:]), digits), nil
		case mysql.MYSQL_TYPE_TIME2:
			// The whole value, fraction and all, is one number offset by half its range.
			n := int64(mysql.BFixedLengthInt(v)) - 1<<(8*len(v)-1)
			size, fractionBits := max(n, -n), 8*(len(v)-3)
			m = unpackTime(size >> fractionBits << 24)
			m.micro = uint64(size&(1<<fractionBits-1)) * powersOfTen[6-fractionBits/4]
			m.negative = n < 0
			return m.addTime(row, digits), nil
		// The rest are the formats of tables made before MySQL 5.6.4.
		case mysql.MYSQL_TYPE_DATETIME:
			m = fromDigits(mysql.FixedLengthInt(v))
		case mysql.MYSQL_TYPE_TIMESTAMP:
			return addInstant(row, mysql.FixedLengthInt(v), 0, 0), nil
		default:
			n := int64(mysql.FixedLengthInt(v)<<40) >> 40
			m = fromDigits(uint64(max(n, -n)))
			m.hour += 100 * m.day
			m.negative = n < 0
			return m.addTime(row, 0), nil
		}
		return m.addDate(row, kind, digits), nil
	}
}
