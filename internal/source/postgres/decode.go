package postgres

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

var errMalformed = errors.New("read log: malformed message")

// decoder turns the pgoutput messages within transactions into calls to the feed. It parses rows itself,
// in place, since the library allocates for every value.
type decoder struct {
	*catalog
	relations map[uint32]*relation
	toast     toastFiller
	// open says that begin has not been committed yet.
	open  bool
	begin pglogrepl.BeginMessage
	// position is the LSN of its commit, as text.
	position string
	// taken holds hashes of the keys that the open transaction has given to rows. See sharesKey.
	taken map[uint64]struct{}

	// These are buffers for one change.
	oldValues, newValues [][]byte
	row, before          typed.Row
	key                  []byte
}

func newDecoder(c *catalog, messages *backlog) *decoder {
	d := &decoder{catalog: c, relations: map[uint32]*relation{}}
	ahead := &logPeeker{catalog: c, begin: &d.begin, backlog: messages, lookaheads: map[uint32]*lookahead{}}
	d.toast = toastFiller{catalog: c, begin: &d.begin, ahead: ahead}
	return d
}

// relation is the server's description of the rows that follow it.
type relation struct {
	columns []column
	// checked is the binding that was found to have these columns.
	checked *binding
}

func (d *decoder) decode(ctx context.Context, msg []byte) error {
	switch kind := pglogrepl.MessageType(msg[0]); kind {
	case pglogrepl.MessageTypeBegin:
		d.open = true
		d.taken = nil
		err := d.begin.Decode(msg[1:])
		d.position = d.begin.FinalLSN.String()
		return err
	case pglogrepl.MessageTypeRelation:
		oid, columns, err := parseRelation(msg[1:])
		if err != nil {
			return err
		}
		d.relations[oid] = &relation{columns: columns}
	case pglogrepl.MessageTypeInsert:
		return d.decodeRow(ctx, change.Insert, msg[1:])
	case pglogrepl.MessageTypeUpdate:
		return d.decodeRow(ctx, change.Update, msg[1:])
	case pglogrepl.MessageTypeDelete:
		return d.decodeRow(ctx, change.Delete, msg[1:])
	case pglogrepl.MessageTypeTruncate:
		var m pglogrepl.TruncateMessage
		if err := m.Decode(msg[1:]); err != nil {
			return err
		}
		for _, oid := range m.RelationIDs {
			if err := d.truncate(ctx, oid); err != nil {
				return err
			}
		}
	case pglogrepl.MessageTypeType, pglogrepl.MessageTypeOrigin:
	default:
		return fmt.Errorf("read log: unknown message %q", byte(kind))
	}
	return nil
}

func parseRelation(msg []byte) (oid uint32, columns []column, err error) {
	var m pglogrepl.RelationMessage
	if err := m.Decode(msg); err != nil {
		return 0, nil, err
	}
	for _, c := range m.Columns {
		columns = append(columns, column{Name: c.Name, Type: c.DataType, Mod: c.TypeModifier})
	}
	return m.RelationID, columns, nil
}

// wanted reports whether the open transaction's changes to a table are emitted. It notes the transaction
// for a load, whose next snapshot must see it.
func (d *decoder) wanted(oid uint32) bool {
	t := d.state.Tables[oid]
	if t == nil {
		return false
	}
	if a := d.attempts[oid]; a != nil && a.begun {
		if a.shared != nil {
			return !a.shared.view.sees(d.begin.Xid)
		}
		a.logged.note(d.begin.Xid)
	}
	return t.takesLog() && d.begin.FinalLSN >= t.From
}

// bindingOf first follows any change in the table's columns. It returns nil if the rows are not wanted.
func (d *decoder) bindingOf(ctx context.Context, oid uint32) (*binding, error) {
	if !d.wanted(oid) {
		return nil, nil
	}
	rel := d.relations[oid]
	if rel == nil {
		return nil, errMalformed
	}
	if rel.checked != d.bindings[oid] {
		if err := d.applyLogged(ctx, oid, rel.columns, d.toast.awaitVisible); err != nil || !d.wanted(oid) {
			return nil, err
		}
		rel.checked = d.bindings[oid]
	}
	return rel.checked, nil
}

func (d *decoder) truncate(ctx context.Context, oid uint32) error {
	if !d.wanted(oid) {
		return nil
	}
	if d.state.Tables[oid].Known.Partitioned {
		d.state.edit(oid, func(t *table) { t.Truncated = d.begin.Xid })
	}
	l := d.bindings[oid].layout
	handling, err := d.feed.Alter(ctx, change.SchemaChange{Old: l.shape, New: l.shape, Truncated: true})
	if err == nil {
		d.bind(oid, l, handling)
	}
	return err
}

