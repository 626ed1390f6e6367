package write

import (
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

func TestALoadKeepsSmallIntegerKeysOutOfItsBoundedHashes(t *testing.T) {
	id := []iceberg.NestedField{{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64}}
	keys := vector.Key(tabletest.Batch(t, id, `{"id":0}`, `{"id":300}`, `{"id":4294967295}`, `{"id":4294967296}`, `{"id":-1}`).Batch.Children)
	loaded := loadedKeys{hashes: map[uint64]struct{}{}}
	for i := range 5 {
		require.False(t, loaded.has(keys.Append(nil, i)))
		loaded.add(keys.Append(nil, i))
		require.True(t, loaded.has(keys.Append(nil, i)))
	}
	require.Equal(t, []uint32{0, 300, 4294967295}, loaded.integers.ToArray())
	require.Len(t, loaded.hashes, 2)
}
