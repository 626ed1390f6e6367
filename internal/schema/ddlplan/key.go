package ddlplan

import (
	"slices"
	"strconv"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
)

// binding gives the field id of each of a source's columns, or 0 for one that the lake does not have.
type binding map[string]int

func (p *plan) bind(shape *change.Shape) binding {
	b := binding{}
	s := p.schema()
	for _, f := range shape.Fields {
		id, aliased := p.own.Aliases[f.Name]
		if !aliased || id != 0 && p.index(id) < 0 {
			field, _ := schema.Find(s, f.Name)
			id = field.ID
		}
		b[f.Name] = id
	}
	return b
}

// keyIDs returns the key that a source's key makes in the lake, and whether the lake has all of its columns.
func (p *plan) keyIDs(b binding, key []string) (ids []int, complete bool) {
	for _, name := range key {
		ids = append(ids, b[name])
	}
	if len(ids) > 0 && p.Settings.SourceColumn != "" {
		ids = append(ids, p.match(p.Settings.SourceColumn))
	}
	return ids, !slices.Contains(ids, 0)
}

// fixedKey reports whether a field is part of a key that does not follow the source's.
func (p *plan) fixedKey(id int) bool {
	if len(p.namedKey) > 0 {
		return slices.ContainsFunc(p.namedKey, func(name string) bool { return p.match(name) == id })
	}
	return !p.own.FollowsKey && slices.Contains(p.key, id)
}

// sourceKey names the source's columns that make the key in the lake.
func (p *plan) sourceKey(shape *change.Shape) []string {
	if p.own.FollowsKey {
		return shape.Key
	}
	var key []string
	b := p.bind(shape)
	for _, f := range shape.Fields {
		if b[f.Name] != 0 && p.fixedKey(b[f.Name]) {
			key = append(key, f.Name)
		}
	}
	if key == nil {
		// A processor computes the key, presumably from the source's.
		return shape.Key
	}
	return key
}

// followKey gives the table the source's new key. Rows are stored by key, so they are removed.
func (p columnPlan) followKey(shape *change.Shape, now binding) error {
	ids, complete := p.keyIDs(now, shape.Key)
	if !p.own.FollowsKey || sameSet(ids, p.key) {
		return nil
	}
	if !complete {
		return fault.Refuse("the new key %q of %s has a column that %s lacks: set schema_changes.add_column to apply", shape.Key, p.source.Qualified(), p.Name)
	}
	if !p.exclusive() {
		return fault.Refuse("the key of %s is now %q, but %s also holds %s: route the table to a new name", p.source.Qualified(), shape.Key, p.Name, p.foreignRows())
	}
	for i := range p.fields {
		if f := &p.fields[i]; slices.Contains(ids, f.ID) || slices.Contains(p.key, f.ID) {
			f.Required = slices.Contains(ids, f.ID)
		}
	}
	if (len(ids) > 0) != (len(p.key) > 0) {
		p.Set["write.upsert.enabled"] = strconv.FormatBool(len(ids) > 0)
	}
	p.key = ids
	if !p.Empty && !p.Clear {
		p.Clear = true
		p.markStale(change.KeyChanged)
	}
	return nil
}

func sameSet(a, b []int) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
