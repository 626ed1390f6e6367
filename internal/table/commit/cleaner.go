package commit

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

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

// garbage is what only expired snapshots needed.
type garbage struct {
	// metadata holds manifests and their lists, and content the data and delete files.
	metadata, content []string
	// latest is the time of the newest of those snapshots, in milliseconds.
	latest int64
}

// findGarbage finds the files of the snapshots that before has and after lacks:
//  1. Their manifest lists are garbage.
//  2. The manifests that they list are candidates, unless a snapshot that is left wrote them.
//  3. The files that they removed from the table are candidates, even if the manifest that says so lives on.
//  4. Whatever a snapshot that is left still names is struck from the candidates.
func findGarbage(ctx context.Context, before, after *View) (g garbage, err error) {
	unlisted, dead := map[string]bool{}, map[string]bool{}
	expired := map[int64]bool{}
	for _, s := range before.Metadata.Snapshots() {
		if after.Metadata.SnapshotByID(s.SnapshotID) != nil {
			continue
		}
		manifests, err := before.At(&s).list(ctx)
		if err != nil {
			return g, err
		}
		expired[s.SnapshotID] = true
		g.metadata = append(g.metadata, s.ManifestList)
		g.latest = max(g.latest, s.TimestampMs)
		for _, m := range manifests {
			if after.Metadata.SnapshotByID(m.SnapshotID()) == nil {
				unlisted[m.FilePath()] = true
			}
			if m.SnapshotID() != s.SnapshotID || m.DeletedDataFiles() == 0 {
				continue
			}
			entries, err := m.entries(ctx, after.Store, false)
			if err != nil {
				return g, err
			}
			for _, entry := range entries {
				if entry.Status() == iceberg.EntryStatusDELETED {
					dead[entry.DataFile().FilePath()] = true
				}
			}
		}
	}
	seen, view := map[string]bool{}, after
	for _, s := range snapshotsToCheck(before, after, expired) {
		view = view.At(&s)
		manifests, err := view.list(ctx)
		if err != nil {
			return g, err
		}
		for _, m := range manifests {
			delete(unlisted, m.FilePath())
			if len(dead) == 0 || seen[m.FilePath()] {
				continue
			}
			seen[m.FilePath()] = true
			files, err := m.live(ctx, after.Table)
			if err != nil {
				return g, err
			}
			for _, f := range files {
				delete(dead, f.Path)
			}
		}
	}
	g.metadata = slices.AppendSeq(g.metadata, maps.Keys(unlisted))
	g.content = slices.Collect(maps.Keys(dead))
	return g, nil
}

// snapshotsToCheck returns the snapshots that between them name whatever the table has kept from the expired ones.
// A snapshot inherits files only from its parent. So if all the expired ones were in the main branch's history, the
// oldest and the newest of what is left of that history stand for those in between.
func snapshotsToCheck(before, after *View, expired map[int64]bool) []table.Snapshot {
	history, _ := before.Since(0)
	ancestors := 0
	for _, s := range history {
		if expired[s.SnapshotID] {
			ancestors++
		}
	}
	inner := map[int64]bool{}
	if line, _ := after.Since(0); ancestors == len(expired) && len(line) > 2 {
		for _, s := range line[1 : len(line)-1] {
			inner[s.SnapshotID] = true
		}
	}
	kept := slices.DeleteFunc(slices.Clone(after.Metadata.Snapshots()), func(s table.Snapshot) bool { return inner[s.SnapshotID] })
	slices.Reverse(kept) // The newest shares the most with what has been read.
	return kept
}
