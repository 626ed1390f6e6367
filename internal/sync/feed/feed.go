// Package feed runs a database reader: it numbers and batches its changes, tracks their acknowledgements,
// and saves the point up to which all of them are stored.
//
// Start with Feed, which lists the parts. A row enters at Feed.Emit and leaves at Feed.Next. Announcements and schema
// changes are in sync.go, loads in load.go, swaps in swap.go and commands in requests.go. A restart begins at Feed.Run.
package feed

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/tablestate"
)

// lastSave bounds the save at shutdown, which only spares the next run some reading.
const lastSave = 5 * time.Second

// Feed stands between one reader and the pipeline. It holds that:
//
//  1. A checkpoint is saved only when every batch begun before it has been acknowledged. A message that
//     a processor drops is acknowledged too, which is why the output cannot know this point.
//  2. The tables' counters are saved with the checkpoint, so a replay numbers each change as before.
//  3. None of a table's changes is in flight while its schema changes, a load of it begins or a replacement is swapped in.
//  4. A live stream that has passed over a change stays frozen until the stream of a load has taken its place.
//
// These span the parts, which therefore share one lock.
type Feed struct {
	*shared
	tableSync // takes tables through announcements, schema changes and loads

	tables      *tables      // numbers each table's changes
	batcher     *batcher     // gathers rows into batches
	window      *window      // tracks batches until they are acknowledged
	checkpoints *checkpoints // saves the point that acknowledgements have reached
	judge       *dropJudge   // judges the changes that processors have dropped
	reporter    *reporter    // reports lag and the progress of loads
}

var _ source.Feed = (*Feed)(nil)

// New returns a feed that does nothing until it is run.
func New(config Config) *Feed {
	s := &shared{Config: config}
	f := &Feed{shared: s}
	f.tables = &tables{shared: s, all: map[change.Table]*table{}}
	f.window = newWindow(s)
	f.batcher = &batcher{shared: s, tables: f.tables, window: f.window}
	f.checkpoints = newCheckpoints(s, f.tables, f.batcher, f.window)
	f.judge = &dropJudge{s, f.window}
	f.reporter = &reporter{shared: s, tables: f.tables, window: f.window}
	f.tableSync = tableSync{shared: s, tables: f.tables, batcher: f.batcher, checkpoints: f.checkpoints, reporter: f.reporter}
	f.window.findMisses = f.judge.findMisses
	f.window.onReached = f.checkpoints.reach
	return f
}

// Run reads from the claimed position until ctx ends, which is no error, or until reading on is pointless.
// The output is nil if it is not ours.
func (f *Feed) Run(ctx context.Context, claim progress.Claim, output Output) error {
	if output == nil {
		output = foreign{}
	}
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	saved, err := parseState(claim.State)
	if err != nil {
		return f.finish(ctx, err)
	}
	f.mu.Lock()
	f.output = output
	f.stop = stop
	f.checkpoints.store = claim.Store
	f.checkpoints.resume(saved.Reader)
	f.tables.restore(saved, claim.Epoch)
	f.mu.Unlock()

	var workers sync.WaitGroup
	workers.Go(func() { f.checkpoints.keepSaving(running) })
	workers.Go(func() { f.reporter.keepReporting(running) })
	if f.JudgesDrops() {
		workers.Go(func() { f.judge.keepJudging(running) })
	}
	reader := reconnector{feed: f, state: saved.Reader}
	stop(reader.keepReading(running))
	workers.Wait()
	return f.finish(ctx, context.Cause(running))
}

// finish fails every later call with the cause, saves what has been reached, and returns the result of Run.
func (f *Feed) finish(ctx context.Context, cause error) error {
	// Once the feed is seen to have stopped, its owner may end ctx. That must not hide the cause.
	asked := ctx.Err() != nil
	superseded := errors.Is(cause, fault.ErrSuperseded)
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSave)
	defer cancel()
	if asked && !superseded {
		_ = f.judge.judge(last) // What fails here is not saved, so the next run judges it.
	}
	f.mu.Lock()
	f.stopped = cause
	f.mu.Broadcast()
	for _, t := range f.tables.all {
		t.endAttempt()
		if superseded {
			t.stream.Supersede()
		}
		if superseded && t.hasLoad() {
			t.load.stream.Supersede()
		}
	}
	unsaved := f.checkpoints.unsaved()
	f.mu.Unlock()

	if unsaved && !superseded {
		if err := f.checkpoints.save(last); err != nil {
			f.Log.Warn("The last position was not saved, so the next run will read some changes again", "error", err)
		}
	}
	if asked {
		return nil
	}
	return cause
}

// Emit implements source.Feed.
func (f *Feed) Emit(ctx context.Context, c change.Change) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.tables.all[c.Shape.Table]
	if t == nil || t.state == tablestate.Unannounced {
		return fault.Refuse("read a row of %s before its definition", c.Shape.Table.Qualified())
	}
	if err := f.batcher.admit(ctx, t); err != nil || !t.state.HasTarget() {
		return err
	}
	f.reporter.changes++
	if !t.target.TakesOnce() {
		t.windows.Note(c)
	} else if hasStoredRow(c.Op) && (!t.position.Frozen || t.hasLoad()) {
		t.position.History = true
		f.tables.touch(&t.numbering)
	}
	// The target may already have a schema change that is yet to be read again. It then has this change too.
	stored := t.position.Next < t.target.Settled
	if !t.position.Unnumbered {
		f.batcher.addChange(&t.numbering, c)
	}
	switch {
	case !t.hasLoad() || stored:
	case t.attempt != nil && t.target.TakesOnce():
		return t.attempt.hold(c)
	default:
		f.batcher.addChange(&t.load, c)
	}
	return nil
}

// Checkpoint implements source.Feed.
func (f *Feed) Checkpoint(c source.Checkpoint) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.checkpoints.add(c)
}

// Save implements source.Feed.
func (f *Feed) Save(ctx context.Context, c source.Checkpoint) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.checkpoints.add(c)
	return f.checkpoints.awaitSaved(ctx)
}

// Lag implements source.Feed.
func (f *Feed) Lag(behind time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reporter.readLog(behind)
}

// Next waits for a batch. Its error is the context's, or else the one that ended the feed.
func (f *Feed) Next(ctx context.Context) (*Batch, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.batcher.sealIfDue()
	if err := f.await(ctx, f.window.queue.Ready); err != nil {
		return nil, err
	}
	return f.window.take(), nil
}

// Ack reports the fate of a batch. One that failed comes from Next again after a pause.
func (f *Feed) Ack(batch *Batch, failure error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if failure != nil {
		f.window.resend(batch, failure)
		return
	}
	f.window.ack(batch)
}

// AckDelivery is Ack for a batch that was sent as the given delivery, with a message for each number. If a processor
// has dropped a change that mattered, the feed stops, and saves no position beyond it.
func (f *Feed) AckDelivery(batch *Batch, delivery *change.Delivery, failure error) {
	if failure == nil && f.JudgesDrops() {
		batch.submit(delivery)
	}
	f.Ack(batch, failure)
}
