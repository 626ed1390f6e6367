package mysql

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/value"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// errCaughtUp ends the reading so that tables can be loaded.
var errCaughtUp = errors.New("caught up")

// follower reads the binlog into the feed, and moves the catalog's position. It is a binlog.Handler.
type follower struct {
	*catalog
	ctx     context.Context
	monitor *monitor
	dml     dmlJudge
	// goal is where the log ended when a table was first seen to be pending. Reading stops there for its load.
	goal *binlog.Offset
	// expiry is the latest of the tables' Since offsets. Once it is passed, all of them are forgotten.
	expiry *binlog.Offset
	// committed is the time of the last transaction.
	committed time.Time
	// row and before are buffers for one change.
	row, before typed.Row
}

// follow reads the log until a table is pending and the position has caught up with the server.
func follow(ctx context.Context, c *catalog, m *monitor) error {
	f := &follower{catalog: c, ctx: ctx, monitor: m, dml: dmlJudge{catalog: c, ctx: ctx}}
	for _, t := range c.tables {
		if t.Since != nil && (f.expiry == nil || f.expiry.Before(*t.Since)) {
			f.expiry = t.Since
		}
	}
	c.feed.Checkpoint(c.checkpoint())
	if err := c.log.Follow(ctx, c.position, f); !errors.Is(err, errCaughtUp) {
		return err
	}
	return nil
}

func (f *follower) Wants(name sqlddl.Name) bool {
	f.monitor.sawChange = true
	return f.selects(name)
}

func (f *follower) Reached(at binlog.Position, committed time.Time) error {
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

	if err := f.monitor.poll(f.ctx); err != nil || !f.pending {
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
	if at.Offset.Before(*f.goal) {
		return nil
	}
	return errCaughtUp
}

func (f *follower) Statement(logged *binlog.Statement) error {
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
	t := f.tables[rows.Table.Name]
	switch {
	case t == nil:
		f.pending = f.pending || !f.unknown[rows.Table.Name]
		f.unknown[rows.Table.Name] = true
		return nil
	case !t.readsLog(), t.Since != nil && rows.At.Before(*t.Since):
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
	case err != nil && !errors.Is(err, server.ErrNoTable) && !errors.Is(err, server.ErrUnreadable):
		return err
	}
	return f.markStale(t.Name, fmt.Errorf("at %s %w, as after DDL that was not logged", at, cause))
}

// decoder reads one table's row images, for as long as their layout holds.
type decoder struct {
	layout   *binlog.TableMap
	row, key value.Encoder
	old, new [][]byte
}

func newDecoder(ctx context.Context, r *remote, t *table, layout *binlog.TableMap, key []string) (*decoder, error) {
	columns := layout.Columns
	if r.info.MariaDB {
		columns = layout.WithoutHashes(len(t.Definition.Columns))
	}
	row, err := r.env(ctx, t.Name).ForBinlog(t.Definition, columns)
	n := len(layout.Columns)
	return &decoder{layout, row, row.Only(key), make([][]byte, n), make([][]byte, n)}, err
}

// next cuts one change off images. Its row is then in new, and an update's former row in old.
func (d *decoder) next(op change.Op, images []byte) (rest []byte, err error) {
	if op == change.Update {
		images, err = d.layout.Split(images, d.old)
	}
	if err == nil {
		rest, err = d.layout.Split(images, d.new)
	}
	if err != nil {
		return nil, fault.Refuse("read a row of %s: %w", d.layout.Name, err)
	}
	return rest, nil
}

// emit sends the changes of one row event to the feed.
func (f *follower) emit(t *table, rows *binlog.Rows, images []byte) error {
	d := t.decoder
	var err error
	if d == nil || d.layout != rows.Table {
		d, err = newDecoder(f.ctx, f.remote, t, rows.Table, t.handling.Identity(t.shape))
		if err != nil {
			return err
		}
		// A server gives a table a new map whenever it opens it again, as it does after DDL.
		t.decoder = d
		t.confirmed = false
	}
	// The values point into the event, which would otherwise be kept alive by each idle table.
	defer clear(d.old)
	defer clear(d.new)
	for len(images) > 0 {
		images, err = d.next(rows.Op, images)
		if err != nil {
			return err
		}
		c := change.Change{Shape: t.shape, Op: rows.Op, Typed: true}
		f.row, err = d.row.Append(f.row[:0], d.new)
		if err == nil && c.Op == change.Update {
			rekeyed := d.key.Differ(d.old, d.new)
			if rekeyed || t.handling.OldRows {
				f.before, err = d.row.Append(f.before[:0], d.old)
				c.Before, c.KeyKept = f.before, !rekeyed
			}
		}
		if err != nil {
			return fmt.Errorf("read a row of %s: %w", t.Name, err)
		}
		c.Row = f.row
		if err := f.feed.Emit(f.ctx, c); err != nil {
			return err
		}
	}
	return nil
}
