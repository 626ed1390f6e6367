package postgres

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

// catalog is the synced tables as they were at one position of the log, and the connection on which the server is asked
// about them. It is all that a run saves, and all that the reading of the log and the loads share. It holds that:
//
//  1. The feed has been told of each table's columns, through Announce or Alter, before it is sent a row with them.
//  2. A schema change is made at the same place on a replay. Those that the log shows recur by themselves. Those
//     that only a poll shows would not, so they are saved as steps before they are made.
type catalog struct {
	*Source
	feed    source.Feed
	log     *slog.Logger
	control *pgx.Conn
	types   *types

	state    state
	bindings map[uint32]*binding
	// durable is the LSN of the last checkpoint that is stored. No later one is ever confirmed to the server.
	durable atomic.Uint64
}

// binding joins a table's columns to the feed's handling of its rows. Each schema change makes a new one.
type binding struct {
	*layout
	handling source.Handling
	// key is the positions of the handling's Identity among the columns.
	key []int
	// evicted is the last transaction with a row that may be in flight and that recentRows no longer holds.
	evicted pglogrepl.LSN
	// warned says that the user has been told of values that an audit table lacks.
	warned bool
}

// announce tells the feed of every table in the state.
func (c *catalog) announce(ctx context.Context) error {
	if len(c.state.Tables) == 0 {
		c.log.Warn("No table is selected yet. `tables` is matched against the whole of schema.table.")
	}
	for _, oid := range sortedOIDs(c.state.Tables) {
		l, err := c.layoutOf(ctx, c.state.Tables[oid])
		if err != nil {
			return err
		}
		handling, err := c.feed.Announce(ctx, l.shape)
		if err != nil {
			return err
		}
		c.bind(oid, l, handling)
	}
	return nil
}

func (c *catalog) layoutOf(ctx context.Context, t *table) (*layout, error) {
	l, err := newLayout(ctx, c.types, t.Known.table(c.settings.Pipeline), t.columns(), t.Known.Key)
	c.state.Types = c.types.known
	return l, err
}

// bind records how the feed handles a table, and schedules the load that this may call for.
func (c *catalog) bind(oid uint32, l *layout, handling source.Handling) {
	b := &binding{layout: l, handling: handling}
	for _, name := range handling.Identity(l.shape) {
		if i := slices.IndexFunc(l.shape.Fields, func(f change.Field) bool { return f.Name == name }); i >= 0 {
			b.key = append(b.key, i)
		}
	}
	c.bindings[oid] = b
	if was := c.state.Tables[oid].Skipped; handling.Reload || handling.Skip != was {
		c.state.edit(oid, func(t *table) { t.Skipped, t.Loaded = handling.Skip, !handling.Skip && !c.mayLoad(oid) })
	}
}

// mayLoad reports whether a table may be loaded. That is so for one created since the first run even when snapshots are
// off, because its first rows were written before it could be published.
func (c *catalog) mayLoad(oid uint32) bool { return c.settings.Snapshot || oid > c.state.Newest }

func (c *catalog) checkpoint() source.Checkpoint {
	s := c.state
	return source.Checkpoint{State: s.marshal, Durable: func() { c.durable.Store(uint64(s.LSN)) }}
}

func (c *catalog) save(ctx context.Context) error { return c.feed.Save(ctx, c.checkpoint()) }

// gap returns the refusal for changes that the slot can no longer give.
func (c *catalog) gap(why string) error {
	return fault.Refuse("slot %s cannot give the changes since %s: %s; set `slot` to a new name to load every table afresh",
		c.options.Slot, c.state.LSN, why)
}

// reload schedules a fresh load of a table. Its changes in the log are dropped until then.
func (c *catalog) reload(oid uint32) { c.state.edit(oid, func(t *table) { t.Loaded = false }) }

// latest returns a table's definition on the server now, or nil if it is gone.
func (c *catalog) latest(ctx context.Context, oid uint32) (*definition, error) {
	now, err := c.describe(ctx, c.control, oid)
	return now[oid], err
}

