package ddlplan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
)

const passDDL = "`format_options.ignore_ddl: true` passes over all DDL"

// Statement plans DDL that came in a message. It returns the table's columns after the statement's renames, or nil
// if none is due, and an error that joins all that cannot be done. It calls log for each event whose policy is Log.
//
// The policies are those of a database input, but only renames are carried out. A message may be a replay, so
// nothing is dropped on its word, and its source cannot be read again, so stale rows cannot be mended.
func (t Table) Statement(source change.Table, s *change.Statement, log func(Event)) ([]iceberg.NestedField, error) {
	current := t.Metadata.CurrentSchema()
	has := func(name string) bool {
		_, ok := schema.Find(current, name)
		return ok
	}
	var problems []error
	allowed := func(e Event) bool {
		apply, err := allows(t.Settings, e, log)
		problems = append(problems, err)
		return apply
	}
	refuse := func(format string, args ...any) { problems = append(problems, fmt.Errorf(format, args...)) }
	byHand := func(e Event) {
		if allowed(e) {
			refuse("%s, which is not done on the word of a message: do the same in the lake, and set schema_changes.%s to log", e.What, e.Kind)
		}
	}

	if s.TableDropped {
		byHand(tableDropped(source))
	}
	if s.MovedTo.Name != "" {
		byHand(tableRenamed(source, s.MovedTo))
	}
	if s.Rewritten && t.Settings.Upserts() {
		byHand(Event{config.TruncateTable, "a statement added or removed rows of " + source.Qualified()})
	}
	for _, name := range s.Dropped {
		if has(name) {
			byHand(columnDropped(source, name))
		}
	}
	for _, name := range s.Filled {
		if e := columnAdded(source, name); t.Settings.Upserts() && !has(name) && allowed(e) {
			refuse("%s with a value in existing rows, which no message carries: run ALTER TABLE %s ADD COLUMN %s with its type, "+
				"and UPDATE the rows; %s", e.What, schema.SQLName(t.Name), schema.Quote(name), passDDL)
		}
	}

	var fields []iceberg.NestedField
	sourceNames := slices.Sorted(maps.Keys(s.Renamed))
	for _, from := range sourceNames {
		to := s.Renamed[from]
		e := columnRenamed(source, from, to)
		column, found := schema.Find(current, from)
		if !found || !allowed(e) {
			continue
		}
		if has(to) && !config.HasName(sourceNames, to) {
			refuse("%s, and the table has both: UPDATE it to move the values to the new column, and run ALTER TABLE %s DROP COLUMN %s; %s",
				e.What, schema.SQLName(t.Name), schema.Quote(from), passDDL)
		}
		if err := schema.CheckName(t.Metadata, column.ID, to); err != nil {
			refuse("%s, but %w; %s", e.What, err, passDDL)
		}
		if fields == nil {
			fields = slices.Clone(current.Fields())
		}
		for i, f := range current.Fields() {
			if strings.EqualFold(f.Name, from) {
				fields[i].Name = to
			}
		}
	}
	return fields, errors.Join(problems...)
}
