package feed

import (
	"context"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

// dropJudge judges the updates and deletes that came with no old row and have missed an upsert table, as when a
// processor drops one. Such a miss does harm only if that table holds a row with its key. So:
//
//  1. findMisses lists a batch's misses once it and all before it are acknowledged.
//  2. The batch stays in the window while it has misses, so no position is saved beyond it.
//  3. judge looks their keys up. If none is stored the batch is retired, and otherwise the feed stops.
type dropJudge struct {
	*shared
	window *window
}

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

// hasStoredRow reports whether a change of this kind is to a row that the target may hold.
func hasStoredRow(op change.Op) bool { return op == change.Update || op == change.Delete }

// verdict is the error to stop with if a missed change has left a stored row behind. It is nil if none can.
func (j *dropJudge) verdict(shape *change.Shape, op change.Op, row []byte) error {
	return j.Reader.(source.DropJudge).Dropped(shape, op, row)
}

// findMisses lists a batch's misses, and fails at a change that no lookup could clear. It is called once all earlier
// batches are acknowledged. Only then is it known which tables have been sent their rows.
func (j *dropJudge) findMisses(batch *Batch) error {
	if batch.delivery == nil {
		return nil
	}
	var misses []miss
	holders := map[*table][]Holder{}
	group, grouped := j.output.(Group)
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
			t.position.Rekeyed, t.checkpointed.Rekeyed = true, true
			t.load.position.Rekeyed = t.hasLoad()
		}
		for i, row := range run.Rows() {
			op := run.Ops[i]
			if !hasStoredRow(op) {
				continue
			}
			missed := missedBy(batch.delivery, first+i, holders[t])
			// No lookup can clear a row whose key a processor may have changed, or that came nowhere and has no known table.
			untraceable := t.position.Rekeyed || len(holders[t]) == 0 && !batch.delivery.Reached(first+i)
			if len(missed) == 0 && !untraceable {
				continue
			}
			err := j.verdict(run.Shape, op, row)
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
func (j *dropJudge) keepJudging(ctx context.Context) {
	for failures := 0; ; {
		j.mu.Lock()
		err := j.await(ctx, func() bool { return len(j.window.batches) > 0 && len(j.window.batches[0].misses) > 0 })
		j.mu.Unlock()
		if err != nil {
			return
		}
		switch err := j.judge(ctx); {
		case err == nil:
			failures = 0
		case ctx.Err() != nil:
			return
		case fault.IsRefusal(err):
			j.stop(err)
			return
		default:
			pause := fault.Reconnect.After(failures)
			j.Log.Warn("The rows of changes that missed a table were not looked up, and will be tried again", "in", pause, "error", err)
			_ = fault.Sleep(ctx, pause) // The next round sees that ctx has ended.
			failures++
		}
	}
}

// judge looks up together the misses of all the batches that wait for nothing else, and then retires those batches.
// It takes the lock.
func (j *dropJudge) judge(ctx context.Context) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	batches := slices.Clone(j.window.batches.Acked())
	misses := map[lookup][]miss{}
	for _, batch := range batches {
		if err := j.findMisses(batch); err != nil {
			return err
		}
		for _, m := range batch.misses {
			misses[m.lookup] = append(misses[m.lookup], m)
		}
	}
	// A lookup waits for the table's writes, whose acknowledgements take the lock.
	if err := j.unlocked(func() error { return j.lookUp(ctx, misses) }); err != nil {
		return err
	}
	for _, batch := range batches {
		batch.misses = nil
	}
	j.window.advance()
	return nil
}

// lookUp returns the verdict on a miss whose row is stored, if there is one. It is called without the lock.
func (j *dropJudge) lookUp(ctx context.Context, all map[lookup][]miss) error {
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
			return j.verdict(l.shape, misses[i].op, rows[i])
		}
	}
	return nil
}
