package mysql

import (
	"regexp"
	"strings"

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

// shadows holds the helper tables of online schema changes by name. Such a change has these steps:
//
//  1. The tool creates an empty copy of the table, and alters the copy.
//  2. It fills the copy, and keeps it up to date.
//  3. It swaps the two names in one RENAME TABLE.
//
// The effect of step 1 is remembered, so that step 3 is followed as a plain ALTER TABLE and needs no load.
type shadows map[sqlddl.Name]shadow

// alter follows an ALTER TABLE of a shadow. A shadow that cannot be followed is forgotten.
func (all shadows) alter(a *sqlddl.AlterTable) {
	s, ok := all[a.Name]
	if !ok {
		return
	}
	definition, effect, err := a.Copying().Apply(s.Definition)
	if err != nil {
		delete(all, a.Name)
		return
	}
	s.Definition = definition
	if s.Effect != nil {
		s.Effect = new(s.Effect.Then(effect, definition))
	}
	all[a.Name] = s
}

// noteTrigger marks the shadow that a trigger of pt-online-schema-change writes to. Without one, a table with such
// a name may have been filled by hand.
func (all shadows) noteTrigger(sql string) {
	for name, s := range all {
		if strings.Contains(sql, "pt_osc_") && strings.Contains(sql, name.Quoted()) {
			s.Copied = true
			all[name] = s
		}
	}
}

// detach notes that DDL has reached a table, so that its shadows no longer derive from it.
func (all shadows) detach(table sqlddl.Name) {
	for name, s := range all {
		if served, _ := helperOf(name); served == table {
			s.Effect = nil
			all[name] = s
		}
	}
}
