package postgres

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// printSettings fixes how the server prints values. The load and the log both arrive as text under these
// settings and pass through the same encoders, so they cannot disagree.
var printSettings = map[string]string{
	"client_encoding":    "UTF8",
	"timezone":           "UTC",
	"datestyle":          "ISO",
	"intervalstyle":      "iso_8601",
	"extra_float_digits": "3",
	"bytea_output":       "hex",
	"search_path":        "pg_catalog",
}

// An encoder appends the canonical JSON of a value that the server printed. A value that its lake type
// cannot hold, such as the date infinity, is appended as the server's text: the output then refuses the
// row, or stores the text if the column is mapped to string.
type encoder func(buf, text []byte) []byte

func appendBool(buf, text []byte) []byte {
	if string(text) == "t" {
		return append(buf, "true"...)
	}
	return append(buf, "false"...)
}

func appendInteger(buf, text []byte) []byte { return append(buf, text...) }

func appendFloat(buf, text []byte) []byte {
	if last := text[len(text)-1]; last > '9' { // NaN, Infinity, -Infinity
		return appendQuoted(buf, text)
	}
	return append(buf, text...)
}

// appendQuoted is for text that never needs an escape.
func appendQuoted(buf, text []byte) []byte {
	return append(append(append(buf, '"'), text...), '"')
}

func appendString(buf, text []byte) []byte {
	if string(text) == change.Unchanged[1:len(change.Unchanged)-1] {
		return append(buf, change.UnchangedText...)
	}
	return jsonscan.Quote(buf, text)
}

func appendTimestamp(buf, text []byte) []byte {
	start := len(buf) + 1
	buf = appendQuoted(buf, text)
	if i := bytes.IndexByte(text, ' '); i >= 0 && text[len(text)-1] != 'C' { // not infinity, nor BC
		buf[start+i] = 'T'
	}
	return buf
}

func appendTimestamptz(buf, text []byte) []byte {
	utc, ok := bytes.CutSuffix(text, []byte("+00"))
	if !ok {
		return appendQuoted(buf, text)
	}
	buf = appendTimestamp(buf, utc)
	return append(buf[:len(buf)-1], 'Z', '"')
}

func appendBytea(buf, text []byte) []byte {
	var small [256]byte
	raw, err := hex.AppendDecode(small[:0], bytes.TrimPrefix(text, []byte(`\x`)))
	if err != nil {
		return appendString(buf, text)
	}
	return appendBase64(buf, raw)
}

func appendBase64(buf, raw []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(buf, '"'), raw), '"')
}

// array encodes the server's spelling of an array, such as {1,NULL,"a \"b\""}, as a JSON array.
type array struct {
	element   encoder
	delimiter byte
	dims      int
}

// append keeps the text of an array that a list would misrepresent: one with a lower bound other than 1,
// or with more or fewer dimensions than its column declares.
func (a array) append(buf, text []byte) []byte {
	if string(text) == "{}" {
		return append(buf, "[]"...)
	}
	if len(text)-len(bytes.TrimLeft(text, "{")) != a.dims {
		return appendString(buf, text)
	}
	for len(text) > 0 {
		n := 1
		switch text[0] {
		case '{':
			buf = append(buf, '[')
		case '}':
			buf = append(buf, ']')
		case a.delimiter:
			buf = append(buf, ',')
		case '"':
			var value []byte
			value, n = unquote(text)
			buf = a.element(buf, value)
		default:
			for n < len(text) && text[n] != a.delimiter && text[n] != '}' {
				n++
			}
			if string(text[:n]) == "NULL" {
				buf = append(buf, "null"...)
			} else {
				buf = a.element(buf, text[:n])
			}
		}
		text = text[n:]
	}
	return buf
}

// unquote returns the quoted element that text starts with, and how many bytes it takes.
func unquote(text []byte) (value []byte, n int) {
	if end := 1 + bytes.IndexAny(text[1:], `"\`); end > 0 && text[end] == '"' {
		return text[1:end], end + 1
	}
	for n = 1; n < len(text)-1 && text[n] != '"'; n++ {
		if text[n] == '\\' {
			n++
		}
		value = append(value, text[n])
	}
	return value, min(n+1, len(text))
}
