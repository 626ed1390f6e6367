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

// survey asks the server for the selected tables that are unknown, stale or about to be loaded. One
// that DDL has reached since the position is left for the next survey, which is then owed.
func (r *run) survey(ctx context.Context) error {
	var names []sqlddl.Name
	err := r.with(ctx, func(conn *server.Conn) (err error) {
		names, err = r.list(conn, func(name sqlddl.Name) bool { return r.selects(name) && r.tables[name] == nil })
		if err != nil {
			return err
		}
		return r.learnCharsets(ctx, conn)
	})
	if err != nil {
		return err
	}
	for name, t := range r.tables {
		if t.unfinished() {
			names = append(names, name)
		}
	}
	found, err := r.describe(ctx, names, r.position.Offset, binlog.Offset{})
	if err != nil {
		return err
	}

	var added []*table
	for _, name := range names {
		definition, settled := found[name]
		switch t := r.tables[name]; {
		case !settled:
		case definition == nil:
			err = r.drop(ctx, name)
		case t == nil || t.Definition == nil:
			t = &table{entry: entry{Name: name, Definition: definition}}
			r.tables[name], added = t, append(added, t)
			if r.Snapshot {
				t.Load = &bookmark{}
			}
		default:
			err = r.redefine(ctx, t, definition, sqlddl.Effect{Rewritten: !t.Definition.Same(definition)})
		}
		if err != nil {
			return err
		}
	}
	if err := r.announceAll(ctx, added); err != nil {
		return err
	}
	if r.owed = len(found) < len(names); r.owed {
		return nil
	}
	if len(r.tables) == 0 {
		r.Log.Warn("No table matches `tables` and `exclude`, among those that the account can see")
	}
	return r.requireVisible(ctx)
}

// learnCharsets takes each database's character set from the server, unless DDL has reached it since the position.
func (r *run) learnCharsets(ctx context.Context, conn *server.Conn) error {
	charsets, err := conn.DatabaseCharsets(r.info)
	if err != nil || maps.Equal(charsets, r.databases) {
		return err
	}
	later, _, err := r.statementsSince(ctx, conn, r.position.Offset)
	if err != nil {
		return err
	}
	for _, s := range later {
		if database, ok := s.Statement.(sqlddl.CreateDatabase); ok {
			delete(charsets, database.Name)
		}
	}
	maps.Copy(r.databases, charsets)
	r.frozen = nil
	return nil
}

// describe returns the definitions that tables had at an offset, with nil for those that did not exist.
// It leaves out those that DDL has reached since, not counting the transaction that begins at ignore.
func (r *remote) describe(ctx context.Context, names []sqlddl.Name, at, ignore binlog.Offset) (map[sqlddl.Name]*sqlddl.Table, error) {
	found := map[sqlddl.Name]*sqlddl.Table{}
	err := r.with(ctx, func(conn *server.Conn) error {
		for _, name := range names {
			description, err := conn.Pin(r.info, name)
			switch {
			case errors.Is(err, server.ErrUnreadable):
				return fault.Refuse("%w; %s", err, excludeRemedy)
			case err != nil && !errors.Is(err, server.ErrNoTable):
				return err
			case description.Cascades:
				r.Log.Warn("In this table, "+cascadeProblem, "table", name.String(), "remedy", cascadeRemedy)
			}
			found[name] = description.Table
		}
		return r.omitRedefined(ctx, conn, found, at, ignore)
	})
	return found, err
}

// omitRedefined removes, from definitions that the server has just given, those that DDL has reached since an offset.
func (r *remote) omitRedefined(ctx context.Context, conn *server.Conn, found map[sqlddl.Name]*sqlddl.Table, at, ignore binlog.Offset) error {
	later, _, err := r.statementsSince(ctx, conn, at)
	for _, s := range later {
		if s.at != ignore {
			maps.DeleteFunc(found, func(name sqlddl.Name, _ *sqlddl.Table) bool { return sqlddl.Touches(s.Statement, name) })
		}
	}
	return err
}

// placed is a statement and where its transaction begins.
type placed struct {
	sqlddl.Statement
	at binlog.Offset
}

// statementsSince returns the DDL from an offset to the end of the log, and that end. DDL is logged before its
// effect can be seen, so any that the server has shown so far is among it.
func (r *remote) statementsSince(ctx context.Context, conn *server.Conn, from binlog.Offset) ([]placed, binlog.Offset, error) {
	head, err := binlog.Head(conn)
	if err != nil {
		return nil, head, err
	}
	between, err := r.log.Skim(ctx, from, head)
	if err != nil {
		return nil, head, err
	}
	var statements []placed
	for _, logged := range between.Statements {
		statement, _, err := r.parse(&logged)
		if err != nil {
			return nil, head, err
		}
		if _, isDML := statement.(sqlddl.DML); statement != nil && !isDML {
			statements = append(statements, placed{statement, logged.At})
		}
	}
	return statements, head, nil
}
