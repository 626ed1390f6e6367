package ddlplan

import (
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
)

// Open registers a source whose next change has the number seq. One that was gone has been made again.
func (t Table) Open(stream *change.Stream, seq uint64, shape *change.Shape) (Outcome, error) {
	p, err := t.plan(shape)
	if err != nil {
		return Outcome{}, err
	}
	if p.own.Gone && !p.applied(stream, seq) {
		if err := (tablePlan{p}).arrive(shape); err != nil {
			return Outcome{}, err
		}
		p.own.Gone = false
	}
	p.describe(stream, shape)
	return p.finish(), nil
}

// BeginLoad has the rows that a source has stored make way for those of the load with the given id.
func (t Table) BeginLoad(shape *change.Shape, id string) (Outcome, error) {
	return t.Swap(shape, id, false)
}

// BeginLoadAfterTakeover is BeginLoad for a source whose earlier rows another job has stored. Those must go too, even
// if the source has stored none itself, since the load would only add to them.
func (t Table) BeginLoadAfterTakeover(shape *change.Shape, id string) (Outcome, error) {
	p, err := t.plan(shape)
	if err != nil {
		return Outcome{}, err
	}
	return p.makeWay(id, p.foundRows())
}

// Swap is BeginLoad at the end of a load that went to a replacement. apart says that no old row fits its schema.
func (t Table) Swap(shape *change.Shape, id string, apart bool) (Outcome, error) {
	p, err := t.plan(shape)
	if err != nil {
		return Outcome{}, err
	}
	if apart && !p.exclusive() {
		return Outcome{}, fault.Refuse("%s was loaded again for a new type or key, but %s has since been given %s: route one of them to a new name",
			p.source.Qualified(), p.Name, p.foreignRows())
	}
	return p.makeWay(id, apart)
}

// makeWay records a load, and removes the source's rows if it has stored any. With always it does so regardless.
func (p *plan) makeWay(id string, always bool) (Outcome, error) {
	p.own.Load, p.own.Mended = id, p.Damage
	if always || p.registry.HasRows(p.own) {
		if err := p.clear(Event{What: p.source.Qualified() + " has to be loaded again"}); err != nil {
			return Outcome{}, err
		}
	}
	p.own.GaveRows = false
	return p.finish(), nil
}

// AddLoad is BeginLoad for a table that keeps its rows beside the load's.
func (t Table) AddLoad(shape *change.Shape, id string) (Outcome, error) {
	p, err := t.plan(shape)
	if err != nil {
		return Outcome{}, err
	}
	p.own.Load = id
	return p.finish(), nil
}

// Separable reports whether a source's rows could be removed, and no others with them.
func (t Table) Separable(source change.Table) bool {
	p, err := t.plan(&change.Shape{Table: source})
	return err == nil && p.separable(Event{}) == nil
}

// Leave plans a drop or a rename in the target of the old name. sameTarget says that the new name has that target too.
func (t Table) Leave(a change.Alteration, sameTarget bool) (Outcome, error) {
	p, err := t.plan(a.Old)
	if err != nil || p.applied(a.Stream, a.Seq) {
		return Outcome{}, err
	}
	e := tableDropped(p.source)
	if a.New != nil {
		e = tableRenamed(p.source, a.New.Table)
	}
	apply := false
	if !sameTarget || t.Settings.Changes.Of(e.Kind) == config.Fail {
		apply, err = p.allowed(e)
		if err != nil {
			return Outcome{}, err
		}
	}
	// Another source may write to the table, though it has no rows there yet.
	inUse := slices.ContainsFunc(p.others, func(s *owners.Source) bool { return !s.Gone })
	switch {
	case a.New != nil && !a.CanReload:
		if apply {
			p.warn("%s, and %s is kept because `snapshot: false` forbids loading its rows under the new name", e.What, p.Name)
		}
	case sameTarget && t.Settings.SourceColumn != "" && !p.appends:
		// The rows name their source, so they stay until they have been loaded again under the new name.
	case apply && p.exclusive() && !inUse:
		return Outcome{Edit: Edit{Drop: true}}, nil
	case apply:
		if err := p.clear(e); err != nil {
			return Outcome{}, err
		}
	}
	p.own.Gone = true
	p.markApplied(a)
	if !sameTarget {
		for _, id := range p.bind(a.Old) {
			columnPlan{p}.markDropped(id)
		}
	}
	return p.finish(), nil
}

