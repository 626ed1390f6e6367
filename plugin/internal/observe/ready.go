package observe

import (
	"context"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// Ready wraps an output that waits out faults within WriteBatch, so that /ready fails while a table is blocked.
//
// All that Benthos reports there is whether an output is connected, and the only way to say that it is not is
// to return ErrNotConnected from a write. Benthos then calls Connect until that succeeds, and offers the same
// batch again. So one waiting write, the messenger, returns that error while its work goes on in the
// background. Connect reports the cause and waits for the work, whose result the second offer collects.
//
// The identity of a batch must differ from that of every other in flight.
func (m *Monitor) Ready(output service.BatchOutput, identity func(service.MessageBatch) any) service.BatchOutput {
	return &ready{BatchOutput: output, health: m.health, identity: identity, role: make(chan struct{}, 1)}
}

type ready struct {
	service.BatchOutput
	health   *health
	identity func(service.MessageBatch) any
	writes   sync.WaitGroup
	refusals fault.Refusals
	// role is held by the messenger. Other writes just wait, so those to sound tables are still acknowledged.
	role chan struct{}

	mu        sync.Mutex
	messenger *pendingWrite
}

type pendingWrite struct {
	identity any
	done     chan struct{}
	err      error
	// told is the gist of the cause that Connect last reported.
	told string
}

func (r *ready) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	if len(batch) == 0 {
		return nil
	}
	w := r.resume(r.identity(batch))
	if w == nil {
		w = &pendingWrite{identity: r.identity(batch), done: make(chan struct{})}
		r.writes.Go(func() {
			defer close(w.done)
			w.err = r.BatchOutput.WriteBatch(ctx, batch)
		})
	}
	for {
		select {
		case <-w.done:
			return w.err
		default:
		}
		var role chan struct{}
		cause, changed := r.health.cause()
		if cause.err != nil {
			role = r.role
		}
		select {
		case <-w.done:
		case <-changed:
		case role <- struct{}{}:
			r.mu.Lock()
			defer r.mu.Unlock()
			r.messenger, w.told = w, ""
			return service.ErrNotConnected
		}
	}
}

// resume returns the messenger, and relieves it, if it is the write of the given batch.
func (r *ready) resume(identity any) *pendingWrite {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.messenger
	if w == nil || w.identity != identity {
		return nil
	}
	r.messenger = nil
	<-r.role
	return w
}

// Connect does not watch its context while there is a messenger, whose work ends with that same context.
func (r *ready) Connect(ctx context.Context) error {
	r.mu.Lock()
	w := r.messenger
	r.mu.Unlock()
	if w == nil {
		return r.connect(ctx)
	}
	for {
		cause, changed := r.health.cause()
		if cause.err != nil && cause.gist() != w.told && ctx.Err() == nil {
			w.told = cause.gist()
			return service.NewErrBackOff(blockedError(cause), 0)
		}
		select {
		case <-w.done:
			return nil
		case <-changed:
		}
	}
}

// connect keeps a refusal that it has just returned to itself, since Benthos logs each one and asks again within a second.
func (r *ready) connect(ctx context.Context) error {
	for {
		err := r.BatchOutput.Connect(ctx)
		if !fault.IsRefusal(err) || r.refusals.Due(fault.Gist(err)) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(time.Second):
		}
	}
}

func (r *ready) Close(ctx context.Context) error {
	defer r.writes.Wait()
	return r.BatchOutput.Close(ctx)
}
