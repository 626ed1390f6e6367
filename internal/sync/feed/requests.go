package feed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/load"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/tablestate"
)

var _ status.Part = (*Feed)(nil)

// errRestarted has a request tried again.
var errRestarted = errors.New("the table is not being read at the moment")

// Report implements status.Part.
func (f *Feed) Report(r *status.Report) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if lag, known := f.reporter.lag(); known {
		r.Lag = &lag
	}
	for name, t := range f.tables.all {
		if t.shown != tablestate.Unannounced && t.shown != tablestate.Skipped {
			r.Sources = append(r.Sources, status.Source{
				Database: name.Database, Name: name.Name, State: f.statusOf(t), Load: t.progress(), Trouble: t.trouble,
			})
		}
	}
}

func (s *tableSync) statusOf(t *table) status.State {
	unloaded := s.tables.unloaded(t)
	switch {
	case t.trouble != nil:
		return status.Parked
	case t.shown == tablestate.Reloading, t.shown == tablestate.AwaitingReload && !unloaded:
		return status.Reloading
	case t.shown == tablestate.Loading, unloaded, t.progress() != nil:
		return status.Loading
	}
	return status.Following
}

// Handle implements status.Part.
func (f *Feed) Handle(ctx context.Context, r status.Request) error {
	for _, name := range r.Sources {
		var err error
		switch r.Kind {
		case status.Reload:
			err = f.serve(ctx, name, func(ctx context.Context, t *table) error { return f.reloadOnRequest(ctx, t, r.ID) })
		case status.Drop:
			err = f.serve(ctx, name, func(ctx context.Context, t *table) error { return f.followDrop(ctx, t, r.ID) })
		case status.Repair:
			err = f.serve(ctx, name, func(ctx context.Context, t *table) error { return f.repair(ctx, t, r.Keys) })
		case status.Skip:
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name.Qualified(), err)
		}
	}
	return nil
}

// serve does work on a table within the reader's current run. It takes the lock.
func (s *tableSync) serve(ctx context.Context, name change.Table, work func(context.Context, *table) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables.all[name]
	switch announced := t != nil && t.state != tablestate.Unannounced; {
	case s.reading == nil || s.reading.Err() != nil || !announced && !s.reporter.readsLog():
		return errRestarted
	case !announced || t.state == tablestate.Skipped:
		return fault.Refuse("the pipeline does not read it")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.reading, func() { cancel(errRestarted) })()
	err := work(ctx, t)
	if s.stopped != nil {
		// Why the feed has stopped is no answer to the request, which the next process takes up.
		return errRestarted
	}
	return err
}

// takeRequest does work on a paused table, unless an earlier run has, and returns once what the table then owes is durable.
func (s *tableSync) takeRequest(ctx context.Context, t *table, id uint64, work func() error) error {
	err := s.betweenTransactions(ctx, t, func() error {
		switch {
		case id <= t.position.Request:
			return nil
		case t.state == tablestate.Unannounced || t.state == tablestate.Skipped:
			return errRestarted
		}
		if err := work(); err != nil {
			return err
		}
		t.position.Request = id
		return nil
	})
	if err != nil {
		return err
	}
	s.checkpoints.amend(t)
	return s.checkpoints.awaitSaved(ctx)
}

func (s *tableSync) reloadOnRequest(ctx context.Context, t *table, id uint64) error {
	return s.takeRequest(ctx, t, id, func() error {
		if !s.Snapshot {
			return fault.Refuse("`snapshot: false` forbids a reload")
		}
		if t.state == tablestate.Parked {
			return fault.Refuse("it cannot be read, and is reloaded by itself once it can: %s", t.trouble.Reason)
		}
		if watcher, watches := s.output.(Watcher); watches && !watcher.Separable(t.name) {
			return fault.Refuse("its target also holds other rows, and no column tells them apart: `table drop` has all its sources loaded afresh")
		}
		if t.mayHoldHistory() && t.trouble == nil && !t.position.Frozen {
			if err := s.reopen(ctx, t); err != nil {
				return err
			}
			if t.target.Keeps {
				return fault.Refuse("its target holds rows that the source has lost, which a reload would remove: `table drop` starts it afresh")
			}
		}
		if t.trouble != nil || !s.followsDuringReload(t) {
			s.tables.freeze(t)
		}
		s.askForReload(t, tablestate.Requested)
		return nil
	})
}

// followDrop makes a table's target anew and has it loaded. The load does not rest on the target's ID, which is not
// known of one that has been parked.
func (s *tableSync) followDrop(ctx context.Context, t *table, id uint64) error {
	return s.takeRequest(ctx, t, id, func() error {
		// Other outputs may still have the table's history.
		if s.tables.copies(t) == nil {
			t.position.History, t.checkpointed.History = false, false
		}
		if t.state == tablestate.Parked {
			return nil
		}
		if s.Snapshot {
			s.tables.freeze(t)
			s.askForReload(t, tablestate.TargetReplaced)
		}
		return s.reopen(ctx, t)
	})
}

// followTarget opens a table's target, and makes it anew if it was dropped. Nothing need be saved, since
// any later run sees that it is another table.
func (s *tableSync) followTarget(ctx context.Context, t *table) error {
	return s.betweenTransactions(ctx, t, func() error {
		if !t.state.HasTarget() {
			return nil
		}
		return s.reopen(ctx, t)
	})
}

