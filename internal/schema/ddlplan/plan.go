// Package ddlplan decides what a source's DDL does to its target table. It reads and commits nothing: each method of
// Table takes one version of the table, and returns what to commit.
//
// A database input goes through Open, Alter, Leave, BeginLoad and Swap, in table.go. DDL that comes in a message goes
// through Statement and Truncates. Both meet `schema_changes` in policy.go. The planner never decides on a reload:
// it reports in Outcome.Stale why the stored rows no longer match the source's.
package ddlplan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
)

// Table is one version of a target table, and the settings under which a source writes to it.
type Table struct {
	*lake.Table
	Settings *config.Settings
	// Empty says that the table has no rows.
	Empty bool
	// Ordered says that the table has stored the order of its keys.
	Ordered bool
	// Damage is commit.Damage.After of the last damage to the table.
	Damage int64
}

// Edit is one commit to a target.
type Edit struct {
	// Schema is nil if it stays as it is.
	Schema *iceberg.Schema
	Set    iceberg.Properties
	// Rewrite is nil if the stored rows keep their values.
	Rewrite *Rewrite
	// Clear removes the source's rows: every row, unless the table has a source column.
	Clear bool
	// Drop removes the table from the catalog, and nothing else is done.
	Drop bool
}

// IsZero reports whether the edit does nothing.
func (e Edit) IsZero() bool {
	return e.Schema == nil && e.Rewrite == nil && len(e.Set) == 0 && !e.Clear && !e.Drop
}

// Outcome is what a step of a source means for its target.
type Outcome struct {
	Edit
	// Stale says why the stored rows will no longer match the source's, if they will not.
	Stale change.Staleness
	// Freeze says that logged changes cannot mend the stale rows, which stay as they are until a replacement is swapped
	// in. Clear waits for that, and with Apart so does all of the edit, since the old rows do not fit its schema.
	Freeze, Apart bool
	// After is set by Open and Alter.
	After Status
	// Warnings are to be logged once the edit has landed.
	Warnings []string
}

// Status describes a target, for one source, as an edit leaves it.
type Status struct {
	// Append says that every row sent becomes a new row. Otherwise Key names the source's columns that identify one.
	Append bool
	Key    []string
	// Watermark is the number after the stream's last schema change that has been applied.
	Watermark uint64
	// Keeps says that the target holds rows of the source, and is meant to keep those that the source loses.
	Keeps bool
	// OtherSources lists the other sources that write to the table or have rows in it.
	OtherSources []change.Table
	// Namesakes lists the other pipelines that have stored rows of a table of this name, if this one has stored none.
	Namesakes []string
}

// plan works out an Outcome for one source. It holds that:
//
//  1. No edit removes rows that are not the source's. If they cannot be told apart, the step is refused.
//  2. The edit that applies a schema change also records its number, so a replay changes nothing.
type plan struct {
	Table
	Outcome
	fieldSet
	source change.Table
	// appends is `write_mode: append`. Such a table keeps the rows that its source loses.
	appends bool

	registry *owners.Registry
	// own is the source's record, and others those of the table's other sources.
	own    *owners.Source
	others []*owners.Source
	// isNew says that this plan registers the source.
	isNew bool
	// replaced says that a column has made way for one of another type.
	replaced bool
}

// plan starts a plan for the source that has the given shape, and registers it if it is new to the table.
func (t Table) plan(shape *change.Shape) (*plan, error) {
	registry := owners.Of(t.Metadata.Properties())
	all, err := registry.All()
	if err != nil {
		return nil, err
	}
	p := &plan{Table: t, fieldSet: newFieldSet(t), source: shape.Table, appends: !t.Settings.Upserts(), registry: registry}
	p.Set = iceberg.Properties{}
	p.isNew = !registry.Registered(shape.Table)
	p.own, _ = registry.Register(shape.Table) // All has read it.
	p.others = slices.DeleteFunc(all, func(s *owners.Source) bool { return s == p.own })
	if p.isNew {
		p.own.FoundRows = !p.Empty && !registry.HasRows(p.own) && len(p.othersWithRows()) == 0
		p.own.Mended = t.Damage
		ids, complete := p.keyIDs(p.bind(shape), shape.Key)
		p.own.FollowsKey = complete && sameSet(ids, p.key)
	}
	if p.appends || len(p.namedKey) > 0 {
		p.own.FollowsKey = false
	}
	return p, nil
}

// applied reports whether the schema change with the number seq, or a later one, has been applied.
func (p *plan) applied(stream *change.Stream, seq uint64) bool {
	return seq < p.own.WatermarkOf(stream)
}

