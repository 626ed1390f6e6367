package format

import (
	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

var types = iceberg.PrimitiveTypes

// listOf, mapOf and structOf return a nested type and its rewrite. If a part's type is to be inferred, so is the whole's.
func listOf(element change.Field) change.Field {
	var list change.Field
	if element.Type != nil {
		list.Type = &iceberg.ListType{Element: element.Type}
	}
	if element.Rewrite != nil {
		list.Rewrite = eachElement(func(int) change.Rewrite { return element.Rewrite })
	}
	return list
}

func mapOf(key, value change.Field) change.Field {
	var m change.Field
	if key.Type != nil && value.Type != nil {
		m.Type = &iceberg.MapType{KeyType: key.Type, ValueType: value.Type}
	}
	if key.Rewrite == nil && value.Rewrite == nil {
		return m
	}
	asObject := eachMember(func([]byte) change.Rewrite { return value.Rewrite })
	pair := eachElement(func(i int) change.Rewrite { return [...]change.Rewrite{key.Rewrite, value.Rewrite}[i%2] })
	asPairs := eachElement(func(int) change.Rewrite { return pair })
	m.Rewrite = func(buf, entries []byte) ([]byte, error) {
		if isArray(entries) {
			return asPairs(buf, entries)
		}
		return asObject(buf, entries)
	}
	return m
}

func structOf(fields []change.Field) change.Field {
	if len(fields) == 0 {
		return change.Field{Type: types.String} // Parquet has no empty struct.
	}
	t := &iceberg.StructType{}
	typed := true
	rewrites := map[string]change.Rewrite{}
	for _, field := range fields {
		t.FieldList = append(t.FieldList, iceberg.NestedField{Name: field.Name, Type: field.Type})
		typed = typed && field.Type != nil
		if field.Rewrite != nil {
			rewrites[field.Name] = field.Rewrite
		}
	}
	var s change.Field
	if typed {
		s.Type = t
	}
	if len(rewrites) > 0 {
		s.Rewrite = eachMember(func(name []byte) change.Rewrite { return rewrites[string(name)] })
	}
	return s
}
