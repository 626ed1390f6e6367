// Package config holds the settings and policies of a table, as the user stated them. It depends on nothing that runs.
// Start at Settings. Package route chooses the settings for each source table.
package config

import (
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
)

// Mode is `write_mode`.
type Mode string

// The write modes.
const (
	Append           Mode = "append"
	Upsert           Mode = "upsert"
	AppendThenUpsert Mode = "append_then_upsert"
)

// Encoding is `delete_encoding`.
type Encoding string

// The encodings of deletes.
const (
	Auto     Encoding = "auto"
	Position Encoding = "position"
	Equality Encoding = "equality"
)

// BadRowPolicy is `on_bad_row`.
type BadRowPolicy string

// The responses to a row that cannot be stored.
const (
	Block      BadRowPolicy = "block"
	Reject     BadRowPolicy = "reject"
	DeadLetter BadRowPolicy = "dead_letter"
)

// DefaultOrderWindow is the default of `order_window`.
const DefaultOrderWindow = 1_000_000

// Settings is the part of the configuration that can differ from table to table. It does not change once in use.
type Settings struct {
	Mode        Mode
	Key         []string
	Columns     []Column
	PartitionBy []PartitionField
	Properties  map[string]string

	CreateTable, UpgradeTable, AllowMoves bool

	Encoding     Encoding
	Zone         *time.Location
	OnBadRow     BadRowPolicy
	SourceColumn string
	// TypeMapping replaces declared types, by the lower-case name that the source or Iceberg has for them.
	TypeMapping map[string]iceberg.Type
	Changes     Policies
	OnNoKey     NoKey
	OrderWindow int
	// OutsideOptimizer says that Spark or DLC rewrites the table's files.
	OutsideOptimizer bool
}

// Defaults returns the settings of an output that states none.
func Defaults() Settings {
	return Settings{Mode: Append, CreateTable: true, Encoding: Auto, Zone: time.UTC, OnBadRow: Block, OnNoKey: NoKeyAppend, OrderWindow: DefaultOrderWindow}
}

// Upserts reports whether rows are identified by a key.
func (s *Settings) Upserts() bool { return s.Mode != Append }

// Pinned returns the entry of `columns` for a name in any letter case.
func (s *Settings) Pinned(name string) (Column, bool) {
	i := slices.IndexFunc(s.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
	if i < 0 {
		return Column{}, false
	}
	return s.Columns[i], true
}

// Types returns the type of each entry of `columns`, by lower-case name.
func (s *Settings) Types() map[string]iceberg.Type {
	stated := make(map[string]iceberg.Type, len(s.Columns))
	for _, c := range s.Columns {
		stated[strings.ToLower(c.Name)] = c.Type
	}
	return stated
}

// Precisions returns the stated n of each TIME(n) and TIMESTAMP(n) column, by lower-case name.
func (s *Settings) Precisions() map[string]int {
	precisions := map[string]int{}
	for _, c := range s.Columns {
		if c.Precision >= 0 {
			precisions[strings.ToLower(c.Name)] = c.Precision
		}
	}
	return precisions
}

// WithSource adds the source column, if there is one, to a key.
func (s *Settings) WithSource(key []string) []string {
	if s.SourceColumn == "" || len(key) == 0 || HasName(key, s.SourceColumn) {
		return key
	}
	return append(slices.Clip(key), s.SourceColumn)
}

// HasName reports whether a list has a name, in any letter case.
func HasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
}

// SameName finds two names that differ at most in letter case.
func SameName(names []string) (a, b string, found bool) {
	seen := make(map[string]string, len(names))
	for _, name := range names {
		if earlier, ok := seen[strings.ToLower(name)]; ok {
			return earlier, name, true
		}
		seen[strings.ToLower(name)] = name
	}
	return "", "", false
}

// Appending returns a copy with `write_mode: append`, for a table that has no key.
func (s *Settings) Appending() *Settings {
	appends := *s
	appends.Mode = Append
	return &appends
}
