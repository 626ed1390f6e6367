package mysql

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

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
	// Load is nil unless the table's rows are yet to be read.
	Load *bookmark `json:"load,omitempty"`
	// Since is where an append table's load ends and its log begins, until the position has passed it.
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
}

// waiting reports whether the table's logged rows are of no use, since a whole load is to come.
func (e *entry) waiting() bool { return e.Stale || e.Load != nil && e.Load.Order == "" }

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

// restore takes up a state, but for the tables that are no longer selected.
func (r *run) restore(s state) {
	r.position = s.Position
	if s.Server == r.info.ID {
		r.applied = s.Applied
	}
	maps.Copy(r.databases, s.Schema.Charsets)
	for _, e := range s.Schema.Tables {
		if r.selects(e.Name) {
			r.tables[e.Name] = &table{entry: e}
		}
	}
	for _, shadow := range s.Schema.Shadows {
		r.shadows[shadow.Name] = shadow
	}
}

// checkpoint returns the present state. Only the position is copied unless the schema has changed.
func (r *run) checkpoint() source.Checkpoint {
	if r.frozen == nil {
		r.frozen = &schema{Charsets: maps.Clone(r.databases)}
		for _, t := range r.tables {
			r.frozen.Tables = append(r.frozen.Tables, t.entry)
		}
		r.frozen.Shadows = slices.Collect(maps.Values(r.shadows))
	}
	server, position, frozen, applied := r.info.ID, r.position, r.frozen, r.applied
	return source.Checkpoint{State: func() ([]byte, error) {
		// Sorted, so that a state which has not changed is seen not to need saving.
		return json.Marshal(state{stateVersion, server, r.instance, position, &schema{
			Charsets: frozen.Charsets,
			Tables:   slices.SortedFunc(slices.Values(frozen.Tables), func(a, b entry) int { return compareNames(a.Name, b.Name) }),
			Shadows:  slices.SortedFunc(slices.Values(frozen.Shadows), func(a, b shadow) int { return compareNames(a.Name, b.Name) }),
		}, applied})
	}}
}
