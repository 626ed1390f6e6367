package mysql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// parse returns a logged statement, which may be nil, and its text as UTF-8.
func (r *remote) parse(s *binlog.Statement) (sqlddl.Statement, string, error) {
	sql := s.SQL
	decode, err := r.charsets.Decoder(s.Charset)
	if decode != nil {
		sql = decode(nil, sql)
	}
	return sqlddl.Parse(string(sql), s.Session), string(sql), err
}

// Statement brings the definitions up to date, and tells the feed what became of the selected tables.
func (f *follower) Statement(logged *binlog.Statement) error {
	statement, sql, err := f.parse(logged)
	if err != nil {
		return err
	}
	f.heard = true
	if s, ok := statement.(sqlddl.DML); ok {
		return f.unspelled(s, sql, logged)
	}
	f.frozen = nil
	if f.code != nil && !logged.At.Before(f.code.head) {
		f.code = nil
	}
	// A table whose snapshot came after the statement holds rows that the statement must not affect.
	for _, t := range f.tables {
		if t.Since != nil && logged.At.Before(*t.Since) && sqlddl.Touches(statement, t.Name) {
			f.reload(t)
		}
	}
	switch s := statement.(type) {
	case sqlddl.CreateDatabase:
		return f.createDatabase(s)
	case sqlddl.DropDatabase:
		return f.dropDatabase(s.Name)
	case *sqlddl.CreateTable:
		return f.create(s, logged.At)
	case *sqlddl.AlterTable:
		return f.alterTable(s)
	case sqlddl.Renames:
		return f.rename(s.Steps)
	case sqlddl.DropTables:
		return f.drop(f.ctx, s.Names...)
	case sqlddl.Truncate:
		f.distrust(s.Name)
		if t := f.tables[s.Name]; t != nil && !t.Stale {
			return f.alter(f.ctx, t, change.SchemaChange{Old: t.shape, New: t.shape, Truncated: true})
		}
	default:
		f.noteTrigger(sql)
	}
	return nil
}

func (f *follower) createDatabase(s sqlddl.CreateDatabase) (err error) {
	if _, exists := f.databases[s.Name]; exists && s.IfNotExists {
		return nil
	}
	if s.Replace {
		err = f.dropDatabase(s.Name)
	}
	f.databases[s.Name] = s.Charset
	return err
}

func (f *follower) dropDatabase(database string) error {
	delete(f.databases, database)
	names := slices.AppendSeq(slices.Collect(maps.Keys(f.tables)), maps.Keys(f.shadows))
	names = slices.DeleteFunc(names, func(name sqlddl.Name) bool { return name.Database != database })
	slices.SortFunc(names, compareNames)
	return f.drop(f.ctx, names...)
}

func (r *run) drop(ctx context.Context, names ...sqlddl.Name) error {
	for _, name := range names {
		r.distrust(name)
		t := r.tables[name]
		delete(r.tables, name)
		delete(r.shadows, name)
		if r.frozen = nil; t == nil || t.shape == nil {
			continue
		}
		if _, err := r.feed.Alter(ctx, change.SchemaChange{Old: t.shape}); err != nil {
			return err
		}
	}
	return nil
}

// definition returns a table's definition at the position, or nil if it is not known.
func (r *run) definition(name sqlddl.Name) *sqlddl.Table {
	if t := r.tables[name]; t != nil && !t.Stale {
		return t.Definition
	}
	return r.shadows[name].Definition
}

func (f *follower) create(s *sqlddl.CreateTable, at binlog.Offset) error {
	if s.IfNotExists && (f.tables[s.Name] != nil || f.definition(s.Name) != nil) {
		return nil
	}
	if err := f.drop(f.ctx, s.Name); err != nil {
		return err
	}
	var definition *sqlddl.Table
	var unknown error
	if s.Like == nil {
		definition, unknown = s.Table(f.databases[s.Name.Database])
		if unknown == nil && definition.Charset == "" {
			unknown = errors.New("its database's character set is not known")
		}
	} else if definition = f.definition(*s.Like); definition == nil {
		unknown = fmt.Errorf("it is made like %s, which is not followed", s.Like)
	}
	if !f.selects(s.Name) {
		if unknown == nil {
			f.createShadow(s.Name, definition)
		}
		return nil
	}
	if unknown != nil && !f.Snapshot {
		// No load can make up for rows that are passed over, so the server is asked at once.
		found, err := f.describe(f.ctx, []sqlddl.Name{s.Name}, at, at)
		if err != nil {
			return err
		}
		if definition = found[s.Name]; definition != nil {
			unknown = nil
		}
	}
	if unknown != nil {
		return f.lose(s.Name, unknown)
	}
	t := &table{entry: entry{Name: s.Name, Definition: definition}, shape: f.shape(s.Name, definition)}
	f.tables[s.Name] = t
	if s.IfNotExists {
		f.reload(t) // It may have existed, with rows, before it was selected.
	}
	return f.alter(f.ctx, t, change.SchemaChange{New: t.shape})
}

func (f *follower) alterTable(s *sqlddl.AlterTable) error {
	if s.Partner != nil && f.selects(*s.Partner) {
		if err := f.lose(*s.Partner, fmt.Errorf("rows were moved between it and a partition of %s", s.Name)); err != nil {
			return err
		}
	}
	f.distrust(s.Name)
	f.alterShadow(s)
	if t := f.tables[s.Name]; t != nil && !t.Stale {
		definition, effect, err := s.Apply(t.Definition)
		if err != nil {
			err = f.lose(t.Name, fmt.Errorf("an ALTER TABLE cannot be followed: %w", err))
		} else {
			err = f.redefine(f.ctx, t, definition, effect)
		}
		if err != nil {
			return err
		}
	}
	if s.RenameTo != nil {
		return f.rename([]sqlddl.Rename{{From: s.Name, To: *s.RenameTo}})
	}
	return nil
}

// redefine gives a table a new definition, and tells the feed unless only such things as indexes changed.
func (r *run) redefine(ctx context.Context, t *table, definition *sqlddl.Table, effect sqlddl.Effect) error {
	c := change.SchemaChange{Old: t.shape, Filled: effect.Filled, Rewritten: effect.Rewritten}
	for name, origin := range effect.Origins {
		if name == origin {
			continue
		}
		if c.Renamed == nil {
			c.Renamed = map[string]string{}
		}
		c.Renamed[origin] = name
	}
	same := t.shape != nil && t.Definition.Same(definition)
	t.Definition, t.Stale, t.confirmed, r.frozen = definition, false, false, nil
	t.decoder = nil
	if same && c.Renamed == nil && c.Filled == nil && !c.Rewritten {
		return nil
	}
	t.shape = r.shape(t.Name, definition)
	c.New = t.shape
	return r.alter(ctx, t, c)
}

func (r *run) alter(ctx context.Context, t *table, c change.SchemaChange) error {
	target, err := r.feed.Alter(ctx, c)
	if err != nil {
		return err
	}
	return r.adopt(t, target)
}

// lose gives up following a table through the log. A survey will describe it, and it is then loaded again.
func (r *run) lose(name sqlddl.Name, cause error) error {
	t := r.tables[name]
	if t == nil {
		t = &table{entry: entry{Name: name}}
		r.tables[name] = t
	}
	if !r.Snapshot && !t.target.Skip {
		return fault.Refuse("%s: %w. Set `snapshot: true`, so that it can be loaded again, or %s", name, cause, excludeRemedy)
	}
	r.Log.Info("A table will be described by the server and loaded", "table", name.String(), "cause", cause)
	t.Stale, r.frozen, r.owed = true, nil, true
	r.reload(t)
	return nil
}
