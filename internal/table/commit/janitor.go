package commit

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// janitor removes files off the path of commits. Its errors go unreported: what is left behind is only an orphan.
type janitor struct {
	life context.Context

	mu sync.Mutex
	// last is closed when the latest chore ends. Chores run in order, since a sweep reads what the next removes.
	last    chan struct{}
	waiting []*doomed
}

// doomed is files that are removed when a timer fires.
type doomed struct {
	store lake.Store
	paths []string
	timer *time.Timer
}

func (j *janitor) add(chore func()) <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	previous, done := j.last, make(chan struct{})
	j.last = done
	go func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		chore()
	}()
	return done
}

func (j *janitor) remove(store lake.Store, paths []string) {
	if len(paths) > 0 {
		j.add(func() { _ = store.Remove(j.life, paths...) })
	}
}

func (j *janitor) sweep(before, after *View, grace time.Duration) {
	j.add(func() {
		g, err := collect(j.life, before, after)
		if err != nil {
			return
		}
		if wait := min(time.Until(time.UnixMilli(g.latest).Add(grace)), grace); wait > 0 && len(g.content) > 0 {
			j.removeAfter(wait, &doomed{store: after.Store, paths: g.content})
			g.content = nil
		}
		_ = after.Store.Remove(j.life, slices.Concat(g.content, g.metadata)...)
	})
}

func (j *janitor) removeAfter(wait time.Duration, d *doomed) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.waiting = append(j.waiting, d)
	d.timer = time.AfterFunc(wait, func() {
		j.add(func() { j.release(func(other *doomed) bool { return other == d }) })
	})
}

func (j *janitor) release(due func(*doomed) bool) {
	j.mu.Lock()
	released := slices.DeleteFunc(slices.Clone(j.waiting), func(d *doomed) bool { return !due(d) })
	j.waiting = slices.DeleteFunc(j.waiting, due)
	j.mu.Unlock()
	for _, d := range released {
		d.timer.Stop()
		if j.life.Err() == nil {
			_ = d.store.Remove(j.life, d.paths...)
		}
	}
}

func (j *janitor) finish() {
	<-j.add(func() { j.release(func(*doomed) bool { return true }) })
}

func (j *janitor) lingering() (paths []string) {
	<-j.add(func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		for _, d := range j.waiting {
			paths = append(paths, d.paths...)
		}
	})
	return paths
}
