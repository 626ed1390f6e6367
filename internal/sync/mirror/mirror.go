// Package mirror is the output's side of a database sync. The feed calls it directly, round Benthos, to create each
// source table's target and to commit what package ddlplan makes of a schema change or a reload.
//
// Start at Mirror, which serves one output. Group makes a pipeline's several outputs look like one.
package mirror

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/schema/ddlplan"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// Mirror implements feed.Output. It is safe for concurrent use.
type Mirror struct {
	Sink    *write.Sink
	Catalog lake.Catalog
	Log     *slog.Logger
	Route   Route
	// Branch tells the output from the others of its pipeline, and Audit says that it keeps each change as a row.
	Branch string
	// Routing is a digest of the settings that name the tables of the output, by which it is known in another branch.
	Routing string
	Audit   bool
	// Parking is nil if a target that cannot go on stops the input.
	Parking Parking

	sources sourceStates
}

// Route returns the target that the configuration gives a source table, or nil if it skips the table.
type Route func(change.Table) (*route.Target, error)

var _ feed.Output = (*Mirror)(nil)

const oneTarget = "with a database input, `namespace` and `table` may depend only on the source's database and table"

var skipped = feed.Opened{Handling: source.Handling{Skip: true}}

// Admit refuses a row that is bound for another table than its source table's target, where no truncate or
// reload would find it.
func (m *Mirror) Admit(table change.Table, target *route.Target) error {
	if opened := m.sources.of(table).target; opened != nil && opened.Name != target.Name {
		return fmt.Errorf("the row is bound for %s, but %s is synced to %s: %s", target.Name, table.Qualified(), opened.Name, oneTarget)
	}
	return nil
}

// ID implements feed.Output.
func (m *Mirror) ID(table change.Table) string {
	if opened := m.sources.of(table).target; opened != nil {
		if view := m.Sink.Seen(opened.Name); view != nil {
			return view.Metadata.TableUUID().String()
		}
	}
	return ""
}

// IndexHeld implements feed.RowFinder.
func (m *Mirror) IndexHeld(ctx context.Context, shape *change.Shape, rows [][]byte) (int, error) {
	routed, err := m.targetOf(shape.Table)
	if err != nil || routed == nil {
		return -1, err
	}
	if m.Parked(shape.Table) {
		return -1, fmt.Errorf("table %s is parked, so which rows it has is not known until it has caught up", routed.Name)
	}
	i, err := m.Sink.IndexHeld(ctx, routed, shape, rows)
	return i, fault.Transient(err)
}

func (m *Mirror) open(ctx context.Context, stream *change.Stream, seq uint64, shape *change.Shape) (feed.Opened, error) {
	opened := skipped
	err := m.use(ctx, stream, shape, func(t *lockedTable) error {
		plan := func(version ddlplan.Table) (ddlplan.Outcome, error) { return version.Open(stream, seq, shape) }
		if err := t.create(ctx); err != nil {
			return err
		}
		outcome, err := t.try(ctx, plan)
		// A table that breaks the rules is refused before anything is written to it. One that is ahead of the
		// shape, or is to be made over, must not be given the shape's columns.
		if err == nil && outcome.After.Watermark <= seq && outcome.Schema == nil && !outcome.Clear {
			err = t.ready(ctx)
		}
		if err == nil && outcome.After.Watermark <= seq {
			err = t.checkKey(outcome.After)
		}
		if err == nil && !outcome.IsZero() {
			outcome, err = t.commit(ctx, plan)
		}
		if err == nil {
			opened = t.openedOf(outcome)
			t.warnKeyless()
		}
		// No load may begin in a shape that the table is ahead of. The replay of the schema change asks for it.
		if outcome.After.Watermark > seq {
			opened.Stale = ""
		}
		return err
	})
	return opened, err
}

