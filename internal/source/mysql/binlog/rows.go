package binlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// MariaDB's types for COMPRESSED columns.
const (
	TypeBlobCompressed    = 140
	TypeVarcharCompressed = 141
)

var errShort = errors.New("the event is cut short")

// TableMap says how a table's rows are laid out in row events. It is immutable, and the same pointer
// comes again for as long as the layout holds.
type TableMap struct {
	Name    sqlddl.Name
	Columns []Column

	raw    []byte
	wanted bool
	// err tells why Columns could not be read.
	err error
}

// Column is the layout of one column.
type Column struct {
	// Type is one of the protocol's type codes. ENUM and SET have their own, though the log calls them STRING.
	Type byte
	// Size is a DECIMAL's precision, the digits of a second's fraction, or a string's greatest length in bytes.
	Size, Scale int

	// A value takes fixed bytes, or else has a length of prefix bytes before it.
	fixed, prefix int
}

// tableID returns the number that ties row events to their table map, and what follows it and its flags.
func tableID(body []byte) (uint64, []byte) {
	return binary.LittleEndian.Uint64(body) & (1<<48 - 1), body[8:]
}

func parseTableMap(body []byte, info *server.Info) *TableMap {
	m := &TableMap{raw: bytes.Clone(body)}
	_, rest := tableID(body)
	var names [2]string
	for i := range names {
		n := int(rest[0])
		names[i], rest = string(rest[1:1+n]), rest[n+2:]
	}
	m.Name = info.Name(names[0], names[1])

	types, _, n, err := mysql.LengthEncodedString(rest)
	var meta []byte
	if err == nil {
		meta, _, _, err = mysql.LengthEncodedString(rest[n:])
	}
	m.Columns = make([]Column, len(types))
	for i := 0; i < len(types) && err == nil; i++ {
		meta, err = m.Columns[i].parse(types[i], meta)
	}
	m.err = err
	return m
}

var fixedSizes = map[byte]int{
	mysql.MYSQL_TYPE_TINY: 1, mysql.MYSQL_TYPE_SHORT: 2, mysql.MYSQL_TYPE_INT24: 3, mysql.MYSQL_TYPE_LONG: 4,
	mysql.MYSQL_TYPE_LONGLONG: 8, mysql.MYSQL_TYPE_YEAR: 1, mysql.MYSQL_TYPE_DATE: 3,
	mysql.MYSQL_TYPE_TIME: 3, mysql.MYSQL_TYPE_TIMESTAMP: 4, mysql.MYSQL_TYPE_DATETIME: 8,
	mysql.MYSQL_TYPE_TIME2: 3, mysql.MYSQL_TYPE_TIMESTAMP2: 4, mysql.MYSQL_TYPE_DATETIME2: 5,
}

// parse takes the column's share of a table map's metadata and returns the rest.
func (c *Column) parse(code byte, meta []byte) ([]byte, error) {
	c.Type, c.fixed = code, fixedSizes[code]
	switch code {
	case mysql.MYSQL_TYPE_FLOAT, mysql.MYSQL_TYPE_DOUBLE:
		c.fixed = int(meta[0])
		return meta[1:], nil
	case mysql.MYSQL_TYPE_TIME2, mysql.MYSQL_TYPE_TIMESTAMP2, mysql.MYSQL_TYPE_DATETIME2:
		c.Size = int(meta[0])
		c.fixed += (c.Size + 1) / 2
		return meta[1:], nil
	case mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_JSON, mysql.MYSQL_TYPE_VECTOR, TypeBlobCompressed:
		c.prefix = int(meta[0])
		return meta[1:], nil
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		c.Size, c.Scale = int(meta[0]), int(meta[1])
		c.fixed = DecimalBytes(c.Size-c.Scale) + DecimalBytes(c.Scale)
	case mysql.MYSQL_TYPE_BIT:
		c.fixed = int(meta[1]) + min(int(meta[0]), 1)
	case mysql.MYSQL_TYPE_VARCHAR, TypeVarcharCompressed:
		c.varying(int(binary.LittleEndian.Uint16(meta)))
	case mysql.MYSQL_TYPE_STRING:
		// Two bits of the real type, which would always be set, hold the length's high bits inverted.
		c.Type = meta[0] | 0x30
		if c.Type == mysql.MYSQL_TYPE_STRING {
			c.varying(int(^meta[0]&0x30)<<4 | int(meta[1]))
		} else {
			c.fixed = int(meta[1])
		}
	default:
		if c.fixed == 0 {
			return nil, fmt.Errorf("column type %d is not known", code)
		}
		return meta, nil
	}
	return meta[2:], nil
}

