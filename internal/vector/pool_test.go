package vector

import (
	"bytes"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"
)

func TestReusedMemoryShowsNothingOfItsLastBatch(t *testing.T) {
	for round := range 20 {
		v := NewVector(iceberg.NestedField{Type: iceberg.FixedTypeOf(3)})
		value := bytes.Repeat([]byte{byte(round + 1)}, 3)
		v.AppendBytes(value)
		v.Reserve(5000)
		for i := 1; i < 5000; i++ {
			if i%(round+2) == 0 {
				v.AppendNull()
				require.True(t, v.IsNull(i) && bytes.Equal(v.Bytes(i), []byte{0, 0, 0}))
			} else {
				v.AppendBytes(value)
				require.True(t, !v.IsNull(i) && bytes.Equal(v.Bytes(i), value))
			}
		}
		require.Equal(t, value, v.Bytes(0))
		v.Release()
	}
}

func TestPoolClassesHoldTheirSlicesWithLittleWaste(t *testing.T) {
	for n := minPooled; n <= maxPooled; n += 1 + n/1000 {
		class, capacity := classOf(n)
		same, _ := classOf(capacity)
		require.True(t, same == class && n <= capacity && capacity < n+n/2, n)
	}
}
