package write

import (
	"cmp"
	"errors"
	"iter"
	"slices"
)

// A partial update that changes its key, called a move here, takes values from one key's row to another. Unlike other
// changes it cannot be applied out of order, nor twice: the old key may by then be another row's. So a job that has a
// move is sorted first, and a move that is out of order with another job's changes is a bad row.

var errMoveOutOfOrder = errors.New("an update that changes its row's key and leaves columns out has come out of order with " +
	"another change to that row or key, so the values of those columns are unknown: have the source send whole rows, " +
	"or set pipeline.threads: 1, and load the row again")

// departure is a move away from a key.
type departure struct {
	order
	// taken holds, by field id, the order of each value that the move took with it.
	taken   map[int]order
	earlier *departure
}

func (c *chunk) isMove(e *entry) bool { return e.oldKey >= 0 && c.unchanged[e.row] != nil }

func (c *chunk) hasMove() bool {
	return len(c.unchanged) > 0 && slices.ContainsFunc(c.entries, func(e entry) bool { return c.isMove(&e) })
}

// sortedEntries yields the changes with those of each domain in their order. A truncate that is in another domain
// is placed by arrival alone, so no change passes one. GoldenGate's positions serve only to know a replay.
func sortedEntries(chunks []*chunk) iter.Seq2[*chunk, *entry] {
	type located struct {
		*chunk
		*entry
	}
	type run struct {
		domain    *domain
		truncates int
	}
	var all []located
	runs, truncates := map[run][]int{}, 0
	for _, c := range chunks {
		for i := range c.entries {
			e := &c.entries[i]
			if e.key < 0 {
				truncates++
			} else if d := e.order.domain; d != nil && d.id != trailID {
				runs[run{d, truncates}] = append(runs[run{d, truncates}], len(all))
			}
			all = append(all, located{c, e})
		}
	}
	sorted := slices.Clone(all)
	for _, places := range runs {
		byOrder := slices.SortedFunc(slices.Values(places), func(a, b int) int {
			return cmp.Or(all[a].ordinal().compare(all[b].ordinal()), a-b)
		})
		for i, place := range places {
			sorted[place] = all[byOrder[i]]
		}
	}
	return func(yield func(*chunk, *entry) bool) {
		for _, l := range sorted {
			if !yield(l.chunk, l.entry) {
				return
			}
		}
	}
}

// move applies a move from one slot to another.
func (f *folder) move(c *chunk, e *entry, from, to *slot) {
	o := e.ordinal()
	switch {
	case o.lasts() && o == to.memo.order && to.memo.older != nil:
		// A partial update of this very order has made the row, and no row moves to a key that is taken.
		return
	case o.before(to.memo.order):
		for _, since := range to.memo.older {
			if !since.reaches(o) {
				f.refuseOutOfOrder(e)
				return
			}
		}
		from.remove(o)
		return
	case o.before(from.memo.order) || f.mayBeOverwritten(e, from):
		f.refuseOutOfOrder(e)
		return
	}
	source := vacated{*f.patchOn(from, e.item, c.unchanged[e.row]), from.memo}
	if was, ok := f.deleted[from]; ok && from.gone() {
		source.base, source.stored, source.memo = was.base, was.stored, was.memo
	}
	if r := f.replayOf(e.item); o.domain == nil || r != nil && e.number() < r.unlisted {
		source.arrived = f.patchOn(to, e.item, nil).stored
	}
	f.depart(c, e, from, source.memo)
	from.remove(o)
	to.put(version{c, e.row, &source.patch}, e.change(), o, f.olderOf(c, e, from, to))
}

// mayBeOverwritten reports whether a move needs a stored row that an earlier process may have replaced by a later one.
func (f *folder) mayBeOverwritten(e *entry, from *slot) bool {
	r := f.replayOf(e.item)
	if r == nil || e.order.lasts() || from.live.chunk != nil && from.live.patch == nil {
		return false
	}
	return r.unlisted <= e.number() && e.number() < r.redo.to
}

// depart notes which of a row's values a move takes with it, given the memo of that row.
func (f *folder) depart(c *chunk, e *entry, from *slot, row memo) {
	o := e.ordinal()
	if !c.isMove(e) || o.domain == nil {
		return
	}
	d := &departure{order: o, taken: row.olderAfter(c, c.unchanged[e.row]), earlier: from.memo.departure}
	if d.earlier != nil && !d.earlier.lasts() && d.earlier.n < e.floor {
		d.earlier = nil
	}
	from.memo.departure = d
}

// overtaken reports whether a change to a key has a value that a later move should have taken with it.
func (s *slot) overtaken(c *chunk, e *entry) bool {
	for d := s.memo.departure; d != nil; d = d.earlier {
		if !e.ordinal().before(d.order) {
			continue
		}
		for i, v := range c.batch.Children {
			since, taken := d.taken[v.Field.ID]
			supplied := c.isMove(e) || !slices.Contains(c.unchanged[e.row], i)
			if taken && supplied && !since.reaches(e.ordinal()) {
				return true
			}
		}
	}
	return false
}

func (f *folder) refuseOutOfOrder(e *entry) {
	f.tainted = true
	f.refuse(e.item, errMoveOutOfOrder)
}
