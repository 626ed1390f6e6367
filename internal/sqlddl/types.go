package sqlddl

import (
	"cmp"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// lakeTypes gives the lake's type for each column type, where neither its size nor its sign decides.
var lakeTypes = map[string]iceberg.Type{
	"tinyint": types.Int32, "smallint": types.Int32, "mediumint": types.Int32, "int": types.Int32, "year": types.Int32,
	"bigint": types.Int64, "bit": types.Int64,
	"float": types.Float32, "double": types.Float64,
	"date": types.Date, "time": types.Time, "datetime": types.Timestamp, "timestamp": types.TimestampTz,
	"uuid":   types.UUID,
	"binary": types.Binary, "varbinary": types.Binary, "blob": types.Binary, "geometry": types.Binary, "vector": types.Binary,
}

var types = iceberg.PrimitiveTypes

// LakeType returns the type that the column gets in the lake.
func (c Column) LakeType() iceberg.Type {
	switch {
	case c.Type == "bit" && c.Size == 1:
		return types.Bool
	case c.Type == "int" && c.Unsigned:
		return types.Int64
	case c.IsUint64():
		return change.Uint64Type
	case c.Type == "decimal":
		return change.DecimalType(c.Size, c.Scale)
	case c.Type == "binary" && c.Size > 0:
		return iceberg.FixedTypeOf(c.Size)
	}
	return cmp.Or(lakeTypes[c.Type], iceberg.Type(types.String))
}

// Field returns the column as the lake is told of it.
func (c Column) Field() change.Field {
	return change.Field{Name: c.Name, Type: c.LakeType(), SourceType: c.Type}
}

// IsUint64 reports whether a column's integers can be too large for a long. They are spelled as decimals.
func (c Column) IsUint64() bool {
	return c.Type == "bigint" && c.Unsigned || c.Type == "bit" && c.Size == 64
}
