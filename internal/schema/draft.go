package schema

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// upsertProperties are those of a new upsert table.
var upsertProperties = iceberg.Properties{
	upsertProperty: "true", "write.distribution-mode": "hash",
	"write.update.mode": "merge-on-read", "write.delete.mode": "merge-on-read", "write.merge.mode": "merge-on-read",
}

// Draft collects what sources and rows ask of a table's columns. A column's type is the one in `columns`,
// else the one that its source declares, else the one inferred from its values.
type Draft struct {
	// Caveat is what a source has to say of the columns that were inferred from its rows.
	Caveat string

	settings *config.Settings
	root     guess
	budget   budget
	declared map[string]iceberg.Type
	hinted   map[string]iceberg.Type
	wider    map[int]iceberg.Type
	shapes   []*change.Shape
	// overflowed says that some field was left out for want of room.
	overflowed bool
	// clash says why a column could not have its name.
	clash error
}

// NewDraft returns a draft that asks for nothing.
func NewDraft(s *config.Settings) *Draft {
	return &Draft{
		settings: s, budget: budget{left: MaxColumns}, root: guess{known: s.Types()},
		declared: map[string]iceberg.Type{}, hinted: map[string]iceberg.Type{}, wider: map[int]iceberg.Type{},
	}
}

// Extend says which columns the table has already. It comes before any source or row.
func (d *Draft) Extend(current *iceberg.Schema) { d.root.learn(current.Fields()) }

// Declare takes in the columns that a source states.
func (d *Draft) Declare(shape *change.Shape) {
	d.shapes = append(d.shapes, shape)
	for _, f := range shape.Fields {
		t := mapped(d.settings, f.Type, f.SourceType)
		if t == nil || d.root.member(f.Name, &d.budget) == nil {
			continue
		}
		lower := strings.ToLower(f.Name)
		d.declared[lower] = union(d.declared[lower], t)
		if d.root.known[lower] == nil {
			d.root.byName[lower].fixType(d.declared[lower])
		}
	}
}

// union returns a type for the values of two declared types: the wider, or the first with the other's fields added.
func union(a, b iceberg.Type) iceberg.Type {
	if a == nil {
		return b
	}
	e := &evolution{add: true, widen: true}
	return e.merge(iceberg.NestedField{Type: a}, b, true, "").Type
}

// Observe takes in a row's values, unless the row is not JSON or would bring the draft past MaxColumns.
func (d *Draft) Observe(row []byte, shape *change.Shape) {
	if shape.Caveat != "" {
		d.Caveat = shape.Caveat
	}
	if end, err := jsonscan.End(row, 0); err != nil || row[0] != '{' || jsonscan.Space(row, end) < len(row) {
		return
	}
	before := d.budget.left
	d.budget.grown = d.budget.grown[:0]
	d.root.observeObject(row, &d.budget)
	if d.budget.left < 0 {
		d.budget.undo()
		d.budget.left = before
		d.overflowed = true
	}
}

// Hint says that a column's values had a type, before they were spelled as JSON, that JSON does not show.
func (d *Draft) Hint(name string, t iceberg.Type) { d.hinted[strings.ToLower(name)] = t }

// Widen asks for wider types, by field id.
func (d *Draft) Widen(wider map[int]iceberg.Type) {
	for id, t := range wider {
		d.wider[id] = vector.Widest(d.wider[id], t)
	}
}

// request is a column that a source, a row or the settings ask for.
type request struct {
	iceberg.NestedField
	// stated says that the type was not inferred.
	stated bool
}

// requests lists the columns in the order in which they were met.
func (d *Draft) requests(key []string) []request {
	var all []request
	for _, g := range d.root.members {
		lower := strings.ToLower(g.name)
		w := request{NestedField: iceberg.NestedField{Name: g.name, Type: d.declared[lower]}, stated: true}
		if c, ok := d.settings.Pinned(g.name); ok {
			w.Name, w.Type, w.Required = c.Name, c.Type, c.Required
		} else if w.Type == nil {
			w.Type, w.stated = d.infer(g, config.HasName(key, g.name)), false
		}
		if w.Type != nil {
			all = append(all, w)
		}
	}
	if name := d.settings.SourceColumn; name != "" && d.root.byName[strings.ToLower(name)] == nil {
		all = append(all, request{NestedField: iceberg.NestedField{Name: name, Type: types.String}, stated: true})
	}
	return all
}

