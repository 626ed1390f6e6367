package jsonscan

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	errNotUTF8 = errors.New("the text is not valid UTF-8; convert the input to UTF-8, or send bytes as base64")
	errEscape  = errors.New(`not valid JSON: a string has a bad \ escape or half a surrogate pair`)
)

// Text returns the value of a quoted string, and any other raw value as it is. The result may share value's bytes.
func Text(value []byte) ([]byte, error) {
	if len(value) < 2 || value[0] != '"' {
		return value, nil
	}
	if inner := value[1 : len(value)-1]; bytes.IndexByte(inner, '\\') < 0 && utf8.Valid(inner) {
		return inner, nil
	}
	return Unquote(nil, value)
}

// Unquote appends the value of a quoted string to dst. It refuses what it could only store by replacing
// characters, which encoding/json would do silently.
func Unquote(dst, quoted []byte) ([]byte, error) {
	s := quoted[1 : len(quoted)-1]
	if !utf8.Valid(s) {
		return dst, errNotUTF8
	}
	for {
		i := bytes.IndexByte(s, '\\')
		if i < 0 {
			return append(dst, s...), nil
		}
		dst = append(dst, s[:i]...)
		s = s[i:]
		if len(s) < 2 {
			return dst, errEscape
		}
		if k := strings.IndexByte(`"\/bfnrt`, s[1]); k >= 0 {
			dst = append(dst, "\"\\/\b\f\n\r\t"[k])
			s = s[2:]
			continue
		}
		r, ok := codeUnit(s)
		if ok && utf16.IsSurrogate(r) {
			s = s[6:]
			low, _ := codeUnit(s)
			r = utf16.DecodeRune(r, low)
			ok = r != utf8.RuneError
		}
		if !ok {
			return dst, errEscape
		}
		dst = utf8.AppendRune(dst, r)
		s = s[6:]
	}
}

func codeUnit(s []byte) (rune, bool) {
	if len(s) < 6 || s[0] != '\\' || s[1] != 'u' {
		return 0, false
	}
	n, err := strconv.ParseUint(string(s[2:6]), 16, 16)
	return rune(n), err == nil
}

// Quote appends text to dst as a JSON string. Bytes that are not UTF-8 pass unchanged, for Unquote to refuse.
func Quote[T string | []byte](dst []byte, text T) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := range len(text) {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst = append(dst, text[start:i]...)
		start = i + 1
		if k := strings.IndexByte("\"\\\n\r\t", c); k >= 0 {
			dst = append(dst, '\\', `"\nrt`[k])
		} else {
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(dst, text[start:]...), '"')
}

// Excerpt shortens a raw value for an error message.
func Excerpt(value []byte) string {
	const limit = 120
	if len(value) > limit {
		return strings.ToValidUTF8(string(value[:limit]), "?") + "..."
	}
	return strings.ToValidUTF8(string(value), "?")
}
