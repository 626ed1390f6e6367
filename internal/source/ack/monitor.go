package ack

import (
	"context"
	"sync"
)

// Monitor is a mutex whose holder can wait for a condition or the end of a context. The zero value is ready for use.
type Monitor struct {
	sync.Mutex
	changed sync.Cond
}

// Broadcast has every waiter test its condition again. The caller holds the lock.
func (m *Monitor) Broadcast() { m.changed.Broadcast() }

// Wake is Broadcast for a caller that does not hold the lock.
func (m *Monitor) Wake() {
	m.Lock()
	defer m.Unlock()
	m.Broadcast()
}

// Await returns nil once done is true, or the cause if ctx ends first. The caller holds the lock, which is released
// during the wait.
func (m *Monitor) Await(ctx context.Context, done func() bool) error {
	if m.changed.L == nil {
		m.changed.L = m
	}
	defer context.AfterFunc(ctx, m.Wake)()
	for !done() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		m.changed.Wait()
	}
	return nil
}
