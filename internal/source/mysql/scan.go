package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/value"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// Scan implements source.Scanner.
func (s *Source) Scan(ctx context.Context, shape *change.Shape, visit func(row []byte) error) error {
	return s.inspect(ctx, shape, func(r *remote, conn *server.Conn, name sqlddl.Name, table server.Description) error {
		read := func(visit func([]byte) error) error { return r.readRows(ctx, conn, name, table.Table, "", visit) }
		return readUnblocking(table, read, visit)
	})
}

// Lookup implements source.Scanner.
func (s *Source) Lookup(ctx context.Context, shape *change.Shape, keys [][]byte, visit func(row []byte) error) error {
	return s.inspect(ctx, shape, func(r *remote, conn *server.Conn, name sqlddl.Name, table server.Description) error {
		return r.lookup(ctx, conn, name, table.Table, keys, visit)
	})
}

// inspect calls read within a snapshot in which the table still has the given shape.
func (s *Source) inspect(ctx context.Context, shape *change.Shape, read func(*remote, *server.Conn, sqlddl.Name, server.Description) error) error {
	r, conn, err := s.reach(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	name := r.info.Name(shape.Table.Database, shape.Table.Name)
	if err := conn.Exec(value.RawResults, startSnapshot); err != nil {
		return err
	}
	description, err := conn.Pin(r.info, name)
	if err != nil {
		return fmt.Errorf("read %s: %w", name, err)
	}
	same := func(a, b change.Field) bool { return a.Name == b.Name && a.Type.Equals(b.Type) }
	if !slices.EqualFunc(value.Fields(description.Table), shape.Fields, same) {
		return fmt.Errorf("read %s: its columns have just changed; try again", name)
	}
	err = yielding(ctx, r.address, name, func(contended context.Context) error {
		defer conn.CutOn(contended)()
		return read(r, conn, name, description)
	})
	if errors.Is(err, errContended) {
		return fmt.Errorf("read %s: %w; try again", name, err)
	}
	return err
}

// lookup visits the rows that have the given keys, which are JSON objects.
func (r *remote) lookup(ctx context.Context, conn *server.Conn, name sqlddl.Name, definition *sqlddl.Table,
	keys [][]byte, visit func([]byte) error) error {
	equals := func(column string, text []byte) (string, error) {
		i := definition.Index(column)
		if i < 0 {
			return "", fmt.Errorf("%s has no such column", name)
		}
		return value.Equals(definition.Columns[i], text)
	}
	return source.QueryKeys(keys, equals, func(where string) error { return r.readRows(ctx, conn, name, definition, where, visit) })
}

// Now implements source.Scanner.
func (s *Source) Now(ctx context.Context) (func(state []byte) (bool, error), error) {
	r, conn, err := s.reach(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	now, err := r.log.Now(ctx, conn)
	if err != nil {
		return nil, err
	}
	return func(saved []byte) (bool, error) {
		if saved == nil {
			return false, nil
		}
		at, err := parseState(saved)
		if err != nil || slices.ContainsFunc(at.Schema.Tables, func(e entry) bool { return e.unfinished() || e.Missed != "" }) {
			return false, err
		}
		return at.Position.Reached(now)
	}, nil
}

// connectRaw opens a connection for readRows.
func (r *remote) connectRaw(ctx context.Context) (*server.Conn, error) {
	conn, err := r.address.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := conn.Exec(value.RawResults); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// readRows visits the JSON of the rows that match a WHERE clause, which may be empty.
func (r *remote) readRows(ctx context.Context, conn *server.Conn, name sqlddl.Name, definition *sqlddl.Table,
	where string, visit func(row []byte) error) error {
	encoder, err := r.env(ctx, name).ForQuery(definition)
	if err != nil {
		return err
	}
	var row []byte
	return conn.Stream("SELECT "+value.SelectList(definition)+" FROM "+name.Quoted()+where, func(values [][]byte) error {
		row, err = encoder.Append(row[:0], values)
		if err != nil {
			return err
		}
		return visit(row)
	})
}
