package ddlplan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
)

// columnPlan is the part of a plan that deals with columns and the key.
type columnPlan struct{ *plan }

// alter applies the difference between two shapes of a table.
func (p columnPlan) alter(c change.SchemaChange) error {
	was := p.bind(c.Old)
	now := binding{}
	retyped, oldTypes := map[string]bool{}, map[string]iceberg.Type{}
	var renames []rename
	var dropped []string
	for _, old := range c.Old.Fields {
		f, ok := successor(c, old.Name)
		if !ok {
			dropped = append(dropped, old.Name)
			continue
		}
		now[f.Name] = was[old.Name]
		oldTypes[f.Name] = old.Type
		retyped[f.Name] = f.Type != nil && (old.Type == nil || !old.Type.Equals(f.Type))
		if f.Name != old.Name && was[old.Name] != 0 {
			renames = append(renames, rename{was[old.Name], old.Name, f.Name})
		}
	}
	for _, name := range dropped {
		if err := p.dropColumn(name, was[name]); err != nil {
			return err
		}
	}
	if err := p.renameColumns(renames); err != nil {
		return err
	}
	for _, f := range c.New.Fields {
		var err error
		filled := slices.Contains(c.Filled, f.Name)
		if _, kept := now[f.Name]; !kept {
			var reused bool
			reused, err = p.addColumn(f, now)
			// An append table keeps what a dropped column of that name held.
			mended := now[f.Name] != 0 && (!reused || !p.appends) && p.fillColumn(now[f.Name], c.Constants[f.Name])
			if reused && !p.appends && !mended {
				p.markStale(change.ColumnReused)
			}
			filled = filled && !mended
		} else if retyped[f.Name] && now[f.Name] != 0 {
			// A cast that comes with a truncate would be done to rows that then go, or to other sources' alone.
			lossless := slices.Contains(c.Lossless, f.Name) && !c.Truncated
			var fits bool
			fits, err = p.retypeColumn(f, now, func() bool { return lossless && p.castColumn(f, oldTypes[f.Name], now) })
			filled = filled && fits && (!lossless || !p.keepsValues(now[f.Name], f))
		}
		if err != nil {
			return err
		}
		if filled && now[f.Name] != 0 {
			p.markStale(change.ColumnFilled)
		}
	}
	if err := p.followKey(c.New, now); err != nil {
		return err
	}
	p.keepAliases(now)
	return nil
}

// successor returns what became of an old column.
func successor(c change.SchemaChange, name string) (change.Field, bool) {
	if renamed, ok := c.Renamed[name]; ok {
		name = renamed
	} else if slices.Contains(slices.Collect(maps.Values(c.Renamed)), name) {
		return change.Field{}, false
	}
	i := slices.IndexFunc(c.New.Fields, func(f change.Field) bool { return f.Name == name })
	if i < 0 {
		return change.Field{}, false
	}
	return c.New.Fields[i], true
}

func (p columnPlan) dropColumn(name string, id int) error {
	if id == 0 {
		return nil
	}
	if p.fixedKey(id) {
		return fault.Refuse("column %q of %s was dropped, but it is part of the key of %s: set identifier_fields to another key, "+
			"and route the table to a new name", name, p.source.Qualified(), p.Name)
	}
	apply, err := p.allowed(columnDropped(p.source, name))
	if err != nil {
		return err
	}
	p.markDropped(id)
	p.field(id).Required = false
	inUse := slices.ContainsFunc(p.othersWithRows(), func(s *owners.Source) bool { return !s.Gone && !slices.Contains(s.Dropped, id) })
	switch {
	case !apply || inUse:
	case p.inLayout(id):
		p.warn("Column %q of %s was dropped, but %s keeps it because it is partitioned or sorted by it", name, p.source.Qualified(), p.Name)
	default:
		p.remove(id)
	}
	return nil
}

type rename struct {
	id       int
	from, to string
}

// renameColumns makes one statement's renames together, since two columns may swap names. A field that keeps
// its name goes on taking the renamed column's values.
func (p columnPlan) renameColumns(renames []rename) error {
	var due []rename
	for _, r := range renames {
		if p.match(r.to) == r.id {
			continue // Another shard was first.
		}
		apply, err := p.allowed(columnRenamed(p.source, r.from, r.to))
		switch {
		case err != nil:
			return err
		case apply && p.fixedKey(r.id):
			p.keepName(r, "the key names it")
		case apply:
			due = append(due, r)
		}
	}
	// A field that cannot give up its name may be in the way of another.
	for i := 0; i < len(due); i++ {
		holder := p.match(due[i].to)
		if holder != 0 && !p.replaceable(holder) && !slices.ContainsFunc(due, func(r rename) bool { return r.id == holder }) {
			p.keepName(due[i], "another column has the new one")
			due = slices.Delete(due, i, i+1)
			i = -1 // Look at the others again.
		}
	}
	for _, r := range due {
		if holder := p.match(r.to); p.replaceable(holder) {
			p.remove(holder)
		}
		// Shards that have yet to rename the column go on writing to it.
		for _, other := range p.others {
			if _, ok := other.Aliases[r.from]; !other.Gone && !ok && p.match(r.from) == r.id {
				other.SetAlias(r.from, r.id)
			}
		}
	}
	for _, r := range due {
		p.field(r.id).Name = r.to
	}
	return nil
}

