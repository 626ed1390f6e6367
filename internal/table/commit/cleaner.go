package commit

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// cleaner removes files in the background. Its errors go unreported, since what is left behind is only an orphan.
//
// Its tasks run one at a time and in the order given, because one expiry reads the manifests that the next removes.
type cleaner struct {
	life context.Context

	mu sync.Mutex
	// last is closed when the latest task ends.
	last chan struct{}

	// delayed holds the removals that wait for the Committer's Grace to pass. Only tasks use it.
	delayed []*removal
}

type removal struct {
	store lake.Store
	paths []string
	timer *time.Timer
}

// enqueue returns a channel that is closed once the task has run.
func (c *cleaner) enqueue(task func()) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	previous, done := c.last, make(chan struct{})
	c.last = done
	go func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		task()
	}()
	return done
}

func (c *cleaner) remove(store lake.Store, paths []string) {
	if len(paths) > 0 {
		c.enqueue(func() { _ = store.Remove(c.life, paths...) })
	}
}

// sweep removes the files of the snapshots that before has and after lacks. Data and delete files stay until the
// newest of those snapshots is as old as grace.
func (c *cleaner) sweep(before, after *View, grace time.Duration) {
	c.enqueue(func() {
		g, err := findGarbage(c.life, before, after)
		if err != nil {
			return
		}
		if wait := min(time.Until(time.UnixMilli(g.latest).Add(grace)), grace); wait > 0 && len(g.content) > 0 {
			r := &removal{store: after.Store, paths: g.content}
			r.timer = time.AfterFunc(wait, func() { c.enqueue(func() { c.removeDelayed(r) }) })
			c.delayed = append(c.delayed, r)
			g.content = nil
		}
		_ = after.Store.Remove(c.life, slices.Concat(g.content, g.metadata)...)
	})
}

// removeDelayed carries out a removal, unless its timer and flush have both asked and the other came first.
func (c *cleaner) removeDelayed(r *removal) {
	r.timer.Stop()
	if slices.Contains(c.delayed, r) && c.life.Err() == nil {
		_ = r.store.Remove(c.life, r.paths...)
	}
	c.delayed = slices.DeleteFunc(c.delayed, func(other *removal) bool { return other == r })
}

// flush carries out the delayed removals at once, and returns when all tasks so far have run.
func (c *cleaner) flush() {
	<-c.enqueue(func() {
		for len(c.delayed) > 0 {
			c.removeDelayed(c.delayed[0])
		}
	})
}

func (c *cleaner) delayedPaths() (paths []string) {
	<-c.enqueue(func() {
		for _, r := range c.delayed {
			paths = append(paths, r.paths...)
		}
	})
	return paths
}
