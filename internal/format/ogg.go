package format

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// goldenGate reads the messages of Oracle GoldenGate's JSON operation formatter, each of which is one row.
type goldenGate struct {
	shapes *shapes
	// unavailable is nil unless the user has named a marker.
	unavailable *placeholder
}

func newGoldenGate(opts Options, shapes *shapes) goldenGate {
	g := goldenGate{shapes: shapes}
	if opts.UnavailableValue != "" {
		g.unavailable = textPlaceholder(opts.UnavailableValue)
	}
	return g
}

const goldenGateCaveat = "GoldenGate's records carry no types, so dates, times and binary values look like text, " +
	"and decimals like integers or doubles; state their types in `columns`"

// goldenGateEvent is the members of a message, raw.
type goldenGateEvent struct{ table, op, before, after, key []byte }

func (e *goldenGateEvent) set(name, value []byte) {
	switch string(name) {
	case "table":
		e.table = value
	case "op_type":
		e.op = value
	case "before":
		e.before = object(value)
	case "after":
		e.after = object(value)
	case "primary_keys":
		e.key = value
	}
}

var goldenGateOperations = map[string]change.Op{
	"I": change.Insert, "U": change.Update, "D": change.Delete, "T": change.Truncate,
	"INSERT": change.Insert, "UPDATE": change.Update, "DELETE": change.Delete, "TRUNCATE": change.Truncate,
}

func (g goldenGate) read(dst []change.Change, m message) []change.Change {
	return g.shapes.each(dst, m, func(dst []change.Change, record []byte) ([]change.Change, change.Table, error) {
		var e goldenGateEvent
		if err := envelope(record, e.set); err != nil {
			return nil, change.Table{}, err
		}
		if !isString(e.op) {
			return nil, change.Table{}, wrongFormat(formatOGG, record, "has no `op_type`")
		}
		table := orTable(dottedTable(textOf(e.table)), metaTable(m.meta))
		c, err := g.change(table, &e)
		c.Record = record
		return append(dst, c), table, err
	})
}

func (g goldenGate) change(table change.Table, e *goldenGateEvent) (c change.Change, err error) {
	op, known := goldenGateOperations[string(bytes.ToUpper(bytesOf(e.op)))]
	switch c.Op = op; {
	case !known:
		return c, fmt.Errorf("the record's `op_type` is %s, which is none of I, U, D and T; leave the formatter's operation keys at their defaults", jsonscan.Excerpt(e.op))
	case op == change.Delete && e.before == nil:
		return c, errors.New("the delete has no `before`, so the row to delete is unknown; enable supplemental logging of the key with ADD TRANDATA")
	case op == change.Delete:
		c.Row = e.before
	case op == change.Truncate:
	case e.after == nil:
		return c, errors.New("the record has no row in `after`")
	case op == change.Update && e.before != nil:
		// Either image may be compressed. What only one of them has did not change.
		c.Row, c.Before = overlay(e.before, e.after), overlay(e.after, e.before)
	default:
		c.Row = e.after
	}
	if g.unavailable != nil {
		c.Row, _ = g.unavailable.replace(c.Row)
	}
	c.Shape, err = g.shapes.intern(formatOGG, table, func(shape *change.Shape) error {
		shape.Key, shape.Partial, shape.Caveat = namesOf(e.key), true, goldenGateCaveat
		return nil
	}, e.key)
	return c, err
}

func (g goldenGate) stamp(c change.Change, _ Metadata) stamp {
	s := stamp{time: member(c.Record, "op_ts"), position: textOf(member(c.Record, "pos")), before: object(member(c.Record, "before"))}
	if g.unavailable != nil {
		s.before, _ = g.unavailable.replace(s.before)
	}
	return s
}
