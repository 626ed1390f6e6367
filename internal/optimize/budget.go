package optimize

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"time"

	"golang.org/x/time/rate"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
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

// safely turns a panic, as a damaged file can cause in its decoder, into an error: the ingest shares the process.
func safely(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return work()
}
