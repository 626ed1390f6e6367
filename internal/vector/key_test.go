package vector

import (
	"bytes"
	"cmp"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestIntegerKeysSortAsTheirNumbersAndNoneStartsAnother(t *testing.T) {
	numbers := []int64{math.MinInt64, math.MaxInt64}
	for shift := range 63 {
		n := int64(1) << shift
		numbers = append(numbers, n-1, n, n+1, 1-n, -n, -n-1)
	}
	for _, a := range numbers {
		small, ok := SmallKey(appendOrdered(nil, a))
		require.Equal(t, a >= 0 && a <= math.MaxUint32, ok && int64(small) == a, a)
		for _, b := range numbers {
			first, second := appendOrdered(nil, a), appendOrdered(nil, b)
			require.NotZero(t, first[0], "%d starts like a null", a)
			require.Equal(t, cmp.Compare(a, b), bytes.Compare(first, second), "%d and %d", a, b)
			require.Equal(t, a == b, bytes.HasPrefix(first, second), "%d and %d", a, b)
		}
	}
}
