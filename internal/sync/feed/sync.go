package feed

import (
	"context"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/tablestate"
)

// tableSync drives the state machine of package tablestate. For each of the reader's calls about a table it waits
// for the table's rows in flight, calls the output, and applies the event that results.
type tableSync struct {
	*shared
	tables      *tables
	batcher     *batcher
	checkpoints *checkpoints
	reporter    *reporter
}

// Announce implements source.Feed.
func (s *tableSync) Announce(ctx context.Context, shape *change.Shape) (source.Handling, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables.get(shape.Table)
	if err := s.batcher.drain(ctx, t); err != nil {
		return source.Handling{}, err
	}
	var opened Opened
	stream, seq := t.stream, t.position.Next
	err := s.unlocked(func() (err error) {
		opened, err = s.output.Open(ctx, stream, seq, shape)
		if err != nil {
			return err
		}
		return s.Identity.refuseDuplicate(ctx, shape.Table, opened.Namesakes)
	})
	if err != nil {
		return source.Handling{}, err
	}
	return s.settle(t, opened, tablestate.Facts{History: t.position.History})
}

// Alter implements source.Feed.
func (s *tableSync) Alter(ctx context.Context, c change.SchemaChange) (source.Handling, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables.get(c.Table())
	old := t
	if c.Moved() {
		old = s.tables.get(c.Old.Table)
	}
	if c.Truncated && !s.Numbered() {
		return s.handling(t), s.sendTruncate(ctx, t, c.New)
	}
	leaves := c.New == nil || c.Moved()
	hadHistory := old.position.History
	err := s.batcher.drain(ctx, t, old)
	// The target remembers the schema changes of one generation, so no replay may start in an earlier one.
	// Nor may one start before a rename or a drop, whose table may be gone.
	if err == nil && (t.saved.Generation != t.checkpointed.Generation || leaves) {
		err = s.checkpoints.awaitSaved(ctx)
	}
	if err == nil && leaves {
		err = s.leave(ctx, old, c)
	}
	if err != nil || c.New == nil {
		return source.Handling{Skip: true}, err
	}

	var opened Opened
	a := s.alteration(t, c)
	err = s.unlocked(func() (err error) {
		opened, err = s.output.Alter(ctx, a)
		return err
	})
	if err != nil {
		return source.Handling{}, err
	}
	return s.settle(t, opened, tablestate.Facts{Change: &c, Stale: opened.Stale, History: historyAfter(a, opened, t, hadHistory)})
}

// leave has the output follow a drop or a rename in the target of the old name, whose rows are all history from now on.
func (s *tableSync) leave(ctx context.Context, old *table, c change.SchemaChange) error {
	a := s.alteration(old, c)
	old.handle(tablestate.Removed)
	err := s.unlocked(func() error { return s.output.Leave(ctx, a) })
	old.position.History = true
	old.position.Copies = ""
	return err
}

// alteration gives a schema change the table's next number.
func (s *tableSync) alteration(t *table, c change.SchemaChange) change.Alteration {
	return change.Alteration{SchemaChange: c, Stream: t.stream, Seq: s.tables.number(t), CanReload: s.Snapshot}
}

// historyAfter returns position.History after a schema change. hadHistory is what it was before, under the old name.
func historyAfter(a change.Alteration, opened Opened, t *table, hadHistory bool) bool {
	reloads := opened.Stale != "" && a.CanReload
	switch {
	case a.Truncated, a.Moved() && !reloads:
		return true
	case opened.Once && !opened.Append && (a.Rewritten || hadHistory && a.Old != nil):
		// The reader asks for a reload when an upsert table is to lose rows, which the append table beside it keeps.
		return true
	case a.Old == nil && !opened.Keeps && !opened.Once:
		// The table was created, and its target keeps nothing of an earlier one of that name.
		return false
	}
	return t.position.History
}

