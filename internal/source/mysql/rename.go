package mysql

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// helperName matches the tables that gh-ost and pt-online-schema-change make beside the one they alter.
var helperName = regexp.MustCompile(`^_(.+?)(?:_\d{14})?_(?:gho|ghc|ghk|del|new|old)$`)

// helperOf returns the table that a helper table serves, and reports whether name is that of one.
func helperOf(name sqlddl.Name) (sqlddl.Name, bool) {
	match := helperName.FindStringSubmatch(name.Table)
	if match == nil {
		return sqlddl.Name{}, false
	}
	return sqlddl.Name{Database: name.Database, Table: match[1]}, true
}

// shadow is a helper table, which may come to replace the table that it serves. Its rows are not read.
type shadow struct {
	sqlddl.Name
	Definition *sqlddl.Table `json:"definition"`
	// Effect, unless nil, leads from the served table's definition to this one.
	Effect *sqlddl.Effect `json:"effect,omitempty"`
	// Copied says that a tool keeps its rows equal to the served table's, so a swap needs no load.
	Copied bool `json:"copied,omitempty"`
}

func (r *run) createShadow(name sqlddl.Name, definition *sqlddl.Table) {
	served, _ := helperOf(name)
	if r.tables[served] == nil {
		return
	}
	s := shadow{Name: name, Definition: definition, Copied: strings.HasSuffix(name.Table, "_gho")}
	if original := r.definition(served); original != nil && original.Same(definition) {
		s.Effect = new(sqlddl.NoEffect(definition))
	}
	r.shadows[name] = s
}

func (r *run) alterShadow(a *sqlddl.AlterTable) {
	s, ok := r.shadows[a.Name]
	if !ok {
		return
	}
	definition, effect, err := a.Copying().Apply(s.Definition)
	if err != nil {
		delete(r.shadows, a.Name)
		return
	}
	if s.Definition = definition; s.Effect != nil {
		s.Effect = new(s.Effect.Then(effect, definition))
	}
	r.shadows[a.Name] = s
}

// noteTrigger tells pt-online-schema-change's table from one that a person named and filled.
func (r *run) noteTrigger(sql string) {
	for name, s := range r.shadows {
		if strings.Contains(sql, "pt_osc_") && strings.Contains(sql, name.Quoted()) {
			s.Copied = true
			r.shadows[name] = s
		}
	}
}

// distrust notes that DDL has reached a table, so that its shadows no longer derive from it.
func (r *run) distrust(table sqlddl.Name) {
	for name, s := range r.shadows {
		if served, _ := helperOf(name); served == table {
			s.Effect = nil
			r.shadows[name] = s
		}
	}
}

// rename follows the net effect of a statement, so a swap through a third name is seen as a swap.
func (f *follower) rename(steps []sqlddl.Rename) error {
	// origins gives the former name of each table that has a new one.
	origins, vacated := map[sqlddl.Name]sqlddl.Name{}, map[sqlddl.Name]bool{}
	for _, step := range steps {
		origin, moved := origins[step.From]
		if !moved {
			origin = step.From
		}
		delete(origins, step.From)
		vacated[step.From] = true
		delete(vacated, step.To)
		if origin != step.To {
			origins[step.To] = origin
		}
	}
	// Definitions and shadows are looked up before any of them changes.
	definitions, shadows := map[sqlddl.Name]*sqlddl.Table{}, maps.Clone(f.shadows)
	for name, origin := range origins {
		definitions[name] = f.definition(origin)
	}
	for _, name := range slices.SortedFunc(maps.Keys(origins), compareNames) {
		f.distrust(name)
		delete(f.shadows, name)
		if !f.selects(name) {
			continue
		}
		origin, definition := origins[name], definitions[name]
		var err error
		switch {
		case definition == nil:
			err = f.lose(name, fmt.Errorf("it was renamed from %s, which was not followed", origin))
		case f.tables[name] == nil && f.tables[origin] != nil && vacated[origin]:
			err = f.move(f.tables[origin], name)
		default:
			err = f.replace(name, definition, shadows[origin])
		}
		if err != nil {
			return err
		}
	}
	return f.drop(f.ctx, slices.SortedFunc(maps.Keys(vacated), compareNames)...)
}

// move gives a selected table another selected name.
func (f *follower) move(t *table, name sqlddl.Name) error {
	old := t.shape
	delete(f.tables, t.Name)
	t.Name, t.shape, f.tables[name] = name, f.shape(name, t.Definition), t
	return f.alter(f.ctx, t, change.SchemaChange{Old: old, New: t.shape})
}

// replace puts another table under a selected name. from is the zero value unless that was a shadow.
func (f *follower) replace(name sqlddl.Name, definition *sqlddl.Table, from shadow) error {
	t := f.tables[name]
	if t == nil {
		t = &table{entry: entry{Name: name}}
		f.tables[name] = t
	}
	effect := sqlddl.Effect{Rewritten: true}
	if served, _ := helperOf(from.Name); served == name && from.Copied && from.Effect != nil && !t.Stale {
		effect = *from.Effect
	}
	return f.redefine(f.ctx, t, definition, effect)
}
