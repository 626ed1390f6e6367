package mirror

import (
	"context"
	"fmt"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/schema/ddlplan"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
	"github.com/dlc-iceberg/dlc-connect/internal/write/replacement"
)

var _ feed.Replacer = (*Mirror)(nil)

// beginReplacement always commits, so that no row of an older process's load lands after it.
func (m *Mirror) beginReplacement(ctx context.Context, stream *change.Stream, shape *change.Shape, takenOver bool) (made bool, err error) {
	err = m.use(ctx, stream, shape, func(t *lockedTable) error {
		if t.view == nil {
			return fmt.Errorf("table %s has been dropped", t.routed.Name)
		}
		return t.edit(ctx, func() (*write.Edit, error) {
			outcome, err := t.try(ctx, func(version ddlplan.Table) (ddlplan.Outcome, error) {
				if takenOver {
					return version.BeginLoadAfterTakeover(shape, stream.Replacement)
				}
				return version.BeginLoad(shape, stream.Replacement)
			})
			if err != nil {
				return nil, err
			}
			made = outcome.Clear || t.pending.Frozen
			edit := &write.Edit{}
			if err := t.discardRows(ctx, t.pending, edit); err != nil {
				return nil, err
			}
			if made {
				t.pending.ID = stream.Replacement
			} else {
				edit.Properties = outcome.Set
			}
			return edit, t.pending.Save(t.view, &edit.Change)
		})
	})
	return made, err
}

// keepRows has a load add its rows to those that the target has.
func (m *Mirror) keepRows(ctx context.Context, stream *change.Stream, shape *change.Shape) error {
	return m.use(ctx, stream, shape, func(t *lockedTable) error {
		if t.view == nil {
			return fmt.Errorf("table %s has been dropped", t.routed.Name)
		}
		if damage := damageTo(t.view, shape.Table); damage != "" {
			return fault.Refuse("%s, and no load can bring its history back", damage)
		}
		_, err := t.commit(ctx, func(version ddlplan.Table) (ddlplan.Outcome, error) {
			return version.AddLoad(shape, stream.Replacement)
		})
		return err
	})
}

func (m *Mirror) resumeReplacement(ctx context.Context, stream *change.Stream, shape *change.Shape) (found bool, err error) {
	err = m.use(ctx, stream, shape, func(t *lockedTable) error {
		if t.view == nil || t.pending.ID != stream.Replacement {
			found = t.holdsLoad()
			return nil
		}
		// The target's fence stops an older process's swap, and the replacement's its rows.
		err := t.edit(ctx, func() (*write.Edit, error) { return &write.Edit{}, nil })
		if err != nil || t.pending.ID != stream.Replacement {
			return err
		}
		found, err = t.pending.Intact(ctx, t.view)
		if !found {
			return err
		}
		return t.handle.FenceReplacement(ctx, stream)
	})
	return found, err
}

func (m *Mirror) finishReplacement(ctx context.Context, stream *change.Stream, shape *change.Shape) (swapped bool, err error) {
	err = m.use(ctx, stream, shape, func(t *lockedTable) error {
		if t.view == nil {
			return nil
		}
		due := t.pending.ID == stream.Replacement
		err := t.edit(ctx, func() (*write.Edit, error) { return t.planSwap(ctx) })
		swapped = err == nil && t.holdsLoad()
		if err == nil && due && !swapped {
			m.Log.Warn("A reload starts again, since a column was cast meanwhile or another engine took its files for orphans",
				"table", t.view.Name.String())
		}
		return err
	})
	return swapped, err
}

// holdsLoad reports whether the target itself has the rows of the stream's load.
func (t *lockedTable) holdsLoad() bool {
	if t.view == nil {
		return false
	}
	record, err := owners.Of(t.view.Properties).Find(t.shape.Table)
	return err == nil && record.Load == t.stream.Replacement
}

// planSwap returns nil if the target has no whole replacement of the stream's.
func (t *lockedTable) planSwap(ctx context.Context) (*write.Edit, error) {
	r := t.pending
	if r.ID != t.stream.Replacement {
		return nil, nil
	}
	if intact, err := r.Intact(ctx, t.view); !intact {
		return nil, err
	}
	outcome, err := t.try(ctx, func(version ddlplan.Table) (ddlplan.Outcome, error) {
		return version.Swap(t.shape, r.ID, r.Schema != nil)
	})
	if err != nil {
		return nil, err
	}
	edit, err := t.inPlace(ctx, outcome)
	if err == nil {
		edit.Swap, err = r.View(t.view)
	}
	return edit, err
}

