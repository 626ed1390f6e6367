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
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
)

const passDDL = "`format_options.ignore_ddl: true` passes over all DDL"

// Statement plans DDL that came in a message. It returns the edit, which has only a Schema, a Rewrite and Set,
// and an error that joins all that cannot be done. It calls log for each event whose policy is Log.
//
// The policies are those of a database input, but only renames, constants and lossless casts are carried out. A
// message may be a replay, so nothing is dropped on its word, and its source cannot be read again.
func (t Table) Statement(source change.Table, s *change.Statement, log func(Event)) (Edit, error) {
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

	set := newFieldSet(t)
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
		for i, f := range current.Fields() {
			if strings.EqualFold(f.Name, from) {
				set.fields[i].Name = to
			}
		}
	}

	// Other sources run the statement at other times, and nothing says which of their rows came before it.
	alone := owners.Of(t.Metadata.Properties()).OtherWriter(source) == ""
	for _, name := range s.Filled {
		e := columnAdded(source, name)
		constant := s.Constants[name] != "" && alone
		if set.match(name) != 0 || !constant && !t.Settings.Upserts() || !allowed(e) {
			continue
		}
		i := slices.IndexFunc(s.Defined, func(f change.Field) bool { return f.Name == name })
		if constant && i >= 0 && schema.CheckName(t.Metadata, 0, name) == nil {
			if id := set.add(name, s.Defined[i]); id != 0 && set.fill(id, s.Constants[name]) {
				continue
			}
		}
		refuse("%s with a value in existing rows, which no message carries: run ALTER TABLE %s ADD COLUMN %s with its type, "+
			"and UPDATE the rows; %s", e.What, schema.SQLName(t.Name), schema.Quote(name), passDDL)
	}
	for _, f := range s.Defined {
		id := set.match(f.Name)
		if id == 0 || slices.Contains(s.Filled, f.Name) || !keepsNumbers(set.field(id).Type, f) {
			continue
		}
		// Rows widen a column themselves. Under any policy but Apply they also show which values do not fit.
		if _, widens := schema.TypeFor(t.Settings, set.field(id).Type, f, new(int)); !widens && t.Settings.Changes.Of(config.ChangeType) == config.Apply {
			set.cast(id, f)
		}
	}

	edit := Edit{Rewrite: set.rewrite(source)}
	if next := set.schema(); !next.Equals(current) {
		edit.Schema = next
	}
	stored, err := schema.DefaultsOf(t.Metadata.Properties())
	if defaults := set.defaultsAfter(s, stored); !maps.Equal(defaults, stored) {
		edit.Schema, edit.Set = set.schema(), defaults.Properties()
	}
	return edit, errors.Join(append(problems, err)...)
}

// defaultsAfter returns the table's defaults once the set has followed a statement.
func (s *fieldSet) defaultsAfter(statement *change.Statement, stored schema.Defaults) schema.Defaults {
	defaults := schema.Defaults{}
	for _, f := range s.fields {
		id := f.ID
		if old, cast := s.casts[id]; cast {
			id = old.ID
		}
		if constant := stored[id]; constant != "" {
			defaults[f.ID] = constant
		}
	}
	// Where the table keeps a name that the source has given up, it is the newer rows that lack it.
	for _, name := range statement.Dropped {
		delete(defaults, s.match(name))
	}
	taken := slices.Collect(maps.Values(statement.Renamed))
	for name := range statement.Renamed {
		if !config.HasName(taken, name) {
			delete(defaults, s.match(name))
		}
	}
	// The column may also have been added by hand, or by a newer row.
	for _, name := range statement.Filled {
		id, constant := s.match(name), statement.Constants[name]
		if id != 0 && constant != "" && defaults[id] == "" && s.settings.Changes.Of(config.AddColumn) == config.Apply {
			defaults[id] = constant
		}
	}
	return defaults
}

// keepsNumbers reports whether MySQL leaves the numbers of a column as they are when it gives it a new definition.
func keepsNumbers(have iceberg.Type, f change.Field) bool {
	_, before, _ := digitsOf(have)
	_, after, _ := digitsOf(f.Type)
	return f.SourceType == "decimal" && after >= before || slices.Contains([]string{"char", "varchar", "text"}, f.SourceType)
}
