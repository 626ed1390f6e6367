package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// rows reads format row: the body holds bare rows, and the metadata says what happened to them and where.
type rows struct {
	common
	unavailable *placeholder
	// plainStart is the first name of the last record that was read whole and found to be a plain row.
	plainStart atomic.Pointer[string]
	// lastBare is the latest shape without a schema. It spares a message of one row the cache's lock.
	lastBare atomic.Pointer[change.Shape]
}

func newRows(c common) reader {
	marker := cmp.Or(c.options.UnavailableValue, "__redpanda_connect_unchanged_toast_value__")
	return &rows{common: c, unavailable: textPlaceholder(marker)}
}

var errNoKey = errors.New("the delete has no row, and no Kafka key that is a JSON object of the key columns, so the row to delete is unknown")

func (r *rows) read(dst []change.Change, m message) []change.Change {
	origin := OriginOf(m.meta)
	if origin != nil && origin.Ops != nil {
		return r.readPacked(dst, m, origin)
	}
	name := metaText(m.meta, "operation")
	op, opErr := r.operation(name, m)
	if op == notRow {
		return dst
	}
	shape, err := r.shape(m.meta, origin)
	err = cmp.Or(opErr, err)
	switch {
	case err != nil:
		return append(dst, change.Change{Shape: r.shapes.bare(m.meta), Record: m.body, Err: err})
	case op == change.Truncate:
		return append(dst, change.Change{Shape: shape, Op: op})
	case m.isTombstone():
		return r.readTombstone(dst, m, shape, op)
	}
	// Our own inputs set the shape, and write neither placeholders nor byte order marks.
	ours := origin != nil && origin.Shape != nil
	marked := !ours && op != change.Load && r.unavailable.within(m.body)
	// A message that states no operation may hold change events, sent here because `format` was left at its default.
	suspect := name == "" && !r.options.KeepEnvelopes
	// Each row of a message that has a number for each was a message itself.
	separate := origin != nil && origin.Count > 1
	misformatted := false
	for i, row := range m.records {
		if i == 0 || separate {
			misformatted = suspect && r.startsOddEnvelope(row)
		}
		if (len(m.records) == 1 || separate) && !ours {
			row = dropHeaderMark(row)
		}
		c := rowChange(row, shape, op)
		if marked {
			c.Row, _ = r.unavailable.replace(row)
		}
		if misformatted || suspect && mayBeEnvelope(row) {
			if other := recognize(row); other != "" {
				c = change.Change{Shape: shape, Record: row, Err: fmt.Errorf(
					"`format` is row, but the record looks like %s; set `format: %s`, or `format_options.keep_envelopes: true` to store such records as they are: %s",
					other, other, jsonscan.Excerpt(row))}
			}
		}
		dst = append(dst, c)
	}
	return dst
}

func rowChange(row []byte, shape *change.Shape, op change.Op) change.Change {
	if op == change.UpdateBefore {
		return change.Change{Row: row, Shape: shape, Op: change.Delete, Replaced: true}
	}
	return change.Change{Row: row, Shape: shape, Op: op}
}

// startsOddEnvelope reports whether a message's first record is another format's change event. mayBeEnvelope misses
// one that starts with an unusual member, so this reads the whole record. To keep plain rows fast, it skips a record
// whose first member has the same name as that of the last plain row.
func (r *rows) startsOddEnvelope(record []byte) bool {
	name := firstName(record)
	if plain := r.plainStart.Load(); plain != nil && *plain == string(name) {
		return false
	}
	if recognize(record) != "" {
		return true
	}
	r.plainStart.Store(new(string(name)))
	return false
}

// dropHeaderMark removes the byte order mark that Benthos's CSV reader leaves in the first column's name.
func dropHeaderMark(row []byte) []byte {
	const mark = "\ufeff"
	if !bytes.Contains(row, []byte(mark)) {
		return row
	}
	clean := []byte{'{'}
	err := visitMembers(row, func(name, value []byte) { clean = appendMember(clean, bytes.TrimPrefix(name, []byte(mark)), value) })
	if err != nil {
		return row
	}
	return append(clean, '}')
}

// readPacked reads a message in which one of our inputs has put many changes to one table.
func (r *rows) readPacked(dst []change.Change, m message, origin *change.Origin) []change.Change {
	shape := r.shapes.bare(m.meta)
	if len(m.records) != len(origin.Ops) {
		return append(dst, change.Change{Shape: shape, Record: m.body, Err: fmt.Errorf(
			"the input packed %d rows into this message, but it now holds %d, so their operations are unknown; set `pack: false` on the input to add or drop rows in a processor",
			len(origin.Ops), len(m.records))})
	}
	for i, row := range m.records {
		c := rowChange(row, shape, origin.Ops[i])
		if c.Op == change.Truncate || c.Op == change.Clear {
			c.Row = nil
		}
		dst = append(dst, c)
	}
	return dst
}

// appendTyped appends the changes of a message in which a database input has put typed rows.
func appendTyped(dst []change.Change, origin *change.Origin) []change.Change {
	start := len(dst)
	dst = slices.Grow(dst, len(origin.Ops))
	for row := range typed.Block(origin.Block).Rows() {
		c := rowChange(row, origin.Shape, origin.Ops[len(dst)-start])
		c.Typed = true
		dst = append(dst, c)
	}
	return dst
}

// readTombstone reads a message with no value, which is a delete only if something says so.
func (r *rows) readTombstone(dst []change.Change, m message, shape *change.Shape, op change.Op) []change.Change {
	if op != change.Delete && (!r.options.DeleteOnTombstone || metaText(m.meta, "kafka_key") == "") {
		return dst
	}
	key := keyOf(m.meta, "kafka_key")
	if key.row == nil {
		return append(dst, change.Change{Shape: shape, Record: m.body, Err: errNoKey})
	}
	return append(dst, change.Change{Row: key.row, Shape: shape, Op: change.Delete})
}

func (r *rows) shape(meta Metadata, origin *change.Origin) (*change.Shape, error) {
	if origin != nil && origin.Shape != nil {
		return origin.Shape, nil
	}
	schema, identity := commonSchemaOf(meta)
	// Redpanda Connect's postgres_cdc may leave an unchanged TOAST column out of an update.
	_, partial := meta.MetaGetMut("lsn")
	kind, table := "whole", metaTable(meta)
	if partial {
		kind = "partial"
	}
	if last := r.lastBare.Load(); schema == nil && last != nil && last.Table == table && last.Partial == partial {
		return last, nil
	}
	shape, err := r.shapes.intern(kind, table, func(shape *change.Shape) (err error) {
		shape.Partial = partial
		if schema != nil {
			shape.Fields, err = commonFields(schema)
		}
		return err
	}, identity)
	if schema == nil {
		r.lastBare.Store(shape)
	}
	return shape, err
}

func (r *rows) stamp(_ change.Change, meta Metadata) stamp {
	return stamp{
		time:     stampTime(millis, []byte(metaText(meta, "kafka_timestamp_ms"))),
		position: metaText(meta, "binlog_position", "lsn", "scn", "operation_time"),
	}
}
