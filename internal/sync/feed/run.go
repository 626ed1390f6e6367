package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
)

const (
	// lastSave bounds the save at shutdown, which only spares the next run some reading.
	lastSave = 5 * time.Second
	// steady is how long a connection must last for its loss not to count as one more failure in a row.
	steady = time.Minute
)

// Run reads from the claimed position until ctx ends, which is no error, or until reading on is pointless.
// The output is nil if it is not ours.
func (f *Feed) Run(ctx context.Context, claim progress.Claim, output Output) error {
	if output == nil {
		output = foreign{}
	}
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	f.mu.Lock()
	f.output, f.store, f.epoch, f.stop = output, claim.Store, claim.Epoch, stop
	start, err := f.restore(claim.State)
	f.mu.Unlock()

	if err == nil {
		var helpers sync.WaitGroup
		helpers.Go(func() { f.keepSaving(running) })
		helpers.Go(func() { f.keepReporting(running) })
		if f.JudgesDrops() {
			helpers.Go(func() { f.keepJudging(running) })
		}
		stop(f.keepReading(running, start))
		helpers.Wait()
		err = context.Cause(running)
	}

	// Once the feed is seen to have stopped, its owner may end ctx. That must not hide the cause.
	asked := ctx.Err() != nil
	superseded := errors.Is(err, fault.ErrSuperseded)
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSave)
	defer cancel()
	if asked && !superseded {
		_ = f.judge(last) // What fails here is not saved, so the next run judges it.
	}
	f.mu.Lock()
	f.stopped = err
	f.changed.Broadcast()
	if superseded {
		for _, t := range f.tables {
			t.stream.Supersede()
		}
	}
	unsaved := f.reached.serial > f.durable
	f.mu.Unlock()

	if unsaved && !superseded {
		if err := f.save(last); err != nil {
			f.Log.Warn("The last position was not saved, so the next run will read some changes again", "error", err)
		}
	}
	if asked {
		return nil
	}
	return err
}

// restore takes up the saved positions, and returns the reader's state.
func (f *Feed) restore(saved []byte) ([]byte, error) {
	s, err := parseState(saved)
	if err != nil {
		return nil, err
	}
	f.reached.positions = map[*table]position{}
	if f.root = s.Root; f.root == "" {
		f.root = fmt.Sprintf("%x", f.epoch)
	}
	for database, positions := range s.Tables {
		for name, at := range positions {
			t := f.table(change.Table{Server: f.Pipeline, Database: database, Name: name})
			t.marked, t.saved = at, at
		}
	}
	f.rewind()
	return s.Reader, nil
}

// rewind returns every table to the last checkpoint. Nothing is in flight.
func (f *Feed) rewind() {
	f.moved = f.moved[:0]
	for _, t := range f.tables {
		t.moved, t.announced, t.load, t.target = false, false, nil, Opened{}
		f.place(t, t.marked)
		if t.position.Loading {
			f.renumber(t)
		}
		if !f.Tables.Has(t.name) && t.position.Target != noTarget {
			t.position.Target = noTarget
			f.move(t)
		}
	}
}

// keepReading runs the reader again after each passing failure.
func (f *Feed) keepReading(ctx context.Context, state []byte) error {
	for failures := 0; ; failures++ {
		began := time.Now()
		err := f.read(ctx, state)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if errors.Is(err, fault.ErrSuperseded) {
			return fault.Superseded(f.Pipeline)
		}
		if fault.IsRefusal(err) {
			return f.explain(ctx, err)
		}
		if time.Since(began) > steady {
			failures = 0
		}
		f.lose()
		f.Log.Warn("Reading was interrupted and will resume", "in", backoff(failures), "error", err)
		if state, err = f.recover(ctx, state, failures); err != nil {
			return err
		}
	}
}

// read runs the reader once. It interrupts it if a target is dropped and made again, since only the start of a
// run can ask for the reload.
func (f *Feed) read(ctx context.Context, state []byte) error {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	watcher.Go(func() {
		for pause(ctx, savePeriod) {
			if t := f.replaced(); t != nil {
				interrupt(fmt.Errorf("the target of %s has been replaced", t.name.Qualified()))
			}
		}
	})
	err := f.Reader.Run(ctx, state, f)
	return cmp.Or(context.Cause(ctx), err)
}

func (f *Feed) replaced() *table {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, t := range f.tables {
		if !t.announced || t.target.Skip {
			continue
		}
		if id := f.output.ID(name); id != "" && id != t.target.ID {
			return t
		}
		if !t.target.Reload && f.lostCopy(t) {
			return t
		}
	}
	return nil
}

// explain returns why the reader stopped. A newer process may be the cause, as when it takes the slot.
func (f *Feed) explain(ctx context.Context, cause error) error {
	if err := f.store.Held(ctx); errors.Is(err, fault.ErrSuperseded) {
		return err
	}
	// What was read before the error is sound, so it is given a moment to be stored.
	ctx, cancel := context.WithTimeout(ctx, lastSave)
	defer cancel()
	f.mu.Lock()
	defer f.mu.Unlock()
	_ = f.awaitSaved(ctx)
	return cause
}

// recover prepares the reader's next run, and returns the state to run from.
func (f *Feed) recover(ctx context.Context, state []byte, failures int) ([]byte, error) {
	f.mu.Lock()
	f.seal()
	err := f.await(ctx, func() bool { return len(f.unacked) == 0 })
	if err == nil {
		f.rewind()
		err = f.awaitSaved(ctx)
	}
	latest := f.latest
	f.mu.Unlock()
	if err != nil {
		return nil, err
	}
	// Reconnecting could throw a newer process off the server, so it waits for proof that there is none.
	for ; pause(ctx, backoff(failures)); failures++ {
		switch err := f.store.Held(ctx); {
		case errors.Is(err, fault.ErrSuperseded):
			return nil, err
		case err != nil:
			f.Log.Warn("The saved position cannot be reached", "error", err)
		case latest.State == nil:
			return state, nil
		default:
			return latest.State()
		}
	}
	return nil, context.Cause(ctx)
}
