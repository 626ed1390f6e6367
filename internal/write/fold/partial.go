package fold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
	"github.com/dlc-iceberg/dlc-connect/internal/write/convert"
	"github.com/dlc-iceberg/dlc-connect/internal/write/order"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// patch says where a partial update finds the columns that it leaves as they were.
type patch struct {
	part.Item
	keep []int
	// base is the version before, if the job holds it. Else stored is the key of the row in the table, or nil if
	// the job has removed that.
	base   version
	stored []byte
	// arrived is the new key of a move of which the table cannot say whether it holds it. A row stored there
	// shows that this is a replay, and that the old key may by now be another row's.
	arrived []byte
	// whole says that the change has every column, and keeps some only because a later change has set them.
	whole bool
}

// trace returns the version that has a column's value, or else the patch that wants it from the table.
func (v version) trace(col int) (version, *patch) {
	for v.patch != nil && slices.Contains(v.patch.keep, col) {
		if v.patch.base.Chunk == nil {
			return version{}, v.patch
		}
		v = v.patch.base
	}
	return v, nil
}

// want is a row that needs values from the table.
type want struct {
	root    *patch
	columns []int
	// row is its stored row's index among those fetched, or -1.
	row int
}

// completer makes whole rows of the partial ones that folding has left.
type completer struct {
	*Input
	*Result
}

// complete replaces each surviving partial row by a whole one.
func (c completer) complete(ctx context.Context) error {
	var partial []*Slot
	wants := map[*Slot]*want{}
	for i := range c.slots {
		s := &c.slots[i]
		if s.Live.patch == nil {
			continue
		}
		partial = append(partial, s)
		for _, col := range s.Live.patch.keep {
			if _, root := s.Live.trace(col); root != nil {
				if wants[s] == nil {
					wants[s] = &want{root: root, row: -1}
				}
				wants[s].columns = append(wants[s].columns, col)
			}
		}
	}
	if len(partial) == 0 {
		return nil
	}
	stored, err := c.fetch(ctx, wants)
	if err != nil {
		return err
	}
	whole := &convert.Chunk{Batch: vector.NewBatch(c.View.Schema.Fields())}
	c.Chunks = append(c.Chunks, whole)
	for _, s := range partial {
		w := wants[s]
		if w != nil && w.row < 0 && w.root.whole {
			// The later change has left no row, so it was failed or is yet to be redone.
			w.root.keep = nil
		} else if w != nil && w.row < 0 {
			c.missingRow(s, w)
			s.Live = version{}
			continue
		}
		for col, values := range whole.Batch.Children {
			if v, root := s.Live.trace(col); root == nil {
				values.AppendRange(v.Chunk.Batch.Children[col], int(v.row), int(v.row)+1)
			} else {
				values.AppendRange(stored.Column(values.Field.ID), w.row, w.row+1)
			}
		}
		s.Live = version{Chunk: whole, row: int32(whole.Batch.Len())}
		whole.Batch.Seal()
	}
	return nil
}

// errTooEarly fails an update so that its input sends it again, behind the changes that it has overtaken.
var errTooEarly = errors.New("an update leaves columns as they were, and its row may still be on its way through the processors")

// missingRow deals with a partial update of a row that the table does not have: it is sent again later, skipped, or a bad row.
func (c completer) missingRow(s *Slot, w *want) {
	early := w.root.Gap && !w.root.Redelivered
	switch {
	case early && c.Returns:
		c.Deferred = true
		for p := s.Live.patch; p != nil; p = p.base.patch {
			p.Failed = errTooEarly
		}
	case c.Dedup.Inherited(w.root.Item) && !early:
		// An earlier process got further, and a later change has removed the row.
	default:
		remedy := "load the table first, or have the source send whole rows (in PostgreSQL, REPLICA IDENTITY FULL)"
		if early {
			remedy += "; if the update has overtaken its row in the processors, set pipeline.threads: 1"
		}
		err := fmt.Errorf("the update leaves column %q as it was, but the table has no row with its key to take the value from: %s",
			c.View.Schema.Field(w.columns[0]).Name, remedy)
		for p := s.Live.patch; p != nil; p = p.base.patch {
			c.Bad.Taint(p.Item, err)
		}
	}
}

