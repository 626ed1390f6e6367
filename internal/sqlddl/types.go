package sqlddl

import (
	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// LakeType returns the type that the column gets in the lake.
func (c Column) LakeType() iceberg.Type {
	types := iceberg.PrimitiveTypes
	switch c.Type {
	case "tinyint", "smallint", "mediumint", "year":
		return types.Int32
	case "int":
		if c.Unsigned {
			return types.Int64
		}
		return types.Int32
	case "bigint", "bit":
		if c.Size == 1 {
			return types.Bool
		}
		if c.IsUint64() {
			return change.Uint64Type
		}
		return types.Int64
	case "decimal":
		return change.DecimalType(c.Size, c.Scale)
	case "float":
		return types.Float32
	case "double":
		return types.Float64
	case "date":
		return types.Date
	case "time":
		return types.Time
	case "datetime":
		return types.Timestamp
	case "timestamp":
		return types.TimestampTz
	case "uuid":
		return types.UUID
	case "binary":
		if c.Size > 0 {
			return iceberg.FixedTypeOf(c.Size)
		}
		return types.Binary
	case "varbinary", "blob", "geometry", "vector":
		return types.Binary
	}
	return types.String
}

// IsUint64 reports whether a column's integers can be too large for a long. They are spelled as decimals.
func (c Column) IsUint64() bool {
	return c.Type == "bigint" && c.Unsigned || c.Type == "bit" && c.Size == 64
}
