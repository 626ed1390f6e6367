package park

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/mirror"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// A write takes no further segment once it has this many segments, bytes or messages.
const (
	writeSegments = 1024
	writeBytes    = 12 << 20
	writeMessages = 30_000
)

// replay is one attempt at a spool. It has a writer of its own, which it discards at the first error. So the pipeline's
// writer never waits for it, and never takes the spool's old numbers for replays.
type replay struct {
	*Parking
	lot     *lot
	writer  Writer
	catalog *guardedCatalog
	objects *objects
	// width is how many segments the next write may take.
	width int
	close func()
}

func (p *Parking) newReplay(l *lot, skip bool, failures int) *replay {
	r := &replay{Parking: p, lot: l, catalog: &guardedCatalog{Catalog: p.Mirror.Catalog}, objects: newObjects(), width: 1}
	// One segment is the cheapest way to learn that nothing has changed, and keeps none waiting behind a later bad row.
	// But an update that has overtaken its row in the processors needs the segment after it.
	if failures%4 == 3 {
		r.width = writeSegments
	}
	r.objects.passGaps = skip
	r.writer = p.Output.NewWriter(r.catalog, write.Replay{Skip: skip})
	closeSink := sync.OnceFunc(func() { r.writer.Sink.Close(p.life) })
	stop := context.AfterFunc(p.life, closeSink)
	r.close = func() {
		stop()
		closeSink()
	}
	return r
}

func (r *replay) folders() []folder {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.lot.folders))
}

// markAgain marks the folder of a segment that stays. Its mark may have been removed just as it was added.
func (r *replay) markAgain(stuck file, folders []folder) {
	r.mu.Lock()
	target := r.lot.targets[0]
	r.mu.Unlock()
	for _, f := range folders {
		if strings.HasPrefix(stuck.uri, f.uri+"/") && stuck.stillThere(r.life) == nil {
			r.lot.marked.Store(true)
			r.mark(r.life, f, target)
		}
	}
}

// round replays the segments that are there now. It returns how many writes that took, and whether it had them all.
func (r *replay) round() (writes int, whole bool, err error) {
	folders := r.folders()
	files, whole, err := listInOrder(r.life, folders)
	for ; err == nil && len(files) > 0; writes++ {
		var n int
		n, err = r.replayFirst(files)
		if err != nil {
			r.markAgain(files[0], folders)
		} else if n == len(files) {
			r.unmark(r.lot, folders)
		}
		if err == nil {
			err = removeFiles(r.life, files[:n])
		}
		if err == nil && r.width < writeSegments {
			r.width *= 4
		}
		if err == nil && n > 1 {
			r.mu.Lock()
			r.blame(r.lot, errCatchingUp)
			r.mu.Unlock()
		}
		files = files[n:]
	}
	return writes, whole, err
}

// spooled is a message with its entry.
type spooled struct {
	Message
	entry *entry
}

// replayFirst replays one call, or the messages of some segments, and returns how many segments that was.
func (r *replay) replayFirst(files []file) (n int, err error) {
	r.catalog.segment.Store(&files[0])
	var messages []spooled
	for size := 0; n < min(len(files), r.width) && size < writeBytes && len(messages) < writeMessages; n++ {
		s, err := files[n].read(r.life)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return 0, errGone
		case err != nil:
			return 0, err
		case s.Call != nil && n == 0:
			return 1, r.call(r.objects.call(s), files[0].name)
		case s.Call != nil:
			return n, r.writeAll(messages)
		}
		for i := range s.Messages {
			m := r.objects.message(s, &s.Messages[i])
			size += len(m.Body)
			if m.Origin == nil || m.Origin.Shape == nil || !r.replaced(m.Origin.Shape.Table, files[n].name) {
				messages = append(messages, spooled{m, &s.Messages[i]})
			}
		}
	}
	return n, r.writeAll(messages)
}

func (r *replay) sourceOf(table change.Table) source {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lot.sources[table]
}

// replaced reports whether a later load replaces the rows that a segment has of a source table.
func (r *replay) replaced(table change.Table, segment string) bool {
	s := r.sourceOf(table)
	return segment < s.Reloaded || segment < s.Dropped
}

// call carries out a call that the feed has been given a prediction for.
func (r *replay) call(c mirror.Call, segment string) error {
	source := c.Shape().Table
	replaced := r.replaced(source, segment)
	ofLoad := c.Step != mirror.StepOpen && c.Step != mirror.StepAlter && c.Step != mirror.StepLeave
	if replaced && ofLoad || segment < r.sourceOf(source).Dropped {
		return nil
	}
	if ofLoad {
		// The target may have been dropped, or routed to another name, since it was opened.
		if err := r.writer.Receive(r.life, &change.Origin{Stream: c.Stream, Shape: c.New}); err != nil {
			return err
		}
	}
	answer, err := r.writer.Apply(r.life, c)
	switch {
	case errors.Is(err, fault.ErrSuperseded):
		return nil // The newer process has read this from the source again.
	case err != nil || replaced:
		return err
	case (c.Step == mirror.StepResume || c.Step == mirror.StepFinish) && !answer.OK && !answer.Skip:
		return r.awaitReload(source, "the rows of its reload are gone")
	case c.Step == mirror.StepOpen && answer.OK:
		return nil // The load that is under way mends the table.
	case answer.Damage != "":
		return r.awaitReload(source, answer.Damage)
	case answer.Stale == "" || c.Step == mirror.StepAlter && !c.CanReload && c.Moved():
		return nil
	case answer.Keeps && (c.Step != mirror.StepAlter || c.Lost || c.Moved() || r.Mirror.Audit):
		r.log.Warn(fmt.Sprintf("The rows stored of %s no longer match it, since %s. The table appends and may hold history, "+
			"so only `dlc-connect table reload` loads it again", source.Qualified(), answer.Stale))
		return nil
	case c.Step == mirror.StepAlter && !c.CanReload:
		return fault.Refuse("%s: %w", source.Qualified(), change.ErrNoReload)
	}
	return r.awaitReload(source, string(answer.Stale))
}

