package ack

import (
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// Queue holds the batches that wait to be sent. Its methods are called with the Monitor locked.
type Queue[B Batch] struct {
	// Monitor is told when a batch joins the queue, and when it is no longer crowded.
	Monitor *Monitor
	// MaySend reports whether a batch may go out now. It includes Window.MaySend.
	MaySend func(B) bool

	waiting []B
}

// Push adds a batch that has yet to be sent.
func (q *Queue[B]) Push(b B) {
	q.waiting = append(q.waiting, b)
	q.Monitor.Broadcast()
}

// Ready reports whether any batch may go out.
func (q *Queue[B]) Ready() bool { return slices.ContainsFunc(q.waiting, q.MaySend) }

// crowd is enough batches to fill one of the output's. A reader that ran further ahead would only take up memory.
const crowd = 16

// Crowded reports whether the reader should wait for batches to be taken.
func (q *Queue[B]) Crowded() bool { return len(q.waiting) >= crowd }

// Take removes the first batch that may go out. The queue must be Ready.
func (q *Queue[B]) Take() B {
	i := slices.IndexFunc(q.waiting, q.MaySend)
	b := q.waiting[i]
	q.waiting = slices.Delete(q.waiting, i, i+1)
	if len(q.waiting) == crowd-1 {
		q.Monitor.Broadcast()
	}
	return b
}

// Discard removes the batches that will never be sent.
func (q *Queue[B]) Discard(unwanted func(B) bool) {
	crowded := q.Crowded()
	q.waiting = slices.DeleteFunc(q.waiting, unwanted)
	if crowded && !q.Crowded() {
		q.Monitor.Broadcast()
	}
}

// Resend puts a batch that has failed at the front of the queue after a pause, and returns the pause.
// It grows with each failure of that batch.
func (q *Queue[B]) Resend(b B) time.Duration {
	pause := fault.Reconnect.After(b.status().failures)
	b.status().failures++
	time.AfterFunc(pause, func() {
		q.Monitor.Lock()
		defer q.Monitor.Unlock()
		q.waiting = slices.Insert(q.waiting, 0, b)
		q.Monitor.Broadcast()
	})
	return pause
}
