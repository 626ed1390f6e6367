package takeover

import (
	"fmt"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// lease is a writer's reading of a partition, from its claim on. It keeps the contract of our inputs: a replay
// numbers changes as before, only an unbroken run of acknowledgements is saved, and only the owner can save.
// It goes on reading after it has lost the partition, until it notices.
type lease struct {
	*partition
	writer *writer
	epoch  uint64
	stream *change.Stream

	// at follows the last event read, and reached the unbroken run of acknowledged ones.
	at, reached position
	floor       uint64
	// settled is feed.Opened.Settled.
	settled uint64
	unacked []*batch
	// toLoad is the rows of the load under way that are yet to be read.
	toLoad []row

	opened, begun bool
	// busy says that a call to the mirror is under way.
	busy bool
}

// batch is what one read returns.
type batch struct {
	lease *lease
	parts []write.Part
	end   position
	state batchState
}

type batchState int

const (
	waiting batchState = iota
	writing
	failed
	acknowledged
)

func (l *lease) number(generation string, next uint64) {
	l.at.generation, l.at.next = generation, next
	l.floor, l.settled = next, 0
	l.stream = &change.Stream{Pipeline: pipeline, Name: l.name, Generation: generation, Epoch: l.epoch, Movable: !l.writer.database}
}

func (l *lease) actions() (all []action) {
	if l.stream.Superseded() {
		return nil
	}
	offer := func(possible bool, weight int, name string, do func()) {
		if possible {
			all = append(all, action{l.writer, name + " " + l.name, weight, do})
		}
	}
	owns := l.owner == l
	offer(owns && l.saved != l.reached, 3, "saves its position in", func() { l.saved = l.reached })
	offer(!owns && !l.busy && l.writer.notices, 1, "notices that it has lost", l.stream.Supersede)
	// A batch that failed is sent again once those before it are acknowledged.
	offer(len(l.unacked) > 0 && l.unacked[0].state == failed, usual, "sends a batch again of", func() { l.writer.pass(l.unacked[0]) })

	drained := len(l.unacked) == 0
	switch {
	case l.busy:
	case l.writer.database && !l.opened:
		offer(true, usual, "opens", l.open)
	case l.at.loading && !l.begun:
		// A reader saves that it owes a load before it empties the table.
		offer(owns && l.saved == l.at, usual, "begins to load", l.beginLoad)
	case l.at.loading:
		offer(true, usual, "loads rows of", l.load)
	case l.at.event == len(l.log):
	case l.log[l.at.event].ddl != nil:
		offer(drained && l.saved.generation == l.at.generation, usual, "follows a statement in", l.alter)
	default:
		offer(len(l.unacked) < l.writer.readAhead, usual, "reads", l.read)
	}
	return all
}

// call runs a call to the mirror beside the other steps, and then its sequel as a step.
func (l *lease) call(work func() error, sequel func()) {
	l.busy = true
	l.writer.start("returns from the mirror", work, func(err error) {
		l.busy = false
		if err == nil {
			sequel()
		}
	})
}

func (l *lease) open() {
	var opened feed.Opened
	l.call(func() (err error) {
		opened, err = l.writer.mirror.Open(l.writer.ctx, l.stream, l.at.next, shape)
		return err
	}, func() {
		l.opened = true
		l.adopt(opened)
	})
}

func (l *lease) adopt(opened feed.Opened) {
	l.settled = max(l.settled, opened.Settled)
	l.floor = max(l.floor, opened.Settled)
}

func (l *lease) alter() {
	var opened feed.Opened
	alteration := change.Alteration{SchemaChange: *l.log[l.at.event].ddl, Stream: l.stream, Seq: l.at.next, CanReload: true}
	l.call(func() (err error) {
		opened, err = l.writer.mirror.Alter(l.writer.ctx, alteration)
		return err
	}, func() {
		l.adopt(opened)
		l.at.event++
		l.at.next++
		l.at.loading = alteration.Rewritten
		l.reached = l.at
	})
}

func (l *lease) beginLoad() {
	l.number(fmt.Sprint(l.epoch, ".", l.at.event), 0)
	l.call(func() error { return l.writer.mirror.Clear(l.writer.ctx, l.stream, shape) }, func() {
		l.begun, l.toLoad = true, l.log[l.at.event-1].rows
	})
}

func (l *lease) load() {
	b := &batch{lease: l, end: l.reached}
	rows := l.toLoad[:min(1+l.writer.IntN(2), len(l.toLoad))]
	for _, r := range rows {
		l.add(b, rowEvent(change.Load, r.whole()))
	}
	if l.toLoad = l.toLoad[len(rows):]; len(l.toLoad) == 0 {
		l.at.loading, l.begun = false, false
		b.end = l.at
	}
	l.send(b)
}

func (l *lease) read() {
	b := &batch{lease: l}
	for range 1 + l.writer.IntN(5) {
		if l.at.event < len(l.log) && l.log[l.at.event].ddl == nil {
			l.add(b, l.log[l.at.event])
			l.at.event++
		}
	}
	b.end = l.at
	l.send(b)
}

func (l *lease) add(b *batch, e event) {
	origin := &change.Origin{Stream: l.stream, Seq: l.at.next, Count: 1, Watermark: l.floor}
	if l.writer.database {
		origin.Shape = shape
	}
	l.at.next++
	if !e.filtered && origin.Seq >= l.settled {
		b.parts = append(b.parts, write.Part{Origin: origin, Target: l.writer.target, Changes: []change.Change{e.Change}})
	}
}

func (l *lease) send(b *batch) {
	l.unacked = append(l.unacked, b)
	if len(b.parts) == 0 {
		l.ack(b)
		return
	}
	l.writer.pass(b)
}

func (l *lease) ack(b *batch) {
	// The output acknowledges what it drops of a Kafka partition that has moved, and the input knows better.
	if l.stream.Superseded() {
		return
	}
	b.state = acknowledged
	for len(l.unacked) > 0 && l.unacked[0].state == acknowledged {
		l.reached = l.unacked[0].end
		l.unacked = slices.Delete(l.unacked, 0, 1)
		if l.reached.generation == l.stream.Generation {
			l.floor = max(l.floor, l.reached.next)
		}
	}
}

func (l *lease) finished() bool {
	return l.reached.event == len(l.log) && !l.reached.loading
}
