package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/load"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/value"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// chunked reports whether a table is loaded in chunks. They see different moments, so a row could be met twice unless
// the lake's key covers the source's.
func chunked(definition *sqlddl.Table, handling source.Handling) bool {
	uncovered := func(column string) bool { return !slices.Contains(handling.Key, column) }
	return !handling.TakesOnce() && len(definition.Key) > 0 && !slices.ContainsFunc(definition.Key, uncovered)
}

// chunk is the rows whose keys come after one and up to another. A nil key is no bound. The server
// chooses and compares the keys, so their collation is honoured.
type chunk struct{ after, upTo []string }

// loadChunks cuts chunks in key order and reads each on the connection that cut it, several at a time.
func (l *loader) loadChunks(ctx context.Context) error {
	if err := l.pool.with(l.contended, func(conn *server.Conn) error { return l.beginChunks(ctx, conn) }); err != nil {
		return err
	}
	var chunks load.Chunks[[]string]
	// After a failure no chunk is begun, but those that are being read are let finish.
	readers, cutting := errgroup.WithContext(ctx)
	ends := make(chan []string)
	for after := l.mark.After; ; {
		c := chunk{after: after}
		readers.Go(func() error { return l.readChunk(ctx, cutting, c, &chunks, ends) })
		select {
		case after = <-ends:
		case <-cutting.Done():
			after = nil
		}
		if after == nil {
			break
		}
	}
	if err := readers.Wait(); err != nil || chunks.Complete() {
		return err
	}
	return ctx.Err()
}

// beginChunks begins or resumes the load. From then on the table's logged changes are sent.
func (l *loader) beginChunks(ctx context.Context, conn *server.Conn) error {
	if _, err := l.pin(conn); err != nil {
		return err
	}
	order, err := l.checkOrder(conn)
	if err != nil {
		return err
	}
	if err := l.begin(ctx, conn, chunk{after: l.mark.After}.where(l.definition.Key)); err != nil {
		return err
	}
	l.mark.Order = order
	return l.catalog.update(ctx, func() error {
		l.table.Load = new(l.mark)
		return nil
	})
}

// checkOrder returns the order of the table's key, which must be that of the bookmark if there is one.
func (l *loader) checkOrder(conn *server.Conn) (string, error) {
	order, err := keyOrder(conn, l.name, l.definition.KeyColumns())
	if err == nil && l.mark.Order != "" && l.mark.Order != order {
		err = errReordered
	}
	return order, err
}

// readChunk finds where a chunk ends and passes that to ends, so that the next can be cut. It then sends its rows, and
// moves the bookmark as far as it can.
func (l *loader) readChunk(ctx, cutting context.Context, c chunk, chunks *load.Chunks[[]string], ends chan<- []string) error {
	err := l.pool.with(l.contended, func(conn *server.Conn) error {
		s, err := l.openWindow(ctx, conn)
		defer s.window.Close() //nolint:staticcheck // The window is open even after an error.
		if err == nil {
			c.upTo, err = l.cut(conn, c)
		}
		if err != nil {
			return err
		}
		done := chunks.Add(c.upTo, c.upTo == nil)
		select {
		case ends <- c.upTo:
		case <-cutting.Done():
		}
		if cutting.Err() != nil {
			return nil
		}
		err = l.emitRows(ctx, s, c.where(l.definition.Key))
		if err == nil {
			done()
		}
		return err
	})
	if err != nil {
		return err
	}
	return l.catalog.update(ctx, func() error {
		if after, moved := chunks.Advance(); moved {
			l.table.Load = &bookmark{l.mark.Order, after, l.mark.Unbroken}
		}
		return nil
	})
}

// cut returns the key at which a chunk is to end, or nil if it is the last.
func (l *loader) cut(conn *server.Conn, c chunk) (upTo []string, err error) {
	if _, err := l.checkOrder(conn); err != nil {
		return nil, err
	}
	columns := l.definition.KeyColumns()
	var bounds, names []string
	for _, column := range columns {
		bounds, names = append(bounds, value.Bound(column)), append(names, sqlddl.Quote(column.Name))
	}
	// Chunks shrink until they fit between the locks that others take.
	const mostHalvings = 7
	size := max(load.ChunkRows(l.ChunkRows, l.SnapshotRate)>>min(l.yields, mostHalvings), 1)
	rows, err := conn.Query(fmt.Sprintf("SELECT %s FROM %s%s ORDER BY %s LIMIT 1 OFFSET %d",
		strings.Join(bounds, ", "), l.name.Quoted(), c.where(l.definition.Key), strings.Join(names, ", "), size-1))
	for _, row := range rows {
		for i, column := range columns {
			upTo = append(upTo, value.BoundLiteral(column, row[i]))
		}
	}
	return upTo, err
}

// keyOrder describes all that decides how a table's keys are ordered.
func keyOrder(conn *server.Conn, name sqlddl.Name, key []sqlddl.Column) (string, error) {
	var collations, types []string
	for _, c := range key {
		collations = append(collations, "COLLATION(MIN("+sqlddl.Quote(c.Name)+"))")
		types = append(types, fmt.Sprintf("%s %s(%d,%d)%q", c.Name, c.Type, c.Size, c.Scale, c.Labels))
	}
	rows, err := conn.Query("SELECT " + strings.Join(collations, ", ") + " FROM " + name.Quoted() + " WHERE 1 = 0")
	if err != nil {
		return "", err
	}
	return strings.Join(append(types, rows[0]...), " "), nil
}

func (c chunk) where(key []string) string {
	var terms []string
	if c.after != nil {
		terms = append(terms, compareKey(key, c.after, ">", ">"))
	}
	if c.upTo != nil {
		terms = append(terms, compareKey(key, c.upTo, "<", "<="))
	}
	if terms == nil {
		return ""
	}
	return " WHERE " + strings.Join(terms, " AND ")
}

// compareKey compares column by column, since servers scan the whole index for (a, b) > (1, 2).
func compareKey(key, literals []string, operator, lastOperator string) string {
	column := sqlddl.Quote(key[0])
	if len(key) == 1 {
		return fmt.Sprintf("%s %s %s", column, lastOperator, literals[0])
	}
	return fmt.Sprintf("(%s %s %s OR %[1]s = %[3]s AND %s)", column, operator, literals[0], compareKey(key[1:], literals[1:], operator, lastOperator))
}
