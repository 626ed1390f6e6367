package takeover

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/mirror"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

var errKilled = errors.New("the process has been killed")

// writer is one process, with the real sink and mirror.
type writer struct {
	*history
	name   string
	ctx    context.Context
	cancel context.CancelFunc
	mirror *mirror.Mirror
	leases []*lease
	// readAhead is how many batches of a partition may be unacknowledged, and notices whether the input ever
	// finds out by itself that it has lost one.
	readAhead int
	notices   bool
	// frozen is the step until which the writer does nothing, if any other can.
	frozen int
	// fuse counts the writer's steps from a claim until a long freeze, in which the old owner runs ahead.
	fuse int

	// passing is the batches between the input and the output.
	passing    []*batch
	submitting bool

	mu      sync.Mutex
	stalled []*stalled
}

// stalled is a goroutine that waits for its turn.
type stalled struct {
	step   string
	resume chan struct{}
	// then, if set, is what the history does in the goroutine's place.
	then func()
}

func (h *history) newWriter() *writer {
	w := &writer{history: h, name: string(rune('A' + len(h.writers))), readAhead: 1 + h.IntN(1+h.IntN(4)), notices: h.IntN(3) == 0}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	catalog := connection{lake: h.lake, stall: w.stall}
	w.mirror = &mirror.Mirror{
		Sink:    write.New(write.Options{Catalog: catalog, Returns: true, Retry: fault.Policy{Initial: time.Millisecond, Max: time.Millisecond}}),
		Catalog: catalog,
		Log:     slog.New(slog.DiscardHandler),
		Route:   func(change.Table) (*route.Target, error) { return h.target, nil },
	}
	h.writers = append(h.writers, w)
	return w
}

func (w *writer) claim(p *partition) {
	w.epoch++
	l := &lease{partition: p, writer: w, epoch: w.epoch, at: p.saved, reached: p.saved}
	l.number(p.saved.generation, p.saved.next)
	// A member gives up its old assignment before it takes a new one.
	for _, old := range w.leases {
		if old.partition == p {
			old.stream.Supersede()
		}
	}
	p.owner, w.leases = l, append(w.leases, l)
	w.note("%s claims %s at event %d", w.name, p.name, p.saved.event)
}

func (w *writer) stall(step string) error {
	s := &stalled{step: step, resume: make(chan struct{})}
	w.wait(s)
	select {
	case <-s.resume:
		return nil
	case <-w.ctx.Done():
		return errKilled
	}
}

func (w *writer) wait(s *stalled) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stalled = append(w.stalled, s)
}

// start runs work on a goroutine, and makes a step of what follows it.
func (w *writer) start(step string, work func() error, sequel func(error)) {
	w.goroutines.Go(func() {
		err := work()
		w.wait(&stalled{step: step, then: func() { sequel(err) }})
	})
}

func (w *writer) pass(b *batch) {
	b.state = waiting
	w.passing = append(w.passing, b)
}

func (w *writer) actions() (all []action) {
	if w.ctx.Err() != nil {
		return nil
	}
	for _, l := range w.leases {
		all = append(all, l.actions()...)
	}
	if len(w.passing) > 0 && !w.submitting {
		all = append(all, action{w, "submits", usual, w.submit})
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.stalled {
		all = append(all, action{w, s.step, usual, func() { w.release(s) }})
	}
	return all
}

func (w *writer) release(s *stalled) {
	w.mu.Lock()
	w.stalled = slices.DeleteFunc(w.stalled, func(other *stalled) bool { return other == s })
	w.mu.Unlock()
	if s.then != nil {
		s.then()
	} else {
		close(s.resume)
	}
}

// submit gives the sink one or two of the input's batches as one.
func (w *writer) submit() {
	var taken []*batch
	var parts []write.Part
	var numbers []uint64
	for range min(1+w.IntN(2), len(w.passing)) {
		i := 0
		if w.shuffles {
			i = w.IntN(len(w.passing))
		}
		b := w.passing[i]
		b.state = writing
		w.passing, taken = slices.Delete(w.passing, i, i+1), append(taken, b)
		for _, p := range b.parts {
			p.Message = len(parts)
			parts, numbers = append(parts, p), append(numbers, p.Origin.Seq)
		}
	}
	w.note("  the numbers %v", numbers)
	w.submitting = true
	var submitted *write.Batch
	w.start("has staged", func() (err error) {
		submitted, err = w.mirror.Sink.Submit(w.ctx, parts)
		return err
	}, func(err error) {
		w.submitting = false
		if err == nil {
			w.await(submitted, taken, numbers)
		}
	})
}

func (w *writer) await(submitted *write.Batch, taken []*batch, numbers []uint64) {
	var failures map[int]error
	w.start(fmt.Sprint("answers for ", numbers), func() (err error) {
		failures, err = submitted.Wait(w.ctx)
		return err
	}, func(err error) {
		message := 0
		for _, b := range taken {
			ok := err == nil
			for range b.parts {
				ok = ok && failures[message] == nil
				message++
			}
			if ok {
				b.lease.ack(b)
			} else {
				b.state = failed
			}
		}
	})
}

func (w *writer) kill() {
	if w.ctx.Err() == nil {
		w.cancel()
		w.goroutines.Go(func() { w.mirror.Sink.Close(w.ctx) })
	}
}
