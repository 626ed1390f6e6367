package schema

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

const (
	versionProperty = "format-version"
	upsertProperty  = "write.upsert.enabled"
	dlcKeyProperty  = "dlc.ao.data.govern.sorted.keys"
)

// ErrNoKey is in the error for an upsert table whose key nothing has named so far.
var ErrNoKey = errors.New("upserts need a key, and neither the table nor the source names one: set identifier_fields, or write_mode: append")

// UnseenError says that a column is needed of which nothing is known. Other rows may yet bring it.
type UnseenError struct{ error }

// Layout is how a table that meets the rules is written.
type Layout struct {
	// Key is empty for an append table.
	Key []iceberg.NestedField
	// Equality says that rows are deleted by key and not by position.
	Equality bool
}

// KeyIDs returns the field ids of the key's columns.
func (l Layout) KeyIDs() []int {
	ids := make([]int, len(l.Key))
	for i, f := range l.Key {
		ids[i] = f.ID
	}
	return ids
}

// KeyNames returns the names of the key's columns.
func (l Layout) KeyNames() []string {
	names := make([]string, len(l.Key))
	for i, f := range l.Key {
		names[i] = f.Name
	}
	return names
}

// Find returns the top-level column of a name in any letter case.
func Find(s *iceberg.Schema, name string) (iceberg.NestedField, bool) {
	for i := range s.NumFields() {
		if f := s.Field(i); strings.EqualFold(f.Name, name) {
			return f, true
		}
	}
	return iceberg.NestedField{}, false
}

// Check returns how the settings write a table, or a refusal that names the remedy. The source's key may be nil.
func Check(t *lake.Table, s *config.Settings, sourceKey []string) (Layout, error) {
	layout, err := check(t, s, sourceKey)
	if err != nil {
		return layout, fault.Refuse("table %s: %w", t.Name, err)
	}
	return layout, nil
}

func check(t *lake.Table, s *config.Settings, sourceKey []string) (layout Layout, err error) {
	if err := checkWritable(t); err != nil {
		return layout, err
	}
	switch version := t.Metadata.Version(); {
	case !s.Upserts() && version > 1 && upsertEnabled(t):
		return layout, fmt.Errorf("it has %s=true, so it takes upserts and not appends: set write_mode: upsert, or run ALTER TABLE %s SET TBLPROPERTIES ('%[1]s'='false')",
			upsertProperty, SQLName(t.Name))
	case !s.Upserts():
		return layout, nil
	case version == 1:
		return layout, fmt.Errorf("it is in format version 1, and write_mode %s needs version 2 with %s=true: %s", s.Mode, upsertProperty, UpgradeRemedy(t))
	case !upsertEnabled(t):
		return layout, fmt.Errorf("write_mode %s needs the table property %s=true: %s", s.Mode, upsertProperty, UpgradeRemedy(t))
	}
	layout.Equality = s.Encoding == config.Equality || s.Encoding == config.Auto && (s.OutsideOptimizer || t.OptimizedByDLC())
	if layout.Equality && s.AllowMoves {
		return layout, errors.New("an outside optimizer owns it, so delete_encoding auto means equality, but allow_partition_moves needs position deletes: " +
			"set delete_encoding: position, or put the partition columns in identifier_fields")
	}
	layout.Key, err = keyColumns(t.Metadata.CurrentSchema(), KeyOf(t, s, sourceKey))
	if err != nil {
		return layout, err
	}
	return layout, checkPartitionRule(t.Metadata.CurrentSchema(), t.Metadata.PartitionSpec(), layout, s)
}

// checkWritable applies the rules that hold in every mode.
func checkWritable(t *lake.Table) error {
	if version := t.Metadata.Version(); version > 2 {
		return fmt.Errorf("it is in format version %d, and only versions 1 and 2, which DLC reads, can be written: set `table` to a table of one of those", version)
	}
	if _, err := datafile.Codec(t.Metadata.Properties()); err != nil {
		return err
	}
	var paths []string
	var err error
	walk(t.Metadata.CurrentSchema().Fields(), "", func(path string, f iceberg.NestedField) {
		paths = append(paths, path)
		if vector.KindOf(f.Type) == vector.Unsupported {
			err = fmt.Errorf("column %q has the type %s, which cannot be written: drop it with ALTER TABLE %s DROP COLUMN %s", path, f.Type, SQLName(t.Name), Quote(path))
		}
	})
	if a, b, ok := config.SameName(paths); ok && a != b {
		return fmt.Errorf("its columns %q and %q differ only in letter case, so rows cannot be matched to them: rename one with ALTER TABLE %s RENAME COLUMN", a, b, SQLName(t.Name))
	}
	spec := t.Metadata.PartitionSpec()
	if err := checkDecimalPartitions(t.Metadata.CurrentSchema(), spec); err != nil {
		return err
	}
	for _, f := range spec.Fields() {
		if _, unknown := f.Transform.(iceberg.UnknownTransform); unknown {
			return fmt.Errorf("its partition field %q has the unknown transform %s: drop it with ALTER TABLE %s DROP PARTITION FIELD", f.Name, f.Transform, SQLName(t.Name))
		}
	}
	return err
}

