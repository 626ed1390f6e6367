package mirror

import (
	"cmp"
	"context"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
)

// Group applies a source's schema changes and reloads to all of a pipeline's outputs, each by its own settings. A
// table that several of them write is changed once, by the settings of the first that seems to write the source's rows.
type Group struct {
	// Mirror is the output that keeps the position. It has a target for each table that is read.
	*Mirror
	// Others act only on the tables that they have been sent rows of.
	Others []*Mirror
}

var (
	_ feed.Group    = (*Group)(nil)
	_ feed.Replacer = (*Group)(nil)
)

// secondaries is the other outputs, by what a source table means to them.
type secondaries struct {
	// own each have a target of their own, and sharing have that of an output before them.
	own, sharing []*usedTarget
	// idle have never been sent a row of the table.
	idle []*Mirror
}

// secondaries sorts the other outputs. renamed, unless it is zero, is a change that may have given the table its name. An
// output that has one target for both names still knows it by the old one.
func (g *Group) secondaries(ctx context.Context, table change.Table, renamed change.Alteration) (rest secondaries, err error) {
	var likely, unlikely []*usedTarget
	for _, m := range g.Others {
		f, err := m.find(ctx, table)
		if sameTarget, _ := m.sameTarget(renamed); sameTarget && f == nil && err == nil {
			f, err = m.find(ctx, renamed.Old.Table)
		}
		switch {
		case err != nil:
			return rest, err
		case f == nil:
			rest.idle = append(rest.idle, m)
		case f.likely:
			likely = append(likely, f)
		default:
			unlikely = append(unlikely, f)
		}
	}
	taken := map[string]bool{g.ID(table): true}
	for _, f := range slices.Concat(likely, unlikely) {
		if taken[f.id] {
			rest.sharing = append(rest.sharing, f)
		} else {
			rest.own = append(rest.own, f)
		}
		taken[f.id] = true
	}
	return rest, nil
}

func (rest secondaries) refresh(ctx context.Context, stream *change.Stream, shape *change.Shape) error {
	for _, f := range rest.sharing {
		if err := f.refresh(ctx, stream, shape); err != nil {
			return err
		}
	}
	return nil
}

// Open implements feed.Output.
func (g *Group) Open(ctx context.Context, stream *change.Stream, seq uint64, shape *change.Shape) (feed.Opened, error) {
	return g.inEach(ctx, stream, shape, change.Alteration{}, func(m *Mirror) (feed.Opened, error) { return m.Open(ctx, stream, seq, shape) })
}

// Alter implements feed.Output. Each target records the change itself, so a replay finishes what a crash interrupted.
func (g *Group) Alter(ctx context.Context, a change.Alteration) (feed.Opened, error) {
	return g.inEach(ctx, a.Stream, a.New, a, func(m *Mirror) (feed.Opened, error) { return m.Alter(ctx, a) })
}

// inEach takes a step in each of a source table's targets, and describes them as one.
func (g *Group) inEach(ctx context.Context, stream *change.Stream, shape *change.Shape,
	renamed change.Alteration, step func(*Mirror) (feed.Opened, error),
) (feed.Opened, error) {
	first, err := step(g.Mirror)
	if err != nil || first.Skip || len(g.Others) == 0 {
		return first, err
	}
	rest, err := g.secondaries(ctx, shape.Table, renamed)
	if err != nil {
		return first, err
	}
	all := []feed.Opened{first}
	for _, f := range rest.own {
		opened, err := step(f.Mirror)
		if err != nil {
			return first, err
		}
		all = append(all, opened)
	}
	for _, f := range rest.sharing {
		all = append(all, f.predict(shape))
	}
	for _, m := range rest.idle {
		all = append(all, m.predict(shape))
	}
	opened := combine(all)
	// An append table's history is no reason to leave an upsert table wrong.
	opened.Keeps = opened.Keeps && !slices.ContainsFunc(g.Holders(shape.Table), func(h feed.Holder) bool { return h.Sent })
	return opened, rest.refresh(ctx, stream, shape)
}

// combine asks of the reader whatever any of the targets needs.
func combine(targets []feed.Opened) feed.Opened {
	all := feed.Opened{ID: targets[0].ID, Parked: targets[0].Parked, Handling: source.Handling{Append: true}}
	for _, t := range targets {
		if t.Skip {
			continue
		}
		all.Stale = cmp.Or(all.Stale, t.Stale)
		all.Damage = cmp.Or(all.Damage, t.Damage)
		all.Keeps = all.Keeps || t.Keeps
		all.Settled = max(all.Settled, t.Settled)
		all.Namesakes = append(all.Namesakes, t.Namesakes...)
		if t.Append {
			all.Once = true
			continue
		}
		sameKey := covers(all.Key, t.Key) && covers(t.Key, all.Key)
		all.Once = all.Once || !all.Append && !sameKey
		all.Append = false
		for _, column := range t.Key {
			if !slices.Contains(all.Key, column) {
				all.Key = append(all.Key, column)
			}
		}
	}
	return all
}

