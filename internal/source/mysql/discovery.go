package mysql

import (
	"context"
	"errors"
	"maps"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// discovery asks the server for the definitions that the log cannot give: those of tables that are new to the catalog,
// stale, or about to be loaded. The server's answer is about now and the catalog is about its position, so an answer
// is used only if the log shows no DDL on the table in between.
type discovery struct{ *catalog }

// run brings the catalog up to date. A table that DDL has reached since the position stays pending.
func (d discovery) run(ctx context.Context) error {
	var names []sqlddl.Name
	err := d.with(ctx, func(conn *server.Conn) (err error) {
		names, err = d.list(conn, d.lacks)
		if err != nil {
			return err
		}
		return d.learnCharsets(ctx, conn)
	})
	if err != nil {
		return err
	}
	for _, t := range d.sorted((*table).unfinished) {
		names = append(names, t.Name)
	}
	found, err := d.describe(ctx, names, d.position.Offset, binlog.Offset{})
	if err != nil {
		return err
	}

	var added []*table
	for _, name := range names {
		definition, settled := found[name]
		switch t := d.tables[name]; {
		case !settled:
		case definition == nil:
			err = d.drop(ctx, name)
		case t == nil || t.Definition == nil:
			t = &table{entry: entry{Name: name, Definition: definition}}
			d.tables[name] = t
			added = append(added, t)
			if d.Snapshot {
				t.Load = &bookmark{}
			}
		default:
			err = d.redefine(ctx, t, definition, sqlddl.Effect{Rewritten: !t.Definition.Same(definition)})
		}
		if err != nil {
			return err
		}
	}
	if err := d.announceAll(ctx, added); err != nil {
		return err
	}
	d.pending = len(found) < len(names)
	if d.pending {
		return nil
	}
	if len(d.tables) == 0 {
		d.Log.Warn("No table matches `tables` and `exclude`, among those that the account can see")
	}
	return d.requireVisible(ctx)
}

// learnCharsets takes each database's character set from the server, unless DDL has reached it since the position.
func (d discovery) learnCharsets(ctx context.Context, conn *server.Conn) error {
	charsets, err := conn.DatabaseCharsets(d.info)
	if err != nil || maps.Equal(charsets, d.databases) {
		return err
	}
	later, _, err := d.statementsSince(ctx, conn, d.position.Offset)
	if err != nil {
		return err
	}
	for _, s := range later {
		if database, ok := s.Statement.(sqlddl.CreateDatabase); ok {
			delete(charsets, database.Name)
		}
	}
	maps.Copy(d.databases, charsets)
	d.cached = nil
	return nil
}

// requireVisible stops the run if a selected table has logged rows and is hidden from the account.
func (d discovery) requireVisible(ctx context.Context) error {
	for name := range d.unknown {
		if d.tables[name] != nil {
			continue
		}
		_, err := d.pin(ctx, name)
		switch {
		case server.Denied(err):
			return fault.Refuse("%s is selected and has changes, but the account cannot read it; GRANT SELECT on it, or %s", name, excludeRemedy)
		case err != nil && !errors.Is(err, server.ErrNoTable):
			return err
		}
	}
	return nil
}
