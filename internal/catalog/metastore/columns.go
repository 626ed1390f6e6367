package metastore

import (
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"
)

// Column is a column as a metastore lists it. Engines read the schema from the metadata file instead.
type Column struct{ Name, Type, Comment string }

// Columns spells a schema in Hive's types, as Iceberg's Java library does.
func Columns(schema *iceberg.Schema) []Column {
	var columns []Column
	for _, f := range schema.Fields() {
		columns = append(columns, Column{Name: f.Name, Type: HiveType(f.Type), Comment: fmt.Sprintf("%.256s", f.Doc)})
	}
	return columns
}

// HiveType spells a type as Hive does.
func HiveType(t iceberg.Type) string {
	switch t := t.(type) {
	case iceberg.BooleanType, iceberg.Int32Type, iceberg.Float32Type, iceberg.Float64Type, iceberg.DateType:
		return t.String()
	case iceberg.Int64Type:
		return "bigint"
	case iceberg.TimestampType, iceberg.TimestampTzType, iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		return "timestamp"
	case iceberg.BinaryType, iceberg.FixedType:
		return "binary"
	case iceberg.DecimalType:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision(), t.Scale())
	case *iceberg.ListType:
		return "array<" + HiveType(t.Element) + ">"
	case *iceberg.MapType:
		return "map<" + HiveType(t.KeyType) + "," + HiveType(t.ValueType) + ">"
	case *iceberg.StructType:
		fields := make([]string, len(t.FieldList))
		for i, f := range t.FieldList {
			fields[i] = f.Name + ":" + HiveType(f.Type)
		}
		return "struct<" + strings.Join(fields, ",") + ">"
	}
	return "string"
}
