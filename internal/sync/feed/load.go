package feed

import (
	"context"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/load"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/tablestate"
)

// BeginLoad implements source.Feed.
func (s *tableSync) BeginLoad(ctx context.Context, l source.Load) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables.get(l.Shape.Table)
	return s.betweenTransactions(ctx, t, func() error {
		switch {
		case !t.state.HasTarget(), l.Resume && t.position.Owed != "":
			// The log's goroutine has overtaken the caller, whose windows will all be stale.
			return nil
		case l.Resume && t.target.TakesOnce():
			return fault.Refuse("resume the load of %s: it would double rows of an append table", t.name.Qualified())
		case l.Resume:
			s.resumeLoad(t)
		default:
			// The caller may give up while the run goes on, which must not leave a commit in doubt.
			if err := s.beginAfresh(s.reading, t, l); err != nil {
				return err
			}
		}
		t.handle(loadEvent(t))
		earlier := t.load.position.Loaded
		t.attempt = &attempt{began: time.Now(), earlier: earlier, estimate: earlier + l.Rows}
		t.latest, t.trouble = t.attempt, nil
		s.reporter.beganLoad(t, l.Resume)
		return nil
	})
}

func loadEvent(t *table) tablestate.Event {
	if t.load.position.Replacement != "" {
		return tablestate.ReloadBegan
	}
	return tablestate.LoadBegan
}

func (s *tableSync) resumeLoad(t *table) {
	t.endAttempt()
	if !t.hasLoad() {
		t.position.Unnumbered = true
		s.tables.freeze(t)
	}
	s.tables.renumber(t, t.load.position)
}

// beginAfresh gives a table a new load, into a replacement if the output makes one.
func (s *tableSync) beginAfresh(ctx context.Context, t *table, l source.Load) error {
	at := &t.position
	sentBefore := at.Generation != s.tables.root || at.Next > 0 || at.Unnumbered
	at.Synced = at.Synced || at.Next > 0 && !at.Unnumbered
	// The load has the table's present shape, so no schema change that the target has will be read again.
	if !l.Unbroken || at.Next < t.target.Settled {
		at.Next = max(at.Next, t.target.Settled)
		at.Unnumbered = true
	}
	if at.Unnumbered || !s.followsDuringReload(t) {
		s.tables.freeze(t)
	}
	// If the output fails, an earlier load may be gone all the same.
	s.tables.owe(t, tablestate.Interrupted)

	next := position{Generation: s.tables.newGeneration(), Loading: true}
	var err error
	if s.Numbered() {
		next.Replacement, err = s.makeRoom(ctx, t, next, l.TakenOver)
	}
	if err != nil {
		return err
	}
	if next.Replacement == "" {
		s.tables.freeze(t)
	}
	s.tables.seek(&t.load, next)
	s.tables.touch(&t.load)
	s.tables.touch(&t.numbering)
	at.Owed, at.History, at.Target = "", false, t.target.ID
	t.target.Damage = ""
	t.handle(loadEvent(t))
	s.tables.recordCopies(t)
	if !s.Numbered() && sentBefore {
		return s.sendTruncate(ctx, t, t.shape)
	}
	return nil
}

// makeRoom has our own output begin a replacement, whose name it returns, or else remove the table's rows.
func (s *tableSync) makeRoom(ctx context.Context, t *table, at position, takenOver bool) (replacement string, err error) {
	stream := &change.Stream{Pipeline: s.Pipeline, Name: t.stream.Name, Generation: at.Generation, Epoch: t.stream.Epoch}
	shape, past := t.shape, Past{Synced: t.position.Synced, Lost: t.position.History, TakenOver: takenOver}
	made := false
	err = s.unlocked(func() (err error) {
		switch output := s.output.(type) {
		case Replacer:
			stream.Replacement = at.Generation
			made, err = output.BeginReplacement(ctx, stream, shape, past)
			return err
		case Group:
			return output.ClearAll(ctx, stream, shape, past)
		}
		return s.output.Clear(ctx, stream, shape)
	})
	if !made {
		return "", err
	}
	return stream.Replacement, err
}

