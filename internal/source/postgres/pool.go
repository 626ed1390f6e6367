package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// loadSettings keeps a load from queueing behind DDL, and has the server read a chunk's pages alone, with no workers.
var loadSettings = map[string]string{"lock_timeout": controlLockTimeout, "max_parallel_workers_per_gather": "0", "enable_tidscan": "on"}

// pool is a fixed number of connections, each opened when it is first needed.
type pool struct {
	source *Source
	// idle holds nil for a connection that is not open.
	idle chan *pgx.Conn
}

func newPool(s *Source, size int) *pool {
	p := &pool{source: s, idle: make(chan *pgx.Conn, size)}
	for range size {
		p.idle <- nil
	}
	return p
}

// use lends a connection, and rolls back any transaction that work leaves open.
func (p *pool) use(ctx context.Context, work func(*pgx.Conn) error) (err error) {
	var conn *pgx.Conn
	select {
	case conn = <-p.idle:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { p.idle <- conn }()
	if conn == nil {
		conn, err = p.source.connect(ctx, loadSettings)
		if err != nil {
			return err
		}
	}
	err = work(conn)
	if !reset(ctx, conn) {
		hangUp(conn)
		conn = nil
	}
	return err
}

// reset reports whether a connection can be used again.
func reset(ctx context.Context, conn *pgx.Conn) bool {
	if conn.PgConn().TxStatus() == 'I' {
		return !conn.IsClosed()
	}
	_, err := conn.Exec(ctx, "ROLLBACK")
	return err == nil
}

// closeIdle closes the connections that are not in use.
func (p *pool) closeIdle() {
	for range cap(p.idle) {
		select {
		case conn := <-p.idle:
			if conn != nil {
				hangUp(conn)
			}
			p.idle <- nil
		default:
		}
	}
}