// markApplied records that the edit applies a schema change.
func (p *plan) markApplied(a change.Alteration) {
	if p.own.Generation != a.Stream.Generation {
		p.own.Generation = a.Stream.Generation
		p.own.StaleFrom = 0
	}
	p.own.Watermark = a.Seq + 1
	if p.Stale != "" && p.own.StaleFrom == 0 {
		p.own.StaleFrom = a.Seq + 1
	}
}

// markStale keeps the first reason that it is given.
func (p *plan) markStale(why change.Staleness) { p.Stale = cmp.Or(p.Stale, why) }

// finish completes the edit.
func (p *plan) finish() Outcome {
	p.registry.Save(p.Set)
	if len(p.Set) == 0 {
		p.Set = nil
	}
	if next := p.schema(); !next.Equals(p.Metadata.CurrentSchema()) {
		p.Schema = next
	}
	// Rows that are about to be removed need no new values.
	if !p.Empty && (!p.Clear || p.Freeze) {
		p.Rewrite = p.rewrite(p.source)
	}
	return p.Outcome
}

// describe fills in After.
func (p *plan) describe(stream *change.Stream, shape *change.Shape) {
	hasRows := p.registry.HasRows(p.own)
	p.After = Status{
		Append:    p.appends || p.own.FollowsKey && len(shape.Key) == 0,
		Watermark: p.own.WatermarkOf(stream),
		Keeps:     p.appends && !p.Empty && hasRows,
	}
	if !p.appends {
		p.After.Key = p.sourceKey(shape)
	}
	// A source that is gone, as the old name of a renamed table is in a replay, shares the table with nobody.
	if p.own.Gone {
		return
	}
	for _, other := range p.others {
		stored := !p.Empty && p.registry.HasRows(other)
		if stored || !other.Gone {
			p.After.OtherSources = append(p.After.OtherSources, other.Name())
		}
		if stored && other.Table == p.own.Table && !hasRows {
			p.After.Namesakes = append(p.After.Namesakes, other.Pipeline)
		}
	}
}

func (p *plan) othersWithRows() []*owners.Source {
	return slices.DeleteFunc(slices.Clone(p.others), func(s *owners.Source) bool { return !p.registry.HasRows(s) })
}

// foundRows reports whether the table held rows before its first source came.
func (p *plan) foundRows() bool {
	return p.own.FoundRows || slices.ContainsFunc(p.others, func(s *owners.Source) bool { return s.FoundRows })
}

// foreignRows says whose rows the table holds beside the source's, or returns "".
func (p *plan) foreignRows() string {
	switch others := p.othersWithRows(); {
	case p.Empty:
	case len(others) > 0:
		return fmt.Sprintf("rows of %s from pipeline %q", others[0].Table, others[0].Pipeline)
	case p.foundRows():
		return "rows that were there before the pipeline"
	}
	return ""
}

// exclusive reports whether the source may treat the whole table as its own.
func (p *plan) exclusive() bool { return p.foreignRows() == "" }

// separable returns an error unless the source's rows can be told from the rest. The event says why they are to go,
// and its kind, if it has one, is that whose policy would keep them.
func (p *plan) separable(cause Event) error {
	if p.Settings.SourceColumn != "" || p.exclusive() {
		return nil
	}
	remedy := "set source_column and route the tables to a new name, or drop " + p.Name.String() + " to have all its sources loaded again"
	if len(p.othersWithRows()) == 0 {
		remedy = "empty " + p.Name.String() + " yourself, after which it is the pipeline's own, or " + remedy
	}
	if cause.Kind != "" {
		remedy = fmt.Sprintf("set schema_changes.%s to log to keep its rows, or %s", cause.Kind, remedy)
	}
	return fault.Refuse("%s, but %s also holds %s, and no column tells them apart: %s", cause.What, p.Name, p.foreignRows(), remedy)
}

// clear removes the source's rows and no others.
func (p *plan) clear(cause Event) error {
	if p.Empty {
		p.own.FoundRows = false
		for _, other := range p.others {
			other.FoundRows = false
		}
		return nil
	}
	p.Clear = true
	return p.separable(cause)
}

// allowed applies an event's policy. Under Fail it stops the input.
func (p *plan) allowed(e Event) (bool, error) {
	apply, err := allows(p.Settings, e, p.log)
	if err != nil {
		return false, &fault.Refusal{Err: err}
	}
	return apply, nil
}

func (p *plan) log(e Event) {
	p.warn("As schema_changes.%s is log, the lake does not follow: %s", e.Kind, e.What)
}

func (p *plan) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}
