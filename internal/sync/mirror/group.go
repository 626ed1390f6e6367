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

// Group has all of a pipeline's outputs follow a source, each by its own settings. A table that several of them write
// follows the settings of one.
type Group struct {
	// Mirror is the output that keeps the position. It has a target for each table that is read.
	*Mirror
	// Others follow only the tables that they have been sent rows of.
	Others []*Mirror
}

var _ feed.Group = (*Group)(nil)

// followers is the other outputs, by what a source table means to them.
type followers struct {
	// own each have a target of their own, and sharing have that of an output before them.
	own, sharing []*found
	idle         []*Mirror
}

// followers sorts the other outputs. formerName gives the name by which else one may know the table, or is nil.
func (g *Group) followers(ctx context.Context, table change.Table, formerName func(*Mirror) (change.Table, bool)) (fs followers, err error) {
	var likely, unlikely []*found
	for _, m := range g.Others {
		f, err := m.find(ctx, table)
		if f == nil && err == nil && formerName != nil {
			if former, ok := formerName(m); ok {
				f, err = m.find(ctx, former)
			}
		}
		switch {
		case err != nil:
			return fs, err
		case f == nil:
			fs.idle = append(fs.idle, m)
		case f.likely:
			likely = append(likely, f)
		default:
			unlikely = append(unlikely, f)
		}
	}
	taken := map[string]bool{g.ID(table): true}
	for _, f := range slices.Concat(likely, unlikely) {
		if taken[f.id] {
			fs.sharing = append(fs.sharing, f)
		} else {
			fs.own = append(fs.own, f)
		}
		taken[f.id] = true
	}
	return fs, nil
}

func (fs followers) refresh(ctx context.Context, stream *change.Stream, shape *change.Shape) error {
	for _, f := range fs.sharing {
		if err := f.refresh(ctx, stream, shape); err != nil {
			return err
		}
	}
	return nil
}

// Open implements feed.Output.
func (g *Group) Open(ctx context.Context, stream *change.Stream, seq uint64, shape *change.Shape) (feed.Opened, error) {
	return g.inEach(ctx, stream, shape, nil, func(m *Mirror) (feed.Opened, error) { return m.Open(ctx, stream, seq, shape) })
}

// Alter implements feed.Output. Each target records the change itself, so a replay finishes what a crash interrupted.
func (g *Group) Alter(ctx context.Context, a change.Alteration) (feed.Opened, error) {
	formerName := func(m *Mirror) (change.Table, bool) {
		if stays, _ := m.stays(a); stays {
			return a.Old.Table, true
		}
		return change.Table{}, false
	}
	return g.inEach(ctx, a.Stream, a.New, formerName, func(m *Mirror) (feed.Opened, error) { return m.Alter(ctx, a) })
}

// inEach takes a step in each of a source table's targets, and describes them as one.
func (g *Group) inEach(ctx context.Context, stream *change.Stream, shape *change.Shape,
	formerName func(*Mirror) (change.Table, bool), step func(*Mirror) (feed.Opened, error),
) (feed.Opened, error) {
	first, err := step(g.Mirror)
	if err != nil || first.Skip || len(g.Others) == 0 {
		return first, err
	}
	fs, err := g.followers(ctx, shape.Table, formerName)
	if err != nil {
		return first, err
	}
	all := []feed.Opened{first}
	for _, f := range fs.own {
		opened, err := step(f.Mirror)
		if err != nil {
			return first, err
		}
		all = append(all, opened)
	}
	for _, f := range fs.sharing {
		all = append(all, f.foresee(shape))
	}
	for _, m := range fs.idle {
		all = append(all, m.foresee(shape))
	}
	opened := combine(all)
	// An append table's history is no reason to leave an upsert table wrong.
	opened.Keeps = opened.Keeps && !slices.ContainsFunc(g.Holders(shape.Table), func(h feed.Holder) bool { return h.Sent })
	return opened, fs.refresh(ctx, stream, shape)
}

// combine asks of the reader whatever any of the targets needs.
func combine(targets []feed.Opened) feed.Opened {
	all := feed.Opened{ID: targets[0].ID, Handling: source.Handling{Append: true}}
	for _, t := range targets {
		if t.Skip {
			continue
		}
		all.Stale = cmp.Or(all.Stale, t.Stale)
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
	fs, err := g.followers(ctx, a.Old.Table, nil)
	if err == nil {
		err = g.Mirror.Leave(ctx, a)
	}
	for _, f := range fs.own {
		if err == nil {
			err = f.Leave(ctx, a)
		}
	}
	if err != nil {
		return err
	}
	return fs.refresh(ctx, a.Stream, a.Old)
}

// Clear implements feed.Output.
func (g *Group) Clear(ctx context.Context, stream *change.Stream, shape *change.Shape) error {
	return g.ClearAll(ctx, stream, shape, feed.Past{})
}

// ClearAll implements feed.Group. An audit table keeps its history, and takes the load as further changes. Any other
// append table can neither keep rows that the source has lost nor take the rest twice.
func (g *Group) ClearAll(ctx context.Context, stream *change.Stream, shape *change.Shape, past feed.Past) error {
	if len(g.Others) == 0 {
		return g.Mirror.Clear(ctx, stream, shape)
	}
	fs, err := g.followers(ctx, shape.Table, nil)
	if err != nil {
		return err
	}
	first, err := g.find(ctx, shape.Table)
	if err != nil {
		return err
	}
	targets := append([]*found{cmp.Or(first, &found{Mirror: g.Mirror})}, fs.own...)
	targets = slices.DeleteFunc(targets, func(f *found) bool { return f.appended && f.Audit && past.Synced })
	for _, f := range targets {
		if f.appended && past.Synced && past.Lost {
			return fault.Refuse("%s has to be loaded again for another output, but the append table %s may hold rows that "+
				"the source has lost, which a load would remove: to keep them, give its output another `table` or `namespace`; or else drop %[2]s",
				shape.Table.Qualified(), f.name)
		}
	}
	for _, f := range targets {
		if err := f.Clear(ctx, stream, shape); err != nil {
			return err
		}
	}
	return fs.refresh(ctx, stream, shape)
}

// Copies implements feed.Group.
func (g *Group) Copies(table change.Table) map[string]string {
	if len(g.Others) == 0 {
		return nil
	}
	copies := map[string]string{}
	for _, m := range g.Others {
		copies[m.Branch] = cmp.Or(m.ID(table), m.intakes.of(table).id)
	}
	return copies
}

// Holders implements feed.Group.
func (g *Group) Holders(table change.Table) (holders []feed.Holder) {
	outputs := append([]*Mirror{g.Mirror}, g.Others...)
	for _, m := range outputs {
		in := m.intakes.of(table)
		if len(in.key) == 0 {
			continue
		}
		holder, id := feed.Holder{Rekeyed: in.rekeyed, Sent: in.received || in.stored, Finder: m}, m.ID(table)
		for _, writer := range outputs {
			if writer == m || writer.ID(table) == id {
				holder.Outputs = append(holder.Outputs, writer.Sink)
			}
		}
		holders = append(holders, holder)
	}
	return holders
}
