package vector

import (
	"math"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// fastDigits is the most digits that always fit an int64.
const fastDigits = 18

var powersOfTen = func() (powers [fastDigits + 1]int64) {
	powers[0] = 1
	for i := range fastDigits {
		powers[i+1] = 10 * powers[i]
	}
	return powers
}()

// appendFast is the fast path: it scans and converts the value at b[i] in one pass, and returns the index after it.
// It takes only a type's usual spelling, followed at once by a comma or brace. For anything else it appends nothing
// and returns -1. The value then takes the general path (appendPrimitive), which gives the same results and has the errors.
//
// In BenchmarkValue, the general path takes 1.5 to 5.7 times as long. The standard library's parsers take as long for an
// integer and 1.8 to 4.5 times as long for a double, date or timestamp, once the value's end has been found for them.
func appendFast(v *Vector, b []byte, i int, zone *time.Location) int {
	if i >= len(b) {
		return -1
	}
	if b[i] == 'n' {
		if v.Field.Required || !hasWord(b, i, "null") {
			return -1
		}
		v.AppendNull()
		return i + len("null")
	}
	var n int64
	var scale int
	end := -1
	switch v.Kind {
	case String:
		// What starts with an underscore may be change.Unchanged.
		if b[i] != '"' || i+1 < len(b) && b[i+1] == '_' {
			return -1
		}
		end, plain := jsonscan.StringEnd(b, i)
		if !plain || !endsMember(b, end) {
			return -1
		}
		copy(v.extend(end-i-2), b[i+1:end-1])
		v.nulls = append(v.nulls, false)
		v.offsets = append(v.offsets, len(v.data))
		return end
	case Int, Long:
		n, scale, end = fastNumber(b, i)
		if scale > 0 || v.Kind == Int && n != int64(int32(n)) {
			return -1
		}
	case Double:
		// Both operands are exact, so the quotient is the nearest double. Zero is left out for its sign.
		const exact = 1e15
		n, scale, end = fastNumber(b, i)
		if n == 0 || n >= exact || n <= -exact {
			return -1
		}
		n = int64(math.Float64bits(float64(n) / float64(powersOfTen[scale])))
	case Decimal:
		return fastDecimal(v, b, i)
	case Bool:
		if hasWord(b, i, "true") {
			n, end = 1, i+len("true")
		} else if hasWord(b, i, "false") {
			end = i + len("false")
		}
	case Date, Timestamp, TimestampTz:
		n, end = fastTime(b, i, v.Kind, zone)
	}
	if !endsMember(b, end) {
		return -1
	}
	v.AppendInt(n)
	return end
}

func endsMember(b []byte, i int) bool { return i >= 0 && i < len(b) && (b[i] == ',' || b[i] == '}') }

func hasWord(b []byte, i int, word string) bool {
	return endsMember(b, i+len(word)) && string(b[i:i+len(word)]) == word
}

// fastNumber reads a short JSON number with no exponent as unscaled × 10^-scale. Its end is -1 if there is none.
func fastNumber(b []byte, i int) (unscaled int64, scale, end int) {
	negative := i < len(b) && b[i] == '-'
	if negative {
		i++
	}
	first := i
	for ; i < len(b) && b[i]-'0' <= 9; i++ {
		unscaled = unscaled*10 + int64(b[i]-'0')
	}
	whole := i - first
	if whole == 0 || whole > 1 && b[first] == '0' {
		return 0, 0, -1
	}
	if i+1 < len(b) && b[i] == '.' && b[i+1]-'0' <= 9 {
		for i++; i < len(b) && b[i]-'0' <= 9; i++ {
			unscaled = unscaled*10 + int64(b[i]-'0')
			scale++
		}
	}
	if whole+scale > fastDigits {
		return 0, 0, -1
	}
	if negative {
		unscaled = -unscaled
	}
	return unscaled, scale, i
}

func fastDecimal(v *Vector, b []byte, i int) int {
	quoted := b[i] == '"'
	if quoted {
		i++
	}
	n, scale, end := fastNumber(b, i)
	if quoted {
		if end < 0 || end >= len(b) || b[end] != '"' {
			return -1
		}
		end++
	}
	t := v.decimalType()
	zeros := t.Scale() - scale
	room := min(t.Precision(), fastDigits) - zeros
	if !endsMember(b, end) || zeros < 0 || room < 0 || max(n, -n) >= powersOfTen[room] {
		return -1
	}
	v.appendDecimal(decimal128.FromI64(n * powersOfTen[zeros]))
	return end
}

// twoDigits reads two digits, or gives a number too large for any field of a time.
func twoDigits(b []byte, i int) int {
	tens, units := b[i]-'0', b[i+1]-'0'
	if tens > 9 || units > 9 {
		return 10000
	}
	return int(tens)*10 + int(units)
}

// fastTime reads "2024-02-29", or "2024-02-29T13:05:00" with up to six digits of a second and perhaps a Z.
func fastTime(b []byte, i int, kind Kind, zone *time.Location) (n int64, end int) {
	s := b[i:]
	if len(s) < len(`"2024-02-29"`) || s[0] != '"' || s[5] != '-' || s[8] != '-' {
		return 0, -1
	}
	days, ok := epochDay(twoDigits(s, 1)*100+twoDigits(s, 3), twoDigits(s, 6), twoDigits(s, 9))
	if ok && kind == Date && s[11] == '"' {
		return days, i + 12
	}
	if !ok || kind == Date || len(s) < len(`"2024-02-29T13:05:00"`) || s[11] != 'T' && s[11] != ' ' || s[14] != ':' || s[17] != ':' {
		return 0, -1
	}
	hour, minute, second := twoDigits(s, 12), twoDigits(s, 15), twoDigits(s, 18)
	j, micros, digits := 20, int64(0), 0
	if s[j] == '.' {
		for j++; j < len(s) && s[j]-'0' <= 9; j++ {
			micros = micros*10 + int64(s[j]-'0')
			digits++
		}
		if digits == 0 || digits > 6 {
			return 0, -1
		}
	}
	zoned := j < len(s) && s[j] == 'Z'
	if zoned {
		j++
	}
	if j >= len(s) || s[j] != '"' || hour > 23 || minute > 59 || second > 59 || kind == TimestampTz && !zoned && zone != time.UTC {
		return 0, -1
	}
	return days*microsPerDay + int64(hour*3600+minute*60+second)*1e6 + micros*powersOfTen[6-digits], i + j + 1
}

// epochDay counts the days from 1970 to a date in the years 1 to 9999. It leaves 29 February to the general path.
func epochDay(year, month, day int) (int64, bool) {
	if year < 1 || year > 9999 || month < 1 || month > 12 || day < 1 || day > [...]int{31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}[month-1] {
		return 0, false
	}
	// Years that start in March end with their leap day.
	if month < 3 {
		year, month = year-1, month+12
	}
	const daysTo1970 = 719468
	return int64(365*year + year/4 - year/100 + year/400 + (153*(month-3)+2)/5 + day - 1 - daysTo1970), true
}