// Leave implements feed.Output.
func (g *Group) Leave(ctx context.Context, a change.Alteration) error {
	rest, err := g.secondaries(ctx, a.Old.Table, change.Alteration{})
	if err == nil {
		err = g.Mirror.Leave(ctx, a)
	}
	for _, f := range rest.own {
		if err == nil {
			err = f.Leave(ctx, a)
		}
	}
	if err != nil {
		return err
	}
	return rest.refresh(ctx, a.Stream, a.Old)
}

// Clear implements feed.Output.
func (g *Group) Clear(ctx context.Context, stream *change.Stream, shape *change.Shape) error {
	return g.ClearAll(ctx, stream, shape, feed.Past{})
}

// ClearAll implements feed.Group.
func (g *Group) ClearAll(ctx context.Context, stream *change.Stream, shape *change.Shape, past feed.Past) error {
	return g.inEachReloaded(ctx, stream, shape, past, func(m *Mirror) error { return m.Clear(ctx, stream, shape) })
}

// inEachReloaded takes a step in each target whose rows a load replaces. An audit table keeps its history, and takes
// the load as further changes. Any other append table can neither keep rows that the source has lost nor take the rest twice.
func (g *Group) inEachReloaded(ctx context.Context, stream *change.Stream, shape *change.Shape, past feed.Past, step func(*Mirror) error) error {
	if len(g.Others) == 0 {
		return step(g.Mirror)
	}
	rest, err := g.secondaries(ctx, shape.Table, change.Alteration{})
	if err != nil {
		return err
	}
	first, err := g.find(ctx, shape.Table)
	if err != nil {
		return err
	}
	targets := append([]*usedTarget{cmp.Or(first, &usedTarget{Mirror: g.Mirror})}, rest.own...)
	for _, f := range targets {
		if f.appended && past.Synced && past.Lost && !f.Audit {
			return fault.Refuse("%s has to be loaded again for another output, but the append table %s may hold rows that "+
				"the source has lost, which a load would remove: to keep them, give its output another `table` or `namespace`; or else drop %[2]s",
				shape.Table.Qualified(), f.name)
		}
	}
	for _, f := range targets {
		if f.appended && past.Synced && f.Audit {
			err = f.Keep(ctx, stream, shape)
		} else {
			err = step(f.Mirror)
		}
		if err != nil {
			return err
		}
	}
	return rest.refresh(ctx, stream, shape)
}

// BeginReplacement implements feed.Replacer.
func (g *Group) BeginReplacement(ctx context.Context, stream *change.Stream, shape *change.Shape, past feed.Past) (made bool, err error) {
	err = g.inEachReloaded(ctx, stream, shape, past, func(m *Mirror) error {
		own, err := m.BeginReplacement(ctx, stream, shape, past)
		made = made || own
		return err
	})
	return made, err
}

// ResumeReplacement implements feed.Replacer.
func (g *Group) ResumeReplacement(ctx context.Context, stream *change.Stream, shape *change.Shape) (bool, error) {
	return g.inEachLoading(ctx, stream, shape, (*Mirror).ResumeReplacement)
}

// FinishReplacement implements feed.Replacer. Each target has its own swap, so a replay finishes what a crash interrupted.
func (g *Group) FinishReplacement(ctx context.Context, stream *change.Stream, shape *change.Shape) (bool, error) {
	return g.inEachLoading(ctx, stream, shape, (*Mirror).FinishReplacement)
}

// inEachLoading takes a step in each target of a load, until one reports that it has lost the load's rows. A target
// that has no replacement either had none, or is another table now, which Copies shows.
func (g *Group) inEachLoading(ctx context.Context, stream *change.Stream, shape *change.Shape,
	step func(*Mirror, context.Context, *change.Stream, *change.Shape) (bool, error),
) (bool, error) {
	ok, err := step(g.Mirror, ctx, stream, shape)
	if !ok || err != nil {
		return false, err
	}
	rest, err := g.secondaries(ctx, shape.Table, change.Alteration{})
	if err != nil {
		return false, err
	}
	for _, f := range rest.own {
		if !f.replacing {
			continue
		}
		if ok, err := step(f.Mirror, ctx, stream, shape); !ok || err != nil {
			return false, err
		}
	}
	return true, rest.refresh(ctx, stream, shape)
}

// Copies implements feed.Group.
func (g *Group) Copies(table change.Table) map[string]string {
	if len(g.Others) == 0 {
		return nil
	}
	copies := map[string]string{}
	for _, m := range g.Others {
		copies[m.Branch] = cmp.Or(m.ID(table), m.sources.of(table).id)
	}
	return copies
}

// Holders implements feed.Group.
func (g *Group) Holders(table change.Table) (holders []feed.Holder) {
	outputs := append([]*Mirror{g.Mirror}, g.Others...)
	for _, m := range outputs {
		state := m.sources.of(table)
		if len(state.key) == 0 {
			continue
		}
		holder := feed.Holder{Rekeyed: state.rekeyed, Sent: state.received || state.stored, Finder: m}
		id := m.ID(table)
		for _, writer := range outputs {
			if writer == m || writer.ID(table) == id {
				holder.Outputs = append(holder.Outputs, writer.Sink)
			}
		}
		holders = append(holders, holder)
	}
	return holders
}
