package ledger

import (
	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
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

// changeOwner records a new owner.
func (st *State) changeOwner(epoch uint64) {
	if st.Watermark >= st.Inherited {
		st.RedoFrom = nil
	}
	if st.End > st.Watermark && len(st.Rows) == 0 && len(st.Above) == 0 {
		st.Unlisted = st.End
	}
	st.Epoch = epoch
	st.Inherited = st.End
}

// redo returns the numbers that are to be redone once the change with the number lowest is written.
func (st *State) redo(lowest uint64) span {
	if st.RedoFrom != nil {
		lowest = min(lowest, *st.RedoFrom)
	}
	return span{min(lowest, st.Inherited), st.Inherited}
}

// replay is the part of a delta that only an upsert table has: which of the job's rows are replays.
type replay struct {
	// stored is the job's rows that the table holds, and lowest the number of the first other one that it writes.
	stored rowSet
	lowest uint64
	// redo and unlisted are as of the version of the table that the job was staged for.
	redo     span
	unlisted uint64
}

// PlanRedo works out, from the changes that a job writes, which of its replays must be written again.
func (d *Dedup) PlanRedo(items []part.Item) {
	var stream *change.Stream
	var r *replay
	for _, it := range items {
		if it.Stream() != stream {
			stream, r = it.Stream(), d.replayOf(it)
		}
		if r != nil && it.Number() < r.lowest && !r.stored.has(it.ID()) {
			r.lowest = it.Number()
		}
	}
	for stream, added := range d.Deltas {
		if st, _ := d.ledger.Of(stream); st != nil && added.replay != nil {
			added.replay.redo = st.redo(added.replay.lowest)
			d.replays = d.replays || !added.replay.stored.isEmpty()
		}
	}
}

// stands reports whether the replays that a job skipped can still be skipped in a later state of the table.
func (r *replay) stands(st *State) bool {
	return r == nil || r.stored.isEmpty() || r.redo == st.redo(r.lowest)
}

// record notes what a job's commit leaves to be redone.
func (r *replay) record(st *State) {
	if r == nil {
		return
	}
	if redo := st.redo(r.lowest); redo.from < redo.to {
		st.RedoFrom = &redo.from
	}
}
