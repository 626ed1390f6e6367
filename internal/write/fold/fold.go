// Package fold works out what a job's converted changes do to their table: which rows are written and which are removed.
//
// Start at Result.Upsert, in fold.go, which applies the changes to one Slot for each key. truncate.go applies truncates,
// partial.go completes updates that leave columns out, including those that also change the key. durable.go
// reads and writes durable orders, and oldkey.go finds changes that would leave their old row behind. An append table
// needs only Result.Append, in job.go, and load.go spares a load the slots.
package fold

import (
	"context"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/write/convert"
	"github.com/dlc-iceberg/dlc-connect/internal/write/order"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// folder reduces a job's changes to at most one row for each key.
type folder struct {
	*Input
	*Result
	byKey slotIndex
	// deleted, in a job that has partial updates, says where to find the row that each key's last delete removed.
	// Debezium sends a change of key as a delete and then an update that takes values from that row.
	deleted map[*Slot]vacated
	// durable is nil if the job has nothing to do with stored orders.
	durable *durableOrders
}

// vacated is a row that has left its key.
type vacated struct {
	patch
	memo order.Memo
}

// Upsert reduces the changes of an upsert table to at most one row for each key.
func (r *Result) Upsert(ctx context.Context, in *Input) (err error) {
	in.Dedup.PlanRedo(in.Items)
	r.truncates = in.Window.Truncates
	f := &folder{Input: in, Result: r}
	f.durable = newDurableOrders(ctx, f)
	if f.takeAsLoad() {
		return nil
	}
	keys := 0
	for _, c := range in.Chunks {
		keys += len(c.KeyEnds) - 1
	}
	// Slots are pointed to, so they must never move.
	r.slots = make([]Slot, 0, keys)
	f.byKey = newSlotIndex(keys)
	if slices.ContainsFunc(in.Chunks, func(c *convert.Chunk) bool { return len(c.Unchanged) > 0 }) {
		f.deleted = map[*Slot]vacated{}
	}
	if err := checkOldKeys(ctx, f); err != nil {
		return err
	}
	f.applyAll()
	if f.durable != nil {
		r.Txn, err = f.durable.finish()
		if err != nil {
			return err
		}
	}
	if err := (completer{in, r}).complete(ctx); err != nil {
		return err
	}
	r.place(in)
	return nil
}

func (f *folder) applyAll() {
	if slices.ContainsFunc(f.Chunks, (*convert.Chunk).HasMove) {
		for _, l := range sortedEntries(f.Chunks) {
			f.apply(l.Chunk, l.Entry)
		}
		return
	}
	for _, c := range f.Chunks {
		f.Window.Warm(len(c.Entries), c.EntryKey)
		for i := range c.Entries {
			f.apply(c, &c.Entries[i])
		}
	}
}

// slotsOf returns the slots of a change's key and of its old key, which may be one.
func (f *folder) slotsOf(c *convert.Chunk, e *convert.Entry) (s, from *Slot) {
	s = f.slot(c, e, e.Key)
	if e.OldKey < 0 {
		return s, s
	}
	return s, f.slot(c, e, e.OldKey)
}

func (f *folder) slot(c *convert.Chunk, e *convert.Entry, keyRow int32) *Slot {
	key := c.Key(keyRow)
	found := f.byKey.find(f.slots, key)
	if found.slot == 0 {
		f.slots = append(f.slots, Slot{Key: key, Chunk: c, KeyRow: keyRow, Loaded: true, memo: f.Window.Get(key)})
		found.slot = int32(len(f.slots))
	}
	s := &f.slots[found.slot-1]
	if e.Order.Durable() && !s.recalled {
		f.durable.recall(s, e.Item)
	}
	return s
}

func (f *folder) apply(c *convert.Chunk, e *convert.Entry) {
	ch, o := e.Change(), e.ExactOrder()
	replayed := f.Dedup.IsReplay(e.Item)
	switch {
	case ch.Replaced:
	case replayed:
		f.Skipped++
	default:
		f.Counts[ch.Op]++
	}
	switch {
	case o.Before(f.truncated(e)), replayed && o.Durable():
	case replayed:
		f.noteReplay(c, e, o)
	case e.Key < 0:
		f.truncate(e.Item, o)
	default:
		f.change(c, e, o)
	}
}

// change applies a change to a row.
func (f *folder) change(c *convert.Chunk, e *convert.Entry, o order.Order) {
	s, from := f.slotsOf(c, e)
	if e.OrderBy != "" {
		f.durable.pairUp(s, e.Item)
	}
	switch {
	case e.Row < 0:
		if f.deleted != nil && !s.gone() {
			f.deleted[s] = vacated{*f.patchOn(s, e.Item, nil), s.memo}
		}
		s.remove(o)
		return
	case s.memo.Departure != nil && s.overtaken(c, e):
		f.Bad.Taint(e.Item, errMoveOutOfOrder)
		return
	case c.IsMove(e):
		f.move(c, e, from, s)
		return
	case from != s:
		from.remove(o)
	}
	if o.Before(s.memo.Order) {
		f.fillIn(s, c, e, o)
		return
	}
	v := version{Chunk: c, row: e.Row}
	var older map[int]order.Order
	if keep := c.Unchanged[e.Row]; keep != nil {
		v.patch, older = f.patchOn(s, e.Item, keep), f.olderOf(c, e, from, s)
	}
	s.put(v, e.Change(), o, older)
}

// olderOf returns the orders of the values that a change leaves as they were. Those that a move brings are as new
// to their key as the move.
func (f *folder) olderOf(c *convert.Chunk, e *convert.Entry, from, s *Slot) map[int]order.Order {
	keep := c.Unchanged[e.Row]
	switch {
	case keep == nil || e.Order.Domain == nil:
		return nil
	case from != s:
		return order.Memo{Order: e.ExactOrder()}.OlderAfter(c.Batch, keep)
	}
	return s.memo.OlderAfter(c.Batch, keep)
}

// fillIn lets a change that comes late supply the columns that the later ones left as they were.
func (f *folder) fillIn(s *Slot, c *convert.Chunk, e *convert.Entry, o order.Order) {
	if len(s.memo.Older) == 0 {
		return
	}
	if older, keep := s.memo.FilledBy(c.Batch, c.Unchanged[e.Row], o); len(keep) < len(c.Batch.Children) {
		p := f.patchOn(s, e.Item, keep)
		p.whole = c.Unchanged[e.Row] == nil
		s.put(version{c, e.Row, p}, e.Change(), s.memo.Order, older)
		s.Loaded = false
	}
}

// noteReplay takes in the order of a change that the table already has, and writes nothing. An older change may yet come.
func (f *folder) noteReplay(c *convert.Chunk, e *convert.Entry, o order.Order) {
	if e.Key < 0 {
		f.noteTruncate(e.Item, o)
		return
	}
	s, from := f.slotsOf(c, e)
	s.replayed, from.replayed = true, true
	older := f.olderOf(c, e, from, s)
	if from != s {
		f.depart(c, e, from, from.memo)
		if !o.Before(from.memo.Order) {
			from.memo = from.memo.After(o, nil)
		}
	}
	switch {
	case !o.Before(s.memo.Order):
		s.memo = s.memo.After(o, older)
	case e.Row >= 0 && len(s.memo.Older) > 0:
		s.memo.Older, _ = s.memo.FilledBy(c.Batch, c.Unchanged[e.Row], o)
	}
}

func (f *folder) patchOn(s *Slot, it part.Item, keep []int) *patch {
	p := &patch{Item: it, keep: keep, base: s.Live}
	if !s.Changed && !slices.ContainsFunc(f.Clears, func(c Clearing) bool { return c.takes(it.Change().Shape) && !c.Spares(s.Key) }) {
		p.stored = s.Key
	}
	return p
}

// Slot is what a job does to one key.
type Slot struct {
	Key []byte
	// Chunk and keyRow locate the key's values.
	Chunk  *convert.Chunk
	KeyRow int32
	// Changed says that the stored row, if there is one, goes. It is false if every change came too late.
	Changed bool
	// Loaded says that every change was a row of an initial load.
	Loaded bool
	// replayed says that the memo has taken in a change that the table holds, and recalled that it is the stored one.
	replayed, recalled bool
	// Live is the row that takes its place.
	Live  version
	shape *change.Shape
	memo  order.Memo
	// Group and position say where the row is written.
	Group    int32
	Position uint32
}

// version is a row of a chunk. The zero value stands for no row.
type version struct {
	Chunk *convert.Chunk
	row   int32
	// patch is set if some columns come from an earlier version.
	patch *patch
}

// gone reports whether the job has removed the key's row.
func (s *Slot) gone() bool { return s.Changed && s.Live.Chunk == nil }

func (s *Slot) put(v version, ch *change.Change, o order.Order, older map[int]order.Order) {
	s.Live, s.shape = v, ch.Shape
	s.memo.Order, s.memo.Older = o, older
	s.Changed = true
	s.Loaded = s.Loaded && ch.Op == change.Load
}

func (s *Slot) remove(o order.Order) {
	if !o.Before(s.memo.Order) {
		s.Live = version{}
		s.memo = s.memo.After(o, nil)
		s.Changed = true
		s.Loaded = false
	}
}
