package format

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// canal reads Canal's flat messages, each of which holds rows of one table and one operation.
type canal struct{ common }

// canalEvent holds the raw JSON of a message's members.
type canalEvent struct {
	database, table, kind, isDDL, sql []byte
	data, old, key, types, sqlTypes   []byte
}

func (e *canalEvent) set(name, value []byte) {
	switch string(name) {
	case "database":
		e.database = value
	case "table":
		e.table = value
	case "type":
		e.kind = value
	case "isDdl":
		e.isDDL = value
	case "sql":
		e.sql = value
	case "data":
		e.data = value
	case "old":
		e.old = value
	case "pkNames":
		e.key = value
	case "mysqlType":
		e.types = object(value)
	case "sqlType":
		e.sqlTypes = object(value)
	}
}

var canalOperations = map[string]change.Op{
	"INSERT": change.Insert, "UPDATE": change.Update, "DELETE": change.Delete, "INIT": change.Load,
	"TRUNCATE": change.Truncate,
	"QUERY":    notRow, "GTID": notRow, "XACOMMIT": notRow, "XAROLLBACK": notRow, "MHEARTBEAT": notRow, "TIDB_WATERMARK": notRow,
}

func (c canal) read(dst []change.Change, m message) []change.Change {
	fromMeta := metaTable(m.meta)
	return c.shapes.each(dst, m, func(dst []change.Change, record []byte) ([]change.Change, change.Table, error) {
		var e canalEvent
		if err := visitMembers(record, e.set); err != nil {
			return nil, change.Table{}, err
		}
		if !isString(e.kind) || e.isDDL == nil && !isArray(e.data) {
			return nil, change.Table{}, wrongFormat(formatCanal, record, "has no `type` with an array of rows in `data`")
		}
		table := orTable(change.Table{Database: textOf(e.database), Name: textOf(e.table)}, fromMeta)
		dst, err := c.changes(dst, m, record, table, &e)
		return dst, table, err
	})
}

func (c canal) changes(dst []change.Change, m message, record []byte, table change.Table, e *canalEvent) ([]change.Change, error) {
	op, known := operationOf(canalOperations, e.kind)
	switch {
	case op == change.Truncate:
		return append(dst, change.Change{Shape: c.shapes.named(table), Record: record, Op: op}), nil
	case string(e.isDDL) == "true":
		return c.readDDL(dst, m, record, table, textOf(e.sql))
	case !known:
		return nil, fmt.Errorf("the record's `type` is %s, which is none of Canal's INSERT, UPDATE, DELETE and INIT", jsonscan.Excerpt(e.kind))
	case op == notRow:
		return dst, nil
	}
	encoding := c.options.BinaryEncoding
	if encoding == "" && holdsValues(e.sqlTypes) {
		encoding = BinaryRaw // Tencent DTS, which may send hex, leaves `sqlType` empty.
	}
	shape, err := c.shapes.intern(formatCanal, table, func(shape *change.Shape) (err error) {
		shape.Key, shape.Whole = namesOf(e.key), true
		dialect := canalDialect{bytes: readerOf(encoding), enumNumbers: c.options.EnumNumbers}
		shape.Fields, err = dialect.fields(e.types)
		if shape.Fields == nil {
			shape.Caveat = "these Canal records have no `mysqlType`, so every value looks like text; state the types in `columns`"
		}
		distrustIntegers(shape.Fields, elementsOf(e.data))
		return err
	}, e.key, e.types, []byte(encoding))
	if err != nil {
		return nil, err
	}
	rows, olds := elementsOf(e.data), elementsOf(e.old)
	if op == change.Delete && len(rows) == 0 {
		rows = olds // Where some of Canal's imitators put them.
	}
	switch {
	case len(rows) == 0 && !isArray(e.data):
		return nil, errors.New("the record has no rows in `data`")
	case op == change.Update && len(olds) > 0 && len(olds) != len(rows):
		return nil, fmt.Errorf("the record has %d rows in `data` but %d in `old`, so they cannot be paired", len(rows), len(olds))
	}
	for i, row := range rows {
		next := change.Change{Row: row, Shape: shape, Record: record, Op: op}
		if op == change.Update && len(olds) > 0 {
			next.Before = overlay(row, olds[i])
		}
		dst = append(dst, next)
	}
	return dst, nil
}

func (canal) stamp(c change.Change, _ Metadata) stamp {
	return stamp{time: stampTime(millis, member(c.Record, "es")), position: textOf(member(c.Record, "gtid"))}
}

// canalRecordOf cuts a Canal message of several rows down to one of them, to which the audit mode may have
// added members. It returns nil for any other record.
func canalRecordOf(c change.Change) []byte {
	record := c.Record
	rows, olds := elementsOf(member(record, "data")), elementsOf(member(record, "old"))
	candidates := rows
	if c.Half == change.OldHalf && len(olds) == len(rows) {
		candidates = make([][]byte, len(rows))
		for i, row := range rows {
			candidates[i] = overlay(row, olds[i])
		}
	}
	i := slices.IndexFunc(candidates, func(candidate []byte) bool {
		if !isObject(candidate) {
			return false
		}
		rest, found := bytes.CutPrefix(c.Row, bytes.TrimSpace(candidate[:len(candidate)-1]))
		rest = bytes.TrimSpace(rest)
		return found && len(rest) > 0 && (rest[0] == ',' || rest[0] == '}')
	})
	if len(rows) < 2 || i < 0 {
		return nil
	}
	one, err := mapMembers(nil, record, func(name, value []byte) ([]byte, error) {
		switch {
		case string(name) == "data":
			return fmt.Appendf(nil, "[%s]", rows[i]), nil
		case string(name) == "old" && i < len(olds):
			return fmt.Appendf(nil, "[%s]", olds[i]), nil
		}
		return value, nil
	})
	if err != nil {
		return nil
	}
	return one
}