func (p columnPlan) keepName(r rename, why string) {
	p.warn("Column %q of %s was renamed to %q, but keeps the name %q in %s because %s", r.from, p.source.Qualified(), r.to, p.field(r.id).Name, p.Name, why)
}

// addColumn binds a new column to the field of its name where it can, and else to a new one. reused says that the
// field still has the values of a column that was dropped.
func (p columnPlan) addColumn(f change.Field, now binding) (reused bool, err error) {
	holder := p.match(f.Name)
	leftover := slices.Contains(p.own.Dropped, holder)
	taken := slices.Contains(slices.Collect(maps.Values(now)), holder)
	if holder != 0 && !leftover && !taken {
		now[f.Name] = holder
		p.widen(holder, f)
		return false, nil
	}
	apply, err := p.allowed(columnAdded(p.source, f.Name))
	if !apply {
		now[f.Name] = 0
		return false, err
	}
	switch {
	case leftover && p.replaceable(holder):
		p.remove(holder)
	case leftover && p.widen(holder, f):
		now[f.Name] = holder
		p.own.Dropped = slices.DeleteFunc(p.own.Dropped, func(id int) bool { return id == holder })
		return true, nil
	}
	name := f.Name
	for n := 2; p.match(name) != 0; n++ {
		name = fmt.Sprintf("%s_%d", f.Name, n)
	}
	now[f.Name] = p.add(name, f)
	if name != f.Name {
		p.warn("Column %q was added to %s, and is %q in %s because another column has its name", f.Name, p.source.Qualified(), name, p.Name)
	}
	return false, nil
}

// retypeColumn applies a column's new type, and reports whether its field then takes all of its values. It tries cast
// if Iceberg cannot widen the field.
func (p columnPlan) retypeColumn(f change.Field, now binding, cast func() bool) (bool, error) {
	id := now[f.Name]
	field := *p.field(id)
	if wider, ok := schema.TypeFor(p.Settings, field.Type, f, new(int)); ok && wider.Equals(field.Type) {
		return true, nil
	}
	what := fmt.Sprintf("column %q of %s became %s", f.Name, p.source.Qualified(), f.Type)
	apply, err := p.allowed(Event{config.ChangeType, what})
	if !apply || p.widen(id, f) || cast() {
		return apply, err
	}
	remedy := "give it a type that holds both in `columns`, and route the table to a new name"
	if p.exclusive() && !p.appends && !p.inLayout(id) && !p.fixedKey(id) {
		if p.Empty || p.Settings.Changes[config.ChangeType] == config.Reload {
			at := p.index(id)
			p.remove(id)
			now[f.Name] = p.add(field.Name, f)
			p.fields = slices.Insert(p.fields[:len(p.fields)-1], at, p.fields[len(p.fields)-1])
			if !p.Empty {
				p.replaced = true
				p.markStale(change.ColumnReplaced)
			}
			return true, nil
		}
		remedy = "set schema_changes.change_type to reload, which replaces the column and loads the table again; or " + remedy
	}
	return false, fault.Refuse("%s, and Iceberg cannot make that of the %s in %s: %s", what, field.Type, p.Name, remedy)
}

// remake gives a table that will hold no rows the columns and the key of a new source table.
func (p columnPlan) remake(shape *change.Shape) error {
	now := binding{}
	for _, f := range shape.Fields {
		id := p.match(f.Name)
		if id != 0 && !p.widen(id, f) && p.replaceable(id) {
			p.remove(id)
			id = 0
		}
		if id == 0 && (len(p.own.Dropped) > 0 || p.Settings.Changes.Of(config.AddColumn) == config.Apply) {
			id = p.add(f.Name, f)
		}
		now[f.Name] = id
	}
	bound := slices.Collect(maps.Values(now))
	for _, id := range slices.Clone(p.own.Dropped) {
		if !slices.Contains(bound, id) && p.replaceable(id) {
			p.remove(id)
		}
	}
	p.own.Dropped = nil
	return p.followKey(shape, now)
}

// keepAliases records the columns that their names would not lead to the right field.
func (p columnPlan) keepAliases(now binding) {
	p.own.Aliases = nil
	s := p.schema()
	for name, id := range now {
		if field, _ := schema.Find(s, name); field.ID != id {
			p.own.SetAlias(name, id)
		}
	}
}

func (p columnPlan) remove(id int) {
	i := p.index(id)
	p.fields = slices.Delete(p.fields, i, i+1)
	for _, s := range append([]*owners.Source{p.own}, p.others...) {
		s.Dropped = slices.DeleteFunc(s.Dropped, func(dropped int) bool { return dropped == id })
	}
}

func (p columnPlan) markDropped(id int) {
	if id != 0 && !slices.Contains(p.own.Dropped, id) {
		p.own.Dropped = append(p.own.Dropped, id)
		slices.Sort(p.own.Dropped)
	}
}

// replaceable reports whether a field holds only what is left of a dropped column, and may make way for another.
func (p columnPlan) replaceable(id int) bool {
	return slices.Contains(p.own.Dropped, id) && p.index(id) >= 0 && !p.appends && p.exclusive() && !p.inLayout(id) && !p.fixedKey(id)
}