func upsertEnabled(t *lake.Table) bool { return strings.EqualFold(t.Property(upsertProperty), "true") }

// KeyOf returns the names of the key's columns: the configured ones, else the table's own, else the source's.
func KeyOf(t *lake.Table, s *config.Settings, sourceKey []string) []string {
	key := s.Key
	if len(key) == 0 && t != nil {
		key = OwnKey(t)
	}
	if len(key) == 0 {
		key = sourceKey
	}
	return s.WithSource(key)
}

// OwnKey returns the key that a table states, in Iceberg's way or DLC's.
func OwnKey(t *lake.Table) (key []string) {
	current := t.Metadata.CurrentSchema()
	for _, id := range current.IdentifierFieldIDs {
		name, _ := current.FindColumnName(id)
		key = append(key, name)
	}
	if len(key) > 0 {
		return key
	}
	for word := range strings.SplitSeq(t.Property(dlcKeyProperty), ",") {
		if name := strings.Trim(word, " `"); name != "" {
			key = append(key, name)
		}
	}
	return key
}

func keyColumns(s *iceberg.Schema, names []string) ([]iceberg.NestedField, error) {
	if len(names) == 0 {
		return nil, ErrNoKey
	}
	key := make([]iceberg.NestedField, len(names))
	for i, name := range names {
		column, ok := Find(s, name)
		if !ok {
			return nil, UnseenError{fmt.Errorf("the key names %q, which is not a top-level column: correct identifier_fields, or add the column "+
				"(`columns` for a new table, ALTER TABLE ... ADD COLUMN for an existing one)", name)}
		}
		if err := checkKeyType(name, column.Type); err != nil {
			return nil, err
		}
		key[i] = column
	}
	return key, nil
}

func checkKeyType(name string, t iceberg.Type) error {
	if kind := vector.KindOf(t); kind == vector.Float || kind == vector.Double || kind >= vector.Struct {
		return fmt.Errorf("column %q is of type %s, which Iceberg does not allow in a key: choose other identifier_fields, or make it DECIMAL or STRING in `columns`", name, t)
	}
	return nil
}

func checkPartitionRule(s *iceberg.Schema, spec iceberg.PartitionSpec, layout Layout, settings *config.Settings) error {
	for _, f := range spec.Fields() {
		if !settings.AllowMoves && !f.Transform.Equals(iceberg.VoidTransform{}) && !slices.Contains(layout.KeyIDs(), f.SourceID()) {
			name, _ := s.FindColumnName(f.SourceID())
			return keyLacksPartition(layout.KeyNames(), name)
		}
	}
	return nil
}

func keyLacksPartition(key []string, source string) error {
	return fmt.Errorf("the key (%s) lacks the partition column %q: set identifier_fields: [%[1]s, %[2]s] if a row's %[2]s never changes, or set allow_partition_moves: true",
		strings.Join(key, ", "), source)
}

// NeedsUpgrade reports whether Upgrade has anything to do.
func NeedsUpgrade(t *lake.Table) bool {
	return t.Metadata.Version() == 1 || t.Metadata.Version() == 2 && !upsertEnabled(t)
}

// UpgradeRemedy says how to make a table take upserts.
func UpgradeRemedy(t *lake.Table) string {
	return fmt.Sprintf("run ALTER TABLE %s SET TBLPROPERTIES ('format-version'='2', '%s'='true'), or set upgrade_table: true", SQLName(t.Name), upsertProperty)
}

// Upgrade returns the change that makes a table a version 2 upsert table, or nil if it is one.
func Upgrade(t *lake.Table) *commit.Change {
	if !NeedsUpgrade(t) {
		return nil
	}
	upgrade := &commit.Change{Properties: iceberg.Properties{upsertProperty: "true"}}
	for key, value := range upsertProperties {
		if t.Property(key) == "" {
			upgrade.Properties[key] = value
		}
	}
	if t.Metadata.Version() == 1 {
		upgrade.Updates = []table.Update{table.NewUpgradeFormatVersionUpdate(2)}
	}
	return upgrade
}

// Warnings lists what DLC's engines cannot read in a schema. Each names its remedy.
func Warnings(s *iceberg.Schema) (warnings []string) {
	walk(s.Fields(), "", func(path string, f iceberg.NestedField) {
		if vector.KindOf(f.Type) == vector.Time {
			warnings = append(warnings, fmt.Sprintf("column %q is of type time, which Spark, and so DLC's Spark engines, cannot read: "+
				"to store it as text, create the table with type_mapping: {time: string}, or with STRING in `columns`", path))
		}
	})
	return warnings
}

// SQLName spells a table's name for a statement that a person is to run.
func SQLName(n lake.Name) string { return Quote(n.Namespace) + "." + Quote(n.Table) }

var bareName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// Quote puts a name in backquotes, unless SQL takes it as it is.
func Quote(name string) string {
	if bareName.MatchString(name) {
		return name
	}
	return "`" + strings.ReplaceAll(name, "`", "``") + "`"
}
