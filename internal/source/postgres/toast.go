package postgres

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/jackc/pglogrepl"
)

const (
	// toastBudget bounds the bytes of rows that are remembered, each at toastOverhead beside its values.
	toastBudget   = 32 << 20
	toastOverhead = 150
	// toastableRow is the least size in the log of a row that the server may store out of line, which it
	// does from 2 kB on. A stored value is up to four times as large as its text.
	toastableRow = 500
)

// toastFiller supplies the TOAST values that an update left unchanged, and that the server therefore did not log.
//
// As a rule such a value is sent as change.Unchanged, and the output takes it from the stored row. Where there is no
// stored row to rely on, it is read from the source. The filler also prevents this race:
//
//  1. A row is written with a large value, and is sent on.
//  2. An update leaves the value unchanged, and overtakes the row in processors that run on several threads.
//  3. The output takes the value from a stored row that does not have it yet.
//
// So it remembers large rows until they are durable, and fills the value in from those.
type toastFiller struct {
	*catalog
	// begin is the decoder's open transaction.
	begin  *pglogrepl.BeginMessage
	ahead  *logPeeker
	recent recentRows
	key    []byte
	// visible is the last transaction that other sessions were found to see.
	visible uint32
}

// recentRows holds the large rows that may still be in flight, by key and within toastBudget.
type recentRows struct {
	rows map[string]recentRow
	size int
}

// recentRow is the last write to a key. Its values are unchanged where the stored row is right.
type recentRow struct {
	binding *binding
	lsn     pglogrepl.LSN
	values  [][]byte
	size    int
}

// fill replaces those unchanged values of a new row that the output could not restore.
func (f *toastFiller) fill(ctx context.Context, oid uint32, values [][]byte, keyChanged bool) error {
	b := f.bindings[oid]
	size, partial := 0, false
	for _, value := range values {
		size += len(value) + 5
		partial = partial || isUnchanged(value)
	}
	if partial && (b.handling.Append || b.handling.Audit) {
		if err := f.readExact(ctx, oid, values); err != nil {
			return err
		}
		partial = slices.ContainsFunc(values, isUnchanged)
	}
	// These have no stored row to rely on. After a crash, another row may hold an update's old key.
	if partial && !b.handling.Append && (keyChanged || !f.mayLoad(oid) || f.unsettled(oid)) {
		if err := f.readBack(ctx, oid, values); err != nil {
			return err
		}
	}
	if partial && b.handling.WholeRows && slices.ContainsFunc(values, isUnchanged) {
		if err := f.readForProcessors(ctx, oid, values); err != nil {
			return err
		}
	}
	keep := partial || size >= toastableRow
	if b.handling.Append || !keep && len(f.recent.rows) == 0 {
		return nil
	}

	f.key = appendKey(f.key[:0], oid, b.key, values)
	durable := pglogrepl.LSN(f.durable.Load())
	switch last, ok := f.recent.rows[string(f.key)]; {
	case ok && last.binding == b && last.lsn >= durable:
		for i := range values {
			if isUnchanged(values[i]) {
				values[i] = last.values[i]
			}
		}
	case partial && b.evicted != 0 && b.evicted >= durable:
		if err := f.feed.Drain(ctx, b.shape.Table); err != nil {
			return err
		}
		b.evicted = 0
	}
	f.recent.remove(f.key)
	if keep {
		f.recent.add(f.key, recentRow{binding: b, lsn: f.begin.FinalLSN, values: values}, durable)
	}
	return nil
}

// unsettled reports whether a table's load has yet to end, or its last rows to be stored.
func (f *toastFiller) unsettled(oid uint32) bool {
	return !f.state.Tables[oid].Loaded || !f.isDurable(f.bindings[oid].loadedAt)
}

// appendKey appends bytes that identify a row of a table by its values at the given positions.
func appendKey(buf []byte, oid uint32, key []int, values [][]byte) []byte {
	buf = binary.BigEndian.AppendUint32(buf, oid)
	for _, i := range key {
		buf = append(append(buf, values[i]...), 0)
		if values[i] == nil {
			buf = append(buf, 0xff) // No text holds this byte.
		}
	}
	return buf
}

func (t *recentRows) remove(key []byte) {
	if row, ok := t.rows[string(key)]; ok {
		t.size -= row.size
		delete(t.rows, string(key))
	}
}

// add copies the row's values.
func (t *recentRows) add(key []byte, row recentRow, durable pglogrepl.LSN) {
	if t.size > toastBudget {
		t.shrink(durable)
	}
	text := slices.Concat(row.values...)
	row.size = toastOverhead + len(key) + len(text) + 24*len(row.values)
	row.values = slices.Clone(row.values)
	for i, value := range row.values {
		if len(value) > 0 {
			row.values[i], text = text[:len(value)], text[len(value):]
		} else if value != nil {
			row.values[i] = []byte{}
		}
	}
	if t.rows == nil {
		t.rows = map[string]recentRow{}
	}
	t.rows[string(key)] = row
	t.size += row.size
}

// shrink forgets the rows that are durable and, if that frees too little, all the others.
func (t *recentRows) shrink(durable pglogrepl.LSN) {
	for key, row := range t.rows {
		if row.lsn < durable {
			t.size -= row.size
			delete(t.rows, key)
		}
	}
	if t.size > toastBudget/2 {
		for _, row := range t.rows {
			row.binding.evicted = max(row.binding.evicted, row.lsn)
		}
		t.rows, t.size = nil, 0
	}
}
