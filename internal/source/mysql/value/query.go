package value

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// RawResults makes a session send text in each column's own character set, as ForQuery expects.
const RawResults = "SET character_set_results = NULL"

// SelectList returns the expressions that ForQuery's encoder reads.
func SelectList(t *sqlddl.Table) string {
	list := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		list[i] = sqlddl.Quote(c.Name)
		switch c.Type {
		case "float", "double": // As text, a FLOAT has six digits and a DOUBLE(m,d) has d decimals.
			list[i] += " * 1e0"
		case "uuid", "inet4", "inet6":
			list[i] = "CAST(" + list[i] + " AS BINARY(" + strconv.Itoa(addressBytes(c)) + "))"
		}
	}
	return strings.Join(list, ", ")
}

// ForQuery returns the encoder for the result of SelectList, in a session in UTC.
func (env Env) ForQuery(t *sqlddl.Table) (Encoder, error) {
	e := make(Encoder, len(t.Columns))
	for i, c := range t.Columns {
		encode, err := env.queryEncoder(c)
		if err != nil {
			return nil, err
		}
		e[i] = newMember(c, i, encode)
	}
	return e, nil
}

func (env Env) queryEncoder(c sqlddl.Column) (encodeFunc, error) {
	switch {
	case c.Type == "bit":
		return bitEncoder(c), nil
	case c.Type == "decimal", c.IsUint64():
		return quoted(appendDigits), nil
	case c.IntegerBytes() > 0, c.Type == "year":
		return plain(appendDigits), nil
	case c.IsBytes(), c.Type == "vector":
		return plain(appendBytes), nil
	}
	switch c.Type {
	case "float":
		return floatText(32), nil
	case "double":
		return floatText(64), nil
	case "date", "datetime":
		return dateText(`"`), nil
	case "timestamp":
		return dateText(`Z"`), nil
	case "geometry":
		return plain(appendGeometry), nil
	case "uuid", "inet4", "inet6":
		return addressEncoder(c), nil
	case "json":
		return plain(appendJSONText), nil
	}
	return env.textEncoder(c.Charset)
}

// appendDigits leaves out the padding of ZEROFILL.
func appendDigits(dst, value []byte) []byte {
	for len(value) > 1 && value[0] == '0' && value[1] != '.' {
		value = value[1:]
	}
	return append(dst, value...)
}

// appendJSONText escapes the line ends that older servers leave bare within base64, where they are not valid JSON.
func appendJSONText(dst, text []byte) []byte {
	if bytes.IndexByte(text, '\n') >= 0 {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte(`\n`))
	}
	return appendString(dst, text)
}

func floatText(bits int) encodeFunc {
	return func(dst, value []byte) ([]byte, error) {
		if bits == 64 && isPlainFraction(value) {
			return append(dst, value...), nil
		}
		f, err := strconv.ParseFloat(string(value), 64)
		return appendFloat(dst, f, bits), err
	}
}

// isPlainFraction reports whether a server's text of a double is the same as appendFloat's: short, and with no exponent in either.
func isPlainFraction(text []byte) bool {
	const longest = 15
	point := bytes.IndexByte(text, '.')
	return point > 0 && point <= 6 && len(text) <= longest &&
		text[len(text)-1] != '0' && bytes.IndexByte(text, 'e') < 0 && !bytes.HasPrefix(text[point:], []byte(".0000"))
}

// dateText respells "2024-02-29 13:05:00". A date with a zero month or day is null.
func dateText(suffix string) encodeFunc {
	const dateSize = len("2024-02-29")
	return plain(func(dst, value []byte) []byte {
		if len(value) < dateSize || bytes.Contains(value[4:dateSize], []byte("-00")) {
			return append(dst, "null"...)
		}
		dst = append(append(dst, '"'), value[:dateSize]...)
		if len(value) > dateSize {
			dst = append(append(dst, 'T'), value[dateSize+1:]...)
		}
		return append(dst, suffix...)
	})
}
