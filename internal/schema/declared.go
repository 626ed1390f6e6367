package schema

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// TypeFor returns the type of a column that takes f's values as well as those of the type have, which is nil for a
// new column. It reports false if Iceberg cannot make that change. New nested fields are numbered on from *lastID.
// A column in `columns` has the type given there, whatever its source says.
func TypeFor(s *config.Settings, have iceberg.Type, f change.Field, lastID *int) (iceberg.Type, bool) {
	want := mapped(s, f.Type, f.SourceType)
	pin, pinned := s.Pinned(f.Name)
	if pinned {
		want = pin.Type
	}
	e := &evolution{add: true, widen: true, lastID: *lastID, room: MaxColumns}
	defer func() { *lastID = e.lastID }()
	switch {
	case want == nil:
		return have, true
	case have == nil:
		return e.numbered(want), true
	}
	grown := e.merge(iceberg.NestedField{Type: have}, want, true, f.Name).Type
	return grown, pinned || holds(grown, want)
}

// holds reports whether a column of one type stores every value of another exactly.
func holds(have, want iceberg.Type) bool {
	to, from := vector.KindOf(have), vector.KindOf(want)
	if _, nested := want.(iceberg.NestedType); nested {
		return to == from && allFields(have, want, func(own, wanted iceberg.Type) bool { return own != nil && holds(own, wanted) })
	}
	_, fixed := want.(iceberg.FixedType)
	switch have := have.(type) {
	case iceberg.StringType:
		return !fixed && !want.Equals(types.Binary)
	case iceberg.BinaryType:
		return fixed || want.Equals(have)
	case iceberg.DecimalType:
		digits, scale := map[vector.Kind]int{vector.Int: 10, vector.Long: 19}[from], 0
		if d, ok := want.(iceberg.DecimalType); ok {
			digits, scale = d.Precision()-d.Scale(), d.Scale()
		} else if digits == 0 {
			return false
		}
		return digits <= have.Precision()-have.Scale() && scale <= have.Scale()
	}
	return vector.Widest(want, have).Equals(have) || to == vector.Double && from == vector.Int
}

// allFields reports whether each field of the nested type want passes a test against the field of its name in have,
// whose type is nil if there is none.
func allFields(have, want iceberg.Type, test func(own, wanted iceberg.Type) bool) bool {
	fields := iceberg.NewSchema(0, have.(iceberg.NestedType).Fields()...)
	return !slices.ContainsFunc(want.(iceberg.NestedType).Fields(), func(f iceberg.NestedField) bool {
		own, _ := Find(fields, f.Name)
		return !test(own.Type, f.Type)
	})
}

// aliased returns the lower-case names that every source which declares them has bound to some other column, or to none.
func (d *Draft) aliased(meta table.Metadata) map[string]bool {
	aliases, _ := owners.Aliases(meta, d.shapes) // A record that cannot be read stops the rows.
	if len(aliases) == 0 {
		return nil
	}
	names := map[string]bool{}
	for _, shape := range d.shapes {
		for _, f := range shape.Fields {
			_, alias := aliases[shape.Table][f.Name]
			soFar, met := names[strings.ToLower(f.Name)]
			names[strings.ToLower(f.Name)] = alias && (soFar || !met)
		}
	}
	return names
}
