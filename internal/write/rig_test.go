package write_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/keyindex"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

var (
	orders      = tabletest.Name
	deadLetters = lake.Name{Namespace: "dlc_connect", Table: "dead_letters"}
	bare        = &change.Shape{}
)

// writer is one process that writes shop.orders.
type writer struct {
	*write.Sink
	t       *testing.T
	catalog lake.Catalog
	target  *route.Target
	log     *logBuffer
	keys    *keyindex.Pool
	// refusals counts the attempts that were refused.
	refusals atomic.Int64
}

type logBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.String()
}

func upsertBy(key ...string) config.Settings {
	s := config.Defaults()
	s.Mode, s.Key = config.Upsert, key
	return s
}

func pins(t *testing.T, namesAndTypes ...string) (columns []config.Column) {
	for pair := range slices.Chunk(namesAndTypes, 2) {
		c, err := config.ParseColumn(pair[0], pair[1])
		require.NoError(t, err)
		columns = append(columns, c)
	}
	return columns
}

func partitions(t *testing.T, texts ...string) (fields []config.PartitionField) {
	for _, text := range texts {
		f, err := config.ParsePartitionField(text)
		require.NoError(t, err)
		fields = append(fields, f)
	}
	return fields
}

func newWriter(t *testing.T, s config.Settings) *writer { return writerOn(t, laketest.Local(t), s, "") }

// newSpillingWriter returns a writer that has no memory for its key index.
func newSpillingWriter(t *testing.T, s config.Settings) *writer {
	return writerOn(t, laketest.Local(t), s, filepath.Join(t.TempDir(), "index"))
}

func writerOn(t *testing.T, catalog lake.Catalog, s config.Settings, index string) *writer {
	require.NoError(t, schema.Validate(&s))
	w := &writer{t: t, catalog: catalog, target: &route.Target{Name: orders, Settings: &s, Fixed: true}, log: &logBuffer{}}
	log := slog.New(slog.NewTextHandler(w.log, nil))
	if w.keys = (&keyindex.Pool{Directory: index, Memory: 1 << 30, Log: log}); index != "" {
		w.keys.Memory = 1000
	}
	w.Sink = write.New(write.Options{
		Catalog: catalog, DeadLetters: deadLetters, Log: log, Keys: w.keys, Returns: true,
		Retry: fault.Policy{Initial: time.Millisecond, Max: 10 * time.Millisecond},
		OnRetry: func(_ lake.Name, _ *fault.Loop, err error) {
			if fault.IsRefusal(err) {
				w.refusals.Add(1)
			}
		},
	})
	t.Cleanup(func() {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		w.Close(ended)
		if require.NoError(t, w.keys.Close()); t.Failed() {
			t.Log(w.log.String())
		}
	})
	return w
}

// another starts a second process with the same settings.
func (w *writer) another() *writer {
	return writerOn(w.t, w.catalog, *w.target.Settings, w.keys.Directory)
}

func (w *writer) restart() *writer {
	w.Close(w.t.Context())
	require.NoError(w.t, w.keys.Close())
	return w.another()
}

// crash is a restart that saves nothing.
func (w *writer) crash() *writer {
	require.NoError(w.t, w.keys.Close())
	return w.another()
}

// msg is a message of one change.
func msg(op change.Op, row string) write.Part {
	return write.Part{Changes: []change.Change{{Op: op, Row: []byte(row), Shape: bare}}}
}

func put(row string) write.Part    { return msg(change.Write, row) }
func update(row string) write.Part { return msg(change.Update, row) }
func del(row string) write.Part    { return msg(change.Delete, row) }
func truncate() write.Part         { return msg(change.Truncate, "") }

func moved(before, row string) write.Part {
	p := update(row)
	p.Changes[0].Before = []byte(before)
	return p
}

func numbered(p write.Part, stream *change.Stream, seq, floor uint64) write.Part {
	p.Origin = &change.Origin{Stream: stream, Seq: seq, Count: uint64(len(p.Changes)), Watermark: floor}
	p.PerRow = len(p.Changes) > 1
	return p
}

func ordered(p write.Part, value string) write.Part {
	p.OrderBy, _ = write.EncodeOrder(value, time.UTC)
	return p
}

func from(shape *change.Shape, p write.Part) write.Part {
	p.Changes = slices.Clone(p.Changes)
	for i := range p.Changes {
		p.Changes[i].Shape = shape
	}
	return p
}

// packed joins messages into one.
func packed(parts ...write.Part) (p write.Part) {
	for _, part := range parts {
		p.Changes = append(p.Changes, part.Changes...)
	}
	return p
}

func (w *writer) batch(parts []write.Part) []write.Part {
	parts = slices.Clone(parts)
	for i := range parts {
		parts[i].Message, parts[i].Target = i, w.target
	}
	return parts
}

func (w *writer) context() context.Context {
	ctx, cancel := context.WithTimeout(w.t.Context(), time.Minute)
	w.t.Cleanup(cancel)
	return ctx
}

func (w *writer) try(parts ...write.Part) map[int]error {
	w.t.Helper()
	failed, err := w.Write(w.context(), w.batch(parts))
	require.NoError(w.t, err)
	return failed
}

func (w *writer) write(parts ...write.Part) {
	w.t.Helper()
	require.Empty(w.t, w.try(parts...))
}

// blocked starts a write, waits until it is refused, checks that it has logged the given texts, and returns a wait for its end.
func (w *writer) blocked(parts []write.Part, texts ...string) (finish func()) {
	w.t.Helper()
	done := make(chan error, 1)
	ctx := w.context()
	before := w.refusals.Load()
	go func() {
		_, err := w.Write(ctx, w.batch(parts))
		done <- err
	}()
	// By the second refusal, the first has been logged.
	require.Eventually(w.t, func() bool { return w.refusals.Load() >= before+2 }, time.Minute, time.Millisecond)
	require.Contains(w.t, w.log.String(), "level=ERROR")
	for _, text := range texts {
		require.Contains(w.t, w.log.String(), text)
	}
	require.Empty(w.t, done)
	return func() { require.NoError(w.t, <-done) }
}

func (w *writer) view() *commit.View {
	view, err := commit.Load(w.t.Context(), w.catalog, orders)
	require.NoError(w.t, err)
	return view
}

func (w *writer) rowsOf(name lake.Name) []string {
	view, err := commit.Load(w.t.Context(), w.catalog, name)
	if errors.Is(err, lake.ErrNoTable) {
		return nil
	}
	require.NoError(w.t, err)
	return slices.Sorted(slices.Values(tabletest.Rows(w.t, view)))
}

func (w *writer) requireRows(want ...string) {
	w.t.Helper()
	require.Equal(w.t, slices.Sorted(slices.Values(want)), w.rowsOf(orders))
}

// outsider is another program that writes the table.
func (w *writer) outsider() *tabletest.Table { return tabletest.Open(w.t, w.catalog) }
