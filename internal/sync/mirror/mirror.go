// Package mirror is the output's side of a database sync. It creates each source table's target, and carries
// out in the sink what package follow makes of schema changes and reloads.
package mirror

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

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
	Audit  bool

	// targets holds the *route.Target of each change.Table that has been opened.
	targets sync.Map
	intakes intakes
}

// Route returns the target that the configuration gives a source table, or nil if it skips the table.
type Route func(change.Table) (*route.Target, error)

var _ feed.Output = (*Mirror)(nil)

const oneTarget = "with a database input, `namespace` and `table` may depend only on the source's database and table"

var skipped = feed.Opened{Handling: source.Handling{Skip: true}}

// Admit refuses a row that is bound for another table than its source table's target, where no truncate or
// reload would find it.
func (m *Mirror) Admit(table change.Table, target *route.Target) error {
	if opened, ok := m.targets.Load(table); ok && opened.(*route.Target).Name != target.Name {
		return fmt.Errorf("the row is bound for %s, but %s is synced to %s: %s", target.Name, table.Qualified(), opened.(*route.Target).Name, oneTarget)
	}
	return nil
}

// ID implements feed.Output.
func (m *Mirror) ID(table change.Table) string {
	if opened, ok := m.targets.Load(table); ok {
		if view := m.Sink.Seen(opened.(*route.Target).Name); view != nil {
			return view.Metadata.TableUUID().String()
		}
	}
	return ""
}

// IndexHeld implements feed.RowFinder.
func (m *Mirror) IndexHeld(ctx context.Context, shape *change.Shape, rows [][]byte) (int, error) {
	routed, err := m.Route(shape.Table)
	if err != nil {
		return -1, unroutable(shape.Table, err)
	}
	if routed == nil {
		return -1, nil
	}
	i, err := m.Sink.IndexHeld(ctx, routed, shape, rows)
	return i, fault.Transient(err)
}

// Open implements feed.Output.
func (m *Mirror) Open(ctx context.Context, stream *change.Stream, seq uint64, shape *change.Shape) (feed.Opened, error) {
	opened := skipped
	err := m.use(ctx, stream, shape, func(t *target) error {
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
			outcome, err = t.commit(ctx, plan, false)
		}
		if err == nil {
			opened = t.openedOf(outcome)
			t.warnKeyless()
		}
		return err
	})
	return opened, err
}

// Alter implements feed.Output.
func (m *Mirror) Alter(ctx context.Context, a change.Alteration) (feed.Opened, error) {
	stays, err := m.stays(a)
	if err != nil {
		return skipped, err
	}
	opened := skipped
	err = m.use(ctx, a.Stream, a.New, func(t *target) error {
		if err := t.create(ctx); err != nil {
			return err
		}
		wasKeyless := t.keyless
		outcome, err := t.commit(ctx, func(version ddlplan.Table) (ddlplan.Outcome, error) {
			return version.Alter(change.Alteration(a), stays)
		}, false)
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

// Leave implements feed.Output.
func (m *Mirror) Leave(ctx context.Context, a change.Alteration) error {
	stays, err := m.stays(a)
	if err != nil {
		return err
	}
	return m.use(ctx, a.Stream, a.Old, func(t *target) error {
		if t.view == nil {
			return nil
		}
		outcome, err := t.commit(ctx, func(version ddlplan.Table) (ddlplan.Outcome, error) {
			return version.Leave(change.Alteration(a), stays)
		}, false)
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

// Clear implements feed.Output. It always commits, so that no row of an older process's load lands after it.
func (m *Mirror) Clear(ctx context.Context, stream *change.Stream, shape *change.Shape) error {
	return m.use(ctx, stream, shape, func(t *target) error {
		if t.view == nil {
			return fmt.Errorf("table %s has been dropped", t.routed.Name)
		}
		_, err := t.commit(ctx, func(version ddlplan.Table) (ddlplan.Outcome, error) { return version.BeginLoad(shape) }, true)
		return err
	})
}

// stays reports whether a renamed table has the same target under both names.
func (m *Mirror) stays(a change.Alteration) (bool, error) {
	if !a.Moved() {
		return false, nil
	}
	from, err := m.Route(a.Old.Table)
	if err != nil {
		return false, unroutable(a.Old.Table, err)
	}
	to, err := m.Route(a.New.Table)
	if err != nil {
		return false, unroutable(a.New.Table, err)
	}
	return from != nil && to != nil && from.Name == to.Name, nil
}

func unroutable(table change.Table, err error) error {
	return fault.Refuse("find the target of %s: %w (%s)", table.Qualified(), err, oneTarget)
}

// use gives work sole use of a source table's target, unless the table is skipped.
func (m *Mirror) use(ctx context.Context, stream *change.Stream, shape *change.Shape, work func(*target) error) error {
	routed, err := m.Route(shape.Table)
	if err != nil {
		return unroutable(shape.Table, err)
	}
	if routed == nil {
		return nil
	}
	return m.Sink.Control(ctx, routed, func(h write.Handle) error {
		t := &target{Mirror: m, handle: h, routed: routed, stream: stream, shape: shape}
		if t.view, err = h.View(ctx); err != nil {
			return err
		}
		mode, err := schema.ModeOf(t.table(), routed.Settings, shape)
		m.intakes.edit(shape.Table, func(in *intake) { in.skipped = mode.Skip })
		if err != nil || mode.Skip {
			if mode.Skip {
				m.Log.Warn("A table has no key, and on_no_key is skip, so it is left out", "table", shape.Table.Qualified())
			}
			return err
		}
		t.setKeyless(mode.Keyless)
		m.targets.Store(shape.Table, routed)
		defer t.note()
		return work(t)
	})
}
