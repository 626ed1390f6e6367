package write

import (
	"math"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// An upsert table does not write again the rows that it holds, so a replay never shows an older value, and a partial
// update never takes values from a later row. Their orders are still noted, since an older change may yet come.
//
// That is not enough where an earlier owner committed out of order:
//
//  1. It commits change 7 and dies, with change 6 to the same key still in its processors.
//  2. The next owner writes change 6, not knowing of 7.
//  3. Change 7 must be written again, although the table holds it.
//
// So the commit that fills such a hole records that all the inherited changes after it are to be redone.

// handOver records a new owner.
func (h *held) handOver(epoch uint64) {
	if h.Watermark >= h.Inherited {
		h.RedoFrom = nil
	}
	if h.End > h.Watermark && len(h.Rows) == 0 && len(h.Above) == 0 {
		h.Unlisted = h.End
	}
	h.Epoch, h.Inherited = epoch, h.End
}

// redo returns the numbers that are to be redone once the change with the number lowest is written.
func (h *held) redo(lowest uint64) span {
	if h.RedoFrom != nil {
		lowest = min(lowest, *h.RedoFrom)
	}
	return span{min(lowest, h.Inherited), h.Inherited}
}

// replay is what a claim says of an upsert table's replayed rows.
type replay struct {
	// held is the job's rows that the table holds, and lowest the number of the first other one that it writes.
	held   rowSet
	lowest uint64
	// redo and unlisted are as of the version of the table that the job was staged for.
	redo     span
	unlisted uint64
}

// claimUpserts sorts a part's rows from the floor on into those that the table holds and the rest.
func (c *claim) claimUpserts(h *held, p *Part) {
	if c.replay == nil {
		c.replay = &replay{lowest: math.MaxUint64, unlisted: h.Unlisted}
	}
	if from, _ := p.numbers(); from >= max(c.skipped, h.End) {
		p.addTo(&c.fresh)
		return
	}
	for i := range p.Changes {
		id := item{p, int32(i)}.id()
		switch pieces := (span{id.piece, id.piece + 1}); {
		case id.number < c.skipped:
		case h.holds(c.branch, id):
			c.replay.held.add(id.number, pieces)
		default:
			c.fresh.add(id.number, pieces)
		}
	}
}

// planRedo works out, once the job's items are chosen, which of the held ones must be written all the same.
func (st *staged) planRedo() {
	var stream *change.Stream
	var r *replay
	for _, it := range st.items {
		if it.stream() != stream {
			stream, r = it.stream(), st.replayOf(it)
		}
		if r != nil && it.number() < r.lowest && !r.held.has(it.id()) {
			r.lowest = it.number()
		}
	}
	for stream, c := range st.claims {
		if h, _ := st.ledger.of(stream); h != nil && c.replay != nil {
			c.replay.redo = h.redo(c.replay.lowest)
			st.replays = st.replays || !c.replay.held.isEmpty()
		}
	}
}

// replayOf returns nil for a change that has no number.
func (st *staged) replayOf(it item) *replay {
	if c := st.claims[it.stream()]; c != nil {
		return c.replay
	}
	return nil
}

// holds reports whether the table already shows a change, or a later one in its place.
func (st *staged) holds(it item) bool {
	if !st.replays {
		return false
	}
	r := st.replayOf(it)
	return r != nil && r.held.has(it.id()) && (it.number() < r.redo.from || it.number() >= r.redo.to)
}

// stands reports whether the rows that a job passes over need still not be written.
func (r *replay) stands(h *held) bool {
	return r == nil || r.held.isEmpty() || r.redo == h.redo(r.lowest)
}

// record notes what a job's commit leaves to be redone.
func (r *replay) record(h *held) {
	if r == nil {
		return
	}
	if redo := h.redo(r.lowest); redo.from < redo.to {
		h.RedoFrom = &redo.from
	}
}

// recollect notes the order of a change that the table holds, and writes nothing.
func (f *folder) recollect(c *chunk, e *entry, o order) {
	if e.key < 0 {
		f.cut(e.item, o)
		return
	}
	s, from := f.slotsOf(c, e)
	s.replayed, from.replayed = true, true
	older := f.olderOf(c, e, from, s)
	if from != s {
		f.depart(c, e, from, from.memo)
		if !o.before(from.memo.order) {
			from.memo = from.memo.after(o, nil)
		}
	}
	switch {
	case !o.before(s.memo.order):
		s.memo = s.memo.after(o, older)
	case e.row >= 0 && len(s.memo.older) > 0:
		s.memo.older, _ = s.memo.filledBy(c, e, o)
	}
}

// unrecorded holds what jobs that changed nothing have claimed of each stream. They make no
// commit, so the stream's next one records them. Otherwise a replay would take their rows for holes.
type unrecorded map[streamName]streamClaim

type streamClaim struct {
	stream *change.Stream
	*claim
}

// addTo adds to a ledger what is unrecorded of the jobs' streams.
func (u unrecorded) addTo(book *ledger, jobs []*job) {
	claims := map[*change.Stream]*claim{}
	for _, j := range jobs {
		for stream := range j.staged.claims {
			if kept := u[nameOf(stream)]; kept.stream == stream {
				claims[stream] = kept.claim
			}
		}
	}
	book.add(claims)
}

// note takes in the claims of an attempt that has ended, with a commit or with nothing to do.
func (u unrecorded) note(a *attempt) {
	for _, j := range a.jobs {
		for stream, c := range j.staged.claims {
			if a.change != nil || c.replay == nil {
				delete(u, nameOf(stream))
				continue
			}
			kept := u[nameOf(stream)]
			if kept.stream != stream {
				kept = streamClaim{stream, &claim{numbers: roaring64.New(), branch: c.branch}}
				u[nameOf(stream)] = kept
			}
			kept.floor = max(kept.floor, c.floor)
			kept.numbers.Or(c.numbers)
			kept.numbers.RemoveRange(0, kept.floor)
			kept.fresh.addAll(&c.fresh)
			kept.fresh.dropBelow(kept.floor)
		}
	}
}
