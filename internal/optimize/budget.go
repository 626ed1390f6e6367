package optimize

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

const (
	// burst is how long work may run at full speed after a rest.
	burst = time.Second
	// shortestRest is the least wait that is worth taking. A shorter one is added to the next.
	shortestRest = 50 * time.Millisecond
)

// budget is the share of the machine that optimization may take, over all tables.
type budget struct {
	// limiter holds microseconds of work. It is nil when all cores may be used.
	limiter *rate.Limiter
	workers int
	// memory is each worker's.
	memory int64
}

func newBudget(c Config) *budget {
	const workerMemory = 128 << 20
	all := float64(runtime.GOMAXPROCS(0))
	cpu := min(cmp.Or(c.CPU, all/4), all)
	b := &budget{workers: max(min(int(math.Ceil(cpu)), int(c.Memory/workerMemory)), 1)}
	b.memory = c.Memory / int64(b.workers)
	if cpu < all {
		b.limiter = rate.NewLimiter(rate.Limit(cpu*1e6), int(burst.Microseconds()))
	}
	return b
}

// pacer returns the view through which one goroutine is to work, and a function for it to call as it goes. Each call
// pays for the time since the last, less what that view's storage took, by waiting if the budget is spent.
func (b *budget) pacer(ctx context.Context, view *commit.View) (*commit.View, func() error) {
	if b.limiter == nil {
		return view, ctx.Err
	}
	storage, last := &stopwatch{}, time.Now()
	return view.Through(timedStore{view.Store, storage}), func() error {
		now := time.Now()
		worked := min(max(now.Sub(last)-storage.take(), 0), burst)
		wait := b.limiter.ReserveN(now, int(worked.Microseconds())).DelayFrom(now)
		// Even the shortest wait gives the core away, and beside a busy ingest it is slow to come back.
		if wait > shortestRest {
			_ = fault.Sleep(ctx, wait)
		}
		last = time.Now()
		return ctx.Err()
	}
}

// stopwatch sums the time that calls take. It is safe for concurrent use.
type stopwatch struct{ sum atomic.Int64 }

func (s *stopwatch) addSince(start time.Time) { s.sum.Add(int64(time.Since(start))) }

// take returns the sum and starts it again.
func (s *stopwatch) take() time.Duration { return time.Duration(s.sum.Swap(0)) }

// timedStore times the calls by which files are read and rewritten.
type timedStore struct {
	lake.Store
	*stopwatch
}

func (s timedStore) Get(ctx context.Context, uri string) ([]byte, error) {
	defer s.addSince(time.Now())
	return s.Store.Get(ctx, uri)
}

func (s timedStore) Open(ctx context.Context, uri string, size int64) (lake.File, error) {
	defer s.addSince(time.Now())
	f, err := s.Store.Open(ctx, uri, size)
	if err != nil {
		return nil, err
	}
	return timedFile{f, s.stopwatch}, nil
}

func (s timedStore) Create(ctx context.Context, uri string) (lake.Upload, error) {
	u, err := s.Store.Create(ctx, uri)
	if err != nil {
		return nil, err
	}
	return timedUpload{u, s.stopwatch}, nil
}

type timedFile struct {
	lake.File
	*stopwatch
}

func (f timedFile) ReadAt(p []byte, offset int64) (int, error) {
	defer f.addSince(time.Now())
	return f.File.ReadAt(p, offset)
}

type timedUpload struct {
	lake.Upload
	*stopwatch
}

func (u timedUpload) Write(p []byte) (int, error) {
	defer u.addSince(time.Now())
	return u.Upload.Write(p)
}

func (u timedUpload) Close() error {
	defer u.addSince(time.Now())
	return u.Upload.Close()
}
