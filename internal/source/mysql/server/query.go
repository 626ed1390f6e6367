package server

import (
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Query returns a small result whole, as the server spells it. NULL is the empty string.
func (c *Conn) Query(query string) ([][]string, error) {
	types, err := c.run(mysql.COM_QUERY, []byte(query))
	if err != nil || types == nil {
		return nil, err
	}
	var rows [][]string
	err = c.untilEOF(func(packet []byte) error {
		row := make([]string, len(types))
		for i := range row {
			size, _, n := mysql.LengthEncodedInt(packet)
			if n == 0 || uint64(len(packet)-n) < size {
				return mysql.ErrMalformPacket
			}
			row[i], packet = string(packet[n:n+int(size)]), packet[n+int(size):]
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

// Exec runs statements in order and discards their results.
func (c *Conn) Exec(statements ...string) error {
	for _, statement := range statements {
		if _, err := c.Query(statement); err != nil {
			return err
		}
	}
	return nil
}

// Pairs maps the first column of a result to its second.
func (c *Conn) Pairs(query string) (map[string]string, error) {
	rows, err := c.Query(query)
	pairs := make(map[string]string, len(rows))
	for _, row := range rows {
		pairs[row[0]] = row[1]
	}
	return pairs, err
}

// run sends a command, and reads its reply up to the first row. It returns each column's type code, or nil if the
// reply has no rows.
func (c *Conn) run(code byte, arguments []byte) (types []byte, err error) {
	if err := c.Command(code, arguments); err != nil {
		return nil, err
	}
	header, err := c.Packet()
	if err != nil || header[0] == mysql.OK_HEADER {
		return nil, err
	}
	err = c.untilEOF(func(column []byte) error {
		// The type is followed by flags, a scale and a filler.
		const fromEnd = 6
		if len(column) < fromEnd {
			return mysql.ErrMalformPacket
		}
		types = append(types, column[len(column)-fromEnd])
		return nil
	})
	return types, err
}

// widths gives the size of the binary protocol's numbers. Any other value has its length before it.
var widths = [256]uint8{
	mysql.MYSQL_TYPE_TINY: 1, mysql.MYSQL_TYPE_SHORT: 2, mysql.MYSQL_TYPE_YEAR: 2, mysql.MYSQL_TYPE_INT24: 4,
	mysql.MYSQL_TYPE_LONG: 4, mysql.MYSQL_TYPE_FLOAT: 4, mysql.MYSQL_TYPE_LONGLONG: 8, mysql.MYSQL_TYPE_DOUBLE: 8,
}

// Stream runs a SELECT in the binary protocol, which spares the server printing numbers and times. It visits each
// row's values without their lengths. They are valid only during the visit. After an error the
// connection is of no further use.
func (c *Conn) Stream(query string, visit func(*Values) error) error {
	id, err := c.prepare(query)
	if err != nil {
		return err
	}
	// It runs once, with no cursor.
	types, err := c.run(mysql.COM_STMT_EXECUTE, append(id[:], 0, 1, 0, 0, 0))
	if err != nil {
		return err
	}
	values := &Values{Spans: make([]Span, len(types))}
	err = c.untilEOF(func(row []byte) error {
		values.Data = row
		if !splitRow(row, types, values.Spans) {
			return mysql.ErrMalformPacket
		}
		return visit(values)
	})
	if err != nil {
		return err
	}
	return c.Command(mysql.COM_STMT_CLOSE, id[:])
}

// prepare prepares a SELECT that has no parameters, and returns its id.
func (c *Conn) prepare(query string) (id [4]byte, err error) {
	if err := c.Command(mysql.COM_STMT_PREPARE, []byte(query)); err != nil {
		return id, err
	}
	header, err := c.Packet()
	if Code(err) == mysql.ER_MAX_PREPARED_STMT_COUNT_REACHED {
		return id, fmt.Errorf("%w; raise it, since each connection that reads rows needs one", err)
	}
	if err != nil {
		return id, err
	}
	copy(id[:], header[1:])
	return id, c.untilEOF(func([]byte) error { return nil })
}

// splitRow cuts a binary row into its values. It reports false if the row is too short.
func splitRow(row, types []byte, spans []Span) bool {
	// A zero byte and two unused bits come before the bitmap of nulls.
	const firstBit = 10
	at := (firstBit + len(types) + 7) / 8
	if len(row) < at {
		return false
	}
	for i, code := range types {
		if bit := uint(i + firstBit); row[bit/8]>>(bit%8)&1 != 0 {
			spans[i] = Null
			continue
		}
		size := int(widths[code])
		switch {
		case size > 0:
		case at == len(row):
			return false
		case row[at] < 0xFB:
			size = int(row[at])
			at++
		default:
			long, _, n := mysql.LengthEncodedInt(row[at:])
			size = int(min(long, uint64(len(row))))
			at += n
		}
		if len(row)-at < size {
			return false
		}
		spans[i] = Span{at, at + size}
		at += size
	}
	return true
}
