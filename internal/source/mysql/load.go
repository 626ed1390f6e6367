package mysql

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// loader is one attempt at a table's load: in chunks by key if it is an upsert table, and else in one snapshot.
type loader struct {
	*remote
	pool *pool
	// catalog and table are touched only through catalog.update, but for the feed.
	catalog *catalog
	table   *table
	cancel  context.CancelFunc
	stopped chan struct{}

	// These are the table as the attempt found it. Whatever changes one of them stops the attempt first.
	name       sqlddl.Name
	definition *sqlddl.Table
	shape      *change.Shape
	handling   source.Handling
	mark       bookmark
	edition    uint64
	yields     int
	takenOver  bool

	// contended ends when another session waits to lock the table, or the attempt is stopped.
	contended context.Context
	// since, once it is set, is where the log's part of a table that is loaded in one snapshot begins.
	since *binlog.Offset
	// until is where the log ended after the last row was read.
	until binlog.Offset
}

func newLoader(s *scheduler, t *table, cancel context.CancelFunc) *loader {
	return &loader{
		remote: s.remote, pool: s.pool, catalog: s.catalog, table: t, cancel: cancel, stopped: make(chan struct{}),
		name: t.Name, definition: t.Definition, shape: t.shape, handling: t.handling, mark: *t.Load, edition: t.edition, yields: t.yields,
		takenOver: t.TakenOver,
	}
}

func (l *loader) load(ctx context.Context) error {
	err := yielding(ctx, l.address, l.name, func(contended context.Context) error {
		l.contended = contended
		if err := l.pool.with(contended, requireCommitOrder); err != nil {
			return err
		}
		switch {
		case l.handling.TakesOnce():
			return l.pool.with(contended, func(conn *server.Conn) error { return l.loadOnce(ctx, conn) })
		case chunked(l.definition, l.handling):
			return l.loadChunks(ctx)
		}
		return l.pool.with(contended, func(conn *server.Conn) error { return l.loadWhole(ctx, conn) })
	})
	if err != nil {
		return err
	}
	return l.pool.with(ctx, func(conn *server.Conn) (err error) {
		l.until, err = binlog.Head(conn)
		return err
	})
}

// requireCommitOrder asks the server afresh, since the setting can change while a run goes on.
func requireCommitOrder(conn *server.Conn) error {
	setting, err := conn.Pairs("SHOW GLOBAL VARIABLES LIKE '" + orderSetting + "'")
	if err != nil {
		return fmt.Errorf("read %s: %w", orderSetting, err)
	}
	return check.Unmet([]check.Finding{check.Require(setting[orderSetting] != "OFF", orderSetting, orderProblem, orderRemedy)})
}

// pin keeps DDL off the table until the connection's transaction ends, and checks its definition.
func (l *loader) pin(conn *server.Conn) (server.Description, error) {
	description, err := conn.Pin(l.info, l.name)
	if errors.Is(err, server.ErrNoTable) || errors.Is(err, server.ErrUnreadable) || err == nil && !description.Same(l.definition) {
		err = errLater
	}
	return description, err
}

func (l *loader) begin(ctx context.Context, conn *server.Conn, where string) error {
	return fromFeed(l.catalog.feed.BeginLoad(ctx, source.Load{
		Shape: l.shape, Resume: l.mark.Order != "", Unbroken: l.mark.Unbroken, TakenOver: l.takenOver, Rows: conn.EstimateRows(l.name, where),
	}))
}

// snapshot is a transaction that holds the table's definition, and the window that its rows go through.
type snapshot struct {
	conn   *server.Conn
	table  server.Description
	window source.Window
}

// openWindow opens a window, and then a snapshot that sees all that the log has given. The window is to be closed
// whether or not there is an error.
func (l *loader) openWindow(ctx context.Context, conn *server.Conn) (s snapshot, err error) {
	s = snapshot{conn: conn, window: l.catalog.feed.OpenWindow(l.shape.Table)}
	_, err = l.log.Settle(ctx, conn)
	if err == nil {
		err = conn.Exec(startSnapshot)
	}
	if err == nil {
		s.table, err = l.pin(conn)
	}
	return s, err
}

func (l *loader) emitRows(ctx context.Context, s snapshot, where string) error {
	read := func(visit blockVisitor) error { return l.readRows(ctx, s.conn, l.name, l.definition, where, visit) }
	return readUnblocking(s.table, read, func(block typed.Block, rows int) error {
		return fromFeed(s.window.Emit(ctx, l.shape, block, rows))
	})
}

// loadWhole reads an upsert table in one snapshot.
func (l *loader) loadWhole(ctx context.Context, conn *server.Conn) error {
	_, err := l.pin(conn)
	if err == nil {
		err = l.begin(ctx, conn, "")
	}
	if err == nil {
		err = l.catalog.update(ctx, func() error {
			l.since = new(binlog.Offset)
			return nil
		})
	}
	if err != nil {
		return err
	}
	s, err := l.openWindow(ctx, conn)
	defer s.window.Close() //nolint:staticcheck // The window is open even after an error.
	if err != nil {
		return err
	}
	return l.emitRows(ctx, s, "")
}

// loadOnce reads a table in one snapshot, and has the log send just the changes that this lacks.
func (l *loader) loadOnce(ctx context.Context, conn *server.Conn) error {
	description, err := l.pin(conn)
	if err != nil {
		return err
	}
	var cut binlog.Offset
	if description.Transactional {
		cut, err = l.locateSnapshot(ctx, conn)
	} else {
		cut, err = l.log.Settle(ctx, conn)
	}
	if err == nil {
		_, err = l.pin(conn)
	}
	if err == nil {
		err = l.begin(ctx, conn, "")
	}
	if err == nil {
		err = l.catalog.update(ctx, func() error { return l.followFrom(ctx, cut) })
	}
	if err != nil {
		return err
	}
	window := l.catalog.feed.OpenWindow(l.shape.Table)
	defer window.Close()
	err = l.emitRows(ctx, snapshot{conn, description, window}, "")
	if err == nil && !description.Transactional {
		err = l.requireUnwritten(ctx, conn, cut)
	}
	return err
}

// followFrom has the table's changes sent from an offset on. The log may have passed that while the snapshot was being
// placed, so that stretch is read again.
func (l *loader) followFrom(ctx context.Context, cut binlog.Offset) error {
	l.since = &cut
	return l.log.Between(ctx, cut, l.catalog.position.Offset, &backfill{emitter{catalog: l.catalog, ctx: ctx}, l.table})
}

// backfill is a binlog.Handler that sends one table's changes. The follower has already judged the statements.
type backfill struct {
	emitter
	table *table
}

func (b *backfill) Wants(name sqlddl.Name) bool            { return name == b.table.Name }
func (*backfill) Statement(*binlog.Statement) error        { return nil }
func (*backfill) Reached(binlog.Position, time.Time) error { return nil }

func (b *backfill) Rows(rows *binlog.Rows) error {
	images, err := rows.Images()
	if err != nil {
		return fmt.Errorf("%w: %w", errLater, err)
	}
	return b.emit(b.table, rows, images)
}
