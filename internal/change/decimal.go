package change

import "github.com/apache/iceberg-go"

// MaxPrecision is the most digits that an Iceberg decimal holds.
const MaxPrecision = 38

// Uint64Type is the type of an unsigned 64-bit integer, whose upper half does not fit a long.
var Uint64Type = iceberg.DecimalTypeOf(20, 0)

// DecimalType returns the narrowest decimal that holds every value of a source's decimal, or string if none does.
// The scale may be negative or above the precision, as in PostgreSQL and Oracle. A precision of 0 is an unknown one.
func DecimalType(precision, scale int) iceberg.Type {
	digits := max(precision-min(scale, 0), scale)
	if precision <= 0 || digits <= 0 || digits > MaxPrecision {
		return iceberg.PrimitiveTypes.String
	}
	return iceberg.DecimalTypeOf(digits, max(scale, 0))
}
