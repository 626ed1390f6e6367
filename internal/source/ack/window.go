// Package ack tracks batches from the moment they are read until the pipeline has acknowledged them. The database
// feed and the Kafka consumer both use it.
//
// A Window says how far a source may record its progress. A Queue holds the batches that wait to be sent, for the
// first time or again. Neither locks: their owner guards them with a Monitor.
package ack

import "slices"

// Status is what a Window and a Queue record about a batch. A source embeds it in its own batch type.
type Status struct {
	acked bool
	// failures counts the times that the pipeline has sent the batch back.
	failures int
}

func (s *Status) status() *Status { return s }

// Batch is a pointer to a type that embeds Status.
type Batch interface {
	comparable
	status() *Status
}

// Window is batches in the order of reading, from the oldest that has not been retired. The zero value is empty.
//
// Acknowledgements come in any order, but a batch is retired only once it and all before it are acknowledged.
// So a position that is taken from a retired batch never passes a row that is not stored.
type Window[B Batch] []B

// Ack records that the pipeline has acknowledged a batch.
func (Window[B]) Ack(b B) { b.status().acked = true }

// Acked returns the unbroken run of acknowledged batches that starts at the oldest. It is valid until Retire.
func (w Window[B]) Acked() []B {
	end := slices.IndexFunc(w, func(b B) bool { return !b.status().acked })
	if end < 0 {
		return w
	}
	return w[:end]
}

// Retire offers each batch of Acked to accept, oldest first, and removes it. It stops at one that accept declines.
func (w *Window[B]) Retire(accept func(B) bool) {
	for len(*w) > 0 && (*w)[0].status().acked && accept((*w)[0]) {
		*w = slices.Delete(*w, 0, 1)
	}
}

// MaySend reports whether one of the window's batches may go out. One that has failed waits until it is the oldest,
// since the output may have failed it for lack of an earlier one.
func (w Window[B]) MaySend(b B) bool { return b.status().failures == 0 || b == w[0] }
