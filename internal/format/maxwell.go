package format

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// maxwell reads Maxwell's JSON, in which a message is one row.
type maxwell struct{ common }

const maxwellCaveat = "Maxwell's records carry no types, so dates, times and binary values look like text, decimals like " +
	"doubles and JSON columns like structs; state their types in `columns`"

// maxwellEvent holds the raw JSON of a message's members.
type maxwellEvent struct{ database, table, kind, data, old, key, sql []byte }

func (e *maxwellEvent) set(name, value []byte) {
	switch string(name) {
	case "database":
		e.database = value
	case "table":
		e.table = value
	case "type":
		e.kind = value
	case "data":
		e.data = value
	case "old":
		e.old = value
	case "primary_key_columns":
		e.key = value
	case "sql":
		e.sql = value
	}
}

var maxwellOperations = map[string]change.Op{
	"insert": change.Insert, "update": change.Update, "delete": change.Delete, "bootstrap-insert": change.Load,
	"bootstrap-start": notRow, "bootstrap-complete": notRow,
}

func (x maxwell) read(dst []change.Change, m message) []change.Change {
	keyNames, fromMeta := maxwellKeyNames(m.meta), metaTable(m.meta)
	return x.shapes.each(dst, m, func(dst []change.Change, record []byte) ([]change.Change, change.Table, error) {
		var e maxwellEvent
		if err := visitMembers(record, e.set); err != nil {
			return nil, change.Table{}, err
		}
		kind := textOf(e.kind)
		table := orTable(change.Table{Database: textOf(e.database), Name: textOf(e.table)}, fromMeta)
		op, known := maxwellOperations[kind]
		switch {
		case op == notRow:
			return dst, table, nil
		case e.sql != nil && (strings.HasPrefix(kind, "table-") || strings.HasPrefix(kind, "database-")):
			dst, err := x.readDDL(dst, m, record, table, textOf(e.sql))
			return dst, table, err
		case kind == "" || !isObject(e.data):
			return nil, change.Table{}, wrongFormat(formatMaxwell, record, "has no `type` with a row in `data`")
		case !known:
			return nil, table, fmt.Errorf("the record's `type` is %s, which is none of Maxwell's insert, update, delete and bootstrap-insert", jsonscan.Excerpt(e.kind))
		}
		if !isArray(e.key) {
			e.key = keyNames
		}
		c := change.Change{Row: e.data, Record: record, Op: op}
		c.Shape, _ = x.shapes.intern(formatMaxwell, table, func(shape *change.Shape) error {
			shape.Key, shape.Caveat, shape.Whole = namesOf(e.key), maxwellCaveat, true
			return nil
		}, e.key)
		if op == change.Update {
			c.Before = overlay(e.data, e.old)
		}
		return append(dst, c), table, nil
	})
}

// maxwellKeyNames returns, as a JSON array, the columns in a Kafka key such as {"database":"shop","table":"orders","pk.id":1}.
func maxwellKeyNames(meta Metadata) []byte {
	names := []byte{'['}
	for _, name := range namesOf(keyOf(meta, "kafka_key").names) {
		if column, found := strings.CutPrefix(name, "pk."); found {
			names = jsonscan.Quote(separate(names), column)
		}
	}
	return append(names, ']')
}

func (maxwell) stamp(c change.Change, _ Metadata) stamp {
	return stamp{
		time:     stampTime(seconds, member(c.Record, "ts")),
		position: cmp.Or(textOf(member(c.Record, "position")), textOf(member(c.Record, "gtid"))),
	}
}
