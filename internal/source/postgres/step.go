package postgres

import (
	"context"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// This file takes the catalog and the feed through schema changes.

// step takes one table to a definition from the catalog, or drops it if To is nil.
type step struct {
	OID       uint32      `json:"oid"`
	To        *definition `json:"to,omitempty"`
	Filled    []string    `json:"filled,omitempty"`
	Rewritten bool        `json:"rewritten,omitempty"`
	// These are as in change.SchemaChange.
	Constants map[string]string `json:"constants,omitempty"`
	Lossless  []string          `json:"lossless,omitempty"`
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
			c.takeInvisible(s)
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

// takeInvisible lets a load go on where it can.
func (c *catalog) takeInvisible(s step) {
	if voidsPages(c.state.Tables[s.OID].Known, s.To) {
		c.abandon(s.OID)
	}
	c.state.edit(s.OID, func(t *table) { t.moveTo(s.To) })
	if a := c.attempts[s.OID]; a != nil {
		a.known.Store(s.To)
	}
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
		c.abandon(s.OID)
		_, err := c.feed.Alter(ctx, change.SchemaChange{Old: c.bindings[s.OID].shape})
		c.state.put(s.OID, nil)
		delete(c.bindings, s.OID)
		delete(c.rests, s.OID)
		return err
	}
	if t == nil {
		return c.alter(ctx, s.OID, &table{Known: s.To, Loaded: !c.mayLoad(s.OID)}, change.SchemaChange{})
	}
	next, renamed := t.withColumns(s.To.Columns)
	next.moveTo(s.To)
	return c.alter(ctx, s.OID, &next, change.SchemaChange{
		Renamed: renamed, Filled: s.Filled, Constants: s.Constants, Lossless: s.Lossless, Rewritten: s.Rewritten,
	})
}

// applyLogged takes a table to the columns that the log shows. Whether the DDL also changed existing rows
// is left to the next poll, since the answer could differ on a replay. A default cannot wait for that, as rows with values
// of their own follow. If a replay no longer finds the default, the poll has the table loaded again.
func (c *catalog) applyLogged(ctx context.Context, oid uint32, logged []column, visible func(context.Context) error) error {
	t := c.state.Tables[oid]
	if slices.EqualFunc(logged, t.columns(), sameLayout) {
		return nil
	}
	if err := visible(ctx); err != nil {
		return err
	}
	now, err := c.latest(ctx, oid)
	if err != nil {
		return err
	}
	columns, doubted := identify(logged, t.columns(), now)
	next, renamed := t.withColumns(columns)
	next.Doubted = slices.Concat(next.Doubted, doubted)
	changed := change.SchemaChange{Renamed: renamed, Lossless: lossless(t, columns, now)}
	if c.state.LSN >= c.state.DefaultsFrom {
		changed.Constants, err = c.constants(ctx, oid, columns, next.Doubted)
		if err != nil {
			return err
		}
	}
	for _, col := range columns {
		if _, given := changed.Constants[col.Name]; given {
			changed.Filled = append(changed.Filled, col.Name)
			next.Defaulted = append(slices.Clip(next.Defaulted), col.Num)
		}
	}
	return c.alter(ctx, oid, &next, changed)
}

// alter completes a schema change with the table's shapes, and has the feed follow it.
func (c *catalog) alter(ctx context.Context, oid uint32, next *table, changed change.SchemaChange) error {
	c.abandon(oid)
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
	if c.state.Tables[oid].Unbroken && (changed.Rewritten || changed.Moved()) {
		c.reload(oid)
	}
	return nil
}
