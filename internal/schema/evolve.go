package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// evolution grows a schema, and notes each step.
type evolution struct {
	add, widen bool
	lastID     int
	room       int
	wider      map[int]iceberg.Type
	steps      []string
	// paths, if not nil, holds the fields' full names in lower case. meta is nil for a new table.
	paths map[string]bool
	meta  table.Metadata
	// clash says why a name could not be had.
	clash error
	// full says that there was no room for some field.
	full bool
}

// reserve takes the full names of a new field and those within it, unless one of them is taken.
func (e *evolution) reserve(f iceberg.NestedField, prefix string) bool {
	if e.paths == nil {
		return true
	}
	own := map[string]bool{}
	var clash error
	walk([]iceberg.NestedField{f}, prefix, func(path string, _ iceberg.NestedField) {
		lower := strings.ToLower(path)
		if e.paths[lower] || own[lower] {
			clash = fmt.Errorf("a nested field and one with a dot in its name would both be %q, which Iceberg does not allow: rename one in a processor", path)
		} else if e.meta != nil && clash == nil {
			clash = CheckName(e.meta, 0, path)
		}
		own[lower] = true
	})
	if clash != nil {
		e.clash = clash
		return false
	}
	maps.Copy(e.paths, own)
	return true
}

// Evolve returns the change that adds and widens columns as the draft asks and `schema_changes` allows, with
// a description of each step. It is nil if there is nothing to do.
func (d *Draft) Evolve(meta table.Metadata) (*commit.Change, []string) {
	current := meta.CurrentSchema()
	e := &evolution{
		add: d.settings.Changes.Of(config.AddColumn) == config.Apply, widen: d.settings.Changes.Of(config.ChangeType) == config.Apply,
		lastID: meta.LastColumnID(), room: MaxColumns, wider: d.wider, paths: map[string]bool{}, meta: meta,
	}
	fields := slices.Clone(current.Fields())
	walk(fields, "", func(path string, _ iceberg.NestedField) {
		e.room--
		e.paths[strings.ToLower(path)] = true
	})
	places := make(map[string]int, len(fields))
	for i, f := range fields {
		places[strings.ToLower(f.Name)] = i
		fields[i] = e.merge(f, nil, false, f.Name)
	}
	aliased := d.aliased(meta)
	for _, w := range d.requests(nil) {
		lower := strings.ToLower(w.Name)
		if aliased[lower] {
			continue
		}
		i, found := places[lower]
		if !found {
			fields = e.appendField(fields, w.NestedField, w.Name, e.add || strings.EqualFold(w.Name, d.settings.SourceColumn))
			continue
		}
		fields[i] = e.merge(fields[i], w.Type, w.stated, fields[i].Name)
		if g := d.root.byName[lower]; g != nil && w.stated {
			fields[i] = e.merge(fields[i], g.inferred(), false, fields[i].Name)
		}
	}
	d.overflowed = d.overflowed || e.full
	d.clash = e.clash
	if len(e.steps) == 0 {
		return nil, nil
	}
	return Replace(meta, fields, current.IdentifierFieldIDs), e.steps
}

// Replace returns the change that gives a table these columns. If it has had them before, it goes back to that schema:
// a REST catalog built on Iceberg's Java library adds none that it has, and then knows of no "last added" one.
func Replace(meta table.Metadata, fields []iceberg.NestedField, identifiers []int) *commit.Change {
	id, key := 0, slices.Sorted(slices.Values(identifiers))
	for _, s := range meta.Schemas() {
		if slices.Equal(key, slices.Sorted(slices.Values(s.IdentifierFieldIDs))) &&
			slices.EqualFunc(fields, s.Fields(), func(a, b iceberg.NestedField) bool { return a.Equals(b) }) {
			return &commit.Change{Schema: s, Updates: []table.Update{table.NewSetCurrentSchemaUpdate(s.ID)}}
		}
		id = max(id, s.ID+1)
	}
	const lastAdded = -1
	s := iceberg.NewSchemaWithIdentifiers(id, identifiers, fields...)
	return &commit.Change{Schema: s, Updates: []table.Update{table.NewAddSchemaUpdate(s), table.NewSetCurrentSchemaUpdate(lastAdded)}}
}