// settle completes the facts about a table whose target the output has just described, and acts on the decision.
func (s *tableSync) settle(t *table, opened Opened, facts tablestate.Facts) (source.Handling, error) {
	facts.State = t.state
	facts.CanLoad = s.Snapshot
	facts.Skip, facts.Append, facts.Keeps = opened.Skip, opened.Append, opened.Keeps
	facts.Target, facts.SavedTarget = opened.ID, t.position.Target
	facts.SeveralOutputs, facts.CopyLost = s.tables.copies(t) != nil, s.tables.lostCopy(t)
	decision, err := tablestate.Decide(facts)
	if err != nil {
		return source.Handling{}, fault.Refuse("%s: %w", t.name.Qualified(), err)
	}
	s.reporter.decided(t, decision)
	t.handle(decision.Event)
	t.target = opened
	t.position.History = facts.History
	t.sent = max(t.sent, opened.Settled)
	t.watermark = max(t.watermark, opened.Settled)
	// If a reload is needed, the old target stays in the position until it begins, so that a crash cannot lose it.
	switch decision.Event {
	case tablestate.LeftOut:
		s.tables.setTarget(t, tablestate.NoTarget)
	case tablestate.Accepted:
		s.tables.setTarget(t, opened.ID)
		s.tables.recordCopies(t)
	}
	t.target.Handling = s.handling(t)
	return t.target.Handling, nil
}

// handling is what the reader is told of a table: what the output has said, whether a reload is awaited, and what
// the pipeline needs of updates' old rows.
//
// Rows go singly where a processor may look at them. A filter can then pass a row and drop its update, and a
// mapping can derive the key from any column. Either way only the old row, sent through the same processors,
// can say which stored row has to go.
func (s *tableSync) handling(t *table) source.Handling {
	h := t.target.Handling
	h.Reload = t.state == tablestate.AwaitingReload
	h.WholeRows = !s.Pack
	if s.Numbered() {
		h.Audit, h.KeepsOldRows = s.Audit.Enabled, s.Audit.OldRows
		h.OldRows = s.Audit.OldRows || !s.Pack && !h.Append
	}
	return h
}

// Drain implements source.Feed.
func (s *tableSync) Drain(ctx context.Context, name change.Table) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.batcher.drain(ctx, s.tables.get(name))
}

// BeginLoad implements source.Feed.
func (s *tableSync) BeginLoad(ctx context.Context, l source.Load) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables.get(l.Shape.Table)
	if t.state == tablestate.Skipped {
		return nil
	}
	if l.Resume && t.target.TakesOnce() {
		return fault.Refuse("resume the load of %s: it would double rows of an append table", t.name.Qualified())
	}
	err := s.batcher.drain(ctx, t)
	if err != nil {
		return err
	}
	sentBefore := t.position.Generation != s.tables.root || t.position.Next > 0
	t.position.Synced = t.position.Synced || t.position.Next > 0 && !t.position.Loading
	s.tables.renumber(t)
	switch {
	case l.Resume:
	case s.Numbered():
		err = s.clear(ctx, t, l.Shape)
	case sentBefore:
		err = s.sendTruncate(ctx, t, l.Shape)
	}
	if err != nil {
		return err
	}
	t.handle(tablestate.LoadBegan)
	t.load = &load{Load: l, began: time.Now()}
	t.position.Loading = true
	t.position.Target = t.target.ID
	t.position.History = false
	s.tables.recordCopies(t)
	s.tables.touch(t)
	s.reporter.beganLoad(t)
	return nil
}

// EndLoad implements source.Feed.
func (s *tableSync) EndLoad(name change.Table) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables.get(name)
	if t.load == nil {
		return
	}
	s.Log.Info("Read all the rows of a table", "table", name.Qualified(), "rows", t.load.rows, "rows_per_second", t.load.rate())
	t.handle(tablestate.LoadEnded)
	t.load = nil
	t.position.Loading = false
	s.tables.touch(t)
	s.batcher.hurry(t)
}

// clear has our own output remove a table's rows ahead of a load.
func (s *tableSync) clear(ctx context.Context, t *table, shape *change.Shape) error {
	stream := t.stream
	past := Past{Synced: t.position.Synced, Lost: t.position.History}
	return s.unlocked(func() error {
		if group, ok := s.output.(Group); ok {
			return group.ClearAll(ctx, stream, shape, past)
		}
		return s.output.Clear(ctx, stream, shape)
	})
}

// sendTruncate tells an output that is not ours to empty the table, with no row in flight on either side.
func (s *tableSync) sendTruncate(ctx context.Context, t *table, shape *change.Shape) error {
	if err := s.batcher.drain(ctx, t); err != nil {
		return err
	}
	s.batcher.addRows(t, shape, row{op: change.Truncate, bytes: []byte("{}")})
	return s.batcher.drain(ctx, t)
}
