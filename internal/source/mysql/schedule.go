package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
)

var (
	// errLater says that a table cannot be loaded at the present position.
	errLater = errors.New("the table has changed")
	// errReordered says that a load's bookmark has lost its meaning.
	errReordered = fmt.Errorf("%w the order of its key, so its load starts again", errLater)
)

// retryPause is the least time between two tries at describing or loading a table.
const retryPause = 200 * time.Millisecond

// scheduler runs loads beside the log. Each attempt at a table's load is a loader with a goroutine of its own:
//
//  1. It waits for one of `snapshot_parallelism` slots, and for a durable state that asks for the load.
//  2. It reads the table. DDL on the table, or a new reason to reload it, stops it, and a new attempt follows.
//  3. It waits for the log to pass its last snapshot. The load then ends.
//
// Its methods but attempt are called with the catalog's turn held.
type scheduler struct {
	*catalog
	// ctx ends with the reading of the log, and fail ends that.
	ctx  context.Context
	fail context.CancelCauseFunc

	slots chan struct{}
	pool  *pool
	// running counts the attempts at steps 1 and 2, and ending lists those at step 3.
	running atomic.Int32
	ending  []*loader
}

func newScheduler(ctx context.Context, c *catalog) *scheduler {
	s := &scheduler{catalog: c, slots: make(chan struct{}, c.Parallelism)}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	s.pool = newPool(s.ctx, c.remote)
	return s
}

// close stops every attempt.
func (s *scheduler) close() {
	s.fail(nil)
	for _, t := range s.tables {
		s.stopLoad(t)
	}
	s.pool.closeIdle()
}

// startDue starts an attempt for each table that awaits one, and notes when to look again for the rest.
func (s *scheduler) startDue() {
	now := time.Now()
	for _, t := range s.sorted(func(t *table) bool { return t.unfinished() && t.loader == nil }) {
		if t.Stale || t.retryAt.After(now) {
			s.lookAgain(t.retryAt)
			continue
		}
		ctx, cancel := context.WithCancel(s.ctx)
		t.loader = newLoader(s, t, cancel)
		s.running.Add(1)
		go s.attempt(ctx, t.loader)
	}
}

func (s *scheduler) attempt(ctx context.Context, l *loader) {
	defer close(l.stopped)
	defer l.cancel()
	defer func() {
		if s.running.Add(-1) == 0 {
			s.pool.closeIdle()
		}
	}()
	select {
	case s.slots <- struct{}{}:
	case <-ctx.Done():
		return
	}
	err := s.awaitDurable(ctx, l.edition)
	if err == nil {
		err = l.load(ctx)
	}
	<-s.slots
	err = s.update(ctx, func() error { return s.conclude(l, err) })
	if err != nil && ctx.Err() == nil {
		s.fail(fmt.Errorf("load %s: %w", l.name, err))
	}
}

// conclude acts on how an attempt's reading has ended. It returns an error that ends the run.
func (s *scheduler) conclude(l *loader, err error) error {
	t := l.table
	if err == nil {
		s.ending = append(s.ending, l)
		s.endPassed()
		return nil
	}
	t.loader = nil
	pause := retryPause
	switch {
	case errors.Is(err, errContended), errors.Is(err, source.ErrStaleWindow):
		t.yields++
		s.Log.Info("A table's load gives way, and will go on", "table", t.String(), "cause", err)
	case isFeedError(err), fault.IsRefusal(err):
		return err
	case unreadable(err):
		return s.park(t, err)
	case errors.Is(err, errLater), server.Missing(err), server.Redefined(err):
		t.doubted = true
		s.Log.Info("A table's load will go on once the binlog has been read", "table", t.String(), "cause", err)
	default:
		pause = max(pause, fault.Reconnect.After(t.failures))
		t.failures++
		s.Log.Warn("A table's load was interrupted and will resume", "table", t.String(), "in", pause, "error", err)
	}
	if errors.Is(err, errReordered) {
		s.refresh(t)
	}
	t.retryAt = time.Now().Add(pause)
	s.lookAgain(t.retryAt)
	return nil
}

// endPassed ends the loads whose last snapshot the log has passed.
func (s *scheduler) endPassed() {
	s.ending = slices.DeleteFunc(s.ending, func(l *loader) bool {
		t := l.table
		if t.loader != l {
			return true
		}
		if s.position.Offset.Before(l.until) {
			return false
		}
		s.feed.EndLoad(l.shape.Table)
		t.Load, t.loader = nil, nil
		t.yields, t.failures = 0, 0
		s.cached = nil
		return true
	})
}

// stopLoad ends the attempt at a table's load, if there is one. Once it returns, that makes no more calls to the feed.
func (c *catalog) stopLoad(t *table) {
	if t.loader == nil {
		return
	}
	t.loader.cancel()
	<-t.loader.stopped
	t.loader = nil
	c.pending = true
}

// loads reports whether a transaction's changes to the table are sent for the sake of the attempt at its load.
func (t *table) loads(at binlog.Offset) bool {
	return t.loader != nil && t.loader.since != nil && !at.Before(*t.loader.since)
}