// merge returns a field grown to hold the wanted type, which may be nil. Only a stated type widens a primitive:
// an inferred one is wider than its values need.
func (e *evolution) merge(have iceberg.NestedField, want iceberg.Type, stated bool, path string) iceberg.NestedField {
	if _, nested := have.Type.(iceberg.NestedType); !nested {
		to := vector.Widest(have.Type, e.wider[have.ID])
		if stated {
			to = vector.Widest(to, want)
		}
		if e.widen && !to.Equals(have.Type) {
			e.steps = append(e.steps, fmt.Sprintf("widened column %q from %s to %s", path, have.Type, to))
			have.Type = to
		}
		return have
	}
	var wanted []iceberg.NestedField
	switch kind := vector.KindOf(have.Type); {
	case kind == vector.KindOf(want):
		wanted = slices.Clone(want.(iceberg.NestedType).Fields())
	case kind == vector.Map && vector.KindOf(want) == vector.Struct:
		// An object that was taken for a struct is bound for a map: its members are the map's values.
		for _, member := range want.(*iceberg.StructType).FieldList {
			have = e.merge(have, &iceberg.MapType{KeyType: types.String, ValueType: member.Type}, false, path)
		}
		return have
	}
	have.Type = rebuild(have.Type, func(f iceberg.NestedField) iceberg.NestedField {
		var want iceberg.Type
		if i := slices.IndexFunc(wanted, func(w iceberg.NestedField) bool { return strings.EqualFold(w.Name, f.Name) }); i >= 0 {
			want = wanted[i].Type
			wanted = slices.Delete(wanted, i, i+1)
		}
		return e.merge(f, want, stated, path+"."+f.Name)
	})
	if s, ok := have.Type.(*iceberg.StructType); ok {
		for _, f := range wanted {
			s.FieldList = e.appendField(s.FieldList, f, path+"."+f.Name, e.add)
		}
	}
	return have
}

// appendField adds a column, which is optional since the rows already stored lack it.
func (e *evolution) appendField(fields []iceberg.NestedField, f iceberg.NestedField, path string, allowed bool) []iceberg.NestedField {
	size := 0
	walk([]iceberg.NestedField{f}, "", func(string, iceberg.NestedField) { size++ })
	if allowed && e.lastID > 0 && size > e.room {
		e.full = true
		return fields
	}
	if !allowed || !e.reserve(f, strings.TrimSuffix(path, f.Name)) {
		return fields
	}
	e.room -= size
	e.steps = append(e.steps, fmt.Sprintf("added column %q (%s)", path, TypeName(f.Type)))
	e.lastID++
	f.ID, f.Required = e.lastID, false
	f.Type = e.numbered(f.Type)
	return append(fields, f)
}

// numbered gives the fields within a type new ids.
func (e *evolution) numbered(t iceberg.Type) iceberg.Type {
	return rebuild(t, func(f iceberg.NestedField) iceberg.NestedField {
		e.lastID++
		f.ID = e.lastID
		f.Type = e.numbered(f.Type)
		return f
	})
}

// TypeName spells a type as `columns` takes it.
func TypeName(t iceberg.Type) string {
	switch t := t.(type) {
	case *iceberg.ListType:
		return "list<" + TypeName(t.Element) + ">"
	case *iceberg.MapType:
		return "map<" + TypeName(t.KeyType) + ", " + TypeName(t.ValueType) + ">"
	case *iceberg.StructType:
		fields := make([]string, len(t.FieldList))
		for i, f := range t.FieldList {
			fields[i] = Quote(f.Name) + ": " + TypeName(f.Type)
		}
		return "struct<" + strings.Join(fields, ", ") + ">"
	}
	return t.String()
}
