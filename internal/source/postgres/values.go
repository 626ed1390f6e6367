package postgres

import (
	"bytes"
	"encoding/hex"
	"strconv"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
)

// This file reads values in the server's text form, in which the log has all of them. The log's binary option is for
// all columns or none, and only the server can print an enum, a range or an extension's type from its binary form.

// printSettings fixes how the server prints values.
var printSettings = map[string]string{
	"client_encoding":    "UTF8",
	"timezone":           "UTC",
	"datestyle":          "ISO",
	"intervalstyle":      "iso_8601",
	"extra_float_digits": "3",
	"bytea_output":       "hex",
	"search_path":        "pg_catalog",
}

// A parser adds a value that the server sent to a row. A value that its lake type cannot hold, such as the date
// infinity, is added as the server's text: the output then refuses the row, or stores the text if the column is mapped
// to string.
type parser func(row typed.Row, value []byte) typed.Row

const (
	// decimalDigits is the most that typed.Decimal holds.
	decimalDigits = 18
	microsInDay   = 24 * 60 * 60 * 1_000_000
)

func parseBool(row typed.Row, text []byte) typed.Row { return row.Bool(string(text) == "t") }

func parseInteger(row typed.Row, text []byte) typed.Row {
	if digits, negative := bytes.CutPrefix(text, []byte("-")); negative {
		return row.Int(-number(digits))
	}
	return row.Int(number(text))
}

// number reads decimal digits. The magnitude of the least bigint wraps around to that bigint, which is its own negative.
func number(digits []byte) (n int64) {
	for _, digit := range digits {
		n = 10*n + int64(digit-'0')
	}
	return n
}

func parseReal(row typed.Row, text []byte) typed.Row {
	f, err := strconv.ParseFloat(string(text), 32)
	if err != nil {
		return row.Text(text)
	}
	return row.Float32(float32(f), typed.Positional)
}

func parseDouble(row typed.Row, text []byte) typed.Row {
	f, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		return row.Text(text)
	}
	return row.Float64(f, typed.Positional)
}

func parseDecimal(row typed.Row, text []byte) typed.Row {
	digits, negative := bytes.CutPrefix(text, []byte("-"))
	if len(digits) > decimalDigits+len("0.") {
		return row.Text(text)
	}
	var unscaled int64
	scale := 0
	for i, c := range digits {
		switch {
		case c == '.':
			scale = len(digits) - i - 1
		case c > '9' || unscaled >= 1e17: // NaN, or one digit too many.
			return row.Text(text)
		default:
			unscaled = 10*unscaled + int64(c-'0')
		}
	}
	if negative {
		unscaled = -unscaled
	}
	return row.Decimal(unscaled, scale)
}

func parseDate(row typed.Row, text []byte) typed.Row {
	if len(text) != len(time.DateOnly) { // Infinite, BC, or after the year 9999.
		return row.Text(text)
	}
	return row.Date(dateMicros(text) / microsInDay)
}

func parseTime(row typed.Row, text []byte) typed.Row {
	if len(text) < len(time.TimeOnly) || string(text) == "24:00:00" {
		return row.Text(text)
	}
	return row.Time(clockMicros(text), typed.Trimmed)
}

func parseTimestamp(row typed.Row, text []byte) typed.Row {
	date, clock, _ := bytes.Cut(text, []byte(" "))
	switch {
	case isShort(date, clock) || bytes.HasSuffix(clock, []byte("BC")):
		return row.Text(text)
	case len(date) > len(time.DateOnly):
		return row.Text([]byte(string(date) + "T" + string(clock)))
	}
	return row.Timestamp(dateMicros(date)+clockMicros(clock), typed.Trimmed)
}

func parseTimestamptz(row typed.Row, text []byte) typed.Row {
	utc, plain := bytes.CutSuffix(text, []byte("+00"))
	date, clock, _ := bytes.Cut(utc, []byte(" "))
	switch {
	case isShort(date, clock) || !plain: // Infinite, or BC.
		return row.Text(text)
	case len(date) > len(time.DateOnly):
		return row.Text([]byte(string(date) + "T" + string(clock) + "Z"))
	}
	return row.TimestampTz(dateMicros(date)+clockMicros(clock), typed.Trimmed)
}

// isShort is true of infinity, and of a value that was read back from a column whose type has changed since.
func isShort(date, clock []byte) bool {
	return len(date) < len(time.DateOnly) || len(clock) < len(time.TimeOnly)
}

// dateMicros reads 2024-02-29.
func dateMicros(text []byte) int64 {
	year, month, day := number(text[:4]), number(text[5:7]), number(text[8:])
	return time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC).UnixMicro()
}

// clockMicros reads 13:05:00, and the fraction that may follow.
func clockMicros(text []byte) int64 {
	seconds := 3600*number(text[:2]) + 60*number(text[3:5]) + number(text[6:8])
	fraction := []byte(".000000")
	copy(fraction, text[8:])
	return 1_000_000*seconds + number(fraction[1:])
}

func parseUUID(row typed.Row, text []byte) typed.Row {
	raw := make([]byte, 0, 16)
	for group := range bytes.SplitSeq(text, []byte("-")) {
		var err error
		raw, err = hex.AppendDecode(raw, group)
		if err != nil {
			return row.Text(text)
		}
	}
	return row.UUID(raw)
}

// parseBytea decodes the bytes where they belong, behind an empty value that is then written again with them.
func parseBytea(row typed.Row, text []byte) typed.Row {
	empty := row.Binary(nil)
	buf, err := hex.AppendDecode(empty, bytes.TrimPrefix(text, []byte(`\x`)))
	if err != nil {
		return row.Text(text)
	}
	return typed.Row(buf[:len(row)]).Binary(buf[len(empty):])
}

// array turns the server's spelling of an array, such as {1,NULL,"a \"b\""}, into a JSON array.
type array struct {
	element   parser
	delimiter byte
	dims      int
}

// parse keeps the text of an array that a list would misrepresent: one with a lower bound other than 1,
// or with more or fewer dimensions than its column declares. Like parseBytea, it builds the value in place.
func (a array) parse(row typed.Row, text []byte) typed.Row {
	if string(text) != "{}" && len(text)-len(bytes.TrimLeft(text, "{")) != a.dims {
		return row.Text(text)
	}
	empty := row.JSON(nil)
	buf := []byte(empty)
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
			buf = a.appendElement(buf, value)
		default:
			for n < len(text) && text[n] != a.delimiter && text[n] != '}' {
				n++
			}
			if string(text[:n]) == "NULL" {
				buf = append(buf, "null"...)
			} else {
				buf = a.appendElement(buf, text[:n])
			}
		}
		text = text[n:]
	}
	return typed.Row(buf[:len(row)]).JSON(buf[len(empty):])
}

// appendElement appends an element's JSON. The room behind buf holds the parsed value meanwhile.
func (a array) appendElement(buf, text []byte) []byte {
	parsed := a.element(buf, text)
	printed := typed.Value(parsed[len(buf):]).AppendJSON(parsed)
	return append(printed[:len(buf)], printed[len(parsed):]...)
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
