// Package write is the data plane: it turns batches of changes into Iceberg commits.
//
// A batch goes through these steps. Start reading at Sink.Submit, below.
//
//  1. Submit gives each part its order (package part), and batch.go splits the batch into one job for each table.
//  2. job.go and stage.go stage each job. They drop replays (package ledger), turn rows into columns (package convert),
//     change the table to fit them (table.go), and reduce them to one row for each key (packages fold and order).
//  3. batch.go applies `on_bad_row` to what did not fit (package badrow), and stages again if it must.
//  4. queue.go stores the data files of many jobs side by side.
//  5. commit.go commits each table's jobs in order, with their deletes (deletes.go) and their entries in the ledger.
//
// Only one batch at a time is in steps 1 to 3. A table that waits on a fault does so by the policy in retry.go,
// unless parking.go can set it aside.
// control.go is the way in for the control plane, which changes tables between batches.
package write

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/keyindex"
	"github.com/dlc-iceberg/dlc-connect/internal/write/badrow"
	"github.com/dlc-iceberg/dlc-connect/internal/write/order"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

const (
	// grace is how long writes in progress may go on once their caller has been told to stop.
	grace = 10 * time.Second
	// parallelTables is how many tables are staged, and how many committed, at a time.
	parallelTables = 16
)

// ErrStopped says that a batch was not written because the output is closing.
var ErrStopped = errors.New("the output has stopped; the batch is not acknowledged")

// StoppedError is ErrStopped with the fault that a batch had met.
type StoppedError struct{ Cause error }

func (e *StoppedError) Error() string { return fmt.Sprintf("%v: %v", ErrStopped, e.Cause) }

func (e *StoppedError) Unwrap() []error { return []error{ErrStopped, e.Cause} }

// Part is a run of one message's changes for one table.
type Part = part.Part

// EncodeOrder turns a value of `order_by` into a Part's OrderBy.
func EncodeOrder(value string, zone *time.Location) (string, error) { return order.Encode(value, zone) }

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
	// Parking, if set, takes the changes of the tables that cannot go on, so that the others do.
	Parking Parking
	// Replay is set for a sink that replays a spool.
	Replay *Replay
	// OnCommit, if set, is called after each commit of rows, on the table's goroutine.
	OnCommit func(Report)
	// OnBadRows, if set, is told of rows that were rejected or set aside. The name is empty if they had no target.
	OnBadRows func(name lake.Name, rows int)
	// OnSkipped, if set, is told of changes that came again and that the table already had.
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

// Sink writes batches to any number of tables. It is safe for concurrent use, and holds that:
//
//  1. Each table commits its batches in the order of the calls to Submit.
//  2. Wait returns a nil error only once the batch, with its dead letters, is durable.
//  3. After a batch has failed, no later one is written.
type Sink struct {
	// loadedBytes is the memory of every table's loadedKeys.
	loadedBytes atomic.Int64

	options Options
	// forever retries for ever, and brief only a few times, for work within a loop of the first kind.
	forever, brief fault.Policy
	life           context.Context
	end            context.CancelFunc
	workers        sync.WaitGroup
	commitSlots    lock
	warnings       warnings
	deadLetters    *route.Target
	// expressions holds the expressionID of each text of `order_by` that has come.
	expressions sync.Map
	// letterStreams holds the results of letterStream.
	letterStreams sync.Map
	// unnumbered says that a message has come from an input that is not ours, so that no table is parked.
	unnumbered atomic.Bool

	mu     sync.Mutex
	tables map[lake.Name]*table

	// turn is held while a batch is staged, and guards what follows.
	turn      lock
	stopped   bool
	sequencer part.Sequencer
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
		options: options, forever: options.Retry, brief: fault.Policy{Initial: options.Retry.Initial, Max: 200 * time.Millisecond},
		commitSlots: make(lock, parallelTables), tables: map[lake.Name]*table{}, turn: make(lock, 1),
		deadLetters: badrow.DeadLetterTarget(options.DeadLetters),
	}
	s.forever.Forever = true
	s.forever.Log = options.Log
	s.warnings = warnings{log: options.Log, last: map[warningKind]time.Time{}}
	s.forever.Refusals = &fault.Refusals{}
	if options.Replay != nil {
		s.forever = s.brief
	}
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
		t.deletes.index.Close(s.life)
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
		t = newTable(s, target)
		s.tables[target.Name] = t
	}
	if t.configured != target.Settings && !reflect.DeepEqual(t.configured, target.Settings) {
		return nil, fmt.Errorf("two routes lead to %s with different settings: make them the same, or give one another `table`", t.name)
	}
	return t, nil
}

// Write stores a batch, as Submit and Wait do.
func (s *Sink) Write(ctx context.Context, parts []Part, empty ...*change.Origin) (failed map[int]error, err error) {
	b, err := s.Submit(ctx, parts, empty...)
	if err != nil {
		return nil, err
	}
	return b.Wait(ctx)
}

// Submit stages a batch, which fixes its place in the order of batches. It waits out every fault, and so fails
// only when ctx ends. The sink then takes no more batches, since they would overtake this one.
// empty lists the numbered messages that gave no part, such as tombstones, so that they are not awaited.
func (s *Sink) Submit(ctx context.Context, parts []Part, empty ...*change.Origin) (b *Batch, err error) {
	defer s.endAfterGrace(ctx)()
	s.turn <- struct{}{}
	defer s.turn.release()
	if s.stopped || s.life.Err() != nil {
		return nil, ErrStopped
	}
	b = &Batch{sink: s, parts: parts}
	s.sequencer.Admit(parts, empty)
	for i := range parts {
		parts[i].CountPieces(s)
		if p := &parts[i]; p.OrderBy != "" && (i == 0 || parts[i-1].OrderBy == "" || p.OrderExpression != parts[i-1].OrderExpression) {
			s.expressions.Store(order.ExpressionID(p.OrderExpression), true)
		}
	}
	err = s.admit(ctx, parts)
	if err == nil {
		err = b.writeUpToStatements(ctx)
	}
	if err == nil {
		err = b.submit(ctx)
	}
	if err != nil {
		s.stopped = true
		return nil, &StoppedError{err}
	}
	return b, nil
}

// Halt takes the place of a batch that shows the pipeline itself to be unsound. It reports the cause until ctx ends,
// whatever `on_bad_row` says, and later batches wait behind it.
func (s *Sink) Halt(ctx context.Context, cause error) error {
	s.turn <- struct{}{}
	defer s.turn.release()
	s.stopped = true
	err := s.patiently(lake.Name{}).Do(ctx, func() error { return &fault.Refusal{Err: cause} })
	return &StoppedError{err}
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
	w.last[kind] = time.Now()
	w.log.Warn(fmt.Sprintf(format, args...))
}