// step takes one table to a definition from the catalog, or drops it if To is nil.
type step struct {
	OID       uint32      `json:"oid"`
	To        *definition `json:"to,omitempty"`
	Filled    []string    `json:"filled,omitempty"`
	Rewritten bool        `json:"rewritten,omitempty"`
}

// invisible reports whether the step changes nothing that the lake can see.
func (s step) invisible(t *table) bool {
	same := func(a, b column) bool { return sameLayout(a, b) && a.Num == b.Num && a.Dims == b.Dims }
	return t != nil && s.To != nil && s.Filled == nil && !s.Rewritten &&
		s.To.sameName(t.Known) && slices.Equal(s.To.Key, t.Known.Key) && slices.EqualFunc(s.To.Columns, t.columns(), same)
}

// apply takes steps between two transactions. They are saved first, so that a replay repeats them here.
func (c *catalog) apply(ctx context.Context, steps []step) error {
	var visible []step
	for _, s := range steps {
		if s.invisible(c.state.Tables[s.OID]) {
			c.state.edit(s.OID, func(t *table) { t.Known, t.Seen, t.Doubted = s.To, nil, nil })
		} else {
			visible = append(visible, s)
		}
	}
	c.state.Steps = visible
	if visible == nil {
		return nil
	}
	if err := c.save(ctx); err != nil {
		return err
	}
	return c.takeSteps(ctx)
}

// takeSteps makes the saved steps, and then saves that they are done.
func (c *catalog) takeSteps(ctx context.Context) error {
	if c.state.Steps == nil {
		return nil
	}
	for _, s := range c.state.Steps {
		if err := c.take(ctx, s); err != nil {
			return err
		}
	}
	c.state.Steps = nil
	return c.save(ctx)
}

// take drops, creates or alters one table. A table that is renamed out of the selection counts as dropped.
func (c *catalog) take(ctx context.Context, s step) error {
	t := c.state.Tables[s.OID]
	switch {
	case s.To != nil && c.settings.Tables.Has(s.To.table("")):
	case t == nil:
		return nil
	default:
		_, err := c.feed.Alter(ctx, change.SchemaChange{Old: c.bindings[s.OID].shape})
		c.state.put(s.OID, nil)
		delete(c.bindings, s.OID)
		return err
	}
	if t == nil {
		return c.alter(ctx, s.OID, &table{Known: s.To, Loaded: !c.mayLoad(s.OID)}, change.SchemaChange{})
	}
	next, renamed := t.withColumns(s.To.Columns)
	next.Known, next.Seen, next.Doubted = s.To, nil, nil
	return c.alter(ctx, s.OID, &next, change.SchemaChange{Renamed: renamed, Filled: s.Filled, Rewritten: s.Rewritten})
}

// applyLogged takes a table to the columns that the log shows. Whether the DDL also changed existing rows
// is left to the next poll: the answer could differ on a replay.
func (c *catalog) applyLogged(ctx context.Context, oid uint32, logged []column) error {
	t := c.state.Tables[oid]
	if slices.EqualFunc(logged, t.columns(), sameLayout) {
		return nil
	}
	now, err := c.latest(ctx, oid)
	if err != nil {
		return err
	}
	columns, doubted := identify(logged, t.columns(), now)
	next, renamed := t.withColumns(columns)
	next.Doubted = slices.Concat(next.Doubted, doubted)
	return c.alter(ctx, oid, &next, change.SchemaChange{Renamed: renamed})
}

// alter completes a schema change with the table's shapes, and has the feed follow it.
func (c *catalog) alter(ctx context.Context, oid uint32, next *table, changed change.SchemaChange) error {
	l, err := c.layoutOf(ctx, next)
	if err != nil {
		return err
	}
	changed.New = l.shape
	if c.bindings[oid] != nil {
		changed.Old = c.bindings[oid].shape
	}
	handling, err := c.feed.Alter(ctx, changed)
	if err != nil {
		return err
	}
	c.state.put(oid, next)
	c.bind(oid, l, handling)
	return nil
}
