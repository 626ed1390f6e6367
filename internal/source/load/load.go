// Package load holds what loads beside the log need, whatever the database. The rules are above source.Feed.
//
// A reader sizes its chunks with ChunkRows, and keeps their bookmark in a Chunks. The feed keeps a Windows for each
// table, and one Throttle for them all.
package load

import (
	"context"
	"sync"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// RetryParked is how often a reader tries a table that it has parked.
const RetryParked = 5 * time.Second

// ChunkRows returns how many rows a chunk should have, if it would have so many with no limit on the rate. A throttled
// chunk is cut to about two seconds' worth, since its snapshot and its locks last until its last row is taken.
func ChunkRows(rows, rowsPerSecond int) int {
	if rowsPerSecond > 0 && rowsPerSecond < rows/2 {
		return 2 * rowsPerSecond
	}
	return rows
}

// Throttle spaces rows out. The zero value is ready, and it is safe for concurrent use.
type Throttle struct {
	mu sync.Mutex
	// paid is when the rows so far have all had their time.
	paid time.Time
}

// Wait returns once so many more rows have had their share of time. A rate of zero is no limit.
func (t *Throttle) Wait(ctx context.Context, rows, rowsPerSecond int) error {
	if rowsPerSecond <= 0 {
		return nil
	}
	t.mu.Lock()
	// The time that reading has taken counts, but a long pause does not earn a burst.
	if earliest := time.Now().Add(-time.Second); t.paid.Before(earliest) {
		t.paid = earliest
	}
	t.paid = t.paid.Add(time.Duration(rows) * time.Second / time.Duration(rowsPerSecond))
	pause := time.Until(t.paid)
	t.mu.Unlock()
	if pause <= 0 {
		return nil
	}
	return fault.Sleep(ctx, pause)
}

// Chunks tracks the chunks of one load, which are cut in order and finish in any. B is where a chunk ends, such as a
// key or a page. The zero value is ready, and it is safe for concurrent use.
type Chunks[B any] struct {
	mu sync.Mutex
	// open runs from the first chunk that is not done.
	open     []*chunk[B]
	bookmark B
	moved    bool
	complete bool
}

type chunk[B any] struct {
	end        B
	last, done bool
}

// Add adds the next chunk, and returns the function to call once all its rows are emitted. The end of the last one is
// ignored: a resumed load always reads a chunk, whose snapshot is then later than all those before.
func (c *Chunks[B]) Add(end B, last bool) (done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	added := &chunk[B]{end: end, last: last}
	c.open = append(c.open, added)
	return func() { c.finish(added) }
}

func (c *Chunks[B]) finish(finished *chunk[B]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	finished.done = true
	for len(c.open) > 0 && c.open[0].done {
		if c.open[0].last {
			c.complete = true
		} else {
			c.bookmark, c.moved = c.open[0].end, true
		}
		c.open = c.open[1:]
	}
}

// Advance returns the end of the unbroken run of chunks that are done, if that has moved since the last call.
func (c *Chunks[B]) Advance() (bookmark B, moved bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	moved = c.moved
	c.moved = false
	return c.bookmark, moved
}

// Complete reports whether the last chunk and all before it are done.
func (c *Chunks[B]) Complete() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.complete
}
