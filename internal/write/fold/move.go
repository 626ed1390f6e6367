package fold

import (
	"cmp"
	"errors"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/write/convert"
	"github.com/dlc-iceberg/dlc-connect/internal/write/order"
)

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
