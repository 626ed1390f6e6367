package ddlplan

import (
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
)

// fieldSet is a table's columns and key while a plan edits them.
type fieldSet struct {
	meta     table.Metadata
	settings *config.Settings
	fields   []iceberg.NestedField
	key      []int
	lastID   int
	// namedKey is a key that is given by name: in `identifier_fields`, or else in DLC's table property.
	namedKey []string
	ordered  bool
	// fills and casts are as in Rewrite.
	fills map[int]string
	casts map[int]iceberg.NestedField
}

func newFieldSet(t Table) fieldSet {
	current := t.Metadata.CurrentSchema()
	s := fieldSet{
		meta: t.Metadata, settings: t.Settings, namedKey: t.Settings.Key, ordered: t.Ordered,
		fields: current.Fields(), key: slices.Clone(current.IdentifierFieldIDs), lastID: t.Metadata.LastColumnID(),
		fills: map[int]string{}, casts: map[int]iceberg.NestedField{},
	}
	if len(s.namedKey) == 0 && len(s.key) == 0 {
		s.namedKey = schema.OwnKey(t.Table)
	}
	return s
}

// match returns the id of the field that a name leads to, or 0.
func (s *fieldSet) match(name string) int {
	field, _ := schema.Find(s.schema(), name)
	return field.ID
}

func (s *fieldSet) index(id int) int {
	return slices.IndexFunc(s.fields, func(f iceberg.NestedField) bool { return f.ID == id })
}

func (s *fieldSet) field(id int) *iceberg.NestedField { return &s.fields[s.index(id)] }

// add returns the new field's id. It is 0 for a column of no stated type, which its first value will add.
func (s *fieldSet) add(name string, f change.Field) int {
	s.lastID++
	id := s.lastID
	typ, _ := schema.TypeFor(s.settings, nil, f, &s.lastID)
	if typ == nil {
		return 0
	}
	s.fields = append(s.fields, iceberg.NestedField{ID: id, Name: name, Type: typ})
	return id
}

// widen reports whether a field takes a column's values, widened if need be and allowed.
func (s *fieldSet) widen(id int, f change.Field) bool {
	field := s.field(id)
	typ, ok := schema.TypeFor(s.settings, field.Type, f, &s.lastID)
	if !ok || s.settings.Changes.Of(config.ChangeType) != config.Apply {
		return ok && typ.Equals(field.Type)
	}
	field.Type = typ
	return true
}

// inLayout reports whether a partition spec or a sort order needs a field.
func (s *fieldSet) inLayout(id int) bool {
	for _, spec := range s.meta.PartitionSpecs() {
		if len(spec.FieldsBySourceID(id)) > 0 {
			return true
		}
	}
	for _, order := range s.meta.SortOrders() {
		for _, f := range order.Fields() {
			if slices.Contains(f.SourceIDs, id) {
				return true
			}
		}
	}
	return false
}

func (s *fieldSet) schema() *iceberg.Schema {
	return iceberg.NewSchemaWithIdentifiers(s.meta.CurrentSchema().ID, s.key, slices.Clone(s.fields)...)
}