func (d *Draft) infer(g *guess, inKey bool) iceberg.Type {
	t, hint := g.inferred(), d.hinted[strings.ToLower(g.name)]
	switch {
	case vector.KindOf(hint) == vector.Double:
		if g.saw == sawLong && !g.inexact && !inKey {
			return hint
		}
	case hint != nil && g.saw == sawText:
		return hint
	}
	if slices.ContainsFunc(d.settings.PartitionBy, func(p config.PartitionField) bool { return p.ByTime() && strings.EqualFold(p.Column, g.name) }) {
		if timeType := g.timeType(d.settings); timeType != nil {
			return timeType
		}
	}
	return t
}

// Inferred lists the columns of a schema whose types the draft took from values.
func (d *Draft) Inferred() (names []string) {
	for _, w := range d.requests(nil) {
		if !w.stated {
			names = append(names, w.Name)
		}
	}
	return names
}

// Define describes a new table. With allPinned it has every entry of `columns`, and not only those that were met.
func (d *Draft) Define(name lake.Name, sourceKey []string, allPinned bool) (lake.Definition, error) {
	def, err := d.define(sourceKey, allPinned)
	if err != nil {
		return def, fault.Refuse("table %s cannot be created: %w", name, err)
	}
	return def, nil
}

func (d *Draft) define(sourceKey []string, allPinned bool) (def lake.Definition, err error) {
	s := d.settings
	key := KeyOf(nil, s, sourceKey)
	requests := d.requests(key)
	for _, c := range s.Columns {
		needed := allPinned || config.HasName(key, c.Name) ||
			slices.ContainsFunc(s.PartitionBy, func(p config.PartitionField) bool { return strings.EqualFold(p.Column, c.Name) })
		if needed && !slices.ContainsFunc(requests, func(w request) bool { return strings.EqualFold(w.Name, c.Name) }) {
			requests = append(requests, request{NestedField: iceberg.NestedField{Name: c.Name, Type: c.Type, Required: c.Required}})
		}
	}
	e := &evolution{paths: map[string]bool{}}
	requests = slices.DeleteFunc(requests, func(w request) bool { return !e.reserve(w.NestedField, "") })
	d.clash = e.clash
	rank := func(w request) int {
		return slices.IndexFunc(s.Columns, func(c config.Column) bool { return c.Name == w.Name })
	}
	if len(d.declared) == 0 && !slices.ContainsFunc(requests, func(w request) bool { return rank(w) < 0 }) {
		slices.SortFunc(requests, func(a, b request) int { return rank(a) - rank(b) })
	}
	if !slices.ContainsFunc(requests, func(w request) bool { return w.Name != s.SourceColumn }) {
		if d.overflowed || d.clash != nil {
			return def, UnseenError{d.Obstacle()}
		}
		return def, UnseenError{errors.New("no row has a value to infer a column from: state the columns in `columns`")}
	}
	fields := make([]iceberg.NestedField, len(requests))
	e.lastID = len(requests)
	var identifiers []int
	for i, w := range requests {
		w.ID, w.Type = i+1, e.numbered(w.Type)
		if s.Upserts() && config.HasName(key, w.Name) {
			w.Required = true
			identifiers = append(identifiers, w.ID)
		}
		fields[i] = w.NestedField
	}
	def.Schema = iceberg.NewSchemaWithIdentifiers(0, identifiers, fields...)
	def.Spec, err = newSpec(s.PartitionBy, def.Schema)
	if err != nil {
		return def, err
	}
	if err := checkDecimalPartitions(def.Schema, def.Spec); err != nil {
		return def, err
	}
	def.Properties = iceberg.Properties{
		versionProperty: "2", "write.parquet.compression-codec": "zstd",
		table.MetadataDeleteAfterCommitEnabledKey: "true", table.MetadataPreviousVersionsMaxKey: "20",
		commit.CreatedKey: commit.CreatedVersion,
	}
	if s.Upserts() {
		maps.Copy(def.Properties, upsertProperties)
		var layout Layout
		layout.Key, err = keyColumns(def.Schema, key)
		if err == nil {
			err = checkPartitionRule(def.Schema, def.Spec, layout, s)
		}
	}
	maps.Copy(def.Properties, s.Properties)
	return def, err
}

var (
	errTooManyFields = fmt.Errorf("the rows have more than %d distinct fields, the limit for a table; if some names are data, make their object a MAP or STRING in `columns`", MaxColumns)
	errNotInferred   = errors.New("no type can be inferred for it where it stands; add it with ALTER TABLE ... ADD COLUMN, or remove it from the rows")
)

// Obstacle says why Define or Evolve has left out a column that rows have.
func (d *Draft) Obstacle() error {
	switch {
	case d.clash != nil:
		return d.clash
	case d.overflowed:
		return errTooManyFields
	}
	return errNotInferred
}
