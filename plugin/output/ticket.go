package output

import (
	"context"
	"errors"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// ticketKey is the metadata key of a ticket. Benthos may replace a message's context, but it keeps its metadata.
const ticketKey = "dlc_ticket"

var errNoTicket = errors.New("the batch has changed between the output's batch policy and the output, so its fate is unknown: " +
	"this version of Benthos needs max_in_flight: 1")

// A ticket is a batch's place in a lane, and in the end the result of its write.
type ticket struct {
	lane     *lane
	previous <-chan struct{}
	passed   chan struct{}
	bytes    int
	messages int

	// done is closed once failed and err are set.
	done   chan struct{}
	failed map[int]error
	err    error
}

func newTicket(l *lane, batch service.MessageBatch) *ticket {
	t := &ticket{lane: l, passed: make(chan struct{}), messages: len(batch), done: make(chan struct{})}
	for _, msg := range batch {
		body, _ := msg.AsBytes()
		t.bytes += len(body)
	}
	return t
}

// attach returns the batch as Benthos is to carry it to WriteBatch. It changes only copies, since a `fallback` may
// pass the messages on. It also hides the errors of processors. `on_bad_row` deals with those, and Benthos's strict
// mode would otherwise reject the messages as well.
func (t *ticket) attach(batch service.MessageBatch) service.MessageBatch {
	carried := slices.Clone(batch)
	for i, msg := range batch {
		if i == 0 || msg.GetError() != nil {
			carried[i] = msg.Copy()
			carried[i].SetError(nil)
		}
	}
	carried[0].MetaSetMut(ticketKey, t)
	return carried
}

// ticketOf returns nil if the batch has no ticket.
func ticketOf(batch service.MessageBatch) *ticket {
	value, _ := batch[0].MetaGetMut(ticketKey)
	t, _ := value.(*ticket)
	return t
}

// collect waits for the write of a batch that has come through a lane.
func collect(ctx context.Context, batch service.MessageBatch) (failed map[int]error, err error) {
	t := ticketOf(batch)
	if t == nil || t.messages != len(batch) {
		return nil, errNoTicket
	}
	defer context.AfterFunc(ctx, t.lane.output.stop)()
	<-t.done
	return t.failed, t.err
}

// write stores a batch, and notes by index why any of its messages were left out.
func (t *ticket) write(batch service.MessageBatch) {
	defer close(t.done)
	defer t.leave()
	if !t.lane.output.connection.await() {
		t.err = write.ErrStopped
		return
	}
	t.failed, t.err = inPieces(batch, t.writePiece)
}

func (t *ticket) writePiece(piece service.MessageBatch, last bool) (failed map[int]error, err error) {
	o := t.lane.output
	c, first := t.join(o.translate(piece))
	if last {
		close(t.passed)
	}
	if first == 0 {
		c.write(o.life, t.lane, o.sink)
	}
	<-c.written
	failed = map[int]error{}
	for i, err := range c.failed {
		if i >= first && i < first+len(piece) {
			failed[i-first] = err
		}
	}
	return failed, c.err
}

// leave gives up the room of a batch that has been written.
func (t *ticket) leave() {
	l := t.lane
	l.update(func() { l.batches, l.bytes, l.messages = l.batches-1, l.bytes-t.bytes, l.messages-t.messages })
}

// join waits for the batch's turn, and puts it in the convoy that is gathering or else a new one. It returns
// the index of the batch's first message there, which is 0 for the batch that is to write the convoy.
func (t *ticket) join(load cargo) (c *convoy, first int) {
	<-t.previous
	l := t.lane
	l.mu.Lock()
	defer l.mu.Unlock()
	if c = l.tail; c == nil || c.departed || !l.scattered || c.batches == convoyBatches || c.bytes >= convoyBytes || c.messages >= convoyMessages {
		c = newConvoy(l.tail)
	}
	l.tail, c.batches, c.bytes = c, c.batches+1, c.bytes+t.bytes
	return c, c.add(load)
}
