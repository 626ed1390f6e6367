package mysql

import (
	"context"
	"fmt"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/value"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// decoder reads one table's row images, for as long as their layout holds.
type decoder struct {
	layout   *binlog.TableMap
	row, key value.Encoder
	old, new server.Values
}

func newDecoder(ctx context.Context, r *remote, name sqlddl.Name, definition *sqlddl.Table, layout *binlog.TableMap, key []string) (*decoder, error) {
	columns := layout.Columns
	if r.info.MariaDB {
		columns = layout.WithoutHashes(len(definition.Columns))
	}
	row, err := r.env(ctx, name).ForBinlog(definition, columns)
	d := &decoder{layout: layout, row: row, key: row.Only(key)}
	d.old.Spans, d.new.Spans = make([]server.Span, len(layout.Columns)), make([]server.Span, len(layout.Columns))
	return d, err
}

// next cuts one change off images. Its row is then in new, and an update's former row in old.
func (d *decoder) next(op change.Op, images []byte) (rest []byte, err error) {
	if op == change.Update {
		images, err = d.layout.Split(images, &d.old)
	}
	if err == nil {
		rest, err = d.layout.Split(images, &d.new)
	}
	if err != nil {
		return nil, fault.Refuse("read a row of %s: %w", d.layout.Name, err)
	}
	return rest, nil
}

// emitter sends logged rows to the feed. Its user holds the catalog's turn.
type emitter struct {
	*catalog
	ctx context.Context
	// row and before are buffers for one change.
	row, before typed.Row
}

// emit sends the changes of one row event to the feed.
func (e *emitter) emit(t *table, rows *binlog.Rows, images []byte) error {
	d := t.decoder
	var err error
	if d == nil || d.layout != rows.Table {
		d, err = newDecoder(e.ctx, e.remote, t.Name, t.Definition, rows.Table, t.handling.Identity(t.shape))
		if err != nil {
			return err
		}
		// A server gives a table a new map whenever it opens it again, as it does after DDL.
		t.decoder = d
		t.confirmed = false
	}
	// The values point into the event, which would otherwise be kept alive by each idle table.
	defer func() { d.old.Data, d.new.Data = nil, nil }()
	for len(images) > 0 {
		images, err = d.next(rows.Op, images)
		if err != nil {
			return err
		}
		c := change.Change{Shape: t.shape, Op: rows.Op, Position: rows.Position, Typed: true}
		e.row, err = d.row.Append(e.row[:0], &d.new)
		if err == nil && c.Op == change.Update {
			rekeyed := d.key.Differ(&d.old, &d.new)
			if rekeyed || t.handling.OldRows {
				e.before, err = d.row.Append(e.before[:0], &d.old)
				c.Before, c.KeyKept = e.before, !rekeyed
			}
		}
		if err != nil {
			return fmt.Errorf("read a row of %s: %w", t.Name, err)
		}
		c.Row = e.row
		if err := e.feed.Emit(e.ctx, c); err != nil {
			return fromFeed(err)
		}
	}
	return nil
}
