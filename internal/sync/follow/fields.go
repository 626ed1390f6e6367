package follow

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
)

// match returns the id of the field that a name leads to, or 0.
func (p *plan) match(name string) int {
	field, _ := p.Columns.Match(p.schema(), name)
	return field.ID
}

func (p *plan) index(id int) int {
	return slices.IndexFunc(p.fields, func(f iceberg.NestedField) bool { return f.ID == id })
}

func (p *plan) field(id int) *iceberg.NestedField { return &p.fields[p.index(id)] }

// add returns the new field's id. It is 0 for a column of no stated type, which its first value will add.
func (p *plan) add(name string, f change.Field) int {
	p.lastID++
	id := p.lastID
	typ, _ := p.Columns.Type(nil, f, &p.lastID)
	if typ == nil {
		return 0
	}
	p.fields = append(p.fields, iceberg.NestedField{ID: id, Name: name, Type: typ})
	return id
}

// widen reports whether a field takes a column's values, widened if need be and allowed.
func (p *plan) widen(id int, f change.Field) bool {
	field := p.field(id)
	typ, ok := p.Columns.Type(field.Type, f, &p.lastID)
	if !ok || p.Policies.Of(config.ChangeType) != config.Apply {
		return ok && typ.Equals(field.Type)
	}
	field.Type = typ
	return true
}

func (p *plan) remove(id int) {
	i := p.index(id)
	p.fields = slices.Delete(p.fields, i, i+1)
	for _, r := range p.records {
		r.Dropped = slices.DeleteFunc(r.Dropped, func(dropped int) bool { return dropped == id })
	}
}

func (p *plan) markDropped(id int) {
	if id != 0 && !slices.Contains(p.own.Dropped, id) {
		p.own.Dropped = append(p.own.Dropped, id)
		slices.Sort(p.own.Dropped)
	}
}

// replaceable reports whether a field holds only what is left of a dropped column, and may make way for another.
func (p *plan) replaceable(id int) bool {
	return slices.Contains(p.own.Dropped, id) && p.index(id) >= 0 && !p.Append && p.sole() && !p.anchored(id) && !p.fixedKey(id)
}

// anchored reports whether a partition spec or a sort order needs a field.
func (p *plan) anchored(id int) bool {
	for _, spec := range p.Metadata.PartitionSpecs() {
		if len(spec.FieldsBySourceID(id)) > 0 {
			return true
		}
	}
	for _, order := range p.Metadata.SortOrders() {
		for _, f := range order.Fields() {
			if slices.Contains(f.SourceIDs, id) {
				return true
			}
		}
	}
	return false
}
