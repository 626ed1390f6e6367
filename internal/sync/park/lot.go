package park

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/mirror"
	"github.com/dlc-iceberg/dlc-connect/internal/write/badrow"
)

// errCatchingUp is why a table is parked while nothing but its spool is in the way.
var errCatchingUp = errors.New("it is catching up with its spool")

// lot is a parked table. It has further targets if the configuration has since routed its spool's rows to them.
// The parking's mu guards it.
type lot struct {
	targets []lake.Name
	// folders is by URI.
	folders map[string]folder
	sources map[change.Table]source
	// latest holds this process's last call about each source table.
	latest map[change.Table]mirror.Call
	// damage says, of the source tables that the replay cannot bring up to date, why not.
	damage map[change.Table]string
	// dropped holds the source tables whose target a command has dropped, until their load begins.
	dropped map[change.Table]bool

	since time.Time
	cause error
	// logged is the gist of the last cause that was logged.
	logged string
	// skips counts the requests to set bad rows aside, and skipped those that an attempt has dealt with.
	skips, skipped int
	// closed says that the tables have caught up, or that another lot has taken them in.
	closed bool
	// marked says that the spool's mark has been written, or tried, since it was last removed.
	marked atomic.Bool
	// wake cuts short the pause before the next attempt. attempted is closed, and replaced, as one ends.
	wake, attempted chan struct{}
}

// hold parks some tables behind a folder. The caller holds mu, and has read-locked resuming.
func (p *Parking) hold(f folder, targets []lake.Name, cause error) *lot {
	var l *lot
	for _, target := range targets {
		switch other := p.held[target]; {
		case other == nil || other == l:
		case l == nil:
			l = other
		default:
			p.merge(l, other)
		}
	}
	if l == nil {
		l = &lot{
			folders: map[string]folder{}, sources: map[change.Table]source{}, latest: map[change.Table]mirror.Call{}, damage: map[change.Table]string{},
			dropped: map[change.Table]bool{},
			since:   time.Now(), cause: errCatchingUp, wake: make(chan struct{}, 1), attempted: make(chan struct{}),
		}
		p.start(func() { p.run(l, cause != nil) })
	}
	l.folders[f.uri] = f
	for _, target := range targets {
		if p.held[target] == nil {
			p.held[target] = l
			l.targets = append(l.targets, target)
			p.Output.OnParked(target, l.cause)
		}
	}
	if cause != nil && l.logged == "" {
		p.blame(l, cause)
	}
	return l
}

// merge has one lot take in another.
func (p *Parking) merge(l, other *lot) {
	for _, target := range other.targets {
		p.held[target] = l
	}
	l.targets = append(l.targets, other.targets...)
	maps.Copy(l.folders, other.folders)
	maps.Copy(l.latest, other.latest)
	l.inherit(other.listSources())
	other.closed = true
	other.hurry()
}

func (l *lot) hurry() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *lot) inherit(sources []source) {
	for _, s := range sources {
		known := l.sources[s.table()]
		s.Reloaded, s.Dropped = max(s.Reloaded, known.Reloaded), max(s.Dropped, known.Dropped)
		l.sources[s.table()] = s
	}
}

func (l *lot) listSources() []source { return slices.Collect(maps.Values(l.sources)) }

// note takes in a segment that is about to be stored under a name.
func (l *lot) note(s *segment, name string) {
	for _, sh := range s.Shapes {
		l.inherit([]source{sh.Source})
	}
	if s.Call == nil {
		return
	}
	table := s.original.Shape().Table
	l.latest[table] = s.original
	switch s.Call.Step {
	case mirror.StepLeave:
		delete(l.latest, table)
	case mirror.StepClear, mirror.StepBegin:
		// The load replaces all the source's rows, so those that block the table need never be written.
		reloaded := l.sources[table]
		reloaded.Reloaded = name
		if l.dropped[table] {
			reloaded.Dropped = name
		}
		l.sources[table] = reloaded
		delete(l.dropped, table)
		delete(l.damage, table)
		l.hurry()
	}
}

