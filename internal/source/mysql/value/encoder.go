// Package value turns MySQL's values into canonical JSON, from a query's text and from the binlog's
// stored form. Both give the same bytes for the same value.
package value

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// Env is what encoders need to know of the server.
type Env struct {
	Charsets *Charsets
	JSON     server.JSONStyle
	// Label asks the server for the text of an ENUM's or a SET's member, given as the column's number.
	// It is called when the definition's label holds a "?", which may stand for another character.
	// It returns "" if no row has that member.
	Label func(column sqlddl.Column, member uint64) (string, error)
}

// encodeFunc appends the JSON for a value that is not NULL.
type encodeFunc func(dst, value []byte) ([]byte, error)

// plain adapts a function that cannot fail.
func plain(f func(dst, value []byte) []byte) encodeFunc {
	return func(dst, value []byte) ([]byte, error) { return f(dst, value), nil }
}

// Encoder writes rows as JSON objects. It is not safe for concurrent use.
type Encoder []member

type member struct {
	name  string
	index int
	// label is the JSON before the value, with the comma.
	label  string
	encode encodeFunc
}

func newMember(c sqlddl.Column, index int, encode encodeFunc) member {
	return member{c.Name, index, string(append(appendString([]byte{','}, []byte(c.Name)), ':')), encode}
}

// Append appends the object for a row, given the value of each of the table's columns. NULL is nil.
func (e Encoder) Append(dst []byte, values [][]byte) ([]byte, error) {
	start := len(dst)
	for i := range e {
		m := &e[i]
		dst = append(dst, m.label...)
		value := values[m.index]
		if value == nil {
			dst = append(dst, "null"...)
			continue
		}
		at := len(dst)
		var err error
		dst, err = m.encode(dst, value)
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", m.name, err)
		}
		if string(dst[at:]) == change.Unchanged {
			dst = append(dst[:at], change.UnchangedText...)
		}
	}
	if len(e) == 0 {
		return append(dst, "{}"...), nil
	}
	dst[start] = '{'
	return append(dst, '}'), nil
}

// Only returns an encoder for the named columns of the same rows.
func (e Encoder) Only(names []string) Encoder {
	return slices.DeleteFunc(slices.Clone(e), func(m member) bool { return !slices.Contains(names, m.name) })
}

// Differ reports whether two rows differ in one of the encoder's columns.
func (e Encoder) Differ(a, b [][]byte) bool {
	for i := range e {
		x, y := a[e[i].index], b[e[i].index]
		if string(x) != string(y) || (x == nil) != (y == nil) {
			return true
		}
	}
	return false
}

// escapeOf gives the letter after the backslash for each byte that JSON text cannot hold bare.
var escapeOf = func() (table [256]byte) {
	for c := range 0x20 {
		table[c] = 'u'
	}
	table['"'], table['\\'], table['\b'], table['\f'], table['\n'], table['\r'], table['\t'] = '"', '\\', 'b', 'f', 'n', 'r', 't'
	return table
}()

// appendString quotes as MySQL's JSON printer does. Bytes that are not UTF-8 pass, for the output to refuse.
func appendString(dst, text []byte) []byte {
	dst = append(dst, '"')
	start := 0
	if end := len(dst); len(text) > 8 {
		quoted := append(append(dst, text...), '"')
		if length, plain := jsonscan.StringEnd(quoted, end-1); plain && length == len(quoted) {
			return quoted
		}
	}
	for i, c := range text {
		letter := escapeOf[c]
		if letter == 0 {
			continue
		}
		dst = append(append(dst, text[start:i]...), '\\', letter)
		start = i + 1
		if letter == 'u' {
			dst = append(dst, '0', '0', '0'+c>>4, "0123456789abcdef"[c&15])
		}
	}
	return append(append(dst, text[start:]...), '"')
}

func appendBytes(dst, value []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), value), '"')
}

// appendGeometry leaves out the SRID that MySQL stores before the WKB.
func appendGeometry(dst, value []byte) []byte { return appendBytes(dst, value[min(4, len(value)):]) }

func appendFloat(dst []byte, f float64, bits int) []byte {
	if f == 0 {
		f = 0 // Servers differ in whether they print the sign of a zero.
	}
	return strconv.AppendFloat(dst, f, 'g', -1, bits)
}

// quoted puts the digits of a decimal in quotes, so that no reader takes them for a float.
func quoted(f func(dst, value []byte) []byte) encodeFunc {
	return func(dst, value []byte) ([]byte, error) { return append(f(append(dst, '"'), value), '"'), nil }
}

func bitEncoder(c sqlddl.Column) encodeFunc {
	number := func(dst, value []byte) []byte { return strconv.AppendUint(dst, mysql.BFixedLengthInt(value), 10) }
	switch {
	case c.Size == 1:
		return plain(func(dst, value []byte) []byte { return strconv.AppendBool(dst, mysql.BFixedLengthInt(value) != 0) })
	case c.IsUint64():
		return quoted(number)
	}
	return plain(number)
}

func (env Env) textEncoder(charset string) (encodeFunc, error) {
	decode, err := env.Charsets.Decoder(charset)
	if decode == nil {
		return plain(appendString), err
	}
	var text []byte
	return func(dst, value []byte) ([]byte, error) {
		text = decode(text[:0], value)
		return appendString(dst, text), nil
	}, nil
}

// Fields returns a table's columns with their types in the lake.
func Fields(t *sqlddl.Table) []change.Field {
	fields := make([]change.Field, len(t.Columns))
	for i, c := range t.Columns {
		fields[i] = change.Field{Name: c.Name, Type: c.LakeType(), SourceType: c.Type}
	}
	return fields
}
