package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
)

// errLater says that a table cannot be loaded at the present position.
var errLater = errors.New("the table has changed")

// loadAll loads the tables that need it. One that changes meanwhile keeps its bookmark.
func loadAll(ctx context.Context, c *catalog) error {
	tables := c.sorted(func(t *table) bool { return t.Definition != nil && !t.Stale && t.Load != nil })
	if len(tables) == 0 {
		return nil
	}
	err := c.with(ctx, func(conn *server.Conn) error {
		if err := requireCommitOrder(conn); err != nil {
			return err
		}
		// What the log has already given must be visible to the load, since it will not be given again.
		_, err := c.log.Settle(ctx, conn)
		return err
	})
	if err != nil {
		return err
	}

	group, loading := errgroup.WithContext(ctx)
	group.SetLimit(c.Parallelism)
	pool := newPool(loading, c.remote)
	defer pool.close()
	for _, t := range tables {
		group.Go(func() error {
			err := (&loader{remote: c.remote, catalog: c, table: t, pool: pool}).load(loading)
			if errors.Is(err, errLater) {
				c.Log.Info("A table's load will go on once the binlog has been read", "table", t.String(), "cause", err)
				return fault.Sleep(loading, retryPause)
			}
			if err != nil {
				return fmt.Errorf("load %s: %w", t.Name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return c.save(ctx)
}

// requireCommitOrder asks the server afresh, since the setting can change while a run goes on.
func requireCommitOrder(conn *server.Conn) error {
	setting, err := conn.Pairs("SHOW GLOBAL VARIABLES LIKE '" + orderSetting + "'")
	if err != nil {
		return fmt.Errorf("read %s: %w", orderSetting, err)
	}
	return check.Unmet([]check.Finding{check.Require(setting[orderSetting] != "OFF", orderSetting, orderProblem, orderRemedy)})
}

const retryPause = 200 * time.Millisecond

// pool lends the connections that load rows, opening them as they are first needed.
type pool struct {
	idle chan *server.Conn
	open func() (*server.Conn, error)
}

func newPool(ctx context.Context, r *remote) *pool {
	p := &pool{make(chan *server.Conn, r.Parallelism), func() (*server.Conn, error) { return r.connectRaw(ctx) }}
	for range r.Parallelism {
		p.idle <- nil
	}
	return p
}

// take lends a connection, which is cut when contended ends. give must then be called, whether or not there was an
// error. It ends the transaction, takes the connection back, and returns the first error.
func (p *pool) take(contended context.Context) (conn *server.Conn, give func(error) error, err error) {
	conn = <-p.idle
	// It may have been idle for longer than the server allows.
	if conn != nil && conn.Exec("DO 0") != nil {
		conn.Close()
		conn = nil
	}
	if conn == nil {
		conn, err = p.open()
	}
	if err != nil {
		return nil, func(err error) error { return p.give(nil, err) }, err
	}
	keep := conn.CutOn(contended)
	return conn, func(err error) error {
		if !keep() && err == nil {
			err = context.Cause(contended)
		}
		return p.give(conn, err)
	}, nil
}

// give ends the connection's transaction and takes it back. It returns the first error.
func (p *pool) give(conn *server.Conn, err error) error {
	if err == nil {
		err = conn.Exec("COMMIT")
	}
	if err != nil && conn != nil {
		conn.Close()
		conn = nil
	}
	p.idle <- conn
	return err
}

func (p *pool) close() {
	for range cap(p.idle) {
		if conn := <-p.idle; conn != nil {
			conn.Close()
		}
	}
}

// loader loads one table: in chunks by key if it is an upsert table, and else in one snapshot. Several loaders run at
// once, so each changes the catalog only through update.
type loader struct {
	*remote
	catalog *catalog
	table   *table
	pool    *pool
	begun   bool
	// contended ends when another session waits to lock the table.
	contended context.Context
}

func (l *loader) load(ctx context.Context) error {
	t := l.table
	// Chunks see different moments, so a row could be met twice unless the lake's key covers the source's.
	key := t.Definition.Key
	chunked := !t.handling.TakesOnce() && len(key) > 0 &&
		!slices.ContainsFunc(key, func(column string) bool { return !slices.Contains(t.handling.Key, column) })

	var since *binlog.Offset
	err := yielding(ctx, l.address, t.Name, func(contended context.Context) error {
		l.contended = contended
		switch {
		case chunked:
			return l.loadChunks(ctx)
		case !t.awaitsFreshLoad():
			return l.restart()
		}
		conn, give, err := l.pool.take(l.contended)
		if err == nil {
			since, err = l.loadWhole(ctx, conn)
		}
		return give(err)
	})
	if errors.Is(err, errContended) {
		t.yields++
	}
	if server.Missing(err) || server.Redefined(err) || errors.Is(err, errContended) {
		err = fmt.Errorf("%w: %w", errLater, err)
	}
	if err != nil && !errors.Is(err, errLater) {
		return err
	}
	l.catalog.update(func() {
		if l.begun {
			l.catalog.feed.EndLoad(t.shape.Table)
		}
		if err == nil {
			t.Load, t.Since = nil, since
		}
	})
	return err
}

// restart forgets the bookmark. That has to be saved before the stored rows are removed, so the load waits its turn.
func (l *loader) restart() error {
	l.catalog.update(func() { l.catalog.reload(l.table) })
	return fmt.Errorf("%w: the order or the use of its key is not as it was, so its load starts again", errLater)
}

// pin keeps DDL off the table until the connection's transaction ends, and checks its definition.
func (l *loader) pin(conn *server.Conn) (server.Description, error) {
	description, err := conn.Pin(l.info, l.table.Name)
	if errors.Is(err, server.ErrNoTable) || errors.Is(err, server.ErrUnreadable) || err == nil && !description.Same(l.table.Definition) {
		err = errLater
	}
	return description, err
}

func (l *loader) begin(ctx context.Context, conn *server.Conn, where string) error {
	t := l.table
	l.begun = true
	return fromFeed(l.catalog.feed.BeginLoad(ctx, source.Load{Shape: t.shape, Resume: !t.awaitsFreshLoad(), Rows: conn.EstimateRows(t.Name, where)}))
}

func (l *loader) emitRows(ctx context.Context, conn *server.Conn, description server.Description, where string) error {
	t := l.table
	read := func(visit blockVisitor) error { return l.readRows(ctx, conn, t.Name, t.Definition, where, visit) }
	return readUnblocking(description, read, func(block typed.Block, rows int) error {
		return fromFeed(l.catalog.feed.EmitLoad(ctx, t.shape, block, rows))
	})
}

// loadWhole reads the table in one snapshot. For an append table it returns that snapshot's place in the log.
func (l *loader) loadWhole(ctx context.Context, conn *server.Conn) (since *binlog.Offset, err error) {
	description, err := l.pin(conn)
	if err != nil {
		return nil, err
	}
	var cut binlog.Offset
	switch {
	case !l.table.handling.TakesOnce():
		err = conn.Exec(startSnapshot)
	case description.Transactional:
		cut, err = l.locateSnapshot(ctx, conn)
	default:
		cut, err = l.log.Settle(ctx, conn)
	}
	if err == nil {
		_, err = l.pin(conn)
	}
	if err == nil {
		err = l.begin(ctx, conn, "")
	}
	if err == nil {
		err = l.emitRows(ctx, conn, description, "")
	}
	if err != nil || !l.table.handling.TakesOnce() {
		return nil, err
	}
	if !description.Transactional {
		err = l.requireUnwritten(ctx, conn, cut)
	}
	return &cut, err
}
