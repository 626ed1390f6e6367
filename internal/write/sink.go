// Package write writes batches of changes to tables.
//
// Batches take turns at being staged: converted to columns, checked for bad rows and folded to one row for
// each key. Their files are then encoded and stored side by side, and each table commits them in order.
package write

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/keyindex"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
)

const (
	// grace is how long writes in progress may go on once their caller has been told to stop.
	grace = 10 * time.Second
	// parallelTables is how many tables are staged, and how many committed, at a time.
	parallelTables = 16
)

// ErrStopped says that a batch was not written because the output is closing.
var ErrStopped = errors.New("the output has stopped; the batch is not acknowledged")

// Options says where and how a sink writes.
type Options struct {
	Catalog lake.Catalog
	Log     *slog.Logger
	// Retry gives the pauses between attempts, and who is told of them. The sink never gives up by itself.
	Retry fault.Policy
	// Keys, if set, bounds the memory of the key indexes. The sink does not close it.
	Keys *keyindex.Pool
	// DeadLetters is the table for `on_bad_row: dead_letter`.
	DeadLetters lake.Name
	// MaxSnapshots bounds each table's history. See commit.Surplus.
	MaxSnapshots int
	// Branch tells the output from others that may write the same messages of a stream to the same table.
	Branch string
	// Returns says that a failed message goes back to its input, so an update that comes too early can be sent again.
	Returns bool
	// OnCommit, if set, is called after each commit of rows, on the table's goroutine.
	OnCommit func(Report)
	// OnBadRows, if set, is told of rows that were rejected or set aside. The name is empty if they had no target.
	OnBadRows func(name lake.Name, rows int)
	// OnSkipped, if set, is told of changes that came again and that the table already held.
	OnSkipped func(name lake.Name, rows int)
	// OnRetry, if set, takes the place of Retry.Watch and names the table.
	OnRetry func(name lake.Name, loop *fault.Loop, err error)
}

// Report describes a commit of rows.
type Report struct {
	Table     lake.Name
	Settings  *config.Settings
	Committer *commit.Committer
	commit.Landed
	// Rows counts the changes by operation.
	Rows [change.Clear + 1]int
	Took time.Duration
	// IndexKeys is how many keys the table's index has in memory.
	IndexKeys int
}

// Sink is safe for concurrent use.
type Sink struct {
	options Options
	// patient retries for ever, and brief only a few times, for work within a patient loop.
	patient, brief fault.Policy
	life           context.Context
	end            context.CancelFunc
	workers        sync.WaitGroup
	commitSlots    lock
	warnings       warnings
	deadLetters    *route.Target
	// expressions holds the expressionID of each text of `order_by` that has come.
	expressions sync.Map

	mu     sync.Mutex
	tables map[lake.Name]*table

	// turn is held while a batch is staged, and guards what follows.
	turn    lock
	stopped bool
	domains domains
}

// lock is a mutex that can be waited for under a context.
type lock chan struct{}

func (l lock) acquire(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	default:
	}
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ErrStopped
	}
}

func (l lock) release() { <-l }

// New returns a sink. It does not close the catalog.
func New(options Options) *Sink {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	s := &Sink{
		options: options, patient: options.Retry, brief: fault.Policy{Initial: options.Retry.Initial, Max: 200 * time.Millisecond},
		commitSlots: make(lock, parallelTables), tables: map[lake.Name]*table{}, turn: make(lock, 1),
		deadLetters: deadLetterTarget(options.DeadLetters),
	}
	s.patient.Forever, s.patient.Log, s.warnings.log = true, options.Log, options.Log
	s.patient.Refusals = &fault.Refusals{}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// Close waits for the writes in progress until ctx ends, and then abandons them.
func (s *Sink) Close(ctx context.Context) {
	defer context.AfterFunc(ctx, s.end)()
	defer s.end()
	s.turn <- struct{}{}
	s.stopped = true
	s.turn.release()
	s.workers.Wait()
	for _, committer := range s.Committers() {
		committer.Wait()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tables {
		t.index.Close(s.life)
	}
}

// Committers returns those of the tables that have been opened.
func (s *Sink) Committers() (all []*commit.Committer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tables {
		if c := t.committer.Load(); c != nil {
			all = append(all, c)
		}
	}
	return all
}

// endAfterGrace ends the sink a while after ctx, unless the function that it returns is called before.
func (s *Sink) endAfterGrace(ctx context.Context) (finished func()) {
	done := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-done:
		case <-time.After(grace):
			s.end()
		}
	})
	return func() { stop(); close(done) }
}

func (s *Sink) tableOf(target *route.Target) (*table, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables[target.Name]
	if t == nil {
		t = &table{sink: s, name: target.Name, configured: target.Settings, settings: target.Settings, fixed: target.Fixed, owner: make(lock, 1)}
		s.tables[target.Name], t.index.Pool = t, s.options.Keys
		t.unrecorded = unrecorded{}
		t.orders = keyorder.Store{
			Catalog: s.options.Catalog, Pool: s.options.Keys, InMemory: target.Settings.OrderWindow,
			OnLost: t.warnOfLostOrder, Outdated: t.outdatedOrders,
		}
	}
	if t.configured != target.Settings && !reflect.DeepEqual(t.configured, target.Settings) {
		return nil, fmt.Errorf("two routes lead to %s with different settings: make them the same, or give one another `table`", t.name)
	}
	return t, nil
}

// warnings keeps a warning that applies to batch after batch from flooding the log.
type warnings struct {
	log  *slog.Logger
	mu   sync.Mutex
	last map[warningKind]time.Time
}

type warningKind struct {
	table lake.Name
	about string
}

// warn logs a message, unless one of its kind has been logged in the last minute.
func (w *warnings) warn(table lake.Name, about, format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	kind := warningKind{table, about}
	if time.Since(w.last[kind]) < time.Minute {
		return
	}
	if w.last == nil {
		w.last = map[warningKind]time.Time{}
	}
	w.last[kind] = time.Now()
	w.log.Warn(fmt.Sprintf(format, args...))
}
