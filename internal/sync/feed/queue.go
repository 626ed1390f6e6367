package feed

import (
	"context"
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// maxInFlight bounds the memory of unacknowledged batches. It leaves room for the output to fill one of
// its own batches while it writes several.
const maxInFlight = 128 << 20

// queue holds batches from their first row until they are acknowledged.
type queue struct {
	open *Batch
	// sealed waits for Next.
	sealed []*Batch
	// unacked is in the order of reading, from the oldest batch that is not acknowledged.
	unacked      []*Batch
	cost, budget int
}

// Next waits for a batch. Its error is the context's, or else the one that ended the feed.
func (f *Feed) Next(ctx context.Context) (*Batch, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.due() < 0 && f.open != nil && time.Since(f.open.began) >= linger {
		f.seal()
	}
	if err := f.await(ctx, func() bool { return f.due() >= 0 }); err != nil {
		return nil, err
	}
	i := f.due()
	batch := f.sealed[i]
	f.sealed = slices.Delete(f.sealed, i, i+1)
	return batch, nil
}

// due returns the index of the sealed batch that goes out next, or -1. One that has failed waits for all before it,
// since the output may have failed it for lack of those.
func (f *Feed) due() int {
	return slices.IndexFunc(f.sealed, func(b *Batch) bool { return b.failures == 0 || b == f.unacked[0] })
}

// Ack reports the fate of a batch. One that failed comes from Next again after a pause.
func (f *Feed) Ack(batch *Batch, failure error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if failure != nil {
		f.retry(batch, failure)
		return
	}
	batch.acked = true
	if !batch.lingers {
		batch.land()
	}
	f.retire()
}

// land ends the flight of a batch's rows.
func (b *Batch) land() {
	for _, run := range b.Runs {
		run.table.inFlight--
	}
}

// retire lets go of the oldest batches, as far as they are acknowledged and judged.
func (f *Feed) retire() {
	// A batch counts against the budget until those before it are acknowledged. That bounds how far the
	// reader runs ahead of one that keeps failing, and so what the output must remember.
	for len(f.unacked) > 0 && f.unacked[0].acked {
		oldest := f.unacked[0]
		if err := f.findMisses(oldest); err != nil {
			f.stop(err)
			break
		}
		if len(oldest.misses) > 0 {
			break
		}
		if oldest.lingers {
			oldest.land()
		}
		f.unacked = slices.Delete(f.unacked, 0, 1)
		f.cost -= oldest.cost
		for _, run := range oldest.Runs {
			if t := run.table; t.stream == run.Stream {
				t.floor = max(t.floor, run.Seq+run.Count)
			}
		}
		if oldest.mark != nil {
			f.reach(oldest.mark)
		}
	}
	f.changed.Broadcast()
}

func (f *Feed) retry(batch *Batch, failure error) {
	if slices.ContainsFunc(batch.Runs, func(run *Run) bool { return run.Stream.Superseded() }) {
		f.stop(fault.Superseded(f.Pipeline))
		return
	}
	if f.stopped != nil {
		return
	}
	wait := backoff(batch.failures)
	batch.failures++
	f.Log.Warn("A batch was not delivered and will be sent again", "in", wait, "error", failure)
	time.AfterFunc(wait, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.sealed = slices.Insert(f.sealed, 0, batch)
		f.changed.Broadcast()
	})
}

// drain waits until none of the tables' rows is in flight.
func (f *Feed) drain(ctx context.Context, tables ...*table) error {
	idle := func() bool { return !slices.ContainsFunc(tables, func(t *table) bool { return t.inFlight > 0 }) }
	if !idle() {
		f.seal()
	}
	return f.await(ctx, idle)
}
