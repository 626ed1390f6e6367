package write

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// FaultPatience is how long a fault of one table may hold up the others before that table is parked.
const FaultPatience = 2 * time.Second

// Parking takes the jobs of tables that cannot go on. A job that is diverted to it keeps its place in its table's queue,
// and every job behind it is diverted too, so a spool is in the order of the batches.
type Parking interface {
	// Admit comes before a batch is staged, so that the tables which have spools of its streams can be held.
	Admit(ctx context.Context, parts []Part) error
	// Holds reports whether a table is parked. It does not block.
	Holds(name lake.Name) bool
	// CanPark reports whether a table that has failed could be parked. source is one of those that write it.
	CanPark(ctx context.Context, name lake.Name, source change.Table) bool
	// Spool returns nil once the table is parked and the parts are durable. cause is nil if they only follow others.
	Spool(ctx context.Context, name lake.Name, parts []*Part, cause error) error
}

// Replay makes a sink one that replays a spool. It fails where another would wait, and has no fallback to reject to.
type Replay struct {
	// Skip sends all bad rows to the dead letters.
	Skip bool
}

// errHeld ends the work on a job whose table has been parked for the sake of another.
var errHeld = errors.New("the table is parked")

// policyOf returns what is done with a table's bad rows.
func (s *Sink) policyOf(settings *config.Settings) config.BadRowPolicy {
	switch replay := s.options.Replay; {
	case replay != nil && replay.Skip:
		return config.DeadLetter
	case replay != nil && settings.OnBadRow == config.Reject:
		return config.Block
	}
	return settings.OnBadRow
}

// admit shows a batch to the parking.
func (s *Sink) admit(ctx context.Context, parts []Part) error {
	if s.options.Parking == nil {
		return nil
	}
	for i := range parts {
		if parts[i].Origin == nil {
			s.unnumbered.Store(true)
			break
		}
	}
	return s.patiently(lake.Name{}).Do(ctx, func() error { return s.options.Parking.Admit(s.life, parts) })
}

// parks returns a fault.Policy's GiveUp, which gives up on a table that can be parked.
func (s *Sink) parks(name lake.Name) func(err error, lasted time.Duration) bool {
	var alone atomic.Bool
	return func(err error, lasted time.Duration) bool {
		if fault.IsGivenUp(err) || errors.Is(err, errHeld) {
			return true
		}
		of := tableError{name: name}
		errors.As(err, &of)
		s.mu.Lock()
		t := s.tables[of.name]
		s.mu.Unlock()
		refused := fault.IsRefusal(err)
		if t == nil || of.name == s.deadLetters.Name || fault.IsOfPipeline(err) || s.unnumbered.Load() || !refused && lasted < FaultPatience {
			return false
		}
		var source change.Table
		if shape := t.queue.shape.Load(); shape != nil {
			source = shape.Table
		}
		can := s.options.Parking.CanPark(s.life, of.name, source)
		// An outage may have ended just now, so the table must fail once more while the spool is within reach.
		return can && (refused || alone.Swap(true))
	}
}

// failedInProcessor reports whether a part is to hold up the pipeline although its table could be parked. A spool has
// messages as they left the processors, so it would keep what the processor was to remove, and no mending would reach it.
func (s *Sink) failedInProcessor(p *Part) bool {
	if p.Changes[0].Err == nil || s.options.Parking == nil || p.Origin == nil || p.Target.Settings.OnBadRow != config.Block {
		return false
	}
	message, ok := p.Metadata.(interface{ GetError() error })
	return ok && message.GetError() != nil
}

// held reports whether a job has to follow others into the parking.
func (q *queue) held(j *job) bool {
	parking := q.table.sink.options.Parking
	if parking == nil {
		return false
	}
	q.mu.Lock()
	behind := j.diverted || !j.queued && slices.ContainsFunc(q.jobs, func(ahead *job) bool { return ahead.diverted })
	q.mu.Unlock()
	return behind || parking.Holds(q.table.name)
}

