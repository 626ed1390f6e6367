// Package feed runs a database reader: it numbers and batches its changes, tracks their acknowledgements,
// and saves the point up to which all of them are stored.
package feed

import (
	"context"
	"sync"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
)

// Config is what a Feed is made of.
type Config struct {
	source.Settings
	Reader source.Reader
	// Identity finds the other pipelines that read the source.
	Identity Identity
	// Pack says that each Run becomes one message, and not each row.
	Pack bool
	// Audit is set before Run.
	Audit Audit
	// OnLag, which may be nil, is told now and then how far the stored rows trail the source.
	OnLag func(time.Duration)
}

// Feed stands between one reader and the pipeline. It holds that:
//
//  1. A checkpoint is saved only when every batch begun before it has been acknowledged. A message that
//     a processor drops is acknowledged too, which is why the output cannot know this point.
//  2. The tables' counters are saved with the checkpoint, so a replay numbers each change as before.
//  3. None of a table's changes is in flight while its schema or its numbering changes.
type Feed struct {
	Config
	// Run sets these before it starts the reader.
	output Output
	store  progress.Store
	epoch  uint64
	// root names the numbering of a table that has never been loaded.
	root string

	mu sync.Mutex
	// changed is broadcast when a batch is sealed, taken or acknowledged, and when a checkpoint is saved.
	changed *sync.Cond
	// stopped says why the feed has ended.
	stopped error
	stop    context.CancelCauseFunc

	tables map[change.Table]*table
	// moved lists the tables whose position has changed since the last checkpoint.
	moved       []*table
	generations int
	queue
	checkpoints
	activity
}

var _ source.Feed = (*Feed)(nil)

// New returns a feed that does nothing until it is run.
func New(config Config) *Feed {
	f := &Feed{Config: config, tables: map[change.Table]*table{}}
	f.changed = sync.NewCond(&f.mu)
	f.budget = maxInFlight
	f.hurry = make(chan struct{}, 1)
	return f
}

// await, called with the lock held, returns nil once done is true.
func (f *Feed) await(ctx context.Context, done func() bool) error {
	if f.stopped != nil || done() {
		return f.stopped
	}
	defer context.AfterFunc(ctx, f.wake)()
	for f.stopped == nil && !done() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		f.changed.Wait()
	}
	return f.stopped
}

func (f *Feed) wake() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.changed.Broadcast()
}

// pause waits for d, and reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// backoff returns the pause before another attempt, after the given number of failures in a row.
func backoff(failures int) time.Duration {
	return min(100*time.Millisecond<<min(failures, 10), 30*time.Second)
}