// takeUpLoad keeps the load of an earlier run if that can go on, and otherwise has another owed.
func (s *tableSync) takeUpLoad(ctx context.Context, t *table, opened Opened) error {
	resumable := !opened.TakesOnce() || t.awaitsSwap()
	if resumable && t.load.position.Replacement != "" {
		replacer, replaces := s.output.(Replacer)
		stream, shape := t.load.stream, t.shape
		resumable = false
		err := s.unlocked(func() (err error) {
			if replaces {
				resumable, err = replacer.ResumeReplacement(ctx, stream, shape)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if !resumable {
		s.tables.owe(t, tablestate.Interrupted)
	}
	return nil
}

// interruptLoad readies a paused table's load for a schema change. One that has ended is swapped in first. An upsert table
// that is loaded in place follows the change and goes on. Any other load is given up, and another owed.
func (s *tableSync) interruptLoad(ctx context.Context, t *table) error {
	t.windows.CloseAll()
	if t.awaitsSwap() {
		s.batcher.seal()
		err := s.checkpoints.awaitSaved(ctx)
		if err == nil {
			err = s.swap(ctx, t)
		}
		if err != nil && !fault.IsRefusal(err) {
			return err
		}
	}
	if t.hasLoad() && (t.load.position.Replacement != "" || t.target.TakesOnce()) {
		s.tables.owe(t, tablestate.Interrupted)
	}
	return nil
}

// EndLoad implements source.Feed.
func (s *tableSync) EndLoad(name change.Table) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables.get(name)
	// The reader records the end whatever happens here, so the wait outlasts its run. Whoever has the table soon gives it up.
	if s.await(context.WithoutCancel(s.reading), func() bool { return !t.paused }) != nil || t.attempt == nil {
		return
	}
	a := t.attempt
	err := a.release(func(c change.Change) error {
		if err := s.batcher.admit(s.reading, t); err != nil || t.attempt != a {
			return err
		}
		s.batcher.addChange(&t.load, c)
		return nil
	})
	if err != nil {
		// The load stays unfinished, so the next run begins it again, whatever the reader saves.
		s.interrupt(err)
	}
	if err != nil || t.attempt != a {
		return
	}
	s.Log.Info("Read all the rows of a table", "table", name.Qualified(), "rows", a.read, "rows_per_second", a.rate(a.read))
	t.load.stream.Await(t.load.sent)
	s.batcher.sealIfWhole()
	if t.load.position.Replacement == "" {
		s.tables.promote(t)
		return
	}
	// The old rows stay as they are from here, so that the swap never takes the table back in time.
	s.tables.freeze(t)
	t.endAttempt()
	t.load.position.Loading = false
	s.tables.touch(&t.load)
}

// OpenWindow implements source.Feed.
func (s *tableSync) OpenWindow(name change.Table) source.Window {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables.get(name)
	w := &loadWindow{tableSync: s, table: t, attempt: t.attempt, keys: t.windows.Open(t.target.Key)}
	if t.attempt == nil {
		w.keys.Close()
	}
	return w
}

// loadWindow implements source.Window.
type loadWindow struct {
	*tableSync
	table   *table
	attempt *attempt
	keys    *load.Window
}

func (w *loadWindow) Emit(ctx context.Context, shape *change.Shape, block typed.Block, rows int) error {
	if err := w.throttle.Wait(ctx, rows, w.SnapshotRate); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.admit(ctx); err != nil {
		return err
	}
	if w.keys.Stale() {
		return source.ErrStaleWindow
	}
	block, overtaken := w.keys.Filter(shape, block)
	w.attempt.stored += int64(overtaken)
	w.attempt.read += int64(rows)
	w.table.load.position.Loaded += int64(rows)
	w.batcher.addLoaded(w.table, shape, block, rows-overtaken)
	return nil
}

func (w *loadWindow) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.keys.Close()
}

// admit waits until loaded rows of the table can be taken.
func (w *loadWindow) admit(ctx context.Context) error {
	ready := func() bool { return w.batcher.window.hasLoadRoom() && !w.table.paused }
	if ready() {
		return w.stopped
	}
	w.batcher.sealIfWhole()
	return w.await(ctx, ready)
}
