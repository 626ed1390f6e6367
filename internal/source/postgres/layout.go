package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
)

// layout turns the rows of one table, while its columns stay the same, into typed rows. It is immutable.
type layout struct {
	shape *change.Shape
	// logged holds the parser of each column's text. queried holds that of the form in formats, which queries ask for.
	logged, queried []parser
	formats         []int16
	// equals holds each column's equality operator.
	equals []string
}

// newLayout gives a table no key when the log lacks a column of it.
func newLayout(ctx context.Context, types *types, name change.Table, columns []column, key []int) (*layout, error) {
	l := &layout{shape: &change.Shape{Table: name}}
	for _, c := range columns {
		codec, err := types.codec(ctx, c.Type, c.Mod, c.Dims)
		if err != nil {
			return nil, err
		}
		l.shape.Fields = append(l.shape.Fields, change.Field{Name: c.Name, Type: codec.lakeType, SourceType: codec.sourceType})
		l.logged = append(l.logged, codec.text)
		if codec.binary != nil {
			l.queried = append(l.queried, codec.binary)
			l.formats = append(l.formats, pgx.BinaryFormatCode)
		} else {
			l.queried = append(l.queried, codec.text)
			l.formats = append(l.formats, pgx.TextFormatCode)
		}
		l.equals = append(l.equals, types.equals(c.Type))
	}
	for _, num := range key {
		c, ok := byNum(columns, num)
		if !ok {
			l.shape.Key = nil
			break
		}
		l.shape.Key = append(l.shape.Key, c.Name)
	}
	return l, nil
}

// The values that stand for something other than a column's text, which is nil for NULL. The server's
// text never holds a zero byte.
var (
	// unchanged is a TOAST value that an update did not send.
	unchanged = []byte{0, 'u'}
	// absent is a column that the old row of an update or delete does not include.
	absent = []byte{0, 'a'}
)

func isText(value []byte) bool { return len(value) == 0 || value[0] != 0 }

func isUnchanged(value []byte) bool { return !isText(value) && value[1] == unchanged[1] }

func isAbsent(value []byte) bool { return !isText(value) && value[1] == absent[1] }

// appendLogged takes one value of the log for each column.
func (l *layout) appendLogged(row typed.Row, values [][]byte) typed.Row {
	for i, value := range values {
		switch {
		case value == nil:
			row = row.Null()
		case isText(value):
			row = l.logged[i](row, value)
		case isUnchanged(value):
			row = row.Unchanged()
		default:
			row = row.Absent()
		}
	}
	return row
}

// appendQueried takes the values that read visits.
func (l *layout) appendQueried(row typed.Row, values []byte) typed.Row {
	for _, parse := range l.queried {
		size := readInt32(values)
		values = values[4:]
		if size < 0 {
			row = row.Null()
			continue
		}
		row = parse(row, values[:size])
		values = values[size:]
	}
	return row
}

// matches is the SQL condition that a column, under the given name, equals the nth parameter.
func (l *layout) matches(name string, column, n int) string {
	return fmt.Sprintf("%s %s $%d", quote(name), l.equals[column], n)
}

// read visits the rows of a table that meet an optional WHERE clause. Its parameters are text. The table must be locked,
// and have the layout's columns.
//
// It is a query and not COPY, since only a query can mix the two forms. A cast to text is no substitute, as it trims a
// char(n) and adds a mask to an inet.
func (l *layout) read(ctx context.Context, conn *pgx.Conn, def *definition, where string, params [][]byte, visit func([]byte) error) error {
	names := make([]string, len(l.shape.Fields))
	for i, field := range l.shape.Fields {
		names[i] = quote(field.Name)
	}
	sql := "SELECT " + strings.Join(names, ", ") + " FROM " + def.only() + where
	return query{sql, params, l.formats}.each(ctx, conn.PgConn(), visit)
}
