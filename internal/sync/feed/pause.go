package feed

import (
	"context"
	"slices"
)

// The output is called about a table only while that is paused: none of its rows is in flight, and no more are taken.
// The log's goroutine pauses a table wherever it stands. Any other waits for the end of a transaction:
//
//  1. It reserves the table against others like it.
//  2. It has the log's goroutine wait before its next transaction, for just as long as it takes to seal the open batch.
//     Without that the log could wait for the table, the table for a batch, and the batch for the log.
//  3. The log then goes on until it comes to a change of that table.

// admit waits until a logged change of a table can be taken, and counts it as part of a transaction.
func (b *batcher) admit(ctx context.Context, t *table) error {
	ready := func() bool { return b.window.hasRoom() && !t.paused && (b.inTransaction || b.pausing == 0) }
	if !ready() || b.stopped != nil {
		b.sealIfWhole()
		if err := b.await(ctx, ready); err != nil {
			return err
		}
	}
	b.inTransaction = true
	return nil
}

// hurry has the output commit the rows of a run's stream so far without waiting for more.
func hurry(run *Run) { run.Stream.Await(run.Seq + run.Count) }

// hurryAll hurries every row that is in flight, as far as whole transactions allow.
func (b *batcher) hurryAll() {
	for _, batch := range b.window.batches {
		if batch == b.open && b.inTransaction {
			batch.due = true
			continue
		}
		for _, run := range batch.Runs {
			hurry(run)
		}
	}
	b.sealIfWhole()
}

// drain waits until none of the tables' rows is in flight.
func (b *batcher) drain(ctx context.Context, tables ...*table) error {
	idle := func() bool { return !slices.ContainsFunc(tables, func(t *table) bool { return t.inFlight > 0 }) }
	if idle() {
		return b.stopped
	}
	inOpen := false
	for _, batch := range b.window.batches {
		for _, run := range batch.Runs {
			if slices.Contains(tables, run.table) {
				hurry(run)
				inOpen = inOpen || batch == b.open
			}
		}
	}
	if inOpen {
		b.seal()
	}
	return b.await(ctx, idle)
}

// pauseNow pauses tables for the log's goroutine.
func (s *tableSync) pauseNow(ctx context.Context, tables ...*table) (resume func(), err error) {
	free := func() bool { return !slices.ContainsFunc(tables, func(t *table) bool { return t.paused }) }
	if err := s.await(ctx, free); err != nil {
		return nil, err
	}
	return s.pauseFree(ctx, tables...)
}

func (s *tableSync) pauseFree(ctx context.Context, tables ...*table) (resume func(), err error) {
	set := func(paused bool) {
		for _, t := range tables {
			t.paused = paused
		}
		s.mu.Broadcast()
	}
	set(true)
	if err := s.batcher.drain(ctx, tables...); err != nil {
		set(false)
		return nil, err
	}
	return func() { set(false) }, nil
}

// betweenTransactions does work on a table that it has paused at a transaction's end. Any goroutine may call it.
func (s *tableSync) betweenTransactions(ctx context.Context, t *table, work func() error) error {
	if err := s.await(ctx, func() bool { return !t.reserved }); err != nil {
		return err
	}
	t.reserved = true
	s.reservations++
	defer func() {
		t.reserved = false
		s.reservations--
		s.mu.Broadcast()
	}()

	s.batcher.pausing++
	err := s.await(ctx, func() bool { return !s.batcher.inTransaction && !t.paused })
	s.batcher.pausing--
	if err != nil {
		return err
	}
	s.batcher.seal()
	resume, err := s.pauseFree(ctx, t)
	if err != nil {
		return err
	}
	defer resume()
	return work()
}
