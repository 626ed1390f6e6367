package mysql

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/value"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

var errCaughtUp = errors.New("caught up")

// follower is the binlog.Handler of a run.
type follower struct {
	*run
	ctx context.Context
	// goal is where the log ended when work was first seen to be owed.
	goal *binlog.Offset
	// expiry is no earlier than any table's Since.
	expiry *binlog.Offset
	// committed is the time of the last transaction.
	committed   time.Time
	row, before []byte
	// code is nil until a statement has to be judged, and again after DDL that came later than it was read.
	code *storedCode
	// calm is nil until a trigger has to be ruled out.
	calm *calm
}

// follow reads the log until work is owed and the position has caught up with the server.
func (r *run) follow(ctx context.Context) error {
	f := &follower{run: r, ctx: ctx}
	for _, t := range r.tables {
		if t.Since != nil && (f.expiry == nil || f.expiry.Before(*t.Since)) {
			f.expiry = t.Since
		}
	}
	r.feed.Checkpoint(r.checkpoint())
	if err := r.log.Follow(ctx, r.position, f); !errors.Is(err, errCaughtUp) {
		return err
	}
	return nil
}

func (f *follower) Wants(name sqlddl.Name) bool {
	f.heard = true
	return f.selects(name)
}

func (f *follower) Reached(at binlog.Position, committed time.Time) error {
	f.position = at
	if f.expiry != nil && !at.Offset.Before(*f.expiry) {
		for _, t := range f.tables {
			t.Since = nil
		}
		f.expiry, f.frozen = nil, nil
	}
	f.feed.Checkpoint(f.checkpoint())
	if committed.IsZero() {
		f.feed.Lag(0)
	} else if !committed.Equal(f.committed) {
		f.feed.Lag(time.Since(committed))
	}
	f.committed = committed

	if err := f.watch(f.ctx); err != nil || !f.owed {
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

func (f *follower) Rows(rows *binlog.Rows) error {
	t := f.tables[rows.Table.Name]
	switch {
	case t == nil:
		if !f.strangers[rows.Table.Name] {
			f.strangers[rows.Table.Name], f.owed = true, true
		}
		return nil
	case t.target.Skip, t.waiting(), t.Since != nil && rows.At.Before(*t.Since):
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
	var now server.Description
	err := f.with(f.ctx, func(conn *server.Conn) (err error) {
		now, err = conn.Pin(f.info, t.Name)
		return err
	})
	switch {
	case err == nil && now.Same(t.Definition):
		return f.gap(t, at, fmt.Errorf("%w; if the server hides a column from SHOW CREATE TABLE, have it shown, or %s", cause, excludeRemedy))
	case err != nil && !errors.Is(err, server.ErrNoTable) && !errors.Is(err, server.ErrUnreadable):
		return err
	}
	return f.lose(t.Name, fmt.Errorf("at %s %w, as after DDL that was not logged", at, cause))
}

// gap deals with a change to one table that the log does not spell out.
func (r *run) gap(t *table, at binlog.Offset, cause error) error {
	cause = fmt.Errorf("%s at %s: %w", t.Name, at, cause)
	if !r.ReloadOnGap {
		return r.gapError(cause)
	}
	r.Log.Warn("A change cannot be read, so its table will be loaded again", "cause", cause)
	r.reload(t)
	return nil
}

// decoder reads one table's row images, for as long as their layout holds.
type decoder struct {
	layout   *binlog.TableMap
	row, key value.Encoder
	old, new [][]byte
}

func (r *remote) newDecoder(ctx context.Context, t *table, layout *binlog.TableMap, key []string) (*decoder, error) {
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
		if images, err = d.layout.Split(images, d.old); err != nil {
			return nil, fault.Refuse("read a row of %s: %w", d.layout.Name, err)
		}
	}
	if rest, err = d.layout.Split(images, d.new); err != nil {
		return nil, fault.Refuse("read a row of %s: %w", d.layout.Name, err)
	}
	return rest, nil
}

func (f *follower) emit(t *table, rows *binlog.Rows, images []byte) error {
	d := t.decoder
	var err error
	if d == nil || d.layout != rows.Table {
		if d, err = f.newDecoder(f.ctx, t, rows.Table, t.target.Identity(t.shape)); err != nil {
			return err
		}
		// A server gives a table a new map whenever it opens it again, as it does after DDL.
		t.decoder, t.confirmed = d, false
	}
	// The values point into the event, which would otherwise be kept alive by each idle table.
	defer clear(d.old)
	defer clear(d.new)
	for len(images) > 0 {
		if images, err = d.next(rows.Op, images); err != nil {
			return err
		}
		c := change.Change{Shape: t.shape, Op: rows.Op}
		f.row, err = d.row.Append(f.row[:0], d.new)
		if err == nil && c.Op == change.Update {
			rekeyed := d.key.Differ(d.old, d.new)
			if rekeyed || t.target.OldRows {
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
