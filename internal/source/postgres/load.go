package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

// loader runs loads beside the log. Each is an attempt with a goroutine of its own. The catalog belongs to the log's
// goroutine, so an attempt posts to it what needs the state, and tick does that between two transactions.
type loader struct {
	*catalog
	// ctx ends with the run, and fail ends the run.
	ctx     context.Context
	fail    context.CancelCauseFunc
	running sync.WaitGroup
	mailbox mailbox
	// closed says that nothing more will be taken from the mailbox.
	closed chan struct{}
	// readers holds the connections that read rows. asker is for brief questions beside those.
	readers, asker *pool
	// turns bounds how many tables are under way.
	turns chan struct{}
	// ended is closed once the last attempt under a name is over. The next waits for that, so that their calls to the feed
	// cannot cross.
	ended map[change.Table]chan struct{}
	// complete holds the attempts that have read all their rows, and wait for the log.
	complete map[uint32]*attempt
	// active counts the attempts whose goroutines run.
	active atomic.Int64
}

func newLoader(ctx context.Context, fail context.CancelCauseFunc, c *catalog) *loader {
	return &loader{
		catalog: c, ctx: ctx, fail: fail,
		mailbox:  mailbox{posted: make(chan struct{}, 1)},
		closed:   make(chan struct{}),
		readers:  newPool(c.Source, c.parallelism()),
		asker:    newPool(c.Source, 1),
		turns:    make(chan struct{}, c.parallelism()),
		ended:    map[change.Table]chan struct{}{},
		complete: map[uint32]*attempt{},
	}
}

// close ends all attempts, and waits for them.
func (l *loader) close() {
	l.fail(nil)
	close(l.closed)
	l.running.Wait()
	l.closeIdle()
}

func (l *loader) closeIdle() {
	l.readers.closeIdle()
	l.asker.closeIdle()
}

// schedule starts an attempt for each of the given tables that awaits one. They are published, and the log has been
// followed up to their present definitions.
func (l *loader) schedule(oids []uint32) {
	unsaved := false
	for _, oid := range oids {
		switch t := l.state.Tables[oid]; {
		case !t.awaitsLoad() || l.attempts[oid] != nil || l.resting(oid):
		case t.Load == nil && !l.isDurable(l.bindings[oid].loadFrom):
			// A fresh load numbers a table's changes anew, so no run may start from a state that predates the need for it.
			unsaved = true
		default:
			l.start(oid)
		}
	}
	if unsaved {
		l.feed.Checkpoint(l.checkpoint())
	}
}

func (l *loader) start(oid uint32) {
	a := newAttempt(l, oid)
	l.attempts[oid] = a
	earlier, ended := l.ended[a.shape.Table], make(chan struct{})
	l.ended[a.shape.Table] = ended
	l.active.Add(1)
	l.running.Go(func() {
		defer close(ended)
		if earlier != nil {
			<-earlier
		}
		l.conclude(a, a.run())
		if l.active.Add(-1) == 0 {
			l.closeIdle()
		}
	})
}

// conclude acts on the result of an attempt, on that attempt's goroutine.
func (l *loader) conclude(a *attempt, err error) {
	switch {
	case a.ctx.Err() != nil:
	case err == nil:
		a.post(func() error {
			l.complete[a.oid] = a
			return nil
		})
	case errors.Is(err, source.ErrStaleWindow), errors.Is(err, errGaveWay), metDDL(err):
		a.post(func() error {
			l.log.Info("A load was interrupted, and goes on shortly.", "table", a.shape.Table.Qualified(), "cause", err)
			l.abandon(a.oid)
			return nil
		})
	case errors.Is(err, errMended):
		a.post(func() error { return l.unpark(l.ctx, a.oid) })
	case isUnreadable(err):
		a.post(func() error { return l.park(a.oid, fmt.Errorf("load %s: %w", a.shape.Table.Qualified(), err)) })
	default:
		l.fail(fmt.Errorf("load %s: %w", a.shape.Table.Qualified(), err))
	}
}

// tick is called between transactions. It takes requests for reloads, does what the attempts have posted, and ends the
// loads whose snapshots the log has passed.
func (l *loader) tick() error {
	for _, name := range l.feed.Reloads() {
		for oid, b := range l.bindings {
			if b.shape.Table == name {
				l.reloadUnbroken(oid)
				l.feed.Checkpoint(l.checkpoint())
			}
		}
	}
	for _, work := range l.mailbox.take() {
		if err := work(); err != nil {
			return err
		}
	}
	if len(l.complete) == 0 {
		return nil
	}
	maps.DeleteFunc(l.complete, func(oid uint32, a *attempt) bool {
		if a.ctx.Err() == nil && l.state.LSN >= a.until {
			l.end(oid)
		}
		return a.ctx.Err() != nil
	})
	return nil
}

func (l *loader) end(oid uint32) {
	b := l.bindings[oid]
	l.abandon(oid)
	l.feed.EndLoad(b.shape.Table)
	l.state.edit(oid, func(t *table) { t.Loaded, t.Unbroken, t.Load = true, false, nil })
	l.feed.Checkpoint(l.checkpoint())
	b.loadedAt = l.serial
	if !l.state.loading() {
		l.refusals.Store(0)
	}
}

// mailbox holds work for the log's goroutine.
type mailbox struct {
	mu   sync.Mutex
	work []func() error
	// posted has the server asked for a keepalive, which wakes that goroutine.
	posted chan struct{}
}

func (m *mailbox) post(work func() error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.work = append(m.work, work)
	select {
	case m.posted <- struct{}{}:
	default:
	}
}

func (m *mailbox) take() []func() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	work := m.work
	m.work = nil
	return work
}
