package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/load"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/value"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// Scan implements source.Scanner.
func (s *Source) Scan(ctx context.Context, shape *change.Shape, visit func(row []byte) error) error {
	return s.inspect(ctx, shape, func(r *remote, conn *server.Conn, name sqlddl.Name, table server.Description) error {
		read := func(visit blockVisitor) error { return r.readRows(ctx, conn, name, table.Table, "", visit) }
		return readUnblocking(table, read, printing(shape, visit))
	})
}

// Lookup implements source.Scanner.
func (s *Source) Lookup(ctx context.Context, shape *change.Shape, keys [][]byte, visit func(row []byte) error) error {
	return s.inspect(ctx, shape, func(r *remote, conn *server.Conn, name sqlddl.Name, table server.Description) error {
		return r.lookup(ctx, conn, name, table.Table, keys, printing(shape, visit))
	})
}

// Reread implements source.Rereader.
func (s *Source) Reread(ctx context.Context, shape *change.Shape, keys [][]byte, visit func(row []byte) error) (func(state []byte) (bool, error), error) {
	_, err := s.now(ctx)
	if err == nil {
		err = s.Lookup(ctx, shape, keys, visit)
	}
	if err != nil {
		return nil, err
	}
	after, err := s.now(ctx)
	return func(saved []byte) (bool, error) {
		at, err := parseState(saved)
		if err != nil {
			return false, err
		}
		return at.Position.Reached(after)
	}, err
}

// now returns the end of the log, once every transaction before it is visible.
func (s *Source) now(ctx context.Context) (binlog.Position, error) {
	r, conn, err := s.reach(ctx)
	if err != nil {
		return binlog.Position{}, err
	}
	defer conn.Close()
	return r.log.Now(ctx, conn)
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
	keys [][]byte, visit blockVisitor) error {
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
	now, err := s.now(ctx)
	if err != nil {
		return nil, err
	}
	return func(saved []byte) (bool, error) {
		if saved == nil {
			return false, nil
		}
		at, err := parseState(saved)
		if err != nil || slices.ContainsFunc(at.Schema.Tables, func(e entry) bool { return e.unfinished() && !e.Parked || e.Missed != "" }) {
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

// The first buffer for a query's rows is small, since most tables are. A block is handed on once it is nearly full.
const (
	firstBlock = 32 << 10
	blockSize  = 1 << 20
	blockSlack = 16 << 10
)

// A blockVisitor is given rows, and may keep them.
type blockVisitor func(block typed.Block, rows int) error

// printing returns a blockVisitor that visits the JSON of each row.
func printing(shape *change.Shape, visit func(row []byte) error) blockVisitor {
	printer := typed.NewPrinter(shape)
	var text []byte
	return func(block typed.Block, _ int) error {
		for row := range block.Rows() {
			text = printer.Append(text[:0], row)
			if err := visit(text); err != nil {
				return err
			}
		}
		return nil
	}
}

// readRows visits the rows that match a WHERE clause, which may be empty.
func (r *remote) readRows(ctx context.Context, conn *server.Conn, name sqlddl.Name, definition *sqlddl.Table,
	where string, visit blockVisitor) error {
	encoder, err := r.env(ctx, name).ForQuery(definition)
	if err != nil {
		return err
	}
	block, rows := make(typed.Block, 0, firstBlock), 0
	// A throttled load takes a few seconds' rows at a time, or the server would give up waiting for it.
	mostRows := load.ChunkRows(blockSize, r.SnapshotRate)
	err = conn.Stream("SELECT "+value.SelectList(definition)+" FROM "+name.Quoted()+where, func(values *server.Values) error {
		if cap(block)-len(block) < blockSlack {
			block = append(make(typed.Block, 0, blockSize), block...)
		}
		row, err := encoder.Append(block.Open(), values)
		if err != nil {
			return err
		}
		block = block.Close(row)
		rows++
		if len(block) > blockSize-blockSlack || rows == mostRows {
			err = visit(block, rows)
			block, rows = nil, 0
		}
		return err
	})
	if err != nil || rows == 0 {
		return err
	}
	if len(block) < cap(block)/2 {
		block = slices.Clone(block) // The feed keeps the whole buffer.
	}
	return visit(block, rows)
}
