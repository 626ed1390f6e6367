package optimize

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

// Background optimizes tables while they are written, one at a time.
type Background struct {
	optimizer *Optimizer
	report    func(lake.Name, Work, error)
	cancel    context.CancelFunc
	wake      chan struct{}
	finish    chan struct{}
	finishing sync.Once
	done      chan struct{}

	mu     sync.Mutex
	tables map[lake.Name]*queuedTable
}

// queuedTable is a table's place in the queue. Its tableState belongs to the goroutine that optimizes, and the
// Background's mutex guards the rest.
type queuedTable struct {
	tableState
	name lake.Name

	latest *commit.Committer
	// commits counts those since the last visit.
	commits        int
	visited, retry time.Time
	failures       int
	// settled is the time before which the table is not visited. If it is set, the table is not tidied at the end either.
	settled time.Time
	// more says that the last visit left rewrites to do.
	more bool
}

// Start returns a Background that tells report of each visit to a table, after logging it.
func (o *Optimizer) Start(report func(lake.Name, Work, error)) *Background {
	ctx, cancel := context.WithCancel(context.Background())
	b := &Background{
		optimizer: o, report: report, cancel: cancel, tables: map[lake.Name]*queuedTable{},
		wake: make(chan struct{}, 1), finish: make(chan struct{}), done: make(chan struct{}),
	}
	go b.loop(ctx)
	return b
}

// Notify tells of a commit to a table. It does not block.
func (b *Background) Notify(name lake.Name, committer *commit.Committer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	w := b.tables[name]
	if w == nil {
		w = &queuedTable{name: name}
		if b.optimizer.config.Unset {
			w.settled = firstVisit(committer.View())
		}
		b.tables[name] = w
	}
	w.latest = committer
	w.commits++
	if b.due(w) {
		select {
		case b.wake <- struct{}{}:
		default:
		}
	}
}

func (b *Background) due(w *queuedTable) bool {
	c, rest := b.optimizer.config, time.Since(w.visited)
	switch {
	case time.Now().Before(w.retry), time.Now().Before(w.settled):
		return false
	case w.more, w.failures > 0, c.Engine == Embedded && w.commits >= c.MinFiles:
		return true
	case w.commits > 0:
		return rest >= c.Interval
	case !c.Unset && c.Lifecycle.Covers(w.name):
		return rest >= c.lifecycleInterval()
	}
	return rest >= max(c.Interval, time.Hour)
}

// next takes, of the tables that are wanted, the one that has waited longest.
func (b *Background) next(wanted func(*queuedTable) bool) (next *queuedTable) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, w := range b.tables {
		if wanted(w) && (next == nil || w.visited.Before(next.visited)) {
			next = w
		}
	}
	if next != nil {
		next.committer = next.latest
		next.commits = 0
		next.visited = time.Now()
	}
	return next
}

func (b *Background) loop(ctx context.Context) {
	defer close(b.done)
	tick := time.NewTicker(min(b.optimizer.config.Interval, time.Second))
	defer tick.Stop()
	for ctx.Err() == nil {
		select {
		case <-b.finish:
			b.tidy(ctx)
			return
		default:
		}
		if w := b.next(b.due); w != nil {
			b.visit(ctx, w)
			continue
		}
		select {
		case <-b.wake:
		case <-tick.C:
		case <-b.finish:
		case <-ctx.Done():
		}
	}
}

func (b *Background) visit(ctx context.Context, w *queuedTable) {
	var work Work
	var more bool
	_, err := w.committer.Refresh(ctx)
	if err == nil {
		work, more, err = b.optimizer.visit(ctx, &w.tableState, Options{unasked: b.optimizer.config.Unset}, anyFile)
	}
	b.mu.Lock()
	w.more, w.retry = more, time.Time{}
	switch {
	case errors.Is(err, lake.ErrNoTable):
		delete(b.tables, w.name)
		err = nil
	case err != nil && !more:
		backoff := fault.Backoff{Initial: time.Second, Max: max(b.optimizer.config.Interval, time.Second)}
		w.retry = time.Now().Add(backoff.After(w.failures))
		w.failures++
	default:
		w.failures = 0
	}
	b.mu.Unlock()
	b.tell(ctx, w.name, work, err)
}

func (b *Background) tell(ctx context.Context, name lake.Name, work Work, err error) {
	log := b.optimizer.log
	switch {
	case ctx.Err() != nil:
		err = nil
	case err != nil:
		log.Warn(fmt.Sprintf("Optimizing %s failed, which does not affect its rows or the ingest: %v", name, err))
	case work != Work{}:
		log.Debug(fmt.Sprintf("Optimized %s: %s", name, work))
	}
	b.report(name, work, err)
}

func (b *Background) tidy(ctx context.Context) {
	o, start := *b.optimizer, time.Now()
	o.budget = newBudget(o.config.Unlimited())
	for ctx.Err() == nil {
		w := b.next(func(w *queuedTable) bool { return w.visited.Before(start) && w.settled.IsZero() })
		if w == nil {
			return
		}
		work, err := o.run(ctx, &w.tableState, Options{Effort: Tidy, unasked: o.config.Unset})
		if !errors.Is(err, lake.ErrNoTable) {
			b.tell(ctx, w.name, work, err)
		}
	}
}

// Finish tidies the tables, for as long as the settings allow or until hurry is closed, and stops. The ingest must have ended.
func (b *Background) Finish(ctx context.Context, hurry <-chan struct{}) {
	defer b.Stop()
	o := b.optimizer
	if o.config.FinishWithin == 0 {
		return
	}
	if o.config.CPU == 0 && o.budget.limiter != nil {
		o.budget.limiter.SetLimit(rate.Inf)
	}
	b.finishing.Do(func() { close(b.finish) })
	select {
	case <-b.done:
	case <-ctx.Done():
	case <-hurry:
		o.log.Info("Optimization was cut short so that the process stops in time; raise shutdown_timeout, or run the optimize command")
	case <-time.After(o.config.FinishWithin):
		o.log.Info("Optimization was cut short at the end of the pipeline; raise optimize.finish_within, or run the optimize command")
	}
}

// Stop drops the work in hand and returns when it has ended.
func (b *Background) Stop() {
	b.cancel()
	<-b.done
}