func (c *Column) varying(size int) {
	c.Size, c.prefix = size, 1
	if size > 255 {
		c.prefix = 2
	}
}

// DecimalBytes returns how many bytes hold that many digits on one side of a DECIMAL's point.
func DecimalBytes(digits int) int { return digits/9*4 + [9]int{0, 1, 1, 2, 2, 3, 3, 4, 4}[digits%9] }

// WithoutHashes returns the columns less those that MariaDB adds, unseen, for unique keys on long values.
// They follow the table's own.
func (m *TableMap) WithoutHashes(own int) []Column {
	columns := m.Columns
	for len(columns) > own && columns[len(columns)-1].Type == mysql.MYSQL_TYPE_LONGLONG {
		columns = columns[:len(columns)-1]
	}
	return columns
}

// Split cuts the first row image off data. It sets values, one for each column, to
// their stored bytes without any length.
func (m *TableMap) Split(data []byte, values *server.Values) ([]byte, error) {
	values.Data = data
	at := (len(m.Columns) + 7) / 8
	if len(data) < at {
		return nil, errShort
	}
	for i := range m.Columns {
		if data[i>>3]>>(i&7)&1 != 0 {
			values.Spans[i] = server.Null
			continue
		}
		c := &m.Columns[i]
		size := c.fixed
		if c.prefix > 0 {
			if len(data)-at < c.prefix {
				return nil, errShort
			}
			size = int(mysql.FixedLengthInt(data[at : at+c.prefix]))
			at += c.prefix
		}
		if len(data)-at < size {
			return nil, errShort
		}
		values.Spans[i] = server.Span{Start: at, End: at + size}
		at += size
	}
	return data[at:], nil
}

// Rows is a row event. It is valid only during the call that it is passed to.
type Rows struct {
	Table *TableMap
	// Op is Insert, Update or Delete.
	Op change.Op
	// At is where the transaction that committed the rows begins.
	At Offset
	// Position names that transaction for people: by its GTID if it has one, and else by At.
	Position string

	code replication.EventType
	body []byte
}

// rowOp returns the operation of a row event, and reports whether code is that of one.
func rowOp(code replication.EventType) (change.Op, bool) {
	switch code {
	case replication.WRITE_ROWS_EVENTv1, replication.WRITE_ROWS_EVENTv2, replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1:
		return change.Insert, true
	case replication.UPDATE_ROWS_EVENTv1, replication.UPDATE_ROWS_EVENTv2, replication.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1,
		replication.PARTIAL_UPDATE_ROWS_EVENT:
		return change.Update, true
	case replication.DELETE_ROWS_EVENTv1, replication.DELETE_ROWS_EVENTv2, replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1:
		return change.Delete, true
	default:
		return 0, false
	}
}

// Images returns the rows for TableMap.Split: one image for each, or for an update the old and then the new.
// Its error says why they cannot be used, and the setting to change.
func (r *Rows) Images() ([]byte, error) {
	if r.Table.err != nil {
		return nil, r.Table.err
	}
	_, rest := tableID(r.body)
	switch r.code {
	case replication.PARTIAL_UPDATE_ROWS_EVENT:
		return nil, errors.New("an update holds only part of a JSON value; set binlog_row_value_options='' for every session")
	case replication.WRITE_ROWS_EVENTv2, replication.UPDATE_ROWS_EVENTv2, replication.DELETE_ROWS_EVENTv2:
		rest = rest[binary.LittleEndian.Uint16(rest):]
	default:
	}
	_, _, n := mysql.LengthEncodedInt(rest)
	rest = rest[n:]

	bitmaps, columns := 1, len(r.Table.Columns)
	if r.Op == change.Update {
		bitmaps = 2
	}
	for range bitmaps {
		for i := range columns {
			if rest[i>>3]>>(i&7)&1 == 0 {
				return nil, errors.New("a row was logged without all its columns; set binlog_row_image=FULL for every session")
			}
		}
		rest = rest[(columns+7)/8:]
	}
	if r.code < replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1 {
		return rest, nil
	}
	images, err := mysql.DecompressMariadbData(rest)
	if err != nil {
		return nil, fmt.Errorf("decompress rows: %w", err)
	}
	return images, nil
}
