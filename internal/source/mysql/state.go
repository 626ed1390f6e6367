package mysql

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

const stateVersion = 1

// state is a point that a run can start from.
type state struct {
	Version int `json:"version"`
	// Server identifies the server whose files the offsets refer to.
	Server   string          `json:"server"`
	Instance instance        `json:"instance,omitzero"`
	Position binlog.Position `json:"position"`
	Schema   *schema         `json:"schema"`
	// Applied is how far replication had got, on a server that would not log what it took from another.
	Applied *string `json:"applied,omitempty"`
}

// schema is the server's tables as they were at the state's position. It is immutable.
type schema struct {
	// Charsets gives each database's default.
	Charsets map[string]string `json:"charsets"`
	Tables   []entry           `json:"tables"`
	Shadows  []shadow          `json:"shadows,omitempty"`
}

// entry is what is remembered of a selected table. What its fields point to is immutable.
type entry struct {
	sqlddl.Name
	// Definition is the last that the feed was told of. It is nil only if Stale is set.
	Definition *sqlddl.Table `json:"definition"`
	// Stale says that the log gave no usable definition, so the server is yet to be asked for one.
	Stale bool `json:"stale,omitempty"`
	// Parked says that the table cannot be read. It is then Stale too.
	Parked bool `json:"parked,omitempty"`
	// TakenOver says that `start_from` spared the table its first load. It outlasts a load, which may only have been spooled.
	TakenOver bool `json:"taken_over,omitempty"`
	// Load is nil unless the table's rows are yet to be read.
	Load *bookmark `json:"load,omitempty"`
	// Since is where an append table's load ends and its log begins, until the position has passed it. Only the
	// state of a release that paused the log for loads has it.
	Since *binlog.Offset `json:"since,omitempty"`
	// Missed says why the binlog may lack some of the table's changes.
	Missed string `json:"missed,omitempty"`
}

// bookmark is how far a load has got. With no Order it has to start from nothing.
type bookmark struct {
	// Order describes the key's types and collations, which give After its meaning.
	Order string `json:"order,omitempty"`
	// After is a key, as SQL literals, up to which all rows have been read.
	After []string `json:"after,omitempty"`
	// Unbroken says that all of the table's logged changes have been sent since an earlier load, and go on being sent.
	Unbroken bool `json:"unbroken,omitempty"`
}

// unfinished reports whether the table has yet to be described or loaded in full.
func (e *entry) unfinished() bool { return e.Stale || e.Load != nil }

func parseState(text []byte) (state, error) {
	var s state
	err := json.Unmarshal(text, &s)
	switch {
	case s.Version > stateVersion:
		err = fmt.Errorf("it has version %d, and this program reads up to %d: run a newer release", s.Version, stateVersion)
	case err == nil && s.Schema == nil:
		err = errors.New("it is not that of a MySQL input: choose another pipeline_id")
	}
	if err != nil {
		return s, fault.Refuse("read the saved position: %w", err)
	}
	return s, nil
}

// restore fills the catalog from a saved state, leaving out the tables that are no longer selected.
func (c *catalog) restore(s state) {
	c.position = s.Position
	if s.Server == c.info.ID {
		c.applied = s.Applied
	}
	maps.Copy(c.databases, s.Schema.Charsets)
	for _, e := range s.Schema.Tables {
		if c.selects(e.Name) {
			c.tables[e.Name] = &table{entry: e}
		}
	}
	for _, shadow := range s.Schema.Shadows {
		c.shadows[shadow.Name] = shadow
	}
}

// checkpoint returns the present state. Only the position is copied unless the schema has changed.
func (c *catalog) checkpoint() source.Checkpoint {
	if c.cached == nil {
		c.cached = &schema{Charsets: maps.Clone(c.databases)}
		for _, t := range c.tables {
			c.cached.Tables = append(c.cached.Tables, t.entry)
		}
		c.cached.Shadows = slices.Collect(maps.Values(c.shadows))
		c.edition++
		edition := c.edition
		c.noteDurable = func() { c.durable.Store(max(edition, c.durable.Load())) }
	}
	saved := state{stateVersion, c.info.ID, c.instance, c.position, c.cached, c.applied}
	return source.Checkpoint{Durable: c.noteDurable, State: func() ([]byte, error) {
		// The lists are sorted, so that a state which has not changed is seen not to need saving.
		sorted := saved
		sorted.Schema = &schema{
			Charsets: saved.Schema.Charsets,
			Tables:   slices.SortedFunc(slices.Values(saved.Schema.Tables), func(a, b entry) int { return compareNames(a.Name, b.Name) }),
			Shadows:  slices.SortedFunc(slices.Values(saved.Schema.Shadows), func(a, b shadow) int { return compareNames(a.Name, b.Name) }),
		}
		return json.Marshal(sorted)
	}}
}

// save returns once the present state is durable.
func (c *catalog) save(ctx context.Context) error { return c.feed.Save(ctx, c.checkpoint()) }

// awaitDurable waits until an edition of the state, or a later one, has been saved.
func (c *catalog) awaitDurable(ctx context.Context, edition uint64) error {
	const pause = 20 * time.Millisecond
	for c.durable.Load() < edition {
		if err := fault.Sleep(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}

// update calls edit between two transactions, and makes a checkpoint of the result. Loads change their tables through it.
func (c *catalog) update(ctx context.Context, edit func() error) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	err := edit()
	c.cached = nil
	c.feed.Checkpoint(c.checkpoint())
	return err
}
