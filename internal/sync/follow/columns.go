package follow

import (
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// alterColumns follows the difference between two shapes of a table.
func (p *plan) alterColumns(c change.SchemaChange) error {
	was, now := p.bind(c.Old), binding{}
	retyped := map[string]bool{}
	var renames []rename
	var dropped []string
	for _, old := range c.Old.Fields {
		f, ok := successor(c, old.Name)
		if !ok {
			dropped = append(dropped, old.Name)
			continue
		}
		now[f.Name], retyped[f.Name] = was[old.Name], f.Type != nil && (old.Type == nil || !old.Type.Equals(f.Type))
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
			err = p.addColumn(f, now)
		} else if retyped[f.Name] && now[f.Name] != 0 {
			var fits bool
			fits, err = p.retypeColumn(f, now)
			filled = filled && fits
		}
		if err != nil {
			return err
		}
		p.Opened.Reload = p.Opened.Reload || filled && now[f.Name] != 0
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

func (p *plan) dropColumn(name string, id int) error {
	if id == 0 {
		return nil
	}
	if p.fixedKey(id) {
		return fault.Refuse("column %q of %s was dropped, but it is part of the key of %s: set identifier_fields to another key, "+
			"and route the table to a new name", name, p.source.Qualified(), p.Name)
	}
	apply, err := p.allowed(config.DropColumn, "column %q of %s was dropped", name, p.source.Qualified())
	if err != nil {
		return err
	}
	p.markDropped(id)
	p.field(id).Required = false
	inUse := slices.ContainsFunc(p.others(), func(r *record) bool { return !r.Gone && !slices.Contains(r.Dropped, id) })
	switch {
	case !apply || inUse:
	case p.anchored(id):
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
func (p *plan) renameColumns(renames []rename) error {
	var due []rename
	for _, r := range renames {
		if p.match(r.to) == r.id {
			continue // Another shard was first.
		}
		apply, err := p.allowed(config.RenameColumn, "column %q of %s was renamed to %q", r.from, p.source.Qualified(), r.to)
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
			due, i = slices.Delete(due, i, i+1), -1
		}
	}
	for _, r := range due {
		if holder := p.match(r.to); p.replaceable(holder) {
			p.remove(holder)
		}
		for _, other := range p.records {
			if _, ok := other.Aliases[r.from]; other != p.own && !other.Gone && !ok && p.match(r.from) == r.id {
				other.alias(r.from, r.id)
			}
		}
	}
	for _, r := range due {
		p.field(r.id).Name = r.to
	}
	return nil
}

func (p *plan) keepName(r rename, why string) {
	p.warn("Column %q of %s was renamed to %q, but keeps the name %q in %s because %s", r.from, p.source.Qualified(), r.to, p.field(r.id).Name, p.Name, why)
}

// addColumn binds a new column to the field of its name where it can, and else to a new one.
func (p *plan) addColumn(f change.Field, now binding) error {
	holder := p.match(f.Name)
	stale := slices.Contains(p.own.Dropped, holder)
	taken := slices.Contains(slices.Collect(maps.Values(now)), holder)
	if holder != 0 && !stale && !taken {
		now[f.Name] = holder
		p.widen(holder, f)
		return nil
	}
	apply, err := p.allowed(config.AddColumn, "column %q was added to %s", f.Name, p.source.Qualified())
	if now[f.Name] = 0; !apply {
		return err
	}
	switch {
	case stale && p.replaceable(holder):
		p.remove(holder)
	case stale && p.widen(holder, f):
		// The field still has the values of the column that was dropped.
		now[f.Name], p.Opened.Reload = holder, p.Opened.Reload || !p.Append
		p.own.Dropped = slices.DeleteFunc(p.own.Dropped, func(id int) bool { return id == holder })
		return nil
	}
	name := f.Name
	for n := 2; p.match(name) != 0; n++ {
		name = fmt.Sprintf("%s_%d", f.Name, n)
	}
	if now[f.Name] = p.add(name, f); name != f.Name {
		p.warn("Column %q was added to %s, and is %q in %s because another column has its name", f.Name, p.source.Qualified(), name, p.Name)
	}
	return nil
}

// retypeColumn follows a column's new type, and reports whether its field then takes all of its values.
func (p *plan) retypeColumn(f change.Field, now binding) (bool, error) {
	id := now[f.Name]
	field := *p.field(id)
	if wider, ok := p.Columns.Type(field.Type, f, new(int)); ok && wider.Equals(field.Type) {
		return true, nil
	}
	what := fmt.Sprintf("column %q of %s became %s", f.Name, p.source.Qualified(), f.Type)
	apply, err := p.allowed(config.ChangeType, "%s", what)
	if !apply || p.widen(id, f) {
		return apply, err
	}
	remedy := "give it a type that holds both in `columns`, and route the table to a new name"
	if p.sole() && !p.Append && !p.anchored(id) && !p.fixedKey(id) {
		if p.Empty || p.Policies[config.ChangeType] == config.Reload {
			at := p.index(id)
			p.remove(id)
			now[f.Name] = p.add(field.Name, f)
			p.fields = slices.Insert(p.fields[:len(p.fields)-1], at, p.fields[len(p.fields)-1])
			p.Opened.Reload = p.Opened.Reload || !p.Empty
			return true, nil
		}
		remedy = "set schema_changes.change_type to reload, which replaces the column and loads the table again; or " + remedy
	}
	return false, fault.Refuse("%s, and Iceberg cannot make that of the %s in %s: %s", what, field.Type, p.Name, remedy)
}

// remake gives a table that will hold no rows the columns and the key of a new source table.
func (p *plan) remake(shape *change.Shape) error {
	now := binding{}
	for _, f := range shape.Fields {
		id := p.match(f.Name)
		if id != 0 && !p.widen(id, f) && p.replaceable(id) {
			p.remove(id)
			id = 0
		}
		if now[f.Name] = id; id == 0 && (len(p.own.Dropped) > 0 || p.Policies.Of(config.AddColumn) == config.Apply) {
			now[f.Name] = p.add(f.Name, f)
		}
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

// binding gives the field id of each of a source's columns, or 0 for one that the lake does not have.
type binding map[string]int

func (p *plan) bind(shape *change.Shape) binding {
	b, s := binding{}, p.schema()
	for _, f := range shape.Fields {
		id, aliased := p.own.Aliases[f.Name]
		if !aliased || id != 0 && p.index(id) < 0 {
			field, _ := p.Columns.Match(s, f.Name)
			id = field.ID
		}
		b[f.Name] = id
	}
	return b
}

// keepAliases records the columns that their names would not lead to the right field.
func (p *plan) keepAliases(now binding) {
	p.own.Aliases = nil
	s := p.schema()
	for name, id := range now {
		if field, _ := p.Columns.Match(s, name); field.ID != id {
			p.own.alias(name, id)
		}
	}
}

func (r *record) alias(name string, id int) {
	if r.Aliases == nil {
		r.Aliases = map[string]int{}
	}
	r.Aliases[name] = id
}

func (p *plan) schema() *iceberg.Schema {
	return iceberg.NewSchemaWithIdentifiers(p.Metadata.CurrentSchema().ID, p.key, slices.Clone(p.fields)...)
}
