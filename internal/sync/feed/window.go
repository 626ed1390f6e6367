package feed

import (
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source/ack"
)

const (
	// maxInFlight bounds the memory of unacknowledged logged changes, and apart from that of loaded rows. It leaves
	// room for the output to fill one of its own batches while it writes several.
	maxInFlight = 128 << 20
	// maxLoadQueued bounds the loaded rows that wait for Next, and so all that a logged change can wait behind here.
	// Many more logged ones may wait, so the further the log is behind, the less of the output a load gets.
	maxLoadQueued = 2 * batchCost
)

// window tracks each batch from its first row until it is retired: acknowledged and judged, as are all before it.
//
// A batch counts against the budget until then. That bounds how far the reader runs ahead of a batch that keeps
// failing, and so what the output must remember.
type window struct {
	*shared
	batches ack.Window[*Batch]
	// queue holds the sealed batches, which wait for Next.
	queue ack.Queue[*Batch]
	// logged and loaded are the memory of the two kinds of row, each of which has the budget. loadQueued is that of
	// the loaded rows which Next has yet to return.
	logged, loaded, loadQueued, budget int

	// findMisses is the first step in judging a batch, and onReached is given a retired batch's checkpoint.
	findMisses func(*Batch) error
	onReached  func(*checkpoint)
}

func newWindow(s *shared) *window {
	w := &window{shared: s, budget: maxInFlight}
	w.queue = ack.Queue[*Batch]{Monitor: &s.mu, MaySend: func(b *Batch) bool { return w.batches.MaySend(b) }}
	return w
}

func (w *window) hasRoom() bool { return w.logged < w.budget && !w.queue.Crowded() }

func (w *window) hasLoadRoom() bool { return w.loaded < w.budget && w.loadQueued < maxLoadQueued }

// charge counts memory that a batch has taken.
func (w *window) charge(batch *Batch, cost int, loaded bool) {
	batch.cost += cost
	if !loaded {
		w.logged += cost
		return
	}
	batch.loadCost += cost
	w.loaded += cost
	w.loadQueued += cost
}

// send queues a batch that is complete. One whose rows have all been taken back only carries its checkpoint.
func (w *window) send(batch *Batch) {
	if len(batch.Runs) > 0 {
		w.queue.Push(batch)
		return
	}
	w.loadQueued -= batch.loadCost
	w.ack(batch)
}

// take returns the next batch to go out. The queue must be ready.
func (w *window) take() *Batch {
	batch := w.queue.Take()
	if batch.loadCost > 0 {
		w.loadQueued -= batch.loadCost
		w.mu.Broadcast()
	}
	return batch
}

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
	w.logged -= batch.cost - batch.loadCost
	w.loaded -= batch.loadCost
	for _, run := range batch.Runs {
		for _, n := range run.table.streams() {
			if n.stream == run.Stream {
				n.watermark = max(n.watermark, run.Seq+run.Count)
			}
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
		w.loadQueued += batch.loadCost
		pause := w.queue.Resend(batch)
		w.Log.Warn("A batch was not delivered and will be sent again", "in", pause, "error", failure)
	}
}
