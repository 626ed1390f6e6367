// Package follow decides what a source's schema change does to its target table.
package follow

import (
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
)

// Target is one version of a target table, and the settings under which a source writes to it.
type Target struct {
	*lake.Table
	// Empty says that the table has no rows.
	Empty bool
	// Stored reports whether a pipeline has ever committed a row of one of its tables here.
	Stored func(pipeline, table string) bool

	Policies config.Policies
	// Append is `write_mode: append`. Such a table keeps the rows that its source loses.
	Append bool
	// Key is `identifier_fields`.
	Key []string
	// SourceColumn names the column that holds each row's source, if there is one.
	SourceColumn string
	Columns      Columns
}

// Columns is the output's rules for the names and types of columns.
type Columns interface {
	Match(s *iceberg.Schema, source string) (iceberg.NestedField, bool)
	// Type returns the type of a column that takes f's values as well as those of the type have, which is
	// nil for a new column. It reports false if Iceberg cannot make that change. New nested fields are
	// numbered on from *lastID.
	Type(have iceberg.Type, f change.Field, lastID *int) (iceberg.Type, bool)
}

// Edit is one commit to a target.
type Edit struct {
	// Schema is nil if it stays as it is.
	Schema *iceberg.Schema
	Set    iceberg.Properties
	// Clear removes the source's rows: every row, unless the table has a source column.
	Clear bool
	// Inherit says that the rows stored under a renamed table's old name count as its new name's.
	Inherit bool
	// Drop removes the table from the catalog, and nothing else is done.
	Drop bool
}

// IsZero reports whether the edit does nothing.
func (e Edit) IsZero() bool { return e.Schema == nil && len(e.Set) == 0 && !e.Clear && !e.Drop }

// Outcome is what a step of a source means for its target.
type Outcome struct {
	Edit
	Opened feed.Opened
	// Fellows lists the other sources that write to the table or have rows in it.
	Fellows []change.Table
	// Warnings are to be logged once the edit has landed.
	Warnings []string
}

// plan works out an Outcome.
type plan struct {
	Target
	Outcome
	source  change.Table
	records map[string]*record
	own     *record

	fields []iceberg.NestedField
	key    []int
	lastID int
}

func (t Target) plan(source change.Table) (*plan, error) {
	records, err := parseRecords(t.Metadata.Properties())
	if err != nil {
		return nil, err
	}
	current := t.Metadata.CurrentSchema()
	p := &plan{
		Target: t, source: source, records: records, own: records[recordKey(source)],
		fields: current.Fields(), key: slices.Clone(current.IdentifierFieldIDs), lastID: t.Metadata.LastColumnID(),
	}
	return p, nil
}

// enrol gives the source a record if it has none.
func (p *plan) enrol(shape *change.Shape) {
	if p.own == nil {
		p.own = newRecord(p.source)
		p.records[recordKey(p.source)] = p.own
		p.own.Guest = !p.Empty && !slices.ContainsFunc(slices.Collect(maps.Values(p.records)), p.hasRows)
		ids, complete := p.keyIDs(p.bind(shape), shape.Key)
		p.own.FollowsKey = complete && sameSet(ids, p.key)
	}
	if p.Append || len(p.Key) > 0 {
		p.own.FollowsKey = false
	}
}

// Open enrols a source whose next change has the number seq.
func (t Target) Open(stream *change.Stream, seq uint64, shape *change.Shape) (Outcome, error) {
	p, err := t.plan(shape.Table)
	if err != nil {
		return Outcome{}, err
	}
	if p.enrol(shape); p.own.Gone && !p.followed(stream, seq) {
		if err := p.arrive(shape, true); err != nil {
			return Outcome{}, err
		}
		p.own.Gone = false
	}
	return p.finish(stream, shape), nil
}

// BeginLoad removes the rows that a source has stored.
func (t Target) BeginLoad(shape *change.Shape) (Outcome, error) {
	p, err := t.plan(shape.Table)
	if err != nil {
		return Outcome{}, err
	}
	p.enrol(shape)
	if p.hasRows(p.own) {
		if err := p.clear("has to be loaded again", ""); err != nil {
			return Outcome{}, err
		}
	}
	p.own.Disowned = false
	return p.finish(nil, nil), nil
}

// followed reports whether the schema change with the number seq, or a later one, has been followed.
func (p *plan) followed(stream *change.Stream, seq uint64) bool {
	return p.own.Generation == stream.Generation && seq < p.own.Settled
}

