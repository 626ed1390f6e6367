package feed

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
)

var orders = shape("orders")

func shape(name string) *change.Shape {
	return &change.Shape{Table: change.Table{Server: "p", Database: "shop", Name: name}, Fields: []change.Field{{Name: "id"}}, Key: []string{"id"}}
}

// world is what outlasts a process: the saved position, and the output.
type world struct {
	mu     sync.Mutex
	cache  map[string][]byte
	calls  []string
	opened Opened
	// replacement is the ID of a target that was made after the last Open.
	replacement string
	// down makes the saved position unreachable.
	down atomic.Bool
	// refusing makes each write of the position a refusal, and refused counts those.
	refusing atomic.Bool
	refused  atomic.Int64
}

func newWorld() *world { return &world{cache: map[string][]byte{}, opened: Opened{ID: "first"}} }

func (w *world) Get(_ context.Context, key string) ([]byte, error) {
	if w.down.Load() {
		return nil, io.ErrUnexpectedEOF
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.cache[key], nil
}

func (w *world) Set(_ context.Context, key string, value []byte) error {
	if w.refusing.Load() {
		w.refused.Add(1)
		return fault.Refuse("access denied")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cache[key] = value
	return nil
}

func (w *world) Open(context.Context, *change.Stream, uint64, *change.Shape) (Opened, error) {
	return w.opened, nil
}

func (w *world) Leave(_ context.Context, a change.Alteration) error {
	w.calls = append(w.calls, fmt.Sprint("leave ", a.Stream.Name, " ", a.Seq))
	return nil
}

func (w *world) Alter(_ context.Context, a change.Alteration) (Opened, error) {
	w.calls = append(w.calls, fmt.Sprint("alter ", a.Seq))
	opened := w.opened
	if a.Rewritten {
		opened.Stale = change.RowsRewritten
	}
	return opened, nil
}

func (w *world) Clear(context.Context, *change.Stream, *change.Shape) error {
	w.calls = append(w.calls, "clear")
	return nil
}

func (w *world) ID(change.Table) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.replacement
}

// process is a running feed whose reader the test plays by calling the feed itself.
type process struct {
	*Feed
	t *testing.T
	// runs has the state of each call of the reader's Run, and fail ends the current one.
	runs chan string
	fail chan error
	done chan error
	quit context.CancelFunc
}

type readerFunc func(context.Context, []byte) error

func (r readerFunc) Run(ctx context.Context, state []byte, _ source.Feed) error { return r(ctx, state) }

// start returns the process and the state that its reader was given.
func (w *world) start(t *testing.T, output Output, configure ...func(*Feed)) (*process, string) {
	t.Helper()
	p := &process{t: t, runs: make(chan string, 1), fail: make(chan error), done: make(chan error, 1)}
	p.Feed = New(Config{
		Settings: source.Settings{Pipeline: "p", Snapshot: true, Log: slog.New(slog.DiscardHandler)},
		Pack:     true,
		Reader: readerFunc(func(ctx context.Context, state []byte) error {
			p.runs <- string(state)
			select {
			case err := <-p.fail:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		}),
	})
	for _, c := range configure {
		c(p.Feed)
	}
	claim, err := progress.InCache{Cache: w, Pipeline: "p"}.Claim(t.Context())
	require.NoError(t, err)
	ctx, quit := context.WithCancel(t.Context())
	p.quit = quit
	go func() { p.done <- p.Run(ctx, claim, output) }()
	return p, <-p.runs
}

func (p *process) shutDown() {
	p.quit()
	require.NoError(p.t, <-p.done)
}

func (p *process) announce(s *change.Shape) source.Handling {
	target, err := p.Announce(p.t.Context(), s)
	require.NoError(p.t, err)
	return target
}

func (p *process) emit(s *change.Shape, op change.Op, ids ...int) {
	for _, id := range ids {
		require.NoError(p.t, p.Emit(p.t.Context(), change.Change{Shape: s, Op: op, Row: fmt.Appendf(nil, `{"id":%d}`, id)}))
	}
}

// elapse moves the bubble's fake clock on, and returns once the feed has done all that fell due.
func elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// idle plays a reader at the end of the log.
func (p *process) idle(d time.Duration) {
	for range d / time.Second {
		p.Lag(0)
		elapse(time.Second)
	}
}

func at(n int) source.Checkpoint {
	return source.Checkpoint{State: func() ([]byte, error) { return fmt.Append(nil, n), nil }}
}

// next returns a batch as if the transaction had ended, but makes no checkpoint.
func (p *process) next() *Batch {
	p.mu.Lock()
	p.batcher.endTransaction()
	p.mu.Unlock()
	return p.nextWhole()
}

func (p *process) nextWhole() *Batch {
	batch, err := p.Next(p.t.Context())
	require.NoError(p.t, err)
	return batch
}

// describe lists a batch's rows as "table seq op row".
func describe(batch *Batch) []string {
	var rows []string
	for _, run := range batch.Runs {
		for i, row := range run.Rows() {
			seq := run.Seq + min(uint64(i), run.Count-1)
			rows = append(rows, fmt.Sprintf("%s %d %s %s", run.Shape.Table.Name, seq, run.Ops[i], row))
		}
	}
	return rows
}
