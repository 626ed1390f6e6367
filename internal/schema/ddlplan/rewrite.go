package ddlplan

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// Rewrite is what a schema change does to the stored rows, where that can be worked out from the table's own files.
type Rewrite struct {
	Source change.Table
	// Fills holds, by field id, the canonical JSON that each of the source's rows gets.
	Fills map[int]string
	// Casts holds, by the id of a new field, the one that it replaces in every row.
	Casts map[int]iceberg.NestedField
}

// rewrite returns what has been asked of the stored rows, or nil if that is nothing.
func (s *fieldSet) rewrite(source change.Table) *Rewrite {
	if len(s.fills)+len(s.casts) == 0 {
		return nil
	}
	return &Rewrite{Source: source, Fills: s.fills, Casts: s.casts}
}

// fill gives a field a constant in the stored rows, and reports whether it can. No row may move, nor change its key.
func (s *fieldSet) fill(id int, constant string) bool {
	if constant == "" || s.inLayout(id) || slices.Contains(s.key, id) {
		return false
	}
	s.fills[id] = constant
	return true
}

// cast replaces a field by one of a column's new type, if that holds all of its values. It returns the new id, or 0.
func (s *fieldSet) cast(id int, f change.Field) int {
	old := *s.field(id)
	want, _ := schema.TypeFor(s.settings, nil, f, new(int))
	to := losslessType(old.Type, want)
	// Stored orders go by the key's field ids and values, and would be forgotten.
	if to == nil || s.inLayout(id) || s.ordered && s.mayBeKey(id) {
		return 0
	}
	s.lastID++
	field := s.field(id)
	field.ID, field.Type = s.lastID, to
	if i := slices.Index(s.key, id); i >= 0 {
		s.key[i] = field.ID
	}
	s.casts[field.ID] = old
	return field.ID
}

// mayBeKey reports whether a field is in the key, or could be since only the rows name that.
func (s *fieldSet) mayBeKey(id int) bool {
	named := slices.ContainsFunc(s.namedKey, func(name string) bool { return s.match(name) == id })
	return named || slices.Contains(s.key, id) || len(s.key)+len(s.namedKey) == 0
}

// losslessType returns the type for a column of exact numbers that is to take those of the type want too, or nil.
func losslessType(have, want iceberg.Type) iceberg.Type {
	const maxPrecision = 38
	digits, scale, exact := digitsOf(have)
	wantDigits, wantScale, wantExact := digitsOf(want)
	digits, scale = max(digits, wantDigits), max(scale, wantScale)
	switch {
	case exact && vector.KindOf(want) == vector.String:
		return want
	case exact && wantExact && digits+scale <= maxPrecision:
		return iceberg.DecimalTypeOf(digits+scale, scale)
	}
	return nil
}

// digitsOf returns how many digits a type of exact numbers has before the point and after it.
func digitsOf(t iceberg.Type) (digits, scale int, exact bool) {
	switch t := t.(type) {
	case iceberg.Int32Type:
		return 10, 0, true
	case iceberg.Int64Type:
		return 19, 0, true
	case iceberg.DecimalType:
		return t.Precision() - t.Scale(), t.Scale(), true
	}
	return 0, 0, false
}

// castColumn follows a new type that has kept a column's values, and reports whether it can.
func (p columnPlan) castColumn(f change.Field, was iceberg.Type, now binding) bool {
	id := now[f.Name]
	// The text of a number shows its scale, which the table may have kept from an earlier type.
	_, stored, _ := digitsOf(p.field(id).Type)
	if _, scale, _ := digitsOf(was); scale != stored && vector.KindOf(f.Type) == vector.String {
		return false
	}
	cast := p.cast(id, f)
	if cast == 0 {
		return false
	}
	now[f.Name] = cast
	for _, other := range p.others {
		for name, alias := range other.Aliases {
			if alias == id {
				other.Aliases[name] = cast
			}
		}
		if i := slices.Index(other.Dropped, id); i >= 0 {
			other.Dropped[i] = cast
		}
	}
	return true
}

// fillColumn gives a new column its constant in the source's rows, and reports whether it can. Rows from before the
// pipeline count as the source's.
func (p columnPlan) fillColumn(id int, constant string) bool {
	return (p.Settings.SourceColumn != "" || len(p.othersWithRows()) == 0) && p.fill(id, constant)
}

// keepsValues reports whether a field is right after a lossless change of its column. Text shows a number's scale, so
// it is not if the table held the number as text already and the column is still a number.
func (p columnPlan) keepsValues(id int, f change.Field) bool {
	return vector.KindOf(p.field(id).Type) != vector.String || vector.KindOf(f.Type) == vector.String
}
