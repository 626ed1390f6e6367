package feed

import (
	"context"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

// This file judges the updates and deletes that came with no old row and have missed an upsert table. One does harm
// only if that table holds a row with its key. Its batch stays among the unacknowledged until that is known, so no
// position is saved beyond it.

// lookup names one table's rows of one shape.
type lookup struct {
	finder RowFinder
	shape  *change.Shape
}

// miss is a change that has not come to a table which may hold its row.
type miss struct {
	lookup
	op  change.Op
	row []byte
}

// JudgesDrops reports whether the feed looks at what becomes of each row, since the log may lack old rows.
func (f *Feed) JudgesDrops() bool {
	_, judges := f.Reader.(source.DropJudge)
	return judges && !f.Pack && f.Numbered()
}

// AckDelivery is Ack for a batch that was sent as the given delivery, with a message for each number. If a change
// that mattered has gone astray, the feed stops, and saves no position beyond it.
func (f *Feed) AckDelivery(batch *Batch, delivery *change.Delivery, failure error) {
	if failure == nil && f.JudgesDrops() {
		batch.delivery = delivery
		batch.lingers = slices.ContainsFunc(batch.Runs, func(run *Run) bool { return slices.ContainsFunc(run.Ops, hasStoredRow) })
	}
	f.Ack(batch, failure)
}

func hasStoredRow(op change.Op) bool { return op == change.Update || op == change.Delete }

// verdict is the error to stop with if a change that went astray has left a stored row behind. It is nil if none can.
func (f *Feed) verdict(shape *change.Shape, op change.Op, row []byte) error {
	return f.Reader.(source.DropJudge).Dropped(shape, op, row)
}

// findMisses lists a batch's misses, and fails at a change that no lookup could clear. It is called once all earlier
// batches are acknowledged. Only then is it known which tables have been sent their rows.
func (f *Feed) findMisses(batch *Batch) error {
	if batch.delivery == nil {
		return nil
	}
	var misses []miss
	holders := map[*table][]Holder{}
	group, grouped := f.output.(Group)
	next := 0
	for _, run := range batch.Runs {
		first := next
		next += int(run.Count) //nolint:gosec // A batch holds some thousand rows.
		t := run.table
		if t.target.Append || run.Paired() {
			continue
		}
		if grouped && holders[t] == nil {
			holders[t] = group.Holders(t.name)
		}
		if slices.ContainsFunc(holders[t], func(h Holder) bool { return h.Rekeyed }) {
			t.position.Rekeyed, t.marked.Rekeyed = true, true
		}
		for i, row := range run.Rows() {
			op := run.Ops[i]
			if !hasStoredRow(op) {
				continue
			}
			missed := missedBy(batch.delivery, first+i, holders[t])
			untraceable := t.position.Rekeyed || len(holders[t]) == 0 && !batch.delivery.Reached(first+i)
			if len(missed) == 0 && !untraceable {
				continue
			}
			err := f.verdict(run.Shape, op, row)
			if err == nil {
				continue
			}
			if untraceable {
				return err
			}
			for _, finder := range missed {
				misses = append(misses, miss{lookup{finder, run.Shape}, op, row})
			}
		}
	}
	batch.delivery, batch.misses = nil, misses
	return nil
}

// missedBy returns the tables that may hold the row of the nth message, and that it has not come to. One that has never
// been sent a row counts only if the message came nowhere: it may have been filled by other means.
func missedBy(delivery *change.Delivery, n int, holders []Holder) (missed []RowFinder) {
	reached := func(output any) bool { return delivery.ReachedOutput(output, n) }
	for _, h := range holders {
		if !slices.ContainsFunc(h.Outputs, reached) && (h.Sent || !delivery.Reached(n)) {
			missed = append(missed, h.Finder)
		}
	}
	return missed
}

// keepJudging judges misses as their batches become the oldest, and stops the feed at one that has left a row behind.
func (f *Feed) keepJudging(ctx context.Context) {
	for failures := 0; ; {
		f.mu.Lock()
		err := f.await(ctx, func() bool { return len(f.unacked) > 0 && len(f.unacked[0].misses) > 0 })
		f.mu.Unlock()
		if err != nil {
			return
		}
		switch err := f.judge(ctx); {
		case err == nil:
			failures = 0
		case ctx.Err() != nil:
			return
		case fault.IsRefusal(err):
			f.stop(err)
			return
		default:
			f.Log.Warn("The rows of changes that missed a table were not looked up, and will be tried again", "in", backoff(failures), "error", err)
			pause(ctx, backoff(failures))
			failures++
		}
	}
}

// judge looks up together the misses of all the batches that wait for nothing else, and then lets those batches go.
func (f *Feed) judge(ctx context.Context) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var batches []*Batch
	misses := map[lookup][]miss{}
	for _, batch := range f.unacked {
		if !batch.acked {
			break
		}
		if err := f.findMisses(batch); err != nil {
			return err
		}
		batches = append(batches, batch)
		for _, m := range batch.misses {
			misses[m.lookup] = append(misses[m.lookup], m)
		}
	}
	// A lookup waits for the table's writes, whose acknowledgements take the lock.
	if f.unlocked(func() { err = f.lookUp(ctx, misses) }); err != nil {
		return err
	}
	for _, batch := range batches {
		batch.misses = nil
	}
	f.retire()
	return nil
}

// lookUp returns the verdict on a miss whose row is stored, if there is one.
func (f *Feed) lookUp(ctx context.Context, all map[lookup][]miss) error {
	for l, misses := range all {
		rows := make([][]byte, len(misses))
		for i, m := range misses {
			rows[i] = m.row
		}
		i, err := l.finder.IndexHeld(ctx, l.shape, rows)
		if err != nil {
			return err
		}
		if i >= 0 {
			return f.verdict(l.shape, misses[i].op, rows[i])
		}
	}
	return nil
}
