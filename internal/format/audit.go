package format

import (
	"bytes"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"weak"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// Audit holds the settings of the audit mode, in which every change becomes a new row that says what happened.
type Audit struct {
	Enabled bool
	// Prefix starts the names of the columns that the mode adds.
	Prefix string
	// OldRows puts an update's old row, where the source sent one, ahead of its new one.
	OldRows bool
}

// stamp says when and where in its source's log a record was made. Either part may be unknown.
type stamp struct {
	// time is JSON that a timestamptz column takes.
	time     []byte
	position string
	// before is the old row as the source sent it. It is nil unless that can differ from Change.Before.
	before []byte
}

// stampTime spells a count since 1970. Sources send zero for the rows of a load, which have no time.
func stampTime(u unit, count []byte) []byte {
	n, err := vector.ParseInt(count)
	if err != nil || n <= 0 {
		return nil
	}
	n, err = u.toMicros(n)
	if err != nil {
		return nil
	}
	return vector.AppendTime(nil, vector.TimestampTz, n)
}

// auditor turns changes into the rows of an audit table.
type auditor struct {
	Audit
	reader
	// columns are those that it adds: operation, time, position and offset.
	columns []change.Field
	// shapes maps a weak pointer to each source's shape to that shape with the columns added.
	shapes sync.Map
}

func newAuditor(settings Audit, r reader) *auditor {
	return &auditor{Audit: settings, reader: r, columns: []change.Field{
		{Name: settings.Prefix + "operation", Type: types.String},
		{Name: settings.Prefix + "source_time", Type: types.TimestampTz},
		{Name: settings.Prefix + "position", Type: types.String},
		{Name: settings.Prefix + "offset", Type: types.Int64},
	}}
}

func (a *auditor) read(dst []change.Change, m message) []change.Change {
	offset, step := offsetOf(m.meta)
	var last change.Change
	var shape *change.Shape
	var s stamp
	for i, c := range a.reader.read(nil, m) {
		if c.Err != nil || c.Op == change.Alter {
			dst = append(dst, c)
			continue
		}
		if c.Replaced {
			if !a.OldRows {
				continue
			}
			c.Op = change.UpdateBefore
		}
		if c.Shape != last.Shape {
			shape = a.shape(c.Shape)
		}
		// The rows of a Canal message share one record, which is read once for them all.
		if last.Shape == nil || !bytes.Equal(c.Record, last.Record) {
			s = a.stamp(c, m.meta)
		}
		last = c
		if c.Record == nil {
			c.Record = c.Row // A replay is given the audit columns anew.
		}
		place := a.place(s, offset, int64(i)*step)
		row := change.Change{Row: a.row(c.Row, c.Op.String(), place), Shape: shape, Record: c.Record, Op: change.Insert}
		if a.OldRows && c.Before != nil {
			if s.before != nil {
				c.Before = s.before
			}
			old := row
			old.Row = a.row(c.Before, change.UpdateBefore.String(), place)
			old.Half, row.Half = change.OldHalf, change.NewHalf
			dst = appendUnlessOtherHalf(dst, old, m.meta)
		}
		dst = appendUnlessOtherHalf(dst, row, m.meta)
	}
	return dst
}

// offsetOf returns a message's number in its partition or stream, or -1, and how much each further row adds to it.
func offsetOf(meta Metadata) (offset, step int64) {
	origin := OriginOf(meta)
	if origin == nil {
		offset, err := strconv.ParseInt(metaText(meta, "kafka_offset"), 10, 64)
		if err != nil {
			return -1, 0
		}
		return offset, 0
	}
	// An update's old row and new row share one number.
	if origin.Ops != nil && origin.Count != 1 {
		step = 1
	}
	return int64(origin.Seq), step
}

// place returns the members that say where a change stands in its source, each after a comma.
func (a *auditor) place(s stamp, offset, more int64) (members []byte) {
	add := func(i int, value []byte) {
		members = append(append(jsonscan.Quote(append(members, ','), a.columns[i].Name), ':'), value...)
	}
	if s.time != nil {
		add(1, s.time)
	}
	if s.position != "" {
		add(2, jsonscan.Quote(nil, s.position))
	}
	if offset >= 0 {
		add(3, strconv.AppendInt(nil, offset+more, 10))
	}
	return members
}

// row adds the audit columns to a row. A value that the source did not send is left out, and so null.
func (a *auditor) row(row []byte, operation string, place []byte) []byte {
	switch {
	case row == nil:
		row = []byte("{}")
	case !isObject(row) || row[len(row)-1] != '}':
		return row // For the converter to refuse.
	case bytes.Contains(row, []byte(change.Unchanged)):
		sent, err := mapMembers(nil, row, func(_, value []byte) ([]byte, error) {
			if string(value) == change.Unchanged {
				return nil, nil
			}
			return value, nil
		})
		if err != nil {
			return row
		}
		row = sent
	}
	open := bytes.TrimSpace(row[:len(row)-1])
	out := append(make([]byte, 0, len(open)+len(a.Prefix)+len(place)+32), open...)
	out = appendMember(out, a.columns[0].Name, jsonscan.Quote(nil, operation))
	return append(append(out, place...), '}')
}

// shape returns a source's shape with the audit columns and no key, since a key now has many rows.
func (a *auditor) shape(source *change.Shape) *change.Shape {
	key := weak.Make(source)
	shape, ok := a.shapes.Load(key)
	if !ok {
		shape, ok = a.shapes.LoadOrStore(key, &change.Shape{
			Table: source.Table, Fields: slices.Concat(source.Fields, a.columns), Untyped: source.Untyped, Caveat: source.Caveat, Whole: source.Whole,
		})
		if !ok {
			runtime.AddCleanup(source, a.shapes.Delete, any(key))
		}
	}
	return shape.(*change.Shape)
}