// Alter plans a schema change in the target of the new name. sameTarget says that a renamed table had that target before.
func (t Table) Alter(a change.Alteration, sameTarget bool) (Outcome, error) {
	first := a.Old
	if arrives(a) {
		first = a.New
	}
	p, err := t.plan(first)
	if err != nil {
		return Outcome{}, err
	}
	if !p.applied(a.Stream, a.Seq) {
		if err := (tablePlan{p}).alter(a, sameTarget); err != nil {
			return Outcome{}, err
		}
		p.own.Gone = false
		p.markApplied(a)
	} else if p.own.StaleFrom != 0 && a.Seq+1 >= p.own.StaleFrom {
		p.markStale(change.StaleBefore)
	}
	p.describe(a.Stream, a.New)
	return p.finish(), nil
}

// arrives reports whether a schema change brings a table under a name that it did not have.
func arrives(a change.Alteration) bool { return a.Old == nil || a.Moved() }

// tablePlan is the part of a plan that deals with a source table as a whole.
type tablePlan struct{ *plan }

// alter applies a schema change.
func (p tablePlan) alter(a change.Alteration, sameTarget bool) (err error) {
	switch {
	case !arrives(a):
		err = columnPlan(p).alter(a.SchemaChange)
	case sameTarget && p.Settings.SourceColumn == "" && p.registry.Registered(a.Old.Table):
		p.takeOver(a.Old.Table)
		err = columnPlan(p).alter(a.SchemaChange)
	default:
		if a.Moved() && a.CanReload {
			p.markStale(change.TableRenamed)
		}
		err = p.arrive(a.New)
	}
	if err == nil && a.Truncated {
		err = p.truncate()
	}
	if a.Rewritten {
		p.markStale(change.RowsRewritten)
	}
	if err != nil || p.Stale == "" {
		return err
	}
	p.freeze(a)
	return p.checkReloadable(a)
}

// freeze decides whether stale rows are past mending by logged changes. An append table may never be reloaded, and
// an empty one has nothing to keep in sight, unless its rows were to be seen under another name.
func (p tablePlan) freeze(a change.Alteration) {
	moved := p.Stale == change.TableRenamed
	if p.Empty {
		p.Freeze = moved
		return
	}
	unfit := p.Clear || p.replaced
	p.Freeze = !p.appends && (unfit || moved || a.Rewritten) && p.separable(Event{}) == nil
	p.Apart = p.Freeze && unfit && p.exclusive() && !p.schema().Equals(p.Metadata.CurrentSchema())
}

// takeOver moves the rows and the record of a table's old name to its new one.
func (p tablePlan) takeOver(oldName change.Table) {
	old, _ := p.registry.Find(oldName) // Every record has been read.
	p.registry.Transfer(old, p.own)
	p.own.Aliases = old.Aliases
	p.own.Dropped = old.Dropped
	p.own.FollowsKey = old.FollowsKey
	p.own.Mended = old.Mended
	if p.exclusive() {
		p.registry.SetOnlyWriter(p.source)
	}
}

// arrive takes in a table that was created or renamed. What an earlier table of its name left is replaced.
func (p tablePlan) arrive(shape *change.Shape) error {
	if !p.isNew && !p.appends && p.registry.HasRows(p.own) {
		if err := p.clear(Event{What: p.source.Qualified() + " was made again"}); err != nil {
			return err
		}
	}
	p.own.Aliases = nil
	if !p.appends && p.exclusive() && (p.Empty || p.Clear) {
		return columnPlan(p).remake(shape)
	}
	p.own.Dropped = nil
	return columnPlan(p).alter(change.SchemaChange{Old: &change.Shape{}, New: shape})
}

func (p tablePlan) truncate() error {
	e := Event{config.TruncateTable, p.source.Qualified() + " was truncated"}
	apply, err := Truncates(p.Settings, e.What, p.log)
	if err != nil {
		return &fault.Refusal{Err: err}
	}
	// The rows may all be other sources', as where a `switch` sends this one's to another output.
	if !apply || !p.registry.HasRows(p.own) && len(p.othersWithRows()) > 0 && !p.foundRows() {
		return nil
	}
	return p.clear(e)
}

// checkReloadable refuses a change whose stale rows could not be mended, while the table is still as it was.
func (p tablePlan) checkReloadable(a change.Alteration) error {
	if !a.CanReload {
		return fault.Refuse("%s: %w", p.source.Qualified(), change.ErrNoReload)
	}
	// The rows that a table was taken over with are the source's too, and a load would only add to them.
	takenOver := p.own.FoundRows && a.Old != nil && !a.Moved()
	if !p.registry.HasRows(p.own) && !takenOver {
		return nil
	}
	return p.separable(Event{What: p.source.Qualified() + " has to be loaded again after a schema change"})
}
