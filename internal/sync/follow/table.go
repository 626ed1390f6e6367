package follow

import (
	"maps"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
)

// Leave follows a drop or a rename in the target of the old name. stays says that the new name has the same target.
func (t Target) Leave(a feed.Alteration, stays bool) (Outcome, error) {
	p, err := t.plan(a.Old.Table)
	if err != nil {
		return Outcome{}, err
	}
	if p.enrol(a.Old); p.followed(a.Stream, a.Seq) {
		return Outcome{}, nil
	}
	kind, what := config.DropTable, "was dropped"
	if a.New != nil {
		kind, what = config.RenameTable, "was renamed to "+a.New.Table.Qualified()
	}
	apply := false
	if !stays || p.Policies.Of(kind) == config.Fail {
		if apply, err = p.allowed(kind, "%s %s", p.source.Qualified(), what); err != nil {
			return Outcome{}, err
		}
	}
	switch {
	case a.New != nil && !a.CanReload:
		if apply {
			p.warn("%s %s, and %s is kept because `snapshot: false` forbids loading its rows under the new name", p.source.Qualified(), what, p.Name)
		}
	case stays && p.SourceColumn != "" && !p.Append:
		// The rows name their source, so they are loaded again under the new name.
		p.Clear = true
	case apply && p.sole() && !p.awaited():
		return Outcome{Edit: Edit{Drop: true}}, nil
	case apply:
		if err := p.clear(what, kind); err != nil {
			return Outcome{}, err
		}
	}
	p.own.Gone = true
	p.settle(a)
	if !stays {
		for _, id := range p.bind(a.Old) {
			p.markDropped(id)
		}
	}
	return p.finish(nil, nil), nil
}

// awaited reports whether another source writes to the table, though it may have no rows there yet.
func (p *plan) awaited() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(p.records)), func(r *record) bool { return r != p.own && !r.Gone })
}

// Alter follows a schema change in the target of the new name. stays says that a renamed table had the same one.
func (t Target) Alter(a feed.Alteration, stays bool) (Outcome, error) {
	p, err := t.plan(a.New.Table)
	if err != nil {
		return Outcome{}, err
	}
	known, arrives := p.own != nil, a.Old == nil || a.Moved()
	if arrives {
		p.enrol(a.New)
	} else {
		p.enrol(a.Old)
	}
	if p.followed(a.Stream, a.Seq) {
		p.Opened.Reload = p.own.ReloadFrom != 0 && a.Seq+1 >= p.own.ReloadFrom
		return p.finish(a.Stream, a.New), nil
	}

	switch {
	case arrives && stays && p.SourceColumn == "" && p.inherit(a.Old.Table):
		err = p.alterColumns(a.SchemaChange)
	case arrives:
		p.Opened.Reload = a.Moved() && a.CanReload
		err = p.arrive(a.New, known)
	default:
		err = p.alterColumns(a.SchemaChange)
	}
	if err == nil && a.Truncated && !p.Append {
		err = p.truncate()
	}
	if p.Opened.Reload = p.Opened.Reload || a.Rewritten; err == nil && p.Opened.Reload {
		err = p.reloadable(a)
	}
	if err != nil {
		return Outcome{}, err
	}
	p.own.Gone = false
	p.settle(a)
	return p.finish(a.Stream, a.New), nil
}

// inherit hands the rows and the record of a table's old name to its new one.
func (p *plan) inherit(name change.Table) bool {
	old := p.records[recordKey(name)]
	if old == nil {
		return false
	}
	p.own.Heir = p.hasRows(p.own) || p.hasRows(old)
	p.own.Aliases, p.own.Dropped, p.own.FollowsKey = old.Aliases, old.Dropped, old.FollowsKey
	p.own.Disowned, old.Disowned = false, true
	p.Inherit = p.sole()
	return true
}

// arrive takes in a table that was created or renamed. What an earlier table of its name left is replaced.
func (p *plan) arrive(shape *change.Shape, known bool) error {
	if known && !p.Append && p.hasRows(p.own) {
		if err := p.clear("was made again", ""); err != nil {
			return err
		}
	}
	p.own.Aliases = nil
	if !p.Append && p.sole() && (p.Empty || p.Clear) {
		return p.remake(shape)
	}
	p.own.Dropped = nil
	return p.alterColumns(change.SchemaChange{Old: &change.Shape{}, New: shape})
}

func (p *plan) truncate() error {
	apply, err := p.allowed(config.TruncateTable, "%s was truncated", p.source.Qualified())
	// The rows may all be other sources', as where a `switch` sends this one's to another output.
	if !apply || !p.hasRows(p.own) && len(p.others()) > 0 && !p.hasGuest() {
		return err
	}
	return p.clear("was truncated", config.TruncateTable)
}

// reloadable refuses a reload that could not be made, while the table is still as it was.
func (p *plan) reloadable(a feed.Alteration) error {
	if !a.CanReload {
		return fault.Refuse("%s: %w", p.source.Qualified(), feed.ErrNoReload)
	}
	if !p.hasRows(p.own) {
		return nil
	}
	return p.separable("has to be loaded again after a schema change", "")
}
