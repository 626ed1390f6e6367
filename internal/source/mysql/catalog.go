package mysql

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/load"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/server"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// catalog is the selected tables as they were at one position of the binlog. It is all that a run saves, and all that
// the reading of the log and the loads share. It holds that:
//
//  1. Each table's definition is that of the position, so logged rows are decoded as they were written.
//  2. The feed has been told of each definition, through Announce or Alter, before it is sent a row of it.
//  3. A table whose definition cannot be followed is marked stale, and its logged rows are dropped until the server
//     has described it and it has been loaded again.
type catalog struct {
	*remote
	feed source.Feed

	// durable is the edition of the last state that was saved.
	durable atomic.Uint64

	// turn guards the fields below, and the tables. It is held by sending to it, so that a wait for it can be given up.
	turn     chan struct{}
	position binlog.Position
	// databases gives each database's default character set.
	databases map[string]string
	tables    map[sqlddl.Name]*table
	shadows   shadows
	// cached is the three maps above as the last checkpoint had them. Whatever changes one of them sets it to nil.
	cached *schema
	// edition counts the values that cached has had, and noteDurable records that the present one is saved.
	edition     uint64
	noteDurable func()
	// applied is saved as state.Applied.
	applied *string
	// pending says that a table waits to be described or loaded. lookAt, unless zero, is when one is next to be tried again.
	pending bool
	lookAt  time.Time
	// unknown holds the selected tables that had rows in the log while they were not in tables.
	unknown map[sqlddl.Name]bool
}

// table is a selected table.
type table struct {
	entry
	shape *change.Shape
	// handling is what the feed does with the table's rows.
	handling source.Handling
	decoder  *decoder
	// confirmed says that the definition has been seen to be the server's, and nothing suggests DDL since.
	confirmed bool

	// loader is the attempt at its load, if one is under way. A fresh load waits until the catalog's edition is saved.
	loader  *loader
	edition uint64
	// yields counts the times that its load has given way to other sessions, and failures those that it has failed.
	yields, failures int
	// doubted says that its load has found another definition on the server.
	doubted bool
	// parkedNow says that this run has parked it.
	parkedNow bool
	// retryAt is when it may next be described or loaded.
	retryAt time.Time
}

// readsLog reports whether the table's logged changes are all sent to the feed.
func (t *table) readsLog() bool {
	return !t.handling.Skip && !t.Stale && (t.Load == nil || t.Load.Order != "" || t.Load.Unbroken)
}

// needsLog reports whether a change to the table that the log lacks would be missed.
func (t *table) needsLog() bool { return t.readsLog() || t.loader != nil }

// due reports whether it is time to see to tables that wait.
func (c *catalog) due() bool { return c.pending || !c.lookAt.IsZero() && time.Now().After(c.lookAt) }

// lookAgain has the tables that wait seen to at a time, if not before.
func (c *catalog) lookAgain(at time.Time) {
	if at.IsZero() {
		c.pending = true
	} else if c.lookAt.IsZero() || at.Before(c.lookAt) {
		c.lookAt = at
	}
}

// sorted returns the tables for which keep is true, in the order of their names. A replay meets them in the same order.
func (c *catalog) sorted(keep func(*table) bool) []*table {
	var tables []*table
	for _, t := range c.tables {
		if keep(t) {
			tables = append(tables, t)
		}
	}
	slices.SortFunc(tables, func(a, b *table) int { return compareNames(a.Name, b.Name) })
	return tables
}

// ensure returns a table, and adds it with no definition if it is missing.
func (c *catalog) ensure(name sqlddl.Name) *table {
	if c.tables[name] == nil {
		c.tables[name] = &table{entry: entry{Name: name}}
	}
	return c.tables[name]
}

// lacks reports whether a table is selected and not yet in the catalog.
func (c *catalog) lacks(name sqlddl.Name) bool { return c.selects(name) && c.tables[name] == nil }

// announceAll announces several tables at once, since each may take a round trip to a catalog.
func (c *catalog) announceAll(ctx context.Context, tables []*table) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(c.Parallelism)
	var mu sync.Mutex
	for _, t := range tables {
		t.shape = c.shape(t.Name, t.Definition)
		group.Go(func() error {
			handling, err := c.feed.Announce(ctx, t.shape)
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			if handling.Reload && (t.Load == nil || !t.Load.Unbroken) {
				c.reload(t) // Its target has missed changes, or is a new one.
			}
			return c.adopt(t, handling)
		})
	}
	return group.Wait()
}

// adopt records how the feed handles a table. It parks a table whose changes the binlog does not hold.
func (c *catalog) adopt(t *table, handling source.Handling) error {
	t.handling = handling
	t.decoder = nil
	c.cached = nil
	switch {
	case handling.Skip:
		t.Load, t.Since = nil, nil
	case unsupported(t.Definition) != nil:
		return c.park(t, unsupported(t.Definition))
	case handling.Reload:
		c.refresh(t)
	case t.Load == nil, chunked(t.Definition, handling):
	case t.Load.Order != "", t.Load.Unbroken && handling.TakesOnce():
		c.refresh(t) // The use of its key is not as it was.
	}
	return nil
}

// unsupported says why the binlog does not hold a table's changes as they are, or returns nil.
func unsupported(definition *sqlddl.Table) error {
	switch {
	case definition.Remote:
		return errors.New(remoteProblem)
	case definition.Versioned:
		return errors.New(versionedProblem)
	}
	return nil
}