func (d *decoder) decodeRow(ctx context.Context, op change.Op, msg []byte) error {
	if len(msg) < 5 {
		return errMalformed
	}
	oid := binary.BigEndian.Uint32(msg)
	b, err := d.bindingOf(ctx, oid)
	if b == nil {
		return err
	}
	// The guard publishes a table's updates as soon as it gains an identity. Until the catalog has been followed
	// that far the lake table takes none, and the load that is then due brings their result.
	if op != change.Insert && b.handling.Append && !b.handling.Audit && len(d.state.Tables[oid].Known.Identity) == 0 {
		return nil
	}
	old, values, err := d.parseTuples(op, msg[4:], len(b.logged))
	if err != nil {
		return err
	}
	if old != nil && !b.handling.Append && slices.ContainsFunc(b.key, func(i int) bool { return !isText(old[i]) }) {
		return d.lostKey(oid, "a change lacks the key, since the replica identity did not include it")
	}

	c := change.Change{Op: op, Shape: b.shape, Position: d.position, Typed: true}
	keyChanged := false
	switch {
	case op == change.Delete:
		values = old
	case old != nil:
		for i, value := range values {
			if !isText(value) && isText(old[i]) && old[i] != nil {
				values[i] = old[i]
			}
		}
		differs := func(i int) bool {
			return isText(old[i]) && (!bytes.Equal(old[i], values[i]) || (old[i] == nil) != (values[i] == nil))
		}
		keyChanged = slices.ContainsFunc(b.key, differs)
		if keyChanged || b.handling.OldRows && !slices.ContainsFunc(old, isAbsent) {
			d.before = b.appendLogged(d.before[:0], old)
			c.Before, c.KeyKept = d.before, !keyChanged
		}
	}
	if d.sharesKey(oid, op, keyChanged, old, values) {
		return d.lostKey(oid, "two rows may have shared a key within a transaction, as its DEFERRABLE constraint allows")
	}
	if op != change.Delete {
		if err := d.toast.fill(ctx, oid, values, keyChanged); err != nil || !d.wanted(oid) {
			return err
		}
	}
	d.row = b.appendLogged(d.row[:0], values)
	c.Row = d.row
	return d.feed.Emit(ctx, c)
}

// lostKey handles a change that does not say which row it is for.
func (d *decoder) lostKey(oid uint32, cause string) error {
	name := d.bindings[oid].shape.Table.Qualified()
	if !d.mayLoad(oid) {
		return fault.Refuse("table %s: %s; set snapshot: true so that the table is loaded again", name, cause)
	}
	d.log.Warn("A change cannot be applied by its key. The table will be loaded again.", "table", name, "cause", cause)
	d.reload(oid)
	return nil
}

// parseTuples returns the old and the new row, each nil if the message has none. They point into msg.
func (d *decoder) parseTuples(op change.Op, msg []byte, columns int) (old, values [][]byte, err error) {
	if kind := msg[0]; kind == 'K' || kind == 'O' {
		var null []byte
		if kind == 'K' { // Only the replica identity, with the other columns sent as nulls.
			null = absent
		}
		d.oldValues, msg = parseTuple(d.oldValues[:0], msg, null)
		if len(d.oldValues) != columns {
			return nil, nil, errMalformed
		}
		old = d.oldValues
	}
	if op == change.Delete && old != nil {
		return old, nil, nil
	}
	d.newValues, _ = parseTuple(d.newValues[:0], msg, nil)
	if len(d.newValues) != columns || op == change.Delete {
		return nil, nil, errMalformed
	}
	return old, d.newValues, nil
}

// parseTuple appends the values of the tuple that msg starts with. It stops short at a malformed one.
func parseTuple(values [][]byte, msg, null []byte) (_ [][]byte, rest []byte) {
	if len(msg) < 3 {
		return values, nil
	}
	n := binary.BigEndian.Uint16(msg[1:])
	for msg = msg[3:]; n > 0 && len(msg) > 0; n-- {
		switch {
		case msg[0] == pglogrepl.TupleDataTypeNull:
			values, msg = append(values, null), msg[1:]
		case msg[0] == pglogrepl.TupleDataTypeToast:
			values, msg = append(values, unchanged), msg[1:]
		case msg[0] == pglogrepl.TupleDataTypeText && len(msg) >= 5 && int(binary.BigEndian.Uint32(msg[1:])) <= len(msg)-5:
			end := 5 + int(binary.BigEndian.Uint32(msg[1:]))
			values, msg = append(values, msg[5:end]), msg[end:]
		default:
			return values, nil
		}
	}
	return values, msg
}
