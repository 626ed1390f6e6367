// Package schedule decides when an output's batches reach the writer: in what order, how many at a time, and which
// of them are merged into one write.
//
// A caller admits each batch with Scheduler.Admit, in the order of arrival. On a goroutine of the batch's own it
// then decodes the batch, hands the rows to Slot.Write, and calls Slot.Release. Decoding is therefore concurrent,
// and the writer still gets the batches in order.
//
// A file costs as much as some hundred rows, and a commit as some thousand. So while writes are scattered over many
// tables or partitions, only one runs at a time, and the batches that arrive meanwhile are merged into the next.
package schedule

import (
	"context"
	"sync"
)

const (
	// scatteredFiles is how many files make a write scattered.
	scatteredFiles = 32
	// A group takes no more batches once it has this many, or this many bytes or messages. Messages are counted
	// because each can take several kilobytes of memory, however short it is.
	groupBatches  = 32
	groupBytes    = 48 << 20
	groupMessages = 40_000

	// MaxScattered is how many batches may be in flight while writes are scattered: those of the group that is
	// being written, and those of the next.
	MaxScattered = 2 * groupBatches
)

// Scheduler orders and bounds the batches of one output. It holds that:
//  1. Rows are submitted in the order in which their batches were admitted.
//  2. A batch in flight waits only for batches that were admitted before it.
//  3. At most maxInFlight batches are in flight, or while writes are scattered about two groups' worth.
type Scheduler struct {
	submit      Submit
	maxInFlight int
	// lastQueued is the queued channel of the latest slot. Only Admit uses it.
	lastQueued chan struct{}
	// changed wakes Admit when there may be room.
	changed chan struct{}

	mu       sync.Mutex
	inFlight usage
	// scattered says that the last write to be submitted was scattered.
	scattered bool
	newest    *group
}

// usage measures some batches.
type usage struct{ batches, bytes, messages int }

// add adds other so many times, which is -1 to take it away.
func (u *usage) add(other usage, times int) {
	u.batches += times * other.batches
	u.bytes += times * other.bytes
	u.messages += times * other.messages
}

// below reports whether every measure is below that of so many full groups.
func (u usage) below(groups int) bool {
	return u.batches < groups*groupBatches && u.bytes < groups*groupBytes && u.messages < groups*groupMessages
}

// New returns a scheduler that writes with submit.
func New(maxInFlight int, submit Submit) *Scheduler {
	s := &Scheduler{submit: submit, maxInFlight: maxInFlight, lastQueued: make(chan struct{}), changed: make(chan struct{}, 1)}
	close(s.lastQueued)
	return s
}

// Admit waits until there is room for a batch, and gives it the next place in the order. It returns nil if ctx ends
// first. Calls must not overlap.
func (s *Scheduler) Admit(ctx context.Context, bytes, messages int) *Slot {
	size := usage{batches: 1, bytes: bytes, messages: messages}
	for ctx.Err() == nil {
		if s.reserve(size) {
			slot := &Slot{scheduler: s, size: size, turn: s.lastQueued, queued: make(chan struct{})}
			s.lastQueued = slot.queued
			return slot
		}
		select {
		case <-s.changed:
		case <-ctx.Done():
		}
	}
	return nil
}

// reserve counts a batch as in flight if there is room for it, and reports whether there was.
func (s *Scheduler) reserve(size usage) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	room := s.inFlight.batches < s.maxInFlight
	if s.scattered {
		// Two batches always fit, so that one is decoded while the other is written.
		room = s.inFlight.batches < 2 || s.inFlight.below(2)
	}
	if room {
		s.inFlight.add(size, 1)
	}
	return room
}

// update makes a change under the lock, and wakes Admit.
func (s *Scheduler) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// Slot is the place of one batch in the order.
type Slot struct {
	scheduler *Scheduler
	size      usage
	// turn is the queued channel of the slot before. queued is closed once all of the batch's rows are in a group.
	turn   <-chan struct{}
	queued chan struct{}
}

// Write stores rows of the batch, and returns by index why any of their messages were left out. A batch may be
// written in several pieces, one after another. Later batches wait until the piece that is marked last has come.
func (slot *Slot) Write(ctx context.Context, rows Rows, last bool) (failed map[int]error, err error) {
	<-slot.turn
	g, offset := slot.scheduler.enqueue(rows, slot.size.bytes)
	if last {
		close(slot.queued)
	}
	if offset == 0 {
		slot.scheduler.write(ctx, g)
	}
	<-g.written
	failed = map[int]error{}
	for i, reason := range g.failed {
		if i >= offset && i < offset+rows.Messages {
			failed[i-offset] = reason
		}
	}
	return failed, g.err
}

// Release gives up the batch's room.
func (slot *Slot) Release() {
	s := slot.scheduler
	s.update(func() { s.inFlight.add(slot.size, -1) })
}
