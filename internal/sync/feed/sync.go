package feed

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/load"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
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

	throttle load.Throttle
	// reservations counts the tables that are reserved.
	reservations int
	// reloads is what Reloads returns next, and hasReloads spares it the lock.
	reloads    []*table
	hasReloads atomic.Bool
}

// Announce implements source.Feed.
func (s *tableSync) Announce(ctx context.Context, shape *change.Shape) (source.Handling, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables.get(shape.Table)
	resume, err := s.pauseNow(ctx, t)
	if err != nil {
		return source.Handling{}, err
	}
	defer resume()
	t.shape = shape
	// The swap may have landed, and the live stream must then not be opened in its place.
	if t.awaitsSwap() {
		if err := s.swap(ctx, t); err != nil && !fault.IsRefusal(err) {
			return source.Handling{}, err
		}
	}
	return s.open(ctx, t)
}

// open has the output make a paused table's target ready, and takes up any load that an earlier run has left.
func (s *tableSync) open(ctx context.Context, t *table) (source.Handling, error) {
	var opened Opened
	stream, seq, shape := t.stream, t.position.Next, t.shape
	err := s.unlocked(func() (err error) {
		opened, err = s.output.Open(ctx, stream, seq, shape)
		if err != nil {
			return err
		}
		return s.Identity.refuseDuplicate(ctx, shape.Table, opened.Namesakes)
	})
	if err == nil && t.hasLoad() && t.attempt == nil {
		err = s.takeUpLoad(ctx, t, opened)
	}
	if err != nil {
		return source.Handling{}, err
	}
	if t.hasLoad() {
		// The load that is under way mends these.
		if opened.Stale != "" || opened.Damage != "" {
			s.tables.freeze(t)
		}
		opened.Stale, opened.Damage = "", ""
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
	resume, err := s.pauseNow(ctx, t, old)
	if err != nil {
		return source.Handling{}, err
	}
	defer resume()
	if err := s.interruptLoad(ctx, old); err != nil {
		return source.Handling{}, err
	}
	if c.Truncated && !s.Numbered() {
		if t.position.Owed != "" {
			t.handle(tablestate.ReloadNeeded)
		}
		return s.handling(t), s.sendTruncate(ctx, t, c.New)
	}
	leaves := c.New == nil || c.Moved()
	hadHistory := old.position.History
	incomplete := old.hasLoad() || old.position.Frozen || old.position.Owed != ""
	// A replay skips the changes before a schema change, so it must know if they were never sent.
	if t.position.Frozen && !t.saved.Frozen {
		s.checkpoints.amend(t)
	}
	// The target remembers the schema changes of one generation, so no replay may start in an earlier one.
	// Nor may one start before a rename or a drop, whose table may be gone.
	if t.saved.Generation != t.checkpointed.Generation || t.saved.Frozen != t.checkpointed.Frozen || leaves {
		s.batcher.seal()
		err = s.checkpoints.awaitSaved(ctx)
	}
	if err == nil && leaves {
		err = s.leave(ctx, old, c)
	}
	if err != nil || c.New == nil {
		return source.Handling{Skip: true}, err
	}

	if c.Moved() && incomplete {
		s.tables.owe(t, tablestate.Interrupted)
		s.tables.freeze(t)
	}

	var opened Opened
	t.shape = c.New
	a := s.alteration(t, c)
	err = s.unlocked(func() (err error) {
		opened, err = s.output.Alter(ctx, a)
		return err
	})
	if err != nil {
		return source.Handling{}, err
	}
	return s.settle(t, opened, tablestate.Facts{Change: &c, History: historyAfter(a, opened, t, hadHistory)})
}

// leave has the output follow a drop or a rename in the target of the old name, whose rows are all history from now on.
func (s *tableSync) leave(ctx context.Context, old *table, c change.SchemaChange) error {
	a := s.alteration(old, c)
	old.handle(tablestate.Removed)
	err := s.unlocked(func() error { return s.output.Leave(ctx, a) })
	old.position.History = true
	old.position.Copies = ""
	s.tables.owe(old, "")
	old.position.Frozen, old.position.Unnumbered = false, false
	old.trouble = nil
	return err
}

// alteration gives a schema change the table's next number.
func (s *tableSync) alteration(t *table, c change.SchemaChange) change.Alteration {
	// Only a reload shows what processors make of a new column's value.
	if !s.Pack && s.Snapshot {
		c.Constants = nil
	}
	return change.Alteration{SchemaChange: c, Stream: t.stream, Seq: s.tables.number(&t.numbering), CanReload: s.Snapshot, Lost: t.position.History}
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
	if opened.Parked {
		// The target is opened again once it goes on. Until then it is taken to be the same, and to keep what it may.
		opened.ID, opened.Keeps = t.position.Target, opened.TakesOnce()
		if opened.ID == tablestate.NoTarget {
			opened.ID = ""
		}
	}
	facts.Stale, facts.Damage = opened.Stale, tablestate.Reason(opened.Damage)
	if opened.Damage != "" && s.beyondMending(t) {
		facts.Damage = ""
	}
	facts.Owed, facts.Frozen = t.position.Owed, t.position.Frozen
	if t.position.Frozen && !t.hasLoad() {
		facts.Owed = cmp.Or(facts.Owed, tablestate.Interrupted)
	}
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
	t.trouble = nil
	t.position.History = facts.History
	t.sent = max(t.sent, opened.Settled)
	t.watermark = max(t.watermark, opened.Settled)
	// If a reload is needed, the old target stays in the position until it begins, so that a crash cannot lose it.
	switch decision.Event {
	case tablestate.LeftOut:
		s.tables.dropLoad(t)
		s.tables.setTarget(t, tablestate.NoTarget)
	case tablestate.ReloadNeeded:
		s.tables.owe(t, decision.Reason)
		stale := opened.Stale != "" && !opened.TakesChanges
		if stale || decision.Reason.Missed() || opened.Damage != "" || !s.followsDuringReload(t) {
			s.tables.freeze(t)
		}
	case tablestate.Accepted:
		s.accept(t, cmp.Or(tablestate.Reason(opened.Damage), facts.Owed))
	}
	t.target.Handling = s.handling(t)
	return t.target.Handling, nil
}

// accept goes on with a target as it is. flaw is a reason for a reload that cannot be had, if there is one.
func (s *tableSync) accept(t *table, flaw tablestate.Reason) {
	s.tables.setTarget(t, t.target.ID)
	s.tables.recordCopies(t)
	switch {
	case t.hasLoad():
		t.handle(loadEvent(t))
	case t.target.Damage != "" || t.position.Frozen:
		s.cannotReload(t, flaw)
	case t.position.Owed != "":
		s.tables.owe(t, "")
	}
}

// cannotReload shows a table as parked, because it needs a reload that only a person may ask for.
func (s *tableSync) cannotReload(t *table, flaw tablestate.Reason) {
	t.trouble = &status.Trouble{Since: time.Now(), Mend: status.Reload}
	t.trouble.Reason = string(flaw) + ", and a reload would remove the rows that its source has lost"
	if !s.Snapshot {
		t.trouble.Reason, t.trouble.Mend = string(flaw)+", and it cannot be reloaded: set `snapshot: true`", ""
	} else if s.beyondMending(t) {
		t.trouble.Reason, t.trouble.Mend = string(flaw), ""
	}
	s.Log.Warn("A table lacks rows of its source", "table", t.name.Qualified(), "reason", t.trouble.Reason)
}

// followsDuringReload reports whether a table's old rows can be kept current beside a replacement. The rows of one that
// takes them once cannot, since the reader drops the changes that the load's snapshot has. Nor can those of a parked one,
// whose spooled changes a reload discards.
func (s *tableSync) followsDuringReload(t *table) bool {
	_, replaces := s.output.(Replacer)
	return replaces && !t.target.TakesOnce() && s.tables.copies(t) == nil && !s.spools(t)
}

// beyondMending reports whether the output has found damage to a table that no reload can mend.
func (s *tableSync) beyondMending(t *table) bool {
	watcher, watches := s.output.(Watcher)
	return watches && !watcher.Mendable(t.name)
}

// spools reports whether the output has parked a table.
func (s *tableSync) spools(t *table) bool {
	watcher, watches := s.output.(Watcher)
	return watches && watcher.Parked(t.name)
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

// Park implements source.Feed.
func (s *tableSync) Park(name change.Table, cause error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables.get(name)
	// An append table that has history is never reloaded, and what a run does not announce it cannot know of one.
	history := t.mayHoldHistory() || t.position.History && t.state == tablestate.Unannounced
	if !s.Snapshot || !s.Numbered() || history && !t.position.Frozen {
		return &fault.Refusal{Err: cause}
	}
	resume, err := s.pauseNow(s.reading, t)
	if err != nil {
		return err
	}
	defer resume()
	if t.state == tablestate.Skipped {
		return nil
	}
	if t.trouble == nil || t.trouble.Reason != cause.Error() {
		t.trouble = &status.Trouble{Reason: cause.Error(), Since: time.Now()}
		s.Log.Warn("A table cannot be read, so it is parked and the others go on", "table", name.Qualified(), "error", cause)
	}
	t.handle(tablestate.Unreadable)
	s.tables.owe(t, tablestate.WasParked)
	s.tables.freeze(t)
	return nil
}

// sendTruncate tells an output that is not ours to empty the table, with no row in flight on either side.
func (s *tableSync) sendTruncate(ctx context.Context, t *table, shape *change.Shape) error {
	if err := s.batcher.drain(ctx, t); err != nil {
		return err
	}
	n := &t.numbering
	if t.hasLoad() {
		n = &t.load
	}
	s.batcher.addRows(n, shape, row{op: change.Truncate, bytes: []byte("{}")})
	return s.batcher.drain(ctx, t)
}
