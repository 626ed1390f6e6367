// Package schema decides what a table looks like: its types, the columns inferred for it, how it evolves,
// and the rules that it must meet to be written.
//
// Start at Draft, which makes and grows a schema from what sources and rows ask for, and at Check, which holds the
// rules. What DDL does to a table is decided in package ddlplan.
package schema

import (
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/config"
)

var types = iceberg.PrimitiveTypes

// rebuild returns a copy of a type in which edit has replaced each of the fields directly within it.
func rebuild(t iceberg.Type, edit func(iceberg.NestedField) iceberg.NestedField) iceberg.Type {
	switch t := t.(type) {
	case *iceberg.StructType:
		fields := make([]iceberg.NestedField, len(t.FieldList))
		for i, f := range t.FieldList {
			fields[i] = edit(f)
		}
		return &iceberg.StructType{FieldList: fields}
	case *iceberg.ListType:
		element := edit(t.ElementField())
		return &iceberg.ListType{ElementID: element.ID, Element: element.Type, ElementRequired: element.Required}
	case *iceberg.MapType:
		key, value := edit(t.KeyField()), edit(t.ValueField())
		return &iceberg.MapType{KeyID: key.ID, KeyType: key.Type, ValueID: value.ID, ValueType: value.Type, ValueRequired: value.Required}
	}
	return t
}

// walk calls visit with each field, nested ones too, and its dotted path.
func walk(fields []iceberg.NestedField, prefix string, visit func(path string, f iceberg.NestedField)) {
	for _, f := range fields {
		visit(prefix+f.Name, f)
		if nested, ok := f.Type.(iceberg.NestedType); ok {
			walk(nested.Fields(), prefix+f.Name+".", visit)
		}
	}
}

// mapped applies `type_mapping` to a type that a source declares.
func mapped(s *config.Settings, t iceberg.Type, sourceType string) iceberg.Type {
	if to := s.TypeMapping[sourceType]; to != nil || t == nil {
		return to
	}
	name, _, _ := strings.Cut(strings.ReplaceAll(t.Type(), "[", "("), "(")
	if to := s.TypeMapping[name]; to != nil {
		return to
	}
	return rebuild(t, func(f iceberg.NestedField) iceberg.NestedField {
		f.Type = mapped(s, f.Type, "")
		return f
	})
}