// inPlace returns the edit that makes way for a load's rows: the old ones go, and all that awaited the swap arrives.
func (t *lockedTable) inPlace(ctx context.Context, outcome ddlplan.Outcome) (*write.Edit, error) {
	r := t.pending
	r.Defer(nil, outcome.Set)
	edit, err := t.editOf(ddlplan.Edit{Schema: r.Schema, Set: r.Properties, Clear: outcome.Clear})
	if err != nil {
		return nil, err
	}
	edit.Clear = append(edit.Clear, t.formerNames()...)
	edit.Obsolete, err = r.Files(ctx, t.view)
	r.Remove(t.view, &edit.Change)
	return edit, err
}

// formerNames returns the source's earlier names whose rows await its swap. A name that is in use again has had its
// rows dealt with.
func (t *lockedTable) formerNames() (names []change.Table) {
	registry := owners.Of(t.view.Properties)
	for _, name := range t.pending.Former {
		if !registry.Live(name) {
			names = append(names, name)
		}
	}
	return names
}

// discardRows has an edit remove a replacement's files, and ends its load.
func (t *lockedTable) discardRows(ctx context.Context, r *replacement.Record, edit *write.Edit) error {
	files, err := r.Files(ctx, t.view)
	edit.Obsolete = append(edit.Obsolete, files...)
	r.Restart("")
	return err
}

// see takes in a version of the table, which is nil if there is none.
func (t *lockedTable) see(view *commit.View) (err error) {
	t.view, t.planned = view, nil
	t.pending, t.former = &replacement.Record{}, nil
	if view == nil {
		return nil
	}
	pending, err := replacement.Of(view, t.shape.Table)
	if err != nil {
		return err
	}
	t.pending = pending
	if t.renamedFrom != nil {
		t.former, err = replacement.Of(view, *t.renamedFrom)
		if err != nil {
			return err
		}
		t.pending.Inherit(t.former)
	}
	t.planned, err = t.pending.Planned(view)
	return err
}

// withReplacement returns the edit for an outcome. It leaves the old rows whole if they are to be replaced.
func (t *lockedTable) withReplacement(ctx context.Context, outcome ddlplan.Outcome) (*write.Edit, error) {
	r := t.pending
	now := outcome.Edit
	if outcome.Freeze {
		r.Frozen = true
		now.Clear = false
	}
	if outcome.Freeze && t.renamedFrom != nil && t.routed.Settings.SourceColumn != "" {
		r.Former = append(r.Former, *t.renamedFrom)
	}
	if r.Schema != nil || outcome.Apart {
		r.Defer(now.Schema, now.Set)
		now = ddlplan.Edit{}
	}
	edit, err := t.editOf(now)
	if err != nil {
		return nil, err
	}
	if now.Clear {
		edit.Clear = append(edit.Clear, t.formerNames()...)
	}
	if now.Rewrite != nil {
		r.Lost = r.ID != ""
		if err := t.outdateOthers(now.Rewrite, edit); err != nil {
			return nil, err
		}
	}
	if t.former != nil {
		if err := t.discardRows(ctx, t.former, edit); err != nil {
			return nil, err
		}
		t.former.Remove(t.view, &edit.Change)
	}
	return edit, r.Save(t.view, &edit.Change)
}

// outdateOthers keeps the replacements of other sources from being swapped in, if a cast replaces a field that they fill.
func (t *lockedTable) outdateOthers(rewrite *ddlplan.Rewrite, edit *write.Edit) error {
	if len(rewrite.Casts) == 0 {
		return nil
	}
	all, err := replacement.All(t.view)
	for _, r := range all {
		r.Lost = r.ID != ""
		if err := r.Save(t.view, &edit.Change); err != nil {
			return err
		}
	}
	return err
}

// abandonReplacement removes the replacement of a source that is gone. The names that it had before stay on record,
// in case their rows are to go with it.
func (t *lockedTable) abandonReplacement(ctx context.Context, a change.Alteration) error {
	// In a replay the replacement may be that of a later table of this name.
	applied, err := owners.Of(t.planned.Metadata.Properties()).Watermark(a.Stream)
	if err != nil || a.Seq < applied || !t.pending.Exists() {
		return err
	}
	return t.edit(ctx, func() (*write.Edit, error) {
		edit, r := &write.Edit{}, t.pending
		if err := t.discardRows(ctx, r, edit); err != nil {
			return nil, err
		}
		r.Schema, r.Properties = nil, nil
		r.Frozen = len(r.Former) > 0
		return edit, r.Save(t.view, &edit.Change)
	})
}
