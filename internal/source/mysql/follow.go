package mysql

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/value"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// follower reads the binlog into the feed, and moves the catalog's position. It is a binlog.Handler. It holds the
// catalog's turn from a transaction's first change to its end, and not while it waits for the server.
type follower struct {
	emitter
	loads   *scheduler
	monitor *monitor
	dml     dmlJudge
	hasTurn bool
	// goal is where the log ended when a table was first seen to be pending. It is seen to from there on.
	goal *binlog.Offset
	// expiry is the latest of the tables' Since offsets. Once it is passed, all of them are forgotten.
	expiry *binlog.Offset
	// committed is the time of the last transaction.
	committed time.Time
}

// follow reads the log, and loads tables beside it, until something fails. The caller holds the turn before and after.
// discovered says that discovery has just been run, so that loads can start at once.
func follow(ctx context.Context, c *catalog, m *monitor, discovered bool) error {
	loads := newScheduler(ctx, c)
	defer loads.close()
	ctx = loads.ctx
	f := &follower{emitter: emitter{catalog: c, ctx: ctx}, loads: loads, monitor: m, dml: dmlJudge{catalog: c, ctx: ctx}}
	for _, t := range c.tables {
		if t.Since != nil && (f.expiry == nil || f.expiry.Before(*t.Since)) {
			f.expiry = t.Since
		}
	}
	c.feed.Checkpoint(c.checkpoint())
	if discovered {
		loads.startDue()
	}
	from := c.position
	<-c.turn
	err := c.log.Follow(ctx, from, f)
	// A transaction may be half sent, so no loader may make a checkpoint from now on.
	loads.fail(err)
	f.takeTurn()
	return context.Cause(ctx)
}

func (f *follower) takeTurn() {
	if !f.hasTurn {
		f.turn <- struct{}{}
		f.hasTurn = true
	}
}

func (f *follower) Wants(name sqlddl.Name) bool {
	f.monitor.sawChange = true
	return f.selects(name)
}

func (f *follower) Reached(at binlog.Position, committed time.Time) error {
	f.takeTurn()
	f.position = at
	if f.expiry != nil && !at.Offset.Before(*f.expiry) {
		for _, t := range f.tables {
			t.Since = nil
		}
		f.expiry = nil
		f.cached = nil
	}
	f.feed.Checkpoint(f.checkpoint())
	if committed.IsZero() {
		f.feed.Lag(0)
	} else if !committed.Equal(f.committed) {
		f.feed.Lag(time.Since(committed))
	}
	f.committed = committed

	if err := f.tend(); err != nil {
		return err
	}
	if f.cached == nil {
		f.feed.Checkpoint(f.checkpoint())
	}
	f.hasTurn = false
	<-f.turn
	return nil
}

// tend does what is done between transactions. Tables that wait are described, and their loads started, only once the
// log has caught up with the server, whose definitions are then likely to be those of the position.
func (f *follower) tend() error {
	for _, name := range f.feed.Reloads() {
		if t := f.tables[sqlddl.Name{Database: name.Database, Table: name.Name}]; t != nil {
			f.refresh(t)
		}
	}
	f.loads.endPassed()
	if err := f.monitor.poll(f.ctx); err != nil || !f.due() {
		return err
	}
	if f.goal == nil {
		f.goal = new(binlog.Offset)
		err := f.with(f.ctx, func(conn *server.Conn) (err error) {
			*f.goal, err = binlog.Head(conn)
			return err
		})
		if err != nil {
			return err
		}
	}
	if f.position.Offset.Before(*f.goal) {
		return nil
	}
	f.goal = nil
	if err := (discovery{f.catalog}).run(f.ctx); err != nil {
		return err
	}
	f.loads.startDue()
	return nil
}

func (f *follower) Statement(logged *binlog.Statement) error {
	f.takeTurn()
	statement, sql, err := f.parse(logged)
	if err != nil {
		return err
	}
	f.monitor.sawChange = true
	if dml, ok := statement.(sqlddl.DML); ok {
		return f.dml.judge(dml, sql, logged)
	}
	f.dml.noteDDL(logged.At)
	return ddlApplier{f.catalog, f.ctx}.apply(statement, sql, logged.At)
}

func (f *follower) Rows(rows *binlog.Rows) error {
	f.takeTurn()
	t := f.tables[rows.Table.Name]
	switch {
	case t == nil:
		f.pending = f.pending || !f.unknown[rows.Table.Name]
		f.unknown[rows.Table.Name] = true
		return nil
	case !t.readsLog() && !t.loads(rows.At), t.Since != nil && rows.At.Before(*t.Since):
		return nil
	}
	images, err := rows.Images()
	if err != nil {
		return f.gap(t, rows.At, err)
	}
	err = f.emit(t, rows, images)
	if errors.Is(err, value.ErrMismatch) {
		return f.mismatch(t, rows.At, err)
	}
	return err
}

// mismatch deals with rows that the table's definition does not fit. After DDL that was not logged, a
// load mends that. If the server still gives the same definition, each further row would cost a load.
func (f *follower) mismatch(t *table, at binlog.Offset, cause error) error {
	now, err := f.pin(f.ctx, t.Name)
	switch {
	case err == nil && now.Same(t.Definition):
		return f.gap(t, at, fmt.Errorf("%w; if the server hides a column from SHOW CREATE TABLE, have it shown, or %s", cause, excludeRemedy))
	case err != nil && !errors.Is(err, server.ErrNoTable) && !unreadable(err):
		return err
	}
	return f.markStale(t.Name, fmt.Errorf("at %s %w, as after DDL that was not logged", at, cause))
}
