package mysql

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// discovery asks the server for the definitions that the log cannot give: those of tables that are new to the catalog,
// stale, or not as their loads expected. The server's answer is about now and the catalog is about its position, so an
// answer is used only if the log shows no DDL on the table in between.
type discovery struct{ *catalog }

// run brings the catalog up to date. A table that is locked, or that DDL has reached since the position, is left for later.
func (d discovery) run(ctx context.Context) error {
	began := time.Now()
	names, err := d.wanted(ctx)
	if err != nil {
		return err
	}
	found, err := d.describe(ctx, names, d.position.Offset, binlog.Offset{})
	if err != nil {
		return err
	}
	// The log waits meanwhile, so that must take only a small share of its time.
	retryAt := time.Now().Add(max(retryPause, pollShare*time.Since(began)))
	d.lookAt = time.Time{}

	var added []*table
	for _, name := range names {
		answer, settled := found[name]
		if !settled {
			d.lookAgain(retryAt)
			if t := d.tables[name]; t != nil {
				t.retryAt = retryAt
			}
			continue
		}
		t, err := d.accept(ctx, name, answer)
		if err != nil {
			return err
		}
		if t != nil {
			added = append(added, t)
		}
	}
	if err := d.announceAll(ctx, added); err != nil {
		return err
	}
	d.pending = false
	if len(d.tables) == 0 && len(names) == 0 {
		d.Log.Warn("No table matches `tables` and `exclude`, among those that the account can see")
	}
	return nil
}

// wanted returns the names of the tables to describe, in order. It also learns the databases' character sets.
func (d discovery) wanted(ctx context.Context) (names []sqlddl.Name, err error) {
	err = d.with(ctx, func(conn *server.Conn) error {
		names, err = d.list(conn, d.lacks)
		if err != nil {
			return err
		}
		return d.learnCharsets(ctx, conn)
	})
	// A table that has had rows in the log may be hidden from the account.
	for name := range d.unknown {
		if d.lacks(name) {
			names = append(names, name)
		}
	}
	now := time.Now()
	for _, t := range d.tables {
		if (t.Stale || t.doubted && t.Load != nil) && t.loader == nil && !t.retryAt.After(now) {
			names = append(names, t.Name)
		}
	}
	slices.SortFunc(names, compareNames)
	return slices.Compact(names), err
}

// accept takes in the server's answer about a table. It returns the table if that is to be announced.
func (d discovery) accept(ctx context.Context, name sqlddl.Name, a answer) (*table, error) {
	delete(d.unknown, name)
	t := d.tables[name]
	switch {
	case a.problem != nil:
		return nil, d.park(d.ensure(name), a.problem)
	case a.definition == nil:
		return nil, d.drop(ctx, name)
	case t != nil && t.parkedNow && unsupported(a.definition) != nil:
		return nil, d.park(t, unsupported(a.definition))
	case t != nil && t.Definition != nil:
		t.doubted = false
		return nil, d.redefine(ctx, t, a.definition, sqlddl.Effect{Rewritten: !t.Definition.Same(a.definition)})
	}
	t = &table{entry: entry{Name: name, Definition: a.definition, TakenOver: t != nil && t.TakenOver}}
	d.tables[name] = t
	d.reload(t)
	return t, nil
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
