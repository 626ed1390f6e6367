package format

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// goldenGate reads the messages of Oracle GoldenGate's JSON operation formatter, each of which is one row.
type goldenGate struct {
	common
	// unavailable matches nothing unless the user has named a marker.
	unavailable *placeholder
}

func newGoldenGate(c common) reader {
	g := goldenGate{common: c, unavailable: &placeholder{}}
	if c.options.UnavailableValue != "" {
		g.unavailable = textPlaceholder(c.options.UnavailableValue)
	}
	return g
}

const goldenGateCaveat = "GoldenGate's records carry no types, so dates, times and binary values look like text, " +
	"and decimals like integers or doubles; state their types in `columns`"

// goldenGateEvent holds the raw JSON of a message's members.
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
	fromMeta := metaTable(m.meta)
	return g.shapes.each(dst, m, func(dst []change.Change, record []byte) ([]change.Change, change.Table, error) {
		var e goldenGateEvent
		if err := visitMembers(record, e.set); err != nil {
			return nil, change.Table{}, err
		}
		if !isString(e.op) {
			return nil, change.Table{}, wrongFormat(formatOGG, record, "has no `op_type`")
		}
		table := orTable(dottedTable(textOf(e.table)), fromMeta)
		c, err := g.change(table, &e)
		c.Record = record
		return append(dst, c), table, err
	})
}

func (g goldenGate) change(table change.Table, e *goldenGateEvent) (c change.Change, err error) {
	op, known := operationOf(goldenGateOperations, e.op)
	c.Op = op
	switch {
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
	c.Row, _ = g.unavailable.replace(c.Row)
	c.Shape, err = g.shapes.intern(formatOGG, table, func(shape *change.Shape) error {
		shape.Key, shape.Partial, shape.Caveat = namesOf(e.key), true, goldenGateCaveat
		return nil
	}, e.key)
	return c, err
}

func (g goldenGate) stamp(c change.Change, _ Metadata) stamp {
	before, _ := g.unavailable.replace(object(member(c.Record, "before")))
	return stamp{time: member(c.Record, "op_ts"), position: textOf(member(c.Record, "pos")), before: before}
}

// TrailPosition returns where a GoldenGate record stands in its trail, and its time in milliseconds. It reports
// false for any other change, and for a record that lacks either.
func TrailPosition(c *change.Change) (position, millis uint64, ok bool) {
	if !c.Shape.Partial || c.Record == nil {
		return 0, 0, false
	}
	var op, pos, at []byte
	// These come before the rows, which are then not scanned.
	_ = jsonscan.Members(c.Record, func(name, value []byte) error {
		switch string(name) {
		case "op_type":
			op = value
		case "pos":
			pos = value
		case "op_ts":
			at = value
		}
		if op != nil && pos != nil && at != nil {
			return errFound
		}
		return nil
	})
	position, err := strconv.ParseUint(string(bytesOf(pos)), 10, 64)
	if op == nil || err != nil {
		return 0, 0, false
	}
	// The times are only compared with each other, so their zone does not matter.
	micros, err := vector.ParseInstant(bytesOf(at), time.UTC)
	if err != nil || micros < 0 {
		return 0, 0, false
	}
	return position, uint64(micros / 1000), true
}
