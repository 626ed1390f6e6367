package optimize

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
)

// reports gathers what a Background tells.
type reports struct {
	mu   sync.Mutex
	work Work
	errs []error
}

func (r *reports) add(_ lake.Name, work Work, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.work.Add(work); err != nil {
		r.errs = append(r.errs, err)
	}
}

func (r *reports) await(t *testing.T, done func() bool) {
	require.Eventually(t, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return done()
	}, time.Minute, 5*time.Millisecond)
}

func TestBackgroundWorksWhileCommitsGoOnAndTidiesAtTheEnd(t *testing.T) {
	tb, told := newTable(t, false), &reports{}
	o, err := New(Defaults(), catalog.Config{}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	o.config.FinishWithin = time.Minute
	b := o.Start(told.add)
	for n := range 35 {
		tb.Upsert(position, orders(n%5, 50, 5, n/5))
		b.Notify(tabletest.Name, tb.Committer)
	}
	told.await(t, func() bool { return told.work.FilesRewritten > 0 })
	b.Finish(t.Context(), nil)
	require.Empty(t, told.errs)
	requireSame(t, orders(0, 50, 1, 6), tb.Rows())
	h := health(t, tb)
	require.Equal(t, []int{1, 0}, []int{h.DataFiles, h.DeleteFiles})
	tb.RequireTidy()
}

func TestBackgroundReportsAFailureAndTriesAgain(t *testing.T) {
	tb, told, c := newTable(t, false), &reports{}, Defaults()
	c.Interval, c.MinFiles = 10*time.Millisecond, 2
	tb.Append(order(1, 0))
	tb.Append(order(2, 0))
	setProperty(tb, "write.parquet.compression-codec", "lzo")
	b := newOptimizer(t, c).Start(told.add)
	defer b.Stop()
	b.Notify(tabletest.Name, tb.Committer)
	told.await(t, func() bool { return len(told.errs) > 0 })
	setProperty(tb, "write.parquet.compression-codec", "zstd")
	told.await(t, func() bool { return told.work.FilesRewritten == 2 })
	require.ErrorContains(t, told.errs[0], "lzo")
}

func TestBudgetHoldsWorkToItsShareOfTheTime(t *testing.T) {
	view := newTable(t, false).View()
	synctest.Test(t, func(t *testing.T) {
		c := Defaults()
		c.CPU = 0.25
		ctx, cancel := context.WithCancel(t.Context())
		_, pace := newBudget(c).pacer(ctx, view)
		start := time.Now()
		for range 1000 {
			time.Sleep(100 * time.Millisecond)
			require.NoError(t, pace())
		}
		require.InDelta(t, 400, time.Since(start).Seconds(), 5)
		cancel()
		require.Error(t, pace())
	})
}

// slowStore takes a tenth of a second for each call that moves bytes.
type slowStore struct {
	lake.Store
	lake.Upload
}

func slowly() error {
	time.Sleep(100 * time.Millisecond)
	return nil
}

func (slowStore) Get(context.Context, string) ([]byte, error)              { return nil, slowly() }
func (s slowStore) Open(context.Context, string, int64) (lake.File, error) { return s, slowly() }
func (s slowStore) Create(context.Context, string) (lake.Upload, error)    { return s, nil }
func (slowStore) ReadAt(p []byte, _ int64) (int, error)                    { return len(p), slowly() }
func (slowStore) Write(p []byte) (int, error)                              { return len(p), slowly() }
func (slowStore) Close() error                                             { return slowly() }

func TestBudgetDoesNotChargeForWaitingOnStorage(t *testing.T) {
	view := newTable(t, false).View().Through(slowStore{})
	synctest.Test(t, func(t *testing.T) {
		c := Defaults()
		c.CPU = 0.01
		paced, pace := newBudget(c).pacer(t.Context(), view)
		start := time.Now()
		for range 100 {
			_, _ = paced.Store.Get(t.Context(), "")
			file, _ := paced.Store.Open(t.Context(), "", 0)
			_, _ = file.ReadAt(nil, 0)
			upload, _ := paced.Store.Create(t.Context(), "")
			_, _ = upload.Write(nil)
			_ = upload.Close()
			require.NoError(t, pace())
		}
		require.Equal(t, 50*time.Second, time.Since(start))
	})
}