// awaitReload has the feed load a table again. The call stays in the spool until that has begun, so a crash cannot lose it.
func (r *replay) awaitReload(source change.Table, why string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.catalog.segment.Load().name > r.lot.sources[source].Reloaded {
		r.lot.damage[source] = why
	}
	return fault.Refuse("%s is to be loaded again, since %s", source.Qualified(), why)
}

// writeAll writes messages in as few batches as it can. A batch has one owner and generation of each stream, since
// a commit records only one.
func (r *replay) writeAll(messages []spooled) error {
	type name struct{ pipeline, stream, replacement string }
	streams, watermarks := map[name]*change.Stream{}, map[*change.Stream]uint64{}
	for i, m := range messages {
		if m.Origin == nil {
			continue
		}
		s := m.Origin.Stream
		if earlier := streams[name{s.Pipeline, s.Name, s.Replacement}]; earlier != nil && earlier != s {
			if err := r.writeAll(messages[:i]); err != nil {
				return err
			}
			return r.writeAll(messages[i:])
		}
		streams[name{s.Pipeline, s.Name, s.Replacement}] = s
		if lowest, known := watermarks[s]; !known || m.Origin.Watermark < lowest {
			watermarks[s] = m.Origin.Watermark
		}
	}
	// A later message's watermark covers the earlier ones, which were acknowledged but are not yet in the table.
	for _, m := range messages {
		if m.Origin != nil {
			m.Origin.Watermark = watermarks[m.Origin.Stream]
		}
	}
	return r.write(messages)
}

func (r *replay) write(messages []spooled) error {
	if len(messages) == 0 {
		return nil
	}
	batch := make([]Message, len(messages))
	for i, m := range messages {
		batch[i] = m.Message
		if m.Origin != nil && m.Origin.Shape != nil {
			if err := r.writer.Receive(r.life, m.Origin); errors.Is(err, fault.ErrSuperseded) {
				m.Origin.Stream.Supersede()
			} else if err != nil {
				return err
			}
		}
	}
	all, err := r.writer.Translate(batch)
	if err != nil {
		return err
	}
	r.mu.Lock()
	targets := slices.Clone(r.lot.targets)
	r.mu.Unlock()
	parts := all[:0]
	for _, p := range all {
		if !messages[p.Message].entry.restore(&p) {
			continue
		}
		if name := p.Target.Name; name != (lake.Name{}) && !slices.Contains(targets, name) {
			return fault.Refuse("some rows of its spool would now go to %s, which may have later ones: restore the routes until it has caught up", name)
		}
		parts = append(parts, p)
	}
	// Only messages of a superseded stream can fail, and the process that has superseded it reads them again.
	_, err = r.writer.Sink.Write(r.life, parts)
	if stopped, ok := errors.AsType[*write.StoppedError](err); ok {
		return stopped.Cause
	}
	return err
}

// restore makes a part of the entry's message as it was when it was spooled. It reports whether any of its changes
// are for the table. With another `format` the message may have more changes than it had, and those are.
func (e *entry) restore(p *write.Part) (wanted bool) {
	var first run
	for i := range p.Changes {
		at := p.First + i
		n, _ := slices.BinarySearchFunc(e.Runs, at, func(r run, at int) int { return r.First + r.Count - 1 - at })
		own := e.Runs[min(n, len(e.Runs)-1)]
		_, lettered := slices.BinarySearch(e.DeadLettered, at)
		if lettered || at < e.Changes && (n == len(e.Runs) || at < own.First) {
			if p.DeadLettered == nil {
				p.DeadLettered = map[int32]bool{}
			}
			p.DeadLettered[int32(i)] = true // Staging passes over it.
		} else if !wanted {
			wanted, first = true, own
		}
	}
	if wanted && !p.PerRow {
		// A row that is in no delivery has its place in the message as its piece.
		p.First = max(p.First+int(first.Piece)-first.First, 0)
	}
	return wanted
}

// guardedCatalog changes a table only while the segment that is being replayed is still in the spool. Two processes
// replay it under one epoch, so that cannot stop the slower one:
//
//  1. It reads a segment that empties the table ahead of a load, and stalls.
//  2. The other replays that segment, removes it, and writes the load.
//  3. The first empties the table.
//
// A commit is conditional on a version that was read before the check, so nothing of a later segment can precede it.
type guardedCatalog struct {
	lake.Catalog
	segment atomic.Pointer[file]
}

func (c *guardedCatalog) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	if err := c.segment.Load().stillThere(ctx); err != nil {
		return nil, err
	}
	return c.Catalog.Commit(ctx, base, reqs, updates)
}

func (c *guardedCatalog) Drop(ctx context.Context, name lake.Name) error {
	if err := c.segment.Load().stillThere(ctx); err != nil {
		return err
	}
	return c.Catalog.Drop(ctx, name)
}
