package feed

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// steady is how long a connection must last for its loss not to count as one more failure in a row.
const steady = time.Minute

// reconnector runs the reader, and runs it again from its last checkpoint after each failure that may pass.
// Its methods take the lock when they need it.
type reconnector struct {
	feed *Feed
	// state is what the reader's next run starts from.
	state []byte
}

// keepReading returns why reading has ended for good.
func (r *reconnector) keepReading(ctx context.Context) error {
	for failures := 0; ; failures++ {
		began := time.Now()
		err := r.read(ctx)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, fault.ErrSuperseded):
			return fault.Superseded(r.feed.Pipeline)
		case fault.IsRefusal(err):
			return r.giveUp(ctx, err)
		case time.Since(began) > steady:
			failures = 0
		}
		pause := fault.Reconnect.After(failures)
		r.feed.Log.Warn("Reading was interrupted and will resume", "in", pause, "error", err)
		if err := r.rewind(ctx); err != nil {
			return err
		}
		if err := r.awaitClaim(ctx, pause, failures); err != nil {
			return err
		}
	}
}

// read runs the reader once, and tends its tables meanwhile.
func (r *reconnector) read(ctx context.Context) error {
	var tender sync.WaitGroup
	defer tender.Wait()
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	r.feed.mu.Lock()
	r.feed.reading, r.feed.interrupt = ctx, interrupt
	r.feed.mu.Unlock()
	tender.Go(func() { r.feed.keepTending(ctx) })
	err := r.feed.Reader.Run(ctx, r.state, r.feed)
	return cmp.Or(context.Cause(ctx), err)
}

// giveUp returns why the reader has refused to go on. A newer process may be the cause, as when it takes the slot.
func (r *reconnector) giveUp(ctx context.Context, refusal error) error {
	f := r.feed
	if err := f.checkpoints.store.CheckClaim(ctx); errors.Is(err, fault.ErrSuperseded) {
		return err
	}
	// What was read before the error is sound, so it is given a moment to be stored.
	ctx, cancel := context.WithTimeout(ctx, lastSave)
	defer cancel()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.batcher.dropTransaction()
	_ = f.checkpoints.awaitSaved(ctx)
	return refusal
}

// rewind waits until all that was read is stored, and returns the tables and the reader to the last checkpoint.
func (r *reconnector) rewind(ctx context.Context) error {
	f := r.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reporter.lostReader()
	for _, t := range f.tables.all {
		t.windows.CloseAll()
	}
	f.batcher.dropTransaction()
	f.batcher.hurryAll()
	if err := f.await(ctx, func() bool { return len(f.window.batches) == 0 && f.reservations == 0 }); err != nil {
		return err
	}
	f.tables.rewind()
	f.takeReloads()
	err := f.checkpoints.awaitSaved(ctx)
	state := f.checkpoints.latest.State
	if err != nil || state == nil {
		return err
	}
	return f.unlocked(func() (err error) {
		r.state, err = state()
		return err
	})
}

// awaitClaim pauses, and then waits for proof that this process still owns the pipeline. Without that, reconnecting
// could throw a newer process off the server.
func (r *reconnector) awaitClaim(ctx context.Context, pause time.Duration, failures int) error {
	for fault.Sleep(ctx, pause) == nil {
		err := r.feed.checkpoints.store.CheckClaim(ctx)
		if err == nil || errors.Is(err, fault.ErrSuperseded) {
			return err
		}
		r.feed.Log.Warn("The saved position cannot be reached", "error", err)
		failures++
		pause = fault.Reconnect.After(failures)
	}
	return context.Cause(ctx)
}
