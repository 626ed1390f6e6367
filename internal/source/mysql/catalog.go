package mysql

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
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

	// mu guards the fields below while several goroutines announce or load tables.
	mu       sync.Mutex
	position binlog.Position
	// databases gives each database's default character set.
	databases map[string]string
	tables    map[sqlddl.Name]*table
	shadows   shadows
	// cached is the three maps above as the last checkpoint had them. Whatever changes one of them sets it to nil.
	cached *schema
	// applied is saved as state.Applied.
	applied *string
	// pending says that a table waits to be described or loaded.
	pending bool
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
	// yields counts the times that its load has given way to another session.
	yields int
}

// readsLog reports whether the table's logged changes are sent to the feed.
func (t *table) readsLog() bool { return !t.handling.Skip && !t.awaitsFreshLoad() }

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
	for _, t := range tables {
		t.shape = c.shape(t.Name, t.Definition)
		group.Go(func() error {
			handling, err := c.feed.Announce(ctx, t.shape)
			if err != nil {
				return err
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			return c.adopt(t, handling)
		})
	}
	return group.Wait()
}

// adopt records how the feed handles a table. It refuses a table whose changes the binlog does not hold.
func (c *catalog) adopt(t *table, handling source.Handling) error {
	t.handling = handling
	t.decoder = nil
	c.cached = nil
	switch {
	case handling.Skip:
		t.Load, t.Since = nil, nil
	case t.Definition.Remote:
		return fault.Refuse("%s: %s; %s", t.Name, remoteProblem, excludeRemedy)
	case t.Definition.Versioned:
		return fault.Refuse("%s: %s; %s", t.Name, versionedProblem, excludeRemedy)
	case handling.Reload:
		c.reload(t)
	}
	return nil
}

// reload schedules a fresh load of a table. It does nothing if snapshots are off or a route leaves the table out.
func (c *catalog) reload(t *table) {
	if c.Snapshot && !t.handling.Skip {
		t.Load, t.Since = &bookmark{}, nil
		c.cached = nil
		c.pending = true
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
