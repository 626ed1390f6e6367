package shim

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Blockage says why writes are blocked, or returns nil. The channel is closed when they may have become so.
type Blockage func() (changed <-chan struct{}, cause error)

// UnreadyWhile wraps an output that waits out faults within WriteBatch, so that /ready fails while it is blocked.
// The output must have a TicketPolicy, or else one batch in flight, since batches are told apart by their tickets.
//
// All that /ready knows is whether an output is connected. So:
//
//  1. Each write runs in the background, and WriteBatch waits for it.
//  2. When writes are blocked, one WriteBatch parks its write and returns ErrNotConnected. /ready now fails. The others
//     go on waiting, so that those to sound tables are still acknowledged.
//  3. Benthos calls Connect, which waits for the parked write. It returns no error, since Benthos would log that
//     as a failure to connect. ExplainReady gives /ready the cause instead.
//  4. Benthos offers the same batch again, and WriteBatch returns the parked write's result.
func UnreadyWhile(blocked Blockage, output service.BatchOutput, res *service.Resources) service.BatchOutput {
	r := &ready{BatchOutput: output, blocked: blocked, res: res, parking: make(chan struct{}, 1)}
	watched.Store(r, nil)
	return r
}

// watched holds, as its keys, each *ready of the process that is not yet closed.
var watched sync.Map

type ready struct {
	service.BatchOutput
	blocked Blockage
	res     *service.Resources
	writes  sync.WaitGroup
	// parking is full while a write is parked.
	parking chan struct{}
	parked  atomic.Pointer[backgroundWrite]
}

type backgroundWrite struct {
	ticket *ticket
	// cause is why the write was parked.
	cause error
	// unnoticed says that Benthos has the output as connected although the write is parked.
	unnoticed bool
	// done is closed once err is set.
	done chan struct{}
	err  error
}

func (r *ready) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	if len(batch) == 0 {
		return nil
	}
	if w := r.parked.Load(); w != nil && w.ticket == ticketOf(batch) {
		return r.resume(w)
	}
	w := &backgroundWrite{ticket: ticketOf(batch), done: make(chan struct{})}
	r.writes.Go(func() {
		defer close(w.done)
		w.err = r.BatchOutput.WriteBatch(ctx, batch)
	})
	for {
		var parking chan struct{} // Nothing can be sent while it is nil.
		changed, cause := r.blocked()
		if cause != nil {
			parking = r.parking
		}
		select {
		case <-w.done:
			return w.err
		case <-changed:
		case parking <- struct{}{}:
			w.cause = cause
			r.parked.Store(w)
			return service.ErrNotConnected
		}
	}
}

// resume answers the second offer of the parked write's batch.
//
// Benthos marks the output as connected just after this returns, so the next write must not park at once:
//
//  1. It would return ErrNotConnected, and Benthos would mark the output as not connected.
//  2. This write's goroutine would overwrite that mark.
//  3. Benthos would offer the other batch again with no call to Connect, and /ready would succeed.
//
// No event follows the mark, so a pause separates the two. Should that be too short, step 3 shows here as a write that
// is not done. Connect then returns one error, which is the only other way to mark the output.
func (r *ready) resume(w *backgroundWrite) error {
	const pause = 100 * time.Millisecond
	select {
	case <-w.done:
		r.parked.Store(nil)
		time.AfterFunc(pause, func() { <-r.parking })
		return w.err
	default:
		w.unnoticed = true
		return service.ErrNotConnected
	}
}

// reofferWithin is far longer than Benthos takes between Connect and WriteBatch.
const reofferWithin = time.Minute

// Connect does not watch its context while a write is parked, since that write ends with the same context.
func (r *ready) Connect(ctx context.Context) error {
	w := r.parked.Load()
	if w == nil {
		return r.BatchOutput.Connect(ctx)
	}
	if w.unnoticed {
		w.unnoticed = false
		return service.NewErrBackOff(w.cause, 0)
	}
	<-w.done
	time.AfterFunc(reofferWithin, func() {
		if r.parked.Load() == w {
			r.res.Logger().Error(unsupported("a batch is not offered again after its output has reconnected").Error())
			Fail()
		}
	})
	return nil
}

func (r *ready) Close(ctx context.Context) error {
	defer r.writes.Wait()
	watched.Delete(r)
	return r.BatchOutput.Close(ctx)
}

// ExplainReady returns the body of a reply from the /ready endpoint at route. Where that says of a blocked output
// only that it is not connected, it now gives the cause.
func ExplainReady(route string, body []byte) []byte {
	var reply map[string]any
	if json.Unmarshal(body, &reply) != nil {
		return body // The endpoint for all streams answers in plain text, with only their names.
	}
	statuses, _ := reply["statuses"].([]any)
	for key := range watched.Range {
		r := key.(*ready)
		w := r.parked.Load()
		if w == nil || !strings.HasSuffix(route, path.Join("/", Stream(r.res), "ready")) {
			continue
		}
		_, latest := r.blocked()
		for _, entry := range statuses {
			status, _ := entry.(map[string]any)
			if status["label"] == r.res.Label() && status["path"] == strings.Join(Path(r.res), ".") {
				status["error"] = cmp.Or(latest, w.cause).Error()
				body, _ = json.Marshal(reply) // It has just been decoded.
			}
		}
	}
	return body
}