// divert has a job spooled and not committed. cause is nil if it only follows others.
func (q *queue) divert(j *job, cause error) {
	if j.queued {
		q.discardFiles(q.table.sink.life, j)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if !j.diverted && !errors.Is(cause, errHeld) {
		j.cause = cause
	}
	j.diverted, j.staged, j.ordersWritten = true, &staged{}, nil
}

// spool hands a diverted job to the parking.
func (q *queue) spool(j *job) error {
	s := q.table.sink
	j.dropSuperseded()
	parts := slices.DeleteFunc(slices.Concat(j.overtakers, j.parts), func(p *Part) bool { return p.Failed != nil })
	if len(parts) == 0 {
		return nil
	}
	return s.patiently(q.table.name).Do(s.life, func() error { return s.options.Parking.Spool(s.life, q.table.name, parts, j.cause) })
}

// An upsert table's window remembers the changes that have overtaken others in the processors, and passes over the late
// ones. A replay has a window of its own, which would not know of a change that went the other way:
//
//  1. Change 7 is committed, and the table is parked.
//  2. Change 6, to the same key, comes late and is spooled.
//  3. The replay writes it over change 7.
//
// So a job takes along the changes that have overtaken its own. The table holds those, and only notes their orders.

// findOvertakers gives a job the earlier parts that come after some of its own. Only the table's owner may call it.
func (q *queue) findOvertakers(j *job) {
	if len(q.early) == 0 {
		return
	}
	lowest, watermarks := map[*change.Stream]uint64{}, map[*change.Stream]uint64{}
	for _, p := range j.parts {
		if stream := p.Stream(); stream != nil {
			if known, ok := lowest[stream]; !ok || p.Origin.Seq < known {
				lowest[stream] = p.Origin.Seq
			}
			watermarks[stream] = p.Watermark
		}
	}
	q.early = slices.DeleteFunc(q.early, func(p *Part) bool { return p.Stream().Superseded() || p.Origin.Seq < watermarks[p.Stream()] })
	for _, p := range q.early {
		if late, ok := lowest[p.Stream()]; ok && late < p.Origin.Seq {
			j.overtakers = append(j.overtakers, copyOf(p))
		}
	}
	if q.rejoined.Load() {
		j.parts, j.overtakers = append(j.overtakers, j.parts...), nil
	}
}

// noteEarly remembers the parts of a staged job that others are yet to come before. Only the table's owner may call it.
func (q *queue) noteEarly(j *job) {
	if q.table.sink.options.Parking == nil || !q.table.settings.Upserts() {
		return
	}
	for _, p := range j.parts {
		if p.Gap && p.Failed == nil && p.Message >= 0 && p.Changes[0].Op != change.Alter {
			// Those of an earlier generation have nothing more to wait for.
			if n := len(q.early); n > 0 && q.early[n-1].Stream() != p.Stream() {
				q.early = slices.DeleteFunc(q.early, func(old *Part) bool {
					return old.Stream().Name == p.Stream().Name && old.Stream().Pipeline == p.Stream().Pipeline && old.Stream() != p.Stream()
				})
			}
			q.early = append(q.early, copyOf(p))
		}
	}
}

// copyOf returns a part that belongs to no batch.
func copyOf(p *Part) *Part {
	c := *p
	c.Message, c.DeadLettered = -1, maps.Clone(p.DeadLettered)
	return &c
}

// Rejoin calls work once some parked tables' jobs are all spooled, and lets no batch in until it returns. The tables
// may then have been changed in any way.
func (s *Sink) Rejoin(ctx context.Context, names []lake.Name, work func() error) error {
	if err := s.turn.acquire(ctx); err != nil {
		return err
	}
	defer s.turn.release()
	for _, t := range s.writersOf(names) {
		if err := t.queue.drain(ctx); err != nil {
			return err
		}
	}
	if err := work(); err != nil {
		return err
	}
	for _, t := range s.writersOf(names) {
		t.queue.rejoined.Store(true)
		t.mu.Lock()
		t.sourceKey = nil
		t.mu.Unlock()
		_, _ = t.load(ctx, true) // Otherwise its next commit finds that it has changed.
	}
	return nil
}

// writersOf returns the writers of some tables and of their replacements.
func (s *Sink) writersOf(names []lake.Name) (all []*table) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		t := s.tables[name]
		if t == nil {
			continue
		}
		all = append(all, t)
		t.mu.Lock()
		for _, r := range t.replacements {
			if r.table != nil {
				all = append(all, r.table)
			}
		}
		t.mu.Unlock()
	}
	return all
}

// letterStream returns the stream under which a replay sets a table's rows aside. The dead-letter table's watermark for
// their own stream may have passed them, with the rows of other tables, while they were in the spool.
func (s *Sink) letterStream(of *change.Stream, table lake.Name) *change.Stream {
	type key struct {
		stream *change.Stream
		table  lake.Name
	}
	own := &change.Stream{Pipeline: of.Pipeline, Name: of.Name + " spooled for " + table.String(), Generation: of.Generation, Epoch: of.Epoch}
	known, _ := s.letterStreams.LoadOrStore(key{of, table}, own)
	return known.(*change.Stream)
}
