package change

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDecimalTypeHoldsEveryValue(t *testing.T) {
	for _, c := range []struct {
		precision, scale int
		want             string
	}{
		{12, 2, "decimal(12, 2)"},
		{38, 38, "decimal(38, 38)"},
		{2, -3, "decimal(5, 0)"},
		{2, 5, "decimal(5, 5)"},
		{39, 0, "string"},
		{38, -1, "string"},
		{1, 39, "string"},
		{0, 2, "string"},
		{math.MaxInt, -1, "string"},
	} {
		assert.Equal(t, c.want, DecimalType(c.precision, c.scale).String(), "(%d, %d)", c.precision, c.scale)
	}
}