// fetch reads the wanted columns of the stored rows.
func (c completer) fetch(ctx context.Context, wants map[*Slot]*want) (*vector.Vector, error) {
	if len(wants) == 0 {
		return nil, nil
	}
	view, err := c.Drained(ctx)
	if err == nil {
		err = c.Index.Sync(ctx, view, c.Layout.Key)
	}
	if err != nil {
		return nil, err
	}
	c.View = view
	c.Patched = true
	type place struct {
		file     *datafile.File
		position uint32
	}
	positions, waiting, needed := datafile.Positions{}, map[place][]*want{}, map[int]iceberg.NestedField{}
	// A replayed change of key finds the row already under a later key, so each row has three keys to try.
	var keys [][]byte
	var asked []*want
	for s, w := range wants {
		if w.root.stored == nil {
			continue
		}
		first := w.root.arrived
		if first == nil {
			first = w.root.stored
		}
		keys = append(keys, first, w.root.stored, s.Key)
		asked = append(asked, w)
	}
	places := make([]place, len(keys))
	if err := c.Index.Find(keys, func(i int, f *datafile.File, position uint32) { places[i] = place{f, position} }); err != nil {
		return nil, err
	}
	for i, w := range asked {
		found := cmp.Or(places[3*i : 3*i+3]...)
		if found.file == nil {
			continue
		}
		positions.Add(found.file, found.position)
		waiting[found] = append(waiting[found], w)
		for _, col := range w.columns {
			needed[col] = view.Schema.Field(col)
		}
	}
	columns := slices.Collect(maps.Values(needed))
	stored := vector.NewBatch(columns)
	for f, only := range positions {
		err := datafile.Read(ctx, view.Table, f, columns, only, func(batch *vector.Vector, first int64) error {
			it := only.Iterator()
			for it.AdvanceIfNeeded(uint32(first)); it.HasNext() && int64(it.PeekNext()) < first+int64(batch.Len()); {
				position := it.Next()
				for _, w := range waiting[place{f, position}] {
					w.row = stored.Len()
				}
				row := int(int64(position) - first)
				stored.AppendRange(batch, row, row+1)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return stored, nil
}

// A partial update that changes its key, called a move here, takes values from one key's row to another. Unlike other
// changes it cannot be applied out of order, nor twice: the old key may by then be another row's. So a job that has a
// move is sorted first, and a move that is out of order with another job's changes is a bad row.

var errMoveOutOfOrder = errors.New("an update that changes its row's key and leaves columns out has come out of order with " +
	"another change to that row or key, so the values of those columns are unknown: have the source send whole rows, " +
	"or set pipeline.threads: 1, and load the row again")

// located is a change with its chunk.
type located struct {
	*convert.Chunk
	*convert.Entry
}

// sortedEntries returns the changes with those of each domain in their order. A truncate that is in another domain
// is placed by arrival alone, so no change passes one. GoldenGate's positions serve only to know a replay.
func sortedEntries(chunks []*convert.Chunk) []located {
	type run struct {
		domain    *order.Domain
		truncates int
	}
	var all []located
	runs, truncates := map[run][]int{}, 0
	for _, c := range chunks {
		for i := range c.Entries {
			e := &c.Entries[i]
			if e.Key < 0 {
				truncates++
			} else if d := e.Order.Domain; d != nil && d.ID != order.TrailID {
				runs[run{d, truncates}] = append(runs[run{d, truncates}], len(all))
			}
			all = append(all, located{c, e})
		}
	}
	sorted := slices.Clone(all)
	for _, places := range runs {
		byOrder := slices.SortedFunc(slices.Values(places), func(a, b int) int {
			return cmp.Or(all[a].ExactOrder().Compare(all[b].ExactOrder()), a-b)
		})
		for i, place := range places {
			sorted[place] = all[byOrder[i]]
		}
	}
	return sorted
}

// move applies a move from one slot to another.
func (f *folder) move(c *convert.Chunk, e *convert.Entry, from, to *Slot) {
	o := e.ExactOrder()
	switch {
	case o.Durable() && o == to.memo.Order && to.memo.Older != nil:
		// A partial update of this very order has made the row, and no row moves to a key that is taken.
		return
	case o.Before(to.memo.Order):
		for _, since := range to.memo.Older {
			if !since.Reaches(o) {
				f.Bad.Taint(e.Item, errMoveOutOfOrder)
				return
			}
		}
		from.remove(o)
		return
	case o.Before(from.memo.Order) || f.mayBeOverwritten(e, from):
		f.Bad.Taint(e.Item, errMoveOutOfOrder)
		return
	}
	source := vacated{*f.patchOn(from, e.Item, c.Unchanged[e.Row]), from.memo}
	if was, ok := f.deleted[from]; ok && from.gone() {
		source.base, source.stored, source.memo = was.base, was.stored, was.memo
	}
	if o.Domain == nil || f.Dedup.Unlisted(e.Item) {
		source.arrived = f.patchOn(to, e.Item, nil).stored
	}
	f.depart(c, e, from, source.memo)
	from.remove(o)
	to.put(version{c, e.Row, &source.patch}, e.Change(), o, f.olderOf(c, e, from, to))
}

// mayBeOverwritten reports whether a move needs a stored row that an earlier process may have replaced by a later one.
func (f *folder) mayBeOverwritten(e *convert.Entry, from *Slot) bool {
	if e.Order.Durable() || from.Live.Chunk != nil && from.Live.patch == nil {
		return false
	}
	return f.Dedup.Inherited(e.Item) && !f.Dedup.Unlisted(e.Item)
}

// depart notes which of a row's values a move takes with it, given the memo of that row.
func (f *folder) depart(c *convert.Chunk, e *convert.Entry, from *Slot, row order.Memo) {
	o := e.ExactOrder()
	if !c.IsMove(e) || o.Domain == nil {
		return
	}
	d := &order.Departure{Order: o, Taken: row.OlderAfter(c.Batch, c.Unchanged[e.Row]), Earlier: from.memo.Departure}
	if d.Earlier != nil && !d.Earlier.Durable() && d.Earlier.Number < e.Watermark {
		d.Earlier = nil
	}
	from.memo.Departure = d
}

// overtaken reports whether a change to a key has a value that a later move should have taken with it.
func (s *Slot) overtaken(c *convert.Chunk, e *convert.Entry) bool {
	for d := s.memo.Departure; d != nil; d = d.Earlier {
		if !e.ExactOrder().Before(d.Order) {
			continue
		}
		for i, v := range c.Batch.Children {
			since, taken := d.Taken[v.Field.ID]
			supplied := c.IsMove(e) || !slices.Contains(c.Unchanged[e.Row], i)
			if taken && supplied && !since.Reaches(e.ExactOrder()) {
				return true
			}
		}
	}
	return false
}