// park sets aside a table that cannot be read. Discovery tries it now and then, and takes it for a new one once it can.
func (c *catalog) park(t *table, cause error) error {
	c.reload(t)
	t.Definition, t.Stale, t.Parked, t.parkedNow = nil, true, true, true
	t.retryAt = time.Now().Add(load.RetryParked)
	c.lookAgain(t.retryAt)
	c.cached = nil
	remedy := excludeRemedy
	if server.Denied(cause) {
		remedy = "GRANT SELECT on it, or " + remedy
	}
	return c.feed.Park(c.identify(t.Name), fault.Refuse("%s cannot be read: %w; %s", t.Name, cause, remedy))
}

// reload schedules a fresh load of a table, until which its logged changes are dropped. It does nothing if snapshots
// are off or a route leaves the table out.
func (c *catalog) reload(t *table) {
	c.stopLoad(t)
	if !c.Snapshot || t.handling.Skip {
		return
	}
	if t.Load == nil || t.Load.Order != "" || t.Load.Unbroken {
		t.edition = c.edition + 1
	}
	t.Load, t.Since = &bookmark{}, nil
	c.cached = nil
	c.pending = true
}

// refresh is reload for a table whose logged changes can still be read. If they have all been sent so far, they go on
// being sent, which keeps the old rows current until the new ones are in.
func (c *catalog) refresh(t *table) {
	unbroken := t.readsLog() && (t.Load == nil || t.Load.Unbroken) && !t.handling.TakesOnce()
	c.reload(t)
	if t.Load != nil && unbroken {
		t.Load = &bookmark{Unbroken: true}
	}
}

// definition returns a table's definition at the position, or nil if it is not known.
func (c *catalog) definition(name sqlddl.Name) *sqlddl.Table {
	if t := c.tables[name]; t != nil && !t.Stale {
		return t.Definition
	}
	return c.shadows[name].Definition
}

// drop forgets tables, and tells the feed of those that it knew.
func (c *catalog) drop(ctx context.Context, names ...sqlddl.Name) error {
	for _, name := range names {
		c.shadows.detach(name)
		t := c.tables[name]
		delete(c.tables, name)
		delete(c.shadows, name)
		delete(c.unknown, name)
		c.cached = nil
		if t == nil || t.shape == nil {
			continue
		}
		if _, err := c.feed.Alter(ctx, change.SchemaChange{Old: t.shape}); err != nil {
			return err
		}
	}
	return nil
}

// redefine gives a table a new definition, and tells the feed unless only such things as indexes changed.
func (c *catalog) redefine(ctx context.Context, t *table, definition *sqlddl.Table, effect sqlddl.Effect) error {
	changed := change.SchemaChange{Old: t.shape, Filled: effect.Filled, Lossless: effect.Lossless, Rewritten: effect.Rewritten}
	// An online schema change copies the values of a column that was dropped and added again.
	changed.Constants = maps.Clone(effect.Constants)
	maps.DeleteFunc(changed.Constants, func(column, _ string) bool { return t.Definition.Index(column) >= 0 })
	for name, origin := range effect.Origins {
		if name == origin {
			continue
		}
		if changed.Renamed == nil {
			changed.Renamed = map[string]string{}
		}
		changed.Renamed[origin] = name
	}
	same := t.shape != nil && t.Definition.Same(definition)
	t.Definition = definition
	t.Stale, t.confirmed = false, false
	if changed.Renamed != nil && t.Load != nil {
		// Rows that were loaded ahead of the log may already have the new names.
		c.refresh(t)
	}
	c.cached = nil
	t.decoder = nil
	if same && changed.Renamed == nil && changed.Filled == nil && !changed.Rewritten {
		return nil
	}
	t.shape = c.shape(t.Name, definition)
	changed.New = t.shape
	return c.alter(ctx, t, changed)
}

// alter has the feed follow a schema change, which may call for a reload.
func (c *catalog) alter(ctx context.Context, t *table, changed change.SchemaChange) error {
	handling, err := c.feed.Alter(ctx, changed)
	if err != nil {
		return err
	}
	return c.adopt(t, handling)
}

// markStale gives up following a table's definition through the log. Discovery will describe it, and it is then loaded again.
func (c *catalog) markStale(name sqlddl.Name, cause error) error {
	t := c.ensure(name)
	if !c.Snapshot && !t.handling.Skip {
		return fault.Refuse("%s: %w. Set `snapshot: true`, so that it can be loaded again, or %s", name, cause, excludeRemedy)
	}
	c.Log.Info("A table will be described by the server and loaded", "table", name.String(), "cause", cause)
	t.Stale = true
	c.cached = nil
	c.pending = true
	c.reload(t)
	return nil
}

// gap deals with changes to one table that are missing from the log. It reloads the table or stops the run, as `on_gap` says.
func (c *catalog) gap(t *table, at binlog.Offset, cause error) error {
	cause = fmt.Errorf("%s at %s: %w", t.Name, at, cause)
	if !c.ReloadOnGap {
		return c.gapError(cause)
	}
	c.Log.Warn("A change cannot be read, so its table will be loaded again", "cause", cause)
	c.reload(t)
	return nil
}

// gapError is the error for changes that cannot be read.
func (c *catalog) gapError(cause error) error {
	remedy := "set `on_gap: reload`"
	if !c.Snapshot {
		remedy += " and `snapshot: true`"
	}
	return fault.Refuse("%w. To go on, %s, which loads the affected tables again", cause, remedy)
}
