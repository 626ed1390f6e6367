package mysql

import (
	"context"

	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
)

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

// take lends a connection, which is cut when ctx ends. Unless there is an error, give must then be called. It ends the
// transaction, takes the connection back, and returns the first error.
func (p *pool) take(ctx context.Context) (conn *server.Conn, give func(error) error, err error) {
	select {
	case conn = <-p.idle:
	case <-ctx.Done():
		return nil, nil, context.Cause(ctx)
	}
	// It may have been idle for longer than the server allows.
	if conn != nil && conn.Exec("DO 0") != nil {
		conn.Close()
		conn = nil
	}
	if conn == nil {
		conn, err = p.open()
	}
	if err != nil {
		return nil, nil, p.give(nil, err)
	}
	keep := conn.CutOn(ctx)
	return conn, func(err error) error {
		if !keep() && err == nil {
			err = context.Cause(ctx)
		}
		return p.give(conn, err)
	}, nil
}

// with calls use on a connection that take lends.
func (p *pool) with(ctx context.Context, use func(*server.Conn) error) error {
	conn, give, err := p.take(ctx)
	if err != nil {
		return err
	}
	return give(use(conn))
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

// closeIdle closes the connections that are not lent.
func (p *pool) closeIdle() {
	for range cap(p.idle) {
		select {
		case conn := <-p.idle:
			if conn != nil {
				conn.Close()
			}
			p.idle <- nil
		default:
		}
	}
}
