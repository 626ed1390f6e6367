package feed

import (
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source/ack"
)

// maxInFlight bounds the memory of unacknowledged batches. It leaves room for the output to fill one of
// its own batches while it writes several.
const maxInFlight = 128 << 20

// window tracks each batch from its first row until it is retired: acknowledged and judged, as are all before it.
//
// A batch counts against the budget until then. That bounds how far the reader runs ahead of a batch that keeps
// failing, and so what the output must remember.
type window struct {
	*shared
	batches ack.Window[*Batch]
	// queue holds the sealed batches, which wait for Next.
	queue        ack.Queue[*Batch]
	cost, budget int

	// findMisses is the first step in judging a batch, and onReached is given a retired batch's checkpoint.
	findMisses func(*Batch) error
	onReached  func(*checkpoint)
}

func newWindow(s *shared) *window {
	w := &window{shared: s, budget: maxInFlight}
	w.queue = ack.Queue[*Batch]{Monitor: &s.mu, MaySend: func(b *Batch) bool { return w.batches.MaySend(b) }}
	return w
}

func (w *window) hasRoom() bool { return w.cost < w.budget && !w.queue.Crowded() }

func (w *window) ack(batch *Batch) {
	w.batches.Ack(batch)
	if !batch.pinsTables {
		batch.releaseTables()
	}
	w.advance()
}

// advance retires the oldest batches, as far as it can.
func (w *window) advance() {
	w.batches.Retire(w.retire)
	w.mu.Broadcast()
}

// retire lets go of the oldest batch, which is acknowledged, unless it has misses that are yet to be looked up.
func (w *window) retire(batch *Batch) bool {
	if err := w.findMisses(batch); err != nil {
		w.stop(err)
		return false
	}
	if len(batch.misses) > 0 {
		return false
	}
	if batch.pinsTables {
		batch.releaseTables()
	}
	w.cost -= batch.cost
	for _, run := range batch.Runs {
		if t := run.table; t.stream == run.Stream {
			t.watermark = max(t.watermark, run.Seq+run.Count)
		}
	}
	if batch.checkpoint != nil {
		w.onReached(batch.checkpoint)
	}
	return true
}

// resend queues a batch that has failed, unless a newer process is the cause.
func (w *window) resend(batch *Batch, failure error) {
	if slices.ContainsFunc(batch.Runs, func(run *Run) bool { return run.Stream.Superseded() }) {
		w.stop(fault.Superseded(w.Pipeline))
	} else if w.stopped == nil {
		pause := w.queue.Resend(batch)
		w.Log.Warn("A batch was not delivered and will be sent again", "in", pause, "error", failure)
	}
}
