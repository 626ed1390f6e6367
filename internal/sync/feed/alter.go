package feed

import (
	"context"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

// Alter implements source.Feed.
func (f *Feed) Alter(ctx context.Context, c change.SchemaChange) (source.Handling, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.table(c.Table())
	old := t
	if c.Moved() {
		old = f.table(c.Old.Table)
	}
	if c.Truncated && !f.Numbered() {
		return t.target.Handling, f.sendTruncate(ctx, t, c.New)
	}
	leaves := c.New == nil || c.Moved()
	lost := old.position.History
	err := f.drain(ctx, t, old)
	// The target remembers the schema changes of one generation, so no replay may start in an earlier one.
	// Nor may one start before a rename or a drop, whose table may be gone.
	if err == nil && (t.saved.Generation != t.marked.Generation || leaves) {
		err = f.awaitSaved(ctx)
	}
	if err == nil && leaves {
		a := f.alteration(old, c)
		old.announced = false
		f.unlocked(func() { err = f.output.Leave(ctx, a) })
		old.position.History, old.position.Copies, old.target.Reload = true, "", false
	}
	if err != nil || c.New == nil {
		return source.Handling{Skip: true}, err
	}

	var opened Opened
	a := f.alteration(t, c)
	if f.unlocked(func() { opened, err = f.output.Alter(ctx, a) }); err != nil {
		return source.Handling{}, err
	}
	if opened.Reload && !f.Snapshot {
		if !c.Moved() {
			return source.Handling{}, fault.Refuse("%s: %w", t.name.Qualified(), ErrNoReload)
		}
		opened.Reload = false
	}
	switch {
	case c.Truncated, c.Moved() && !opened.Reload:
		t.position.History = true
	case opened.Once && !opened.Append && (c.Rewritten || lost && c.Old != nil):
		// The reader asks for a reload when an upsert table is to lose rows, which the append table beside it keeps.
		t.position.History = true
	case c.Old == nil && !opened.Keeps && !opened.Once:
		t.position.History = false
	}
	// A reload that was asked for earlier is still owed.
	opened.Reload = opened.Reload || t.target.Reload && !opened.Skip || c.Old != nil && f.missed(t, &opened)
	return f.adopt(t, opened), nil
}

func (f *Feed) alteration(t *table, c change.SchemaChange) Alteration {
	return Alteration{SchemaChange: c, Stream: t.stream, Seq: f.number(t), CanReload: f.Snapshot}
}

// sendTruncate tells an output that is not ours to empty the table, with no row in flight on either side.
func (f *Feed) sendTruncate(ctx context.Context, t *table, shape *change.Shape) error {
	if err := f.drain(ctx, t); err != nil {
		return err
	}
	f.addRows(t, shape, row{change.Truncate, []byte("{}")})
	return f.drain(ctx, t)
}
