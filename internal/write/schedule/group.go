package schedule

import (
	"cmp"
	"context"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// Rows is one or more messages, decoded and routed.
type Rows struct {
	Messages int
	Parts    []write.Part
	// Empty holds the origins of the messages that give no part.
	Empty []*change.Origin
	// Halt, if set, says why the pipeline must go no further.
	Halt error
}

// Submit hands rows to the writer, and returns once their place in the order of commits is fixed.
type Submit func(context.Context, Rows) (Submitted, error)

// Submitted is a write in progress. A *write.Batch is one.
type Submitted interface {
	// Files returns how many data files the write makes.
	Files() int
	// Wait returns once the rows are durable, with the reason for each message that was left out.
	Wait(context.Context) (failed map[int]error, err error)
}

// A group is one or more batches that the writer takes as one. The goroutine of its first batch writes it.
type group struct {
	// The scheduler's lock guards these until the group is sealed. It takes no more batches then.
	rows   Rows
	size   usage
	sealed bool

	previous *group
	// submitted is closed once scattered is set, and written once failed and err are.
	submitted, written chan struct{}
	scattered          bool
	failed             map[int]error
	err                error
}

// enqueue adds rows to the group that is gathering, or else to a new one. It returns the index that their first
// message has in the group.
func (s *Scheduler) enqueue(rows Rows, bytes int) (g *group, offset int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := usage{batches: 1, bytes: bytes, messages: rows.Messages}
	g = s.newest
	if g == nil || g.sealed || !s.scattered || !g.size.below(1) {
		s.newest = &group{rows: rows, size: size, previous: g, submitted: make(chan struct{}), written: make(chan struct{})}
		return s.newest, 0
	}
	offset = g.rows.Messages
	for i := range rows.Parts {
		rows.Parts[i].Message += offset
	}
	g.size.add(size, 1)
	g.rows.Messages += rows.Messages
	g.rows.Parts = append(g.rows.Parts, rows.Parts...)
	g.rows.Empty = append(g.rows.Empty, rows.Empty...)
	g.rows.Halt = cmp.Or(g.rows.Halt, rows.Halt)
	return g, offset
}

// write submits a group after the one before it, and records the result. If that one was scattered, this one also
// waits until it is written, and gathers batches meanwhile.
func (s *Scheduler) write(ctx context.Context, g *group) {
	defer close(g.written)
	if g.previous != nil {
		<-g.previous.submitted
		if g.previous.scattered {
			<-g.previous.written
		}
	}
	s.update(func() { g.sealed = true })
	submitted, err := s.submit(ctx, g.rows)
	// The group stays the newest while the input is idle, and must not keep its rows or its predecessors alive.
	g.rows, g.previous = Rows{}, nil
	g.scattered = err == nil && submitted.Files() >= scatteredFiles
	s.update(func() { s.scattered = g.scattered })
	close(g.submitted)
	if err != nil {
		g.err = err
		return
	}
	g.failed, g.err = submitted.Wait(ctx)
}
