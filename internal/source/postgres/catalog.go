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
// about them. It is all that a run saves, and only the log's goroutine uses it. It holds that:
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
	// serial counts the run's checkpoints, and durableSerial is that of the last one stored.
	serial        uint64
	durableSerial atomic.Uint64
	// attempts holds the loads that are under way or wait their turn.
	attempts map[uint32]*attempt
	rests    map[uint32]rest
}

// binding joins a table's columns to the feed's handling of its rows. Each schema change makes a new one.
type binding struct {
	*layout
	handling source.Handling
	// key is the positions of the handling's Identity among the columns.
	key []int
	// evicted is the last transaction with a row that may be in flight and that recentRows no longer holds.
	evicted pglogrepl.LSN
	// loadFrom is the first checkpoint that asks for the table's next fresh load, and loadedAt the first after its last.
	loadFrom, loadedAt uint64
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
	b := &binding{layout: l, handling: handling, loadFrom: c.serial + 1}
	if before := c.bindings[oid]; before != nil {
		b.loadedAt = before.loadedAt
	}
	for _, name := range handling.Identity(l.shape) {
		if i := slices.IndexFunc(l.shape.Fields, func(f change.Field) bool { return f.Name == name }); i >= 0 {
			b.key = append(b.key, i)
		}
	}
	c.bindings[oid] = b
	c.abandon(oid)
	switch t := c.state.Tables[oid]; {
	case handling.Skip != t.Skipped || t.Parked || !t.Loaded && t.takesLog() && handling.TakesOnce():
		c.reload(oid)
		c.state.edit(oid, func(t *table) {
			t.Skipped, t.Parked, t.Loaded = handling.Skip, false, !handling.Skip && !c.mayLoad(oid)
		})
	case handling.Reload:
		c.reloadUnbroken(oid)
	}
}

// mayLoad reports whether a table may be loaded. That is so for one created since the first run even when snapshots are
// off, because its first rows were written before it could be published.
func (c *catalog) mayLoad(oid uint32) bool { return c.settings.Snapshot || oid > c.state.Newest }

func (c *catalog) checkpoint() source.Checkpoint {
	s := c.state
	c.serial++
	serial := c.serial
	return source.Checkpoint{State: s.marshal, Durable: func() {
		c.durable.Store(uint64(s.LSN))
		c.durableSerial.Store(serial)
	}}
}

func (c *catalog) isDurable(serial uint64) bool { return c.durableSerial.Load() >= serial }

func (c *catalog) save(ctx context.Context) error { return c.feed.Save(ctx, c.checkpoint()) }

// gap returns the refusal for changes that the slot can no longer give.
func (c *catalog) gap(why string) error {
	return fault.Refuse("slot %s cannot give the changes since %s: %s; set `slot` to a new name to load every table afresh",
		c.options.Slot, c.state.LSN, why)
}

// reload schedules a fresh load of a table. Its changes in the log are dropped until then.
func (c *catalog) reload(oid uint32) {
	c.abandon(oid)
	c.bindings[oid].loadFrom = c.serial + 1
	c.state.edit(oid, func(t *table) { t.Loaded, t.Unbroken, t.Load = false, false, nil })
}

// reloadUnbroken is reload for a table of whose changes none has been missed. They go on being emitted, unless the table
// takes each row once: it gets only those that its snapshot lacks.
func (c *catalog) reloadUnbroken(oid uint32) {
	if !c.mayLoad(oid) {
		return
	}
	was := c.state.Tables[oid]
	c.reload(oid)
	if (was.Loaded || was.Unbroken) && !c.bindings[oid].handling.TakesOnce() {
		c.state.edit(oid, func(t *table) { t.Unbroken = true })
	}
}

// abandon ends any attempt to load a table. A poll starts another if the table still awaits its load.
func (c *catalog) abandon(oid uint32) {
	if a := c.attempts[oid]; a != nil {
		a.cancel()
		delete(c.attempts, oid)
	}
}

// hasRows reports whether the lake may have rows of a table that are meant to stay.
func (c *catalog) hasRows(oid uint32) bool {
	a := c.attempts[oid]
	return c.state.Tables[oid].takesLog() || a != nil && a.begun
}

// latest returns a table's definition on the server now, or nil if it is gone.
func (c *catalog) latest(ctx context.Context, oid uint32) (*definition, error) {
	now, err := c.describe(ctx, c.control, oid)
	return now[oid], err
}