// blame records why a lot's tables cannot go on, and logs that if it is news. The caller holds mu.
func (p *Parking) blame(l *lot, cause error) {
	l.cause = cause
	for _, target := range l.targets {
		p.Output.OnParked(target, cause)
	}
	gist := reasonOf(cause)
	if gist == l.logged || errors.Is(cause, errCatchingUp) {
		return
	}
	l.logged = gist
	name := l.targets[len(l.targets)-1]
	remedy := fmt.Sprintf("`dlc-connect status CONFIG` shows how it stands, and `dlc-connect table drop CONFIG %s` gives it up", name)
	if bad, ok := errors.AsType[*badrow.Error](cause); ok {
		cause = bad
		remedy = fmt.Sprintf("`dlc-connect table skip CONFIG %s` sends its bad rows to the dead letters. "+
			"A row that you correct in a source database also needs `dlc-connect table reload CONFIG %[1]s`", name)
	}
	p.log.Error(fmt.Sprintf("Table %s is parked: %v. Nothing is lost: its changes are spooled, the other tables go on, "+
		"and it catches up by itself once this is mended; %s", name, cause, remedy))
}

// run replays a lot's spool until it has caught up. It starts with a pause if an attempt has just failed.
func (p *Parking) run(l *lot, failed bool) {
	for failures := 0; ; failures++ {
		if failed {
			select {
			case <-p.life.Done():
			case <-l.wake:
			case <-time.After(p.Retry.After(failures)):
			}
		}
		p.mu.Lock()
		skips, skip, closed := l.skips, l.skips > l.skipped, l.closed
		p.mu.Unlock()
		var err error
		if !closed {
			err = p.attempt(l, skip, failures)
		}
		if p.life.Err() != nil {
			return
		}
		p.mu.Lock()
		// A segment that is gone says nothing of the table.
		if err != nil && !errors.Is(err, errOvertaken) && !errors.Is(err, errGone) {
			p.blame(l, err)
			l.skipped = skips
		}
		close(l.attempted)
		l.attempted = make(chan struct{})
		closed = l.closed
		p.mu.Unlock()
		if closed {
			return
		}
		failed = true
	}
}

// errGone is the error of a segment that was listed, and removed before it was read.
var errGone = fmt.Errorf("a segment has been removed: %w", fs.ErrNotExist)

// attempt replays a spool to its end, and lets its tables go on.
func (p *Parking) attempt(l *lot, skip bool, failures int) error {
	r := p.newReplay(l, skip, failures)
	defer r.close()
	for done := false; !done; {
		if err := p.replays.Acquire(p.life, 1); err != nil {
			return err
		}
		writes, _, err := r.round()
		// The rest is written while the pipeline waits, so it must be little.
		if err == nil && writes <= 1 {
			done, err = p.resume(l, r)
		}
		p.replays.Release(1)
		if err != nil {
			return err
		}
	}
	return nil
}

// resume replays the end of a spool while nothing can be added to it, and reports whether the lot is now closed.
func (p *Parking) resume(l *lot, r *replay) (done bool, err error) {
	p.mu.Lock()
	targets := slices.Clone(l.targets)
	p.mu.Unlock()
	err = p.Mirror.Sink.Rejoin(p.life, targets, func() error {
		p.resuming.Lock()
		defer p.resuming.Unlock()
		p.mu.Lock()
		calls, grown := slices.Collect(maps.Values(l.latest)), len(l.targets) > len(targets)
		done = l.closed
		p.mu.Unlock()
		if done || grown {
			return nil
		}
		if _, whole, err := r.round(); err != nil || !whole {
			return err
		}
		// An earlier removal may have failed, or come just before the mark.
		p.unmark(l, r.folders())
		for _, c := range calls {
			if err := p.Mirror.CatchUp(p.life, c); err != nil {
				return err
			}
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, target := range targets {
			delete(p.held, target)
			p.Output.OnParked(target, nil)
			p.log.Info(fmt.Sprintf("Table %s has caught up with its spool, and is no longer parked", target))
		}
		l.closed, done = true, true
		return nil
	})
	return done, err
}

// reasonOf says why a table is parked in words that hold no row's value but its key. An error of storage may name a
// file, and with that a partition's value.
func reasonOf(cause error) string {
	if bad, ok := errors.AsType[*badrow.Error](cause); ok {
		return bad.Brief
	}
	switch {
	case errors.Is(cause, errCatchingUp):
		return cause.Error()
	case fault.IsRefusal(cause):
		return fault.Gist(cause)
	}
	return "the catalog or storage keeps failing for it; the log has the details"
}