// settle records that a schema change has been followed.
func (p *plan) settle(a feed.Alteration) {
	if p.own.Generation != a.Stream.Generation {
		p.own.Generation, p.own.ReloadFrom = a.Stream.Generation, 0
	}
	p.own.Settled = a.Seq + 1
	if p.Opened.Reload && p.own.ReloadFrom == 0 {
		p.own.ReloadFrom = a.Seq + 1
	}
}

// finish completes the edit and, given a shape, describes the target as that will leave it.
func (p *plan) finish(stream *change.Stream, shape *change.Shape) Outcome {
	stored := p.Metadata.Properties()
	for key, r := range p.records {
		if text := r.String(); text != stored[key] {
			p.set(key, text)
		}
	}
	if next := p.schema(); !next.Equals(p.Metadata.CurrentSchema()) {
		p.Schema = next
	}
	if shape == nil {
		return p.Outcome
	}
	p.listFellows()
	o := &p.Opened
	o.ID = p.Metadata.TableUUID().String()
	o.Keeps = p.Append && !p.Empty && p.hasRows(p.own)
	if p.own.Generation == stream.Generation {
		o.Settled = p.own.Settled
	}
	if !p.Append {
		o.Key = p.sourceKey(shape)
	}
	o.Append = p.Append || p.own.FollowsKey && len(shape.Key) == 0
	return p.Outcome
}

// listFellows lists none for a source that is gone, as the old name of a renamed table is in a replay.
func (p *plan) listFellows() {
	if p.own.Gone {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(p.records)) {
		r := p.records[key]
		if r == p.own {
			continue
		}
		stored := !p.Empty && p.hasRows(r)
		if stored || !r.Gone {
			p.Fellows = append(p.Fellows, r.source())
		}
		if stored && r.Table == p.own.Table && !p.hasRows(p.own) {
			p.Opened.Namesakes = append(p.Opened.Namesakes, r.Pipeline)
		}
	}
}

func (p *plan) set(key, value string) {
	if p.Set == nil {
		p.Set = iceberg.Properties{}
	}
	p.Set[key] = value
}

func (p *plan) hasRows(r *record) bool {
	return !r.Disowned && (r.Heir || p.Stored(r.Pipeline, r.Table))
}

// others returns the other sources that have rows in the table, in a fixed order.
func (p *plan) others() []*record {
	var others []*record
	for _, key := range slices.Sorted(maps.Keys(p.records)) {
		if r := p.records[key]; r != p.own && p.hasRows(r) {
			others = append(others, r)
		}
	}
	return others
}

// neighbour says whose rows the table holds beside the source's, or returns "".
func (p *plan) neighbour() string {
	if p.Empty {
		return ""
	}
	if others := p.others(); len(others) > 0 {
		return fmt.Sprintf("rows of %s from pipeline %q", others[0].Table, others[0].Pipeline)
	}
	if p.hasGuest() {
		return "rows that were there before the pipeline"
	}
	return ""
}

// hasGuest reports whether the table held rows before its first source came.
func (p *plan) hasGuest() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(p.records)), func(r *record) bool { return r.Guest })
}

// sole reports whether the source may treat the whole table as its own.
func (p *plan) sole() bool { return p.neighbour() == "" }

// separable returns an error unless the source's rows can be told from the rest.
func (p *plan) separable(why string, escape config.Kind) error {
	if p.SourceColumn != "" || p.sole() {
		return nil
	}
	remedy := "set source_column and route the tables to a new name, or drop " + p.Name.String() + " to have all its sources loaded again"
	if len(p.others()) == 0 {
		remedy = "empty " + p.Name.String() + " yourself, after which it is the pipeline's own, or " + remedy
	}
	if escape != "" {
		remedy = fmt.Sprintf("set schema_changes.%s to log to keep its rows, or %s", escape, remedy)
	}
	return fault.Refuse("%s %s, but %s also holds %s, and no column tells them apart: %s", p.source.Qualified(), why, p.Name, p.neighbour(), remedy)
}

// clear removes the source's rows and no others. escape is the kind of change whose policy would avoid it.
func (p *plan) clear(why string, escape config.Kind) error {
	if p.Empty {
		for _, r := range p.records {
			r.Guest = false
		}
		return nil
	}
	p.Clear = true
	return p.separable(why, escape)
}

// allowed applies the policy for a kind of change, and reports whether to make it.
func (p *plan) allowed(kind config.Kind, format string, args ...any) (bool, error) {
	what := fmt.Sprintf(format, args...)
	switch p.Policies.Of(kind) {
	case config.Fail:
		return false, &fault.Refusal{Err: config.Forbidden(kind, what)}
	case config.Log:
		p.warn("As schema_changes.%s is log, the lake does not follow: %s", kind, what)
	case config.Apply:
		return true, nil
	}
	return false, nil
}

func (p *plan) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

func sameSet(a, b []int) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
