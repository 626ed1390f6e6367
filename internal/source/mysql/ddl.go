package mysql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// ddlApplier takes the catalog through the DDL in the log, and tells the feed what became of the selected tables.
type ddlApplier struct {
	*catalog
	ctx context.Context
}

// apply follows one statement, whose transaction begins at the given offset. statement is nil for one that changes no table.
func (d ddlApplier) apply(statement sqlddl.Statement, sql string, at binlog.Offset) error {
	d.cached = nil
	for _, t := range d.tables {
		if (t.loader == nil && t.Since == nil) || !sqlddl.Touches(statement, t.Name) {
			continue
		}
		d.stopLoad(t)
		// A table whose snapshot came after the statement holds rows that the statement must not affect.
		if t.Since != nil && at.Before(*t.Since) {
			d.reload(t)
		}
	}
	switch s := statement.(type) {
	case sqlddl.CreateDatabase:
		return d.createDatabase(s)
	case sqlddl.DropDatabase:
		return d.dropDatabase(s.Name)
	case *sqlddl.CreateTable:
		return d.create(s, at)
	case *sqlddl.AlterTable:
		return d.alterTable(s)
	case sqlddl.Renames:
		return d.rename(s.Steps)
	case sqlddl.DropTables:
		return d.drop(d.ctx, s.Names...)
	case sqlddl.Truncate:
		d.shadows.detach(s.Name)
		if t := d.tables[s.Name]; t != nil && !t.Stale {
			return d.alter(d.ctx, t, change.SchemaChange{Old: t.shape, New: t.shape, Truncated: true})
		}
	default:
		d.shadows.noteTrigger(sql)
	}
	return nil
}

func (d ddlApplier) createDatabase(s sqlddl.CreateDatabase) (err error) {
	if _, exists := d.databases[s.Name]; exists && s.IfNotExists {
		return nil
	}
	if s.Replace {
		err = d.dropDatabase(s.Name)
	}
	d.databases[s.Name] = s.Charset
	return err
}

func (d ddlApplier) dropDatabase(database string) error {
	delete(d.databases, database)
	names := slices.AppendSeq(slices.Collect(maps.Keys(d.tables)), maps.Keys(d.shadows))
	names = slices.DeleteFunc(names, func(name sqlddl.Name) bool { return name.Database != database })
	slices.SortFunc(names, compareNames)
	return d.drop(d.ctx, names...)
}

func (d ddlApplier) create(s *sqlddl.CreateTable, at binlog.Offset) error {
	if s.IfNotExists && (d.tables[s.Name] != nil || d.definition(s.Name) != nil) {
		return nil
	}
	// The target of a table that was parked, or taken over and never described, has rows that the feed knows nothing of.
	inherited := d.tables[s.Name] != nil && d.tables[s.Name].Stale
	if err := d.drop(d.ctx, s.Name); err != nil {
		return err
	}
	var definition *sqlddl.Table
	var unknown error // It says why the statement does not give the definition.
	if s.Like == nil {
		definition, unknown = s.Table(d.databases[s.Name.Database])
		if unknown == nil && definition.Charset == "" {
			unknown = errors.New("its database's character set is not known")
		}
	} else {
		definition = d.definition(*s.Like)
		if definition == nil {
			unknown = fmt.Errorf("it is made like %s, which is not followed", s.Like)
		}
	}
	if !d.selects(s.Name) {
		if unknown == nil {
			d.createShadow(s.Name, definition)
		}
		return nil
	}
	if unknown != nil && !d.Snapshot {
		// No load can make up for rows that are passed over, so the server is asked at once.
		found, err := d.describe(d.ctx, []sqlddl.Name{s.Name}, at, at)
		if err != nil {
			return err
		}
		definition = found[s.Name].definition
		if definition != nil {
			unknown = nil
		}
	}
	if unknown != nil {
		return d.markStale(s.Name, unknown)
	}
	t := &table{entry: entry{Name: s.Name, Definition: definition}, shape: d.shape(s.Name, definition)}
	d.tables[s.Name] = t
	if s.IfNotExists || inherited {
		d.reload(t) // It may have existed, with rows, before it was selected.
	}
	return d.alter(d.ctx, t, change.SchemaChange{New: t.shape})
}

func (d ddlApplier) alterTable(s *sqlddl.AlterTable) error {
	if s.Partner != nil && d.selects(*s.Partner) {
		if err := d.markStale(*s.Partner, fmt.Errorf("rows were moved between it and a partition of %s", s.Name)); err != nil {
			return err
		}
	}
	d.shadows.detach(s.Name)
	d.shadows.alter(s)
	if t := d.tables[s.Name]; t != nil && !t.Stale {
		definition, effect, err := s.Apply(t.Definition)
		if err != nil {
			err = d.markStale(t.Name, fmt.Errorf("an ALTER TABLE cannot be followed: %w", err))
		} else {
			err = d.redefine(d.ctx, t, definition, effect)
		}
		if err != nil {
			return err
		}
	}
	if s.RenameTo != nil {
		return d.rename([]sqlddl.Rename{{From: s.Name, To: *s.RenameTo}})
	}
	return nil
}

// createShadow remembers a table that is not selected, if it is named as the helper of one that is.
func (d ddlApplier) createShadow(name sqlddl.Name, definition *sqlddl.Table) {
	served, _ := helperOf(name)
	if d.tables[served] == nil {
		return
	}
	s := shadow{Name: name, Definition: definition, Copied: strings.HasSuffix(name.Table, "_gho")}
	if original := d.definition(served); original != nil && original.Same(definition) {
		s.Effect = new(sqlddl.NoEffect(definition))
	}
	d.shadows[name] = s
}

// rename follows the net effect of a statement, so a swap through a third name is seen as a swap.
func (d ddlApplier) rename(steps []sqlddl.Rename) error {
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
	definitions, shadows := map[sqlddl.Name]*sqlddl.Table{}, maps.Clone(d.shadows)
	for name, origin := range origins {
		definitions[name] = d.definition(origin)
	}
	for _, name := range slices.SortedFunc(maps.Keys(origins), compareNames) {
		d.shadows.detach(name)
		delete(d.shadows, name)
		if !d.selects(name) {
			continue
		}
		origin, definition := origins[name], definitions[name]
		var err error
		switch {
		case definition == nil:
			err = d.markStale(name, fmt.Errorf("it was renamed from %s, which was not followed", origin))
		case d.tables[name] == nil && d.tables[origin] != nil && vacated[origin]:
			err = d.move(d.tables[origin], name)
		default:
			err = d.replace(name, definition, shadows[origin])
		}
		if err != nil {
			return err
		}
	}
	return d.drop(d.ctx, slices.SortedFunc(maps.Keys(vacated), compareNames)...)
}

// move gives a selected table another selected name.
func (d ddlApplier) move(t *table, name sqlddl.Name) error {
	old := t.shape
	delete(d.tables, t.Name)
	t.Name, t.shape = name, d.shape(name, t.Definition)
	d.tables[name] = t
	return d.alter(d.ctx, t, change.SchemaChange{Old: old, New: t.shape})
}

// replace puts another table under a selected name. from is the zero value unless that was a shadow.
func (d ddlApplier) replace(name sqlddl.Name, definition *sqlddl.Table, from shadow) error {
	t := d.ensure(name)
	if t.Parked {
		return nil // Discovery will find what is there now.
	}
	effect := sqlddl.Effect{Rewritten: true}
	if served, _ := helperOf(from.Name); served == name && from.Copied && from.Effect != nil && !t.Stale {
		effect = *from.Effect
	}
	return d.redefine(d.ctx, t, definition, effect)
}
