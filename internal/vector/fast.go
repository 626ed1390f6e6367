package vector

import (
	"encoding/binary"
	"math"
	"math/bits"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// fastDigits is the most digits that always fit an int64.
const fastDigits = 18

// fastReach is the most bytes that the fast path reads of a value other than a string.
const fastReach = 48

var powersOfTen = func() (powers [fastDigits + 1]int64) {
	powers[0] = 1
	for i := range fastDigits {
		powers[i+1] = 10 * powers[i]
	}
	return powers
}()

// fastMembers converts members from b[i] on, for as long as they come in the last row's order and take the fast path.
// It returns the last of them, their count and the index after them. This loop is where most rows are read whole.
func fastMembers(next *node, b []byte, i, row int, zone *time.Location) (last *node, count, end int) {
	for next != nil && i+tokenBytes < cap(b) && next.takesAsIs(row) {
		t, text := &next.token, b[i:i+tokenBytes+1:i+tokenBytes+1]
		size := len(t.text)
		differ := (wordAt(text, 0)&t.mask[0] ^ t.words[0]) | (wordAt(text, 8)&t.mask[1] ^ t.words[1])
		if size > 16 {
			differ |= (wordAt(text, 16)&t.mask[2] ^ t.words[2]) | (wordAt(text, 24)&t.mask[3] ^ t.words[3])
		}
		if differ != 0 || size > tokenBytes {
			break
		}
		if text[size] == ' ' {
			size++
		}
		i = appendFast(next.Vector, b, i+size, zone)
		if i < 0 {
			break
		}
		last, end = next, i
		count++
		if b[i] != ',' {
			break
		}
		i++
		if i < len(b) && b[i] == ' ' {
			i++
		}
		next = next.next
	}
	return last, count, end
}

// appendFast is the fast path: it scans and converts the value at b[i] in one pass, and returns the index after it.
// It takes only a type's usual spelling, followed at once by a comma, brace or bracket. For anything else it appends nothing
// and returns -1. The value then takes the general path (appendPrimitive), which gives the same results and has the errors.
//
// It reads whole words, which may reach past the end of b into its spare capacity. What it finds there has no effect,
// since a value that does not end within b is not taken. No other goroutine may be writing to that capacity.
//
// In BenchmarkValue, the general path takes 2.6 to 6 times as long. The standard library's parsers take 1.6 times as long
// for an integer and up to 5 times for a date, once the value's end has been found for them.
func appendFast(v *Vector, b []byte, i int, zone *time.Location) int {
	if i >= len(b) || i+fastReach > cap(b) {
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
		return fastString(v, b, i)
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
	if !endsValue(b, end) {
		return -1
	}
	if v.width != 8 {
		v.AppendInt(n)
		return end
	}
	v.nulls = append(v.nulls, false)
	binary.LittleEndian.PutUint64(v.extend(8), uint64(n))
	return end
}

func endsValue(b []byte, i int) bool {
	return uint(i) < uint(len(b)) && (b[i] == ',' || b[i] == '}' || b[i] == ']')
}

func hasWord(b []byte, i int, word string) bool {
	return endsValue(b, i+len(word)) && string(b[i:i+len(word)]) == word
}

// fastString takes a string with no escapes. It copies each word to the vector's spare capacity as it checks it, and
// leaves growing the vector to the general path.
func fastString(v *Vector, b []byte, i int) int {
	text := b[i+1 : cap(b)]
	// What starts with an underscore may be change.Unchanged.
	if b[i] != '"' || text[0] == '_' {
		return -1
	}
	spare := v.data[len(v.data):cap(v.data)]
	last := min(len(text), len(spare)) - 8
	var seen, marks uint64
	length := 0
	for ; ; length += 8 {
		if length > last {
			return -1
		}
		word := wordAt(text, length)
		binary.LittleEndian.PutUint64(spare[length:length+8:length+8], word)
		seen |= word
		marks = jsonscan.Special(word)
		if marks != 0 {
			break
		}
	}
	length += bits.TrailingZeros64(marks) >> 3
	end := i + length + 2
	if !endsValue(b, end) || b[end-1] != '"' || seen&jsonscan.Highs != 0 && !utf8.Valid(spare[:length]) {
		return -1
	}
	v.data = v.data[:len(v.data)+length]
	v.nulls = append(v.nulls, false)
	v.offsets = append(v.offsets, len(v.data))
	return end
}

// fastNumber reads a short JSON number with no exponent as unscaled × 10^-scale. Its end is -1 if there is none.
func fastNumber(b []byte, i int) (unscaled int64, scale, end int) {
	word := wordAt(b, i)
	negative := byte(word) == '-'
	if negative {
		i++
		word = wordAt(b, i)
	}
	digits := countDigits(word)
	if digits == 0 || byte(word) == '0' && digits > 1 {
		return 0, 0, -1
	}
	unscaled = digitsValue(word, digits)
	for count := digits; count == 8 && digits <= fastDigits; digits += count {
		word = wordAt(b, i+digits)
		count = countDigits(word)
		unscaled = appendDigits(unscaled, word, count)
	}
	end = i + digits
	if end < len(b) && b[end] == '.' {
		for count := 8; count == 8 && digits+scale <= fastDigits; scale += count {
			word = wordAt(b, end+1+scale)
			count = countDigits(word)
			unscaled = appendDigits(unscaled, word, count)
		}
		// A point with no digit after it is not part of the number.
		end += scale + min(scale, 1)
	}
	if digits+scale > fastDigits {
		return 0, 0, -1
	}
	if negative {
		unscaled = -unscaled
	}
	return unscaled, scale, end
}

// appendDigits returns n followed by the first count bytes of a word.
func appendDigits(n int64, word uint64, count int) int64 {
	if count == 0 {
		return n
	}
	return n*powersOfTen[count] + digitsValue(word, count)
}

// shortInt reads text that is a whole number of up to fastDigits digits, as JSON spells it.
func shortInt(text []byte) (n int64, ok bool) {
	var padded [fastReach]byte
	n, scale, end := fastNumber(padded[:copy(padded[:], text)], 0)
	return n, scale == 0 && end == len(text)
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
	if !endsValue(b, end) || zeros < 0 || room < 0 || max(n, -n) >= powersOfTen[room] {
		return -1
	}
	v.appendDecimal(decimal128.FromI64(n * powersOfTen[zeros]))
	return end
}
