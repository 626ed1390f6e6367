// Package jsonscan finds the extents of JSON values in raw bytes without building them. Rows splits a message into
// rows, End passes over a value, Members and Elements visit what is inside one, and Text gives a string's value.
//
// On the orders of BenchmarkMembers, libraries that locate a row's members are slower than this: simdjson-go takes 2.6
// times as long, and sonic 3.5 times. Sonic is twice as fast if it only validates a row, but no caller needs only that.
package jsonscan

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
)

// MaxDepth is the deepest nesting of arrays and objects that a value may have.
const MaxDepth = 64

var errTooDeep = fmt.Errorf("arrays and objects nest deeper than the limit of %d levels; flatten the value or send it as a string", MaxDepth)

// Space returns the index of the first byte at or after i that is not white space.
func Space(b []byte, i int) int {
	for i < len(b) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\r' || b[i] == '\t') {
		i++
	}
	return i
}

// SyntaxError describes the JSON at b[i], where want was expected.
func SyntaxError(b []byte, i int, want string) error {
	if i >= len(b) {
		return errors.New("not valid JSON: it ends where " + want + " was expected")
	}
	return fmt.Errorf("not valid JSON: expected %s at byte %d, found %q", want, i, b[i:min(i+16, len(b))])
}

// Ones has a 1 in each byte of a word, and Highs has each byte's high bit.
const (
	Ones  = 0x0101010101010101
	Highs = 0x8080808080808080
)

// Special marks, by its high bit, the first byte of a word that is a quote, a backslash or a control character.
// It may mark later bytes too.
func Special(word uint64) (marks uint64) {
	// Flipping one bit puts the quote just above the control characters. Each subtraction then sets the high bit of
	// the bytes that it looks for, and its borrows only reach later bytes.
	return (((word ^ Ones*2) - Ones*0x21) | ((word ^ Ones*'\\') - Ones)) &^ word & Highs
}

// StringEnd returns the index after the string that opens at b[i], or -1 if it does not close.
// A plain string is printable ASCII with no escapes, so its bytes are its value.
func StringEnd(b []byte, i int) (end int, plain bool) {
	var seen uint64
	for i++; i < len(b); i++ {
		for ; i+8 <= len(b); i += 8 {
			word := binary.LittleEndian.Uint64(b[i : i+8 : i+8])
			if marks := Special(word); marks != 0 {
				seen |= word & (marks ^ (marks - 1))
				i += bits.TrailingZeros64(marks) >> 3
				break
			}
			seen |= word
		}
		if i >= len(b) {
			break
		}
		switch c := b[i]; {
		case c == '"':
			return i + 1, seen&Highs == 0
		case c == '\\':
			seen = Highs
			i++
		case c < ' ':
			return -1, false
		default:
			seen |= uint64(c)
		}
	}
	return -1, false
}

// End returns the index after the value that starts at b[i]. It checks all syntax but strings' escapes,
// which Unquote does.
func End(b []byte, i int) (int, error) { return end(b, i, 0) }

func end(b []byte, i, depth int) (int, error) {
	if i >= len(b) {
		return 0, SyntaxError(b, i, "a value")
	}
	switch b[i] {
	case '"':
		if j, _ := StringEnd(b, i); j > 0 {
			return j, nil
		}
		return 0, SyntaxError(b, i, "a closed string with no raw control characters")
	case '{', '[':
		return walk(b, i, depth, nil)
	case 't':
		return wordEnd(b, i, "true")
	case 'f':
		return wordEnd(b, i, "false")
	case 'n':
		return wordEnd(b, i, "null")
	default:
		return numberEnd(b, i)
	}
}

func wordEnd(b []byte, i int, word string) (int, error) {
	if j := i + len(word); j <= len(b) && string(b[i:j]) == word {
		return j, nil
	}
	return 0, SyntaxError(b, i, "a value")
}

func digitsEnd(b []byte, i int) int {
	for i < len(b) && b[i]-'0' <= 9 {
		i++
	}
	return i
}

func numberEnd(b []byte, i int) (int, error) {
	first := i
	if b[i] == '-' {
		first++
	}
	j := digitsEnd(b, first)
	if j == first || (b[first] == '0' && j > first+1) {
		return 0, SyntaxError(b, i, "a value")
	}
	// The fraction and the exponent each need a digit, and first is where the latest part's digits start.
	if j < len(b) && b[j] == '.' {
		first = j + 1
		j = digitsEnd(b, first)
	}
	if j > first && j < len(b) && b[j]|0x20 == 'e' {
		first = j + 1
		if first < len(b) && (b[first] == '+' || b[first] == '-') {
			first++
		}
		j = digitsEnd(b, first)
	}
	if j == first {
		return 0, SyntaxError(b, j, "a digit")
	}
	return j, nil
}

// walk passes over the object or array at b[i], calling visit, if there is one, with each quoted
// name and value. An array's elements have no name.
func walk(b []byte, i, depth int, visit func(name, value []byte) error) (int, error) {
	if depth >= MaxDepth {
		return 0, errTooDeep
	}
	closer := b[i] + 2 // '{' and '}', like '[' and ']', are two apart.
	i = Space(b, i+1)
	if i < len(b) && b[i] == closer {
		return i + 1, nil
	}
	for {
		var name []byte
		var err error
		if closer == '}' {
			name, i, err = Name(b, i)
			if err != nil {
				return 0, err
			}
		}
		j, err := end(b, i, depth+1)
		if err == nil && visit != nil {
			err = visit(name, b[i:j])
		}
		if err != nil {
			return 0, err
		}
		i = Space(b, j)
		switch {
		case i < len(b) && b[i] == ',':
			i = Space(b, i+1)
		case i < len(b) && b[i] == closer:
			return i + 1, nil
		default:
			return 0, SyntaxError(b, i, "a comma or "+string(closer))
		}
	}
}

// Name reads the quoted member name at b[i] and returns it with the index of the member's value.
func Name(b []byte, i int) (quoted []byte, value int, err error) {
	j := -1
	if i < len(b) && b[i] == '"' {
		j, _ = StringEnd(b, i)
	}
	if j < 0 {
		return nil, 0, SyntaxError(b, i, "a quoted name")
	}
	colon := Space(b, j)
	if colon >= len(b) || b[colon] != ':' {
		return nil, 0, SyntaxError(b, colon, "a colon")
	}
	return b[i:j], Space(b, colon+1), nil
}

// Members calls visit with the unquoted name and the raw value of each member of an object.
func Members(object []byte, visit func(name, value []byte) error) error {
	return whole(object, '{', "an object", func(quoted, value []byte) error {
		name, err := Text(quoted)
		if err != nil {
			return err
		}
		return visit(name, value)
	})
}

// Elements calls visit with each raw element of an array.
func Elements(array []byte, visit func(value []byte) error) error {
	return whole(array, '[', "an array", func(_, value []byte) error { return visit(value) })
}

func whole(b []byte, opener byte, what string, visit func(name, value []byte) error) error {
	if len(b) == 0 || b[0] != opener {
		return SyntaxError(b, 0, what)
	}
	i, err := walk(b, 0, 0, visit)
	if err == nil && Space(b, i) < len(b) {
		return SyntaxError(b, i, "nothing more")
	}
	return err
}

// IsNull reports whether a raw value is null or absent.
func IsNull(value []byte) bool { return len(value) == 0 || value[0] == 'n' }
