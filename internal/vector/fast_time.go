package vector

import (
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// A pattern describes the eight bytes of a word, each of which is a digit or a given separator.
type pattern struct{ zeros, limits uint64 }

func newPattern(zeros string) (p pattern) {
	for i, c := range []byte(zeros) {
		values := 1
		if c == '0' {
			values = 10
		}
		p.zeros |= uint64(c) << (8 * i)
		p.limits |= uint64(0x80-values) << (8 * i)
	}
	return p
}

var yearAndMonth, monthAndDay, timeOfDay = newPattern("0000-00-"), newPattern("00-00-00"), newPattern("00:00:00")

// read reports whether a word matches. Each byte of pairs then holds the two-digit number that starts there.
func (p pattern) read(word uint64) (pairs uint64, ok bool) {
	word ^= p.zeros
	return word*10 + word>>8, (word+p.limits|word)&jsonscan.Highs == 0
}

// fastTime reads "2024-02-29", or "2024-02-29T13:05:00" with up to six digits of a second and perhaps a Z or an offset.
func fastTime(b []byte, i int, kind Kind, zone *time.Location) (n int64, end int) {
	year, isYear := yearAndMonth.read(wordAt(b, i+1))
	date, isDate := monthAndDay.read(wordAt(b, i+3))
	days, exists := epochDay(uint(byte(year))*100+uint(byte(date)), uint(byte(date>>24)), uint(byte(date>>48)))
	if b[i] != '"' || !isYear || !isDate || !exists {
		return 0, -1
	}
	i += len(`"2024-02-29`)
	next := byte(wordAt(b, i))
	if kind == Date && next == '"' {
		return days, i + 1
	}
	clock, isClock := timeOfDay.read(wordAt(b, i+1))
	hour, minute, second := int64(byte(clock)), int64(byte(clock>>24)), int64(byte(clock>>48))
	if kind == Date || next != 'T' && next != ' ' || !isClock || hour > 23 || minute > 59 || second > 59 {
		return 0, -1
	}
	n = days*microsPerDay + (hour*3600+minute*60+second)*1e6
	i += len("T13:05:00")
	if word := wordAt(b, i); byte(word) == '.' {
		digits := countDigits(word >> 8)
		if digits == 0 || digits > 6 {
			return 0, -1
		}
		n += digitsValue(word>>8, digits) * powersOfTen[6-digits]
		i += 1 + digits
	}
	switch suffix := wordAt(b, i); {
	case uint16(suffix) == 'Z'|'"'<<8:
		return n, i + 2
	case byte(suffix) == '"' && (kind == Timestamp || zone == time.UTC):
		return n, i + 1
	case kind == TimestampTz:
		if offset, ok := fastOffset(suffix); ok {
			return n - offset, i + len(`+08:00"`)
		}
	}
	return 0, -1
}

var hoursAndMinutes = newPattern(`00:00"` + "\x00\x00")

// fastOffset reads a word that starts as +08:00" does, and returns the microseconds east of UTC.
func fastOffset(word uint64) (offset int64, ok bool) {
	pairs, ok := hoursAndMinutes.read(word << 8 >> 16)
	hours, minutes := int64(byte(pairs)), int64(byte(pairs>>24))
	offset = (hours*60 + minutes) * 60e6
	if byte(word) == '-' {
		offset = -offset
	}
	return offset, ok && (byte(word) == '+' || byte(word) == '-') && hours < 18 && minutes < 60
}

// daysBefore counts, for each month and for the year's end, the days before it in a year with no leap day.
var daysBefore = [...]uint{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365}

// epochDay counts the days from 1970 to a date from the year 1 on. It leaves 29 February to the general path.
func epochDay(year, month, day uint) (int64, bool) {
	if year == 0 || month-1 >= 12 || day-1 >= daysBefore[month]-daysBefore[month-1] {
		return 0, false
	}
	// The leap days to count are those up to this year from March on, and else up to the year before.
	leapYear := year - 1 + (month+13)/16
	const daysTo1970 = 719162
	return int64(365*(year-1)+leapYear/4-leapYear/100+leapYear/400+daysBefore[month-1]+day-1) - daysTo1970, true
}