func (m *Mirror) alter(ctx context.Context, a change.Alteration) (feed.Opened, error) {
	sameTarget, err := m.sameTarget(a)
	if err != nil {
		return skipped, err
	}
	opened := skipped
	err = m.use(ctx, a.Stream, a.New, func(t *lockedTable) error {
		if sameTarget {
			t.renamedFrom = &a.Old.Table
		}
		if err := t.create(ctx); err != nil {
			return err
		}
		wasKeyless := t.keyless
		outcome, err := t.commit(ctx, func(version ddlplan.Table) (ddlplan.Outcome, error) {
			return version.Alter(a, sameTarget)
		})
		if err != nil {
			return err
		}
		opened = t.openedOf(outcome)
		// In a replay the table may be ahead of the shape.
		if outcome.After.Watermark > a.Seq+1 {
			return nil
		}
		if a.Old == nil || t.keyless != wasKeyless {
			t.warnKeyless()
		}
		if err := t.checkKey(outcome.After); err != nil {
			return err
		}
		return t.ready(ctx)
	})
	return opened, err
}

func (m *Mirror) leave(ctx context.Context, a change.Alteration) error {
	sameTarget, err := m.sameTarget(a)
	if err != nil {
		return err
	}
	return m.use(ctx, a.Stream, a.Old, func(t *lockedTable) error {
		if t.view == nil {
			return nil
		}
		if !sameTarget {
			if err := t.abandonReplacement(ctx, a); err != nil {
				return err
			}
		}
		outcome, err := t.commit(ctx, func(version ddlplan.Table) (ddlplan.Outcome, error) {
			return version.Leave(a, sameTarget)
		})
		if err != nil || !outcome.Drop {
			return err
		}
		if err := m.Catalog.Drop(ctx, t.routed.Name); err != nil {
			return fmt.Errorf("drop table %s, as schema_changes asks: %w", t.routed.Name, err)
		}
		t.view = nil
		m.forget(a.Old.Table)
		m.Log.Info("Dropped a table whose source is gone; its files are left in place", "table", t.routed.Name.String())
		return nil
	})
}

// clear always commits, so that no row of an older process's load lands after it.
func (m *Mirror) clear(ctx context.Context, stream *change.Stream, shape *change.Shape) error {
	return m.use(ctx, stream, shape, func(t *lockedTable) error {
		if t.view == nil {
			return fmt.Errorf("table %s has been dropped", t.routed.Name)
		}
		return t.edit(ctx, func() (*write.Edit, error) {
			outcome, err := t.try(ctx, func(version ddlplan.Table) (ddlplan.Outcome, error) {
				return version.Swap(shape, stream.Replacement, t.pending.Schema != nil)
			})
			if err != nil {
				return nil, err
			}
			return t.inPlace(ctx, outcome)
		})
	})
}

// sameTarget reports whether a renamed table has the same target under both names.
func (m *Mirror) sameTarget(a change.Alteration) (bool, error) {
	if !a.Moved() {
		return false, nil
	}
	from, fromErr := m.targetOf(a.Old.Table)
	to, toErr := m.targetOf(a.New.Table)
	return from != nil && to != nil && from.Name == to.Name, cmp.Or(fromErr, toErr)
}

// targetOf is Route, with a refusal for a table that cannot be routed.
func (m *Mirror) targetOf(table change.Table) (*route.Target, error) {
	routed, err := m.Route(table)
	if err != nil {
		return nil, fault.Refuse("find the target of %s: %w (%s)", table.Qualified(), err, oneTarget)
	}
	return routed, nil
}

// use gives work exclusive use of a source table's target, unless the table is skipped.
func (m *Mirror) use(ctx context.Context, stream *change.Stream, shape *change.Shape, work func(*lockedTable) error) error {
	routed, err := m.targetOf(shape.Table)
	if err != nil || routed == nil {
		return err
	}
	return m.Sink.Control(ctx, routed, func(h write.Handle) error {
		view, err := h.View(ctx)
		if err != nil {
			return err
		}
		t := &lockedTable{Mirror: m, handle: h, routed: routed, stream: stream, shape: shape}
		if err := t.see(view); err != nil {
			return err
		}
		mode, err := schema.ModeOf(t.planned, routed.Settings, shape)
		m.sources.edit(shape.Table, func(state *sourceState) { state.skipped = mode.Skip })
		if mode.Skip {
			m.Log.Warn("A table has no key, and on_no_key is skip, so it is left out", "table", shape.Table.Qualified())
		}
		if err != nil || mode.Skip {
			return err
		}
		t.setKeyless(mode.Keyless)
		if err := h.Attach(ctx, shape.Table, t.pending); err != nil {
			return err
		}
		m.sources.edit(shape.Table, func(state *sourceState) { state.target = routed })
		defer t.remember()
		return work(t)
	})
}
