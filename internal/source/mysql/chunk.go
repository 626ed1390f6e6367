package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/value"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// chunk is the rows whose keys come after one and up to another. A nil key is no bound. The server
// chooses and compares the keys, so their collation is honoured.
type chunk struct {
	after, upTo []string
	done        bool
	// table is as the chunk's transaction found it.
	table server.Description
}

// loadChunks cuts chunks in key order and reads each on the connection that cut it, several at a time.
func (l *loader) loadChunks(ctx context.Context) error {
	t := l.table
	mark := *t.Load
	var (
		readers sync.WaitGroup
		failed  atomic.Bool
		// failure, and the chunks that the bookmark has yet to pass, are guarded by l.catalog.mu.
		failure error
		open    []*chunk
	)
	finish := func(c *chunk, err error) {
		l.catalog.update(func() {
			c.done = err == nil
			if err != nil {
				failed.Store(true)
				if failure == nil || errors.Is(failure, errLater) || isFeedError(err) {
					failure = err
				}
			}
			for len(open) > 0 && open[0].done && open[0].upTo != nil {
				if !t.awaitsFreshLoad() {
					t.Load = &bookmark{t.Load.Order, open[0].upTo}
				}
				open = open[1:]
			}
		})
	}
	for last := false; !last && !failed.Load(); {
		c := &chunk{after: mark.After}
		conn, give, err := l.pool.take(l.contended)
		if err == nil {
			err = l.cut(ctx, conn, &mark, c)
		}
		if err != nil {
			finish(c, give(err))
			break
		}
		l.catalog.mu.Lock()
		open = append(open, c)
		l.catalog.mu.Unlock()
		mark.After, last = c.upTo, c.upTo == nil
		readers.Go(func() { finish(c, give(l.emitRows(ctx, conn, c.table, c.where(t.Definition.Key)))) })
	}
	readers.Wait()
	return failure
}

// cut opens the chunk's transaction and finds its end. The first call begins the load.
func (l *loader) cut(ctx context.Context, conn *server.Conn, mark *bookmark, c *chunk) error {
	t := l.table
	if err := conn.Exec(startSnapshot); err != nil {
		return err
	}
	var err error
	c.table, err = l.pin(conn)
	if err != nil {
		return err
	}
	columns := t.Definition.KeyColumns()
	order, err := keyOrder(conn, t.Name, columns)
	if err != nil {
		return err
	}
	mark.Order = cmp.Or(mark.Order, order)
	if mark.Order != order {
		return l.restart()
	}
	where := c.where(t.Definition.Key)
	if !l.begun {
		if err := l.begin(ctx, conn, where); err != nil {
			return err
		}
		l.catalog.update(func() { t.Load = new(*mark) })
	}
	var bounds, names []string
	for _, column := range columns {
		bounds, names = append(bounds, value.Bound(column)), append(names, sqlddl.Quote(column.Name))
	}
	// Chunks shrink until they fit between the locks that others take.
	const mostHalvings = 7
	size := max(l.ChunkRows>>min(t.yields, mostHalvings), 1)
	rows, err := conn.Query(fmt.Sprintf("SELECT %s FROM %s%s ORDER BY %s LIMIT 1 OFFSET %d",
		strings.Join(bounds, ", "), t.Quoted(), where, strings.Join(names, ", "), size-1))
	for _, row := range rows {
		for i, column := range columns {
			c.upTo = append(c.upTo, value.BoundLiteral(column, row[i]))
		}
	}
	return err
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

func (c *chunk) where(key []string) string {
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
