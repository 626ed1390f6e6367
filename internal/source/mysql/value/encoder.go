// Package value turns MySQL's values into typed rows, from a query's binary protocol and from the binlog's
// stored form. Both give the same bytes for the same value.
package value

import (
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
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

// encodeFunc adds a value that is not NULL to a row.
type encodeFunc func(row typed.Row, value []byte) (typed.Row, error)

// Encoder makes typed rows. It is not safe for concurrent use.
type Encoder []member

type member struct {
	name   string
	index  int
	encode encodeFunc
}

// Append adds a row's values, given that of each of the table's columns.
func (e Encoder) Append(row typed.Row, values *server.Values) (_ typed.Row, err error) {
	for i := range e {
		m := &e[i]
		value := values.At(m.index)
		if value == nil {
			row = row.Null()
			continue
		}
		row, err = m.encode(row, value)
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", m.name, err)
		}
	}
	return row, nil
}

// Only returns an encoder for the named columns of the same rows, in the table's order.
func (e Encoder) Only(names []string) Encoder {
	return slices.DeleteFunc(slices.Clone(e), func(m member) bool { return !slices.Contains(names, m.name) })
}

// Printer returns the printer of the encoder's rows.
func (e Encoder) Printer() typed.Printer {
	shape := &change.Shape{}
	for _, m := range e {
		shape.Fields = append(shape.Fields, change.Field{Name: m.name})
	}
	return typed.NewPrinter(shape)
}

// Differ reports whether two rows differ in one of the encoder's columns.
func (e Encoder) Differ(a, b *server.Values) bool {
	for i := range e {
		x, y := a.At(e[i].index), b.At(e[i].index)
		if string(x) != string(y) || (x == nil) != (y == nil) {
			return true
		}
	}
	return false
}

// sharedEncoder returns the encoder for a type whose values have one form in a query and in the binlog.
func (env Env) sharedEncoder(c sqlddl.Column) (encodeFunc, error) {
	switch {
	case c.IsText():
		return env.textEncoder(c.Charset)
	case c.Type == "bit":
		return bitEncoder(c), nil
	case c.IsUint64():
		return func(row typed.Row, v []byte) (typed.Row, error) { return addUint64(row, littleEndian(v)), nil }, nil
	case c.IntegerBytes() > 0 && c.Unsigned:
		return addUnsigned, nil
	case c.IntegerBytes() > 0:
		return addSigned, nil
	}
	switch c.Type {
	case "float", "double":
		return addFloat, nil
	case "uuid", "inet4", "inet6":
		return addressEncoder(c), nil
	case "geometry":
		return addGeometry, nil
	}
	return addBytes, nil
}

func littleEndian(value []byte) uint64 {
	switch len(value) {
	case 8:
		return binary.LittleEndian.Uint64(value)
	case 4:
		return uint64(binary.LittleEndian.Uint32(value))
	}
	return mysql.FixedLengthInt(value)
}

func addUnsigned(row typed.Row, value []byte) (typed.Row, error) {
	return row.Int(int64(littleEndian(value))), nil
}

func addSigned(row typed.Row, value []byte) (typed.Row, error) {
	shift := uint(64-8*len(value)) % 64
	return row.Int(int64(littleEndian(value)<<shift) >> shift), nil
}

// addFloat drops the sign of a zero, which a server does not show.
func addFloat(row typed.Row, value []byte) (typed.Row, error) {
	bits := littleEndian(value)
	if bits == 1<<(8*len(value)-1) {
		bits = 0
	}
	if len(value) == 4 {
		return row.Float32(math.Float32frombits(uint32(bits)), typed.Shortest), nil
	}
	return row.Float64(math.Float64frombits(bits), typed.Shortest), nil
}

func addText(row typed.Row, value []byte) (typed.Row, error) { return row.Text(value), nil }

func addBytes(row typed.Row, value []byte) (typed.Row, error) { return row.Binary(value), nil }

// addGeometry leaves out the SRID that MySQL stores before the WKB.
func addGeometry(row typed.Row, value []byte) (typed.Row, error) {
	return row.Binary(value[min(4, len(value)):]), nil
}

func bitEncoder(c sqlddl.Column) encodeFunc {
	size := c.Size
	return func(row typed.Row, value []byte) (typed.Row, error) {
		n := mysql.BFixedLengthInt(value)
		switch size {
		case 1:
			return row.Bool(n != 0), nil
		case 64:
			return addUint64(row, n), nil
		}
		return row.Int(int64(n)), nil
	}
}

func (env Env) textEncoder(charset string) (encodeFunc, error) {
	decode, err := env.Charsets.Decoder(charset)
	if decode == nil {
		return addText, err
	}
	var text []byte
	return func(row typed.Row, value []byte) (typed.Row, error) {
		text = decode(text[:0], value)
		return row.Text(text), nil
	}, nil
}

// padded restores the trailing zero bytes that the binlog leaves out.
func padded(size int, encode encodeFunc) encodeFunc {
	whole := make([]byte, size)
	return func(row typed.Row, value []byte) (typed.Row, error) {
		clear(whole[copy(whole, value):])
		return encode(row, whole)
	}
}

func addressBytes(c sqlddl.Column) int {
	if c.Type == "inet4" {
		return 4
	}
	return 16
}

// addressEncoder reads MariaDB's UUID, INET4 and INET6.
func addressEncoder(c sqlddl.Column) encodeFunc {
	var text []byte
	return padded(addressBytes(c), func(row typed.Row, value []byte) (typed.Row, error) {
		if c.Type == "uuid" {
			return row.UUID(value), nil
		}
		address, _ := netip.AddrFromSlice(value)
		text = address.AppendTo(text[:0])
		return row.Text(text), nil
	})
}

// Fields returns a table's columns with their types in the lake.
func Fields(t *sqlddl.Table) []change.Field {
	fields := make([]change.Field, len(t.Columns))
	for i, c := range t.Columns {
		fields[i] = c.Field()
	}
	return fields
}