// reopen opens a paused table's target again, and passes on to the reader what has changed.
func (s *tableSync) reopen(ctx context.Context, t *table) error {
	before := t.target.Handling
	now, err := s.open(ctx, t)
	switch {
	case err != nil:
		return err
	case now.Skip != before.Skip || now.TakesOnce() != before.TakesOnce() || !slices.Equal(now.Key, before.Key):
		s.interrupt(fmt.Errorf("the target of %s has been replaced", t.name.Qualified()))
	case now.Reload:
		s.queueReload(t)
	}
	return nil
}

// askForReload has the reader load a table afresh, for a reason that is not in the log.
func (s *tableSync) askForReload(t *table, reason tablestate.Reason) {
	s.reporter.decided(t, tablestate.Decision{Event: tablestate.ReloadNeeded, Reason: reason})
	t.handle(tablestate.ReloadNeeded)
	t.trouble = nil
	s.tables.owe(t, reason)
	s.queueReload(t)
}

func (s *tableSync) queueReload(t *table) {
	if !slices.Contains(s.reloads, t) {
		s.reloads = append(s.reloads, t)
		s.hasReloads.Store(true)
	}
}

// Reloads implements source.Feed.
func (s *tableSync) Reloads() []change.Table {
	if !s.hasReloads.Load() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.takeReloads()
}

func (s *tableSync) takeReloads() (names []change.Table) {
	for _, t := range s.reloads {
		if t.state == tablestate.AwaitingReload {
			names = append(names, t.name)
		}
	}
	s.reloads = nil
	s.hasReloads.Store(false)
	return names
}

// passPeriod is how often a repair looks whether the log has passed its snapshot.
const passPeriod = 100 * time.Millisecond

// repair makes the rows with the given keys what they are in the source. It is a small load through a window, but its rows
// wait until the log has passed their snapshot. A key that the log has changed by then is left to the log, and any other
// is as it was in the snapshot. So a repair overwrites nothing newer, and shows nothing that the log has yet to bring.
func (s *tableSync) repair(ctx context.Context, t *table, keys [][]byte) error {
	rereader, rereads := s.Reader.(source.Rereader)
	switch {
	case !rereads || !s.Numbered():
		return fault.Refuse("this pipeline cannot repair rows: use `table reload`")
	case t.state != tablestate.Following || t.position.Frozen:
		return fault.Refuse("it is %s: verify it again when it is following", s.statusOf(t))
	case t.target.TakesOnce() || !sameColumns(t.target.Key, t.shape.Key):
		return fault.Refuse("its rows are not upserted by the source's key: use `table reload`")
	}
	shape := t.shape
	window := t.windows.Open(t.target.Key)
	defer window.Close()
	var rows []change.Change
	var passed func([]byte) (bool, error)
	err := s.unlocked(func() (err error) {
		passed, err = rereader.Reread(ctx, shape, keys, func(row []byte) error {
			rows = append(rows, change.Change{Shape: shape, Op: change.Insert, Row: slices.Clone(row)})
			return nil
		})
		return err
	})
	if err != nil {
		return err
	}
	gone := deletesOfMissing(shape, keys, rows)
	if len(gone) > 0 && !s.Pack {
		return fault.Refuse("it has rows that its source lacks, and processors could not be shown those to delete them: use `table reload`")
	}
	if err := s.awaitPassed(ctx, passed); err != nil {
		return err
	}
	return s.betweenTransactions(ctx, t, func() error {
		if window.Stale() {
			return source.ErrStaleWindow
		}
		return s.storeRepair(ctx, t, slices.DeleteFunc(slices.Concat(gone, rows), window.Changed))
	})
}

// deletesOfMissing returns a delete for each of the keys that none of the rows has.
func deletesOfMissing(shape *change.Shape, keys [][]byte, rows []change.Change) (deletes []change.Change) {
	var windows load.Windows
	found := windows.Open(shape.Key)
	for _, row := range rows {
		windows.Note(row)
	}
	for _, key := range keys {
		if c := (change.Change{Shape: shape, Op: change.Delete, Row: key}); !found.Changed(c) {
			deletes = append(deletes, c)
		}
	}
	return deletes
}

func sameColumns(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// awaitPassed waits until the reader has made a checkpoint that passed accepts.
func (s *tableSync) awaitPassed(ctx context.Context, passed func(state []byte) (bool, error)) error {
	for done := false; !done; {
		latest := s.checkpoints.latest.State
		err := s.unlocked(func() error {
			if latest == nil {
				return errRestarted
			}
			state, err := latest()
			if err == nil {
				done, err = passed(state)
			}
			if err != nil || done {
				return err
			}
			return fault.Sleep(ctx, passPeriod)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// storeRepair sends changes of a paused table in one batch. They have a stream of their own, since no replay brings them.
func (s *tableSync) storeRepair(ctx context.Context, t *table, changes []change.Change) error {
	stream := &change.Stream{Pipeline: s.Pipeline, Name: t.stream.Name + "#repair", Generation: s.tables.newGeneration(), Epoch: t.stream.Epoch}
	// It is marked dirty so that no checkpoint records it.
	n := &numbering{table: t, stream: stream, dirty: true}
	// The log may be within a transaction of other tables by now, so the changes go in a batch of their own.
	aside := &batcher{shared: s.shared, tables: s.tables, window: s.batcher.window, inTransaction: true, aside: true}
	for _, c := range changes {
		aside.addChange(n, c)
	}
	aside.seal()
	return s.batcher.drain(ctx, t)
}
