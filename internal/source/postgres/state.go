package postgres

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

const stateVersion = 1

// state is a point between two transactions that a run can start from. A copy is a snapshot: nothing
// that it points to is ever changed.
type state struct {
	Version int    `json:"version"`
	Slot    string `json:"slot"`
	// Cluster is where the slot is. It is zero in the states of releases that did not record it.
	Cluster cluster `json:"cluster,omitzero"`
	// LSN is where the log is read from.
	LSN pglogrepl.LSN `json:"lsn"`
	// Followed says that Tables reflects all DDL before this position.
	Followed pglogrepl.LSN `json:"followed"`
	// DefaultsFrom is where the log ended when a release that gives the output defaults took the state up. An earlier one
	// may have made the schema changes before that with none, and the output skips them on a replay.
	DefaultsFrom pglogrepl.LSN `json:"defaults_from,omitempty"`
	// Newest is the highest table OID when the slot was made. Tables above it were created since.
	Newest uint32            `json:"newest"`
	Tables map[uint32]*table `json:"tables"`
	// Types keeps the types of Tables, which may be dropped before the log has been read.
	Types map[uint32]pgType `json:"types,omitempty"`
	// Steps is schema changes that were decided on and must be made before anything else.
	Steps []step `json:"steps,omitempty"`
}

// table is where one table stands.
type table struct {
	// Known is the latest definition that the catalog gave and that the log has caught up with.
	Known *definition `json:"known"`
	// Seen is the columns that the log has shown since, if they differ.
	Seen []column `json:"seen,omitempty"`
	// Doubted numbers the columns whose stored values may belong to another column.
	Doubted []int `json:"doubted,omitempty"`
	// Defaulted numbers the columns of Seen whose defaults the output has been given.
	Defaulted []int `json:"defaulted,omitempty"`
	// Retired names the columns that were dropped since the load, whose values the lake may keep.
	Retired []string `json:"retired,omitempty"`
	// Truncated is the last transaction that truncated a partitioned table as a whole.
	Truncated uint32 `json:"truncated,omitempty"`

	// Loaded says that the lake has the table's rows, so that the log alone keeps it current.
	Loaded bool `json:"loaded,omitempty"`
	// From is the position of the snapshot that an earlier release loaded the table from. Changes before it are dropped.
	From pglogrepl.LSN `json:"from,omitempty"`
	// Load is set while a load that can be resumed is under way. A table that has neither is loaded afresh.
	Load *progress `json:"load,omitempty"`
	// Unbroken says that the table awaits a reload, and that the log goes on keeping its old rows current.
	Unbroken bool `json:"unbroken,omitempty"`
	// Parked says that the table could not be read when it was last tried.
	Parked bool `json:"parked,omitempty"`
	// Skipped says that a route leaves the table out.
	Skipped bool `json:"skipped,omitempty"`
}

// progress is how far a load has got.
type progress struct {
	// Page is the first that may not have been read, in the files that the table's definition names.
	Page int64 `json:"page"`
}

// takesLog reports whether all the table's changes in the log are emitted.
func (t *table) takesLog() bool { return t.Loaded || t.Unbroken || t.Load != nil }

// moveTo takes the table to a definition from the catalog.
func (t *table) moveTo(def *definition) {
	if t.Load != nil && voidsPages(t.Known, def) {
		t.Load = &progress{}
	}
	t.Known, t.Seen, t.Doubted, t.Defaulted = def, nil, nil, nil
}

func (t *table) columns() []column {
	if t.Seen != nil {
		return t.Seen
	}
	return t.Known.Columns
}

func (t *table) awaitsLoad() bool { return !t.Loaded && !t.Skipped }

func parseState(text []byte) (state, error) {
	var head struct{ Version int }
	if json.Unmarshal(text, &head) == nil && head.Version > stateVersion {
		return state{}, fault.Refuse(
			"the saved position has version %d, and this build reads up to %d: upgrade dlc-connect", head.Version, stateVersion)
	}
	var s state
	if err := json.Unmarshal(text, &s); err != nil || s.Slot == "" {
		return state{}, fault.Refuse(
			"the saved position is not one of a PostgreSQL input: %.80q; give this input its own pipeline_id", text)
	}
	return s, nil
}

func (s state) marshal() ([]byte, error) { return json.Marshal(s) }

// put replaces a table, or removes it if t is nil.
func (s *state) put(oid uint32, t *table) {
	tables := make(map[uint32]*table, len(s.Tables)+1)
	maps.Copy(tables, s.Tables)
	tables[oid] = t
	if t == nil {
		delete(tables, oid)
	}
	s.Tables = tables
}

// edit replaces a table with a copy that change has altered.
func (s *state) edit(oid uint32, change func(*table)) {
	t := *s.Tables[oid]
	change(&t)
	s.put(oid, &t)
}

func (s *state) awaitsLoad() bool { return s.any((*table).awaitsLoad) }

// loading reports whether a load can be expected to end. That of a parked table cannot.
func (s *state) loading() bool {
	return s.any(func(t *table) bool { return t.awaitsLoad() && !t.Parked })
}

func (s *state) any(match func(*table) bool) bool {
	for _, t := range s.Tables {
		if match(t) {
			return true
		}
	}
	return false
}

func sortedOIDs[T any](m map[uint32]T) []uint32 { return slices.Sorted(maps.Keys(m)) }

// matches reports whether the state has exactly the given tables and definitions.
func (s *state) matches(now definitions) bool {
	for oid, t := range s.Tables {
		if !t.matches(now[oid]) {
			return false
		}
	}
	return len(now) == len(s.Tables)
}

func (t *table) matches(def *definition) bool {
	return t.Seen == nil && reflect.DeepEqual(t.Known, def)
}
