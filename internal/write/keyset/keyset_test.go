package keyset

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// encode returns the key of some integers and strings.
func encode(values ...any) (key []byte) {
	for _, value := range values {
		v := vector.NewVector(iceberg.NestedField{Type: iceberg.PrimitiveTypes.String})
		if n, ok := value.(int); ok {
			v = vector.NewVector(iceberg.NestedField{Type: iceberg.PrimitiveTypes.Int64})
			v.AppendInt(int64(n))
		} else {
			v.AppendBytes([]byte(value.(string)))
		}
		key = v.AppendKey(key, 0)
	}
	return key
}

func TestASetAgreesWithAMap(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	number := func() int { return []int{0, 250, 1<<32 - 10, -10}[r.IntN(4)] + r.IntN(20) }
	for name, next := range map[string]func() []byte{
		"integer": func() []byte { return encode(number() + r.IntN(100)*20) },
		"pair":    func() []byte { return encode(number(), number()) },
		"triple":  func() []byte { return encode(number(), r.IntN(5), r.IntN(5)) },
		"text":    func() []byte { return encode(fmt.Sprintf("%0*d", r.IntN(140), r.IntN(40))) },
	} {
		var all Set
		seen, outcomes := map[string]bool{}, map[[2]bool]bool{}
		for range 300 {
			keys, own, wantNew := make([][]byte, r.IntN(40)), map[string]bool{}, true
			for i := range keys {
				keys[i] = next()
				wantNew = wantNew && (own[string(keys[i])] || !seen[string(keys[i])])
				own[string(keys[i])], seen[string(keys[i])] = true, true
			}
			set, distinct := Of(len(keys), slices.Values(keys))
			require.Equal(t, len(own) == len(keys), distinct, name)
			require.Equal(t, wantNew, all.Add(set), name)
			outcomes[[2]bool{distinct, wantNew}] = true
		}
		require.GreaterOrEqual(t, len(outcomes), 3, name)
	}
}

func TestTheLinesOfOrdersTakeUnderAByteEach(t *testing.T) {
	const lines = 200_000
	keys := make([][]byte, lines)
	for i := range keys {
		keys[i] = encode(i/4, 1+i%4)
	}
	set, distinct := Of(lines, slices.Values(keys))
	require.True(t, distinct)
	require.Less(t, set.Size(), uint64(lines))
}
