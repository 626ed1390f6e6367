package keyindex

import (
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

func TestARenamedTableSharesNothingOnDiskWithItsOldName(t *testing.T) {
	pool := tightPool(t)
	tb := tabletest.Create(t, laketest.Local(t), tabletest.Orders(false))
	key := tb.View().Schema.Fields()[:1]
	old, renamed := Index{Pool: pool}, Index{Pool: pool}

	first := tb.Append(`{"id":1}`)
	require.NoError(t, old.Sync(t.Context(), tb.Fresh(), key))
	tb.Append(`{"id":2}`)
	moved := *tb.Fresh().Table
	moved.Name.Table = "moved"
	require.NoError(t, renamed.Sync(t.Context(), commit.NewView(&moved), key))
	tb.SetRef(table.MainBranch, table.BranchRef, first.Snapshot.SnapshotID)
	tb.Append(`{"id":3}`)
	require.NoError(t, old.Sync(t.Context(), tb.Fresh(), key))

	ids := vector.Key(tabletest.Batch(t, key, `{"id":1}`, `{"id":2}`, `{"id":3}`).Batch.Children)
	var found []int
	require.NoError(t, old.Find([][]byte{ids.Append(nil, 0), ids.Append(nil, 1), ids.Append(nil, 2)}, func(i int, _ *datafile.File, _ uint32) {
		found = append(found, i+1)
	}))
	require.ElementsMatch(t, []int{1, 3}, found)
}

// An index saved under another encoding would miss every key, and its table's rows would be doubled.
func TestTheEncodingOfKeysChangesOnlyWithTheSavedVersion(t *testing.T) {
	types := iceberg.PrimitiveTypes
	var fields []iceberg.NestedField
	for i, kind := range []iceberg.Type{types.Int64, types.Int32, types.String, iceberg.DecimalTypeOf(9, 2), types.Float64, types.Bool, types.Date, types.String} {
		fields = append(fields, iceberg.NestedField{ID: i + 1, Name: string(rune('a' + i)), Type: kind})
	}
	row := tabletest.Batch(t, fields, `{"a":300,"b":-2,"c":"x","d":"0.05","e":2,"f":true,"g":"1970-01-03"}`)
	require.Equal(t, "3: 82012c 7efe 0278 01000a 014000000000000000 8101 8102 00", fmt.Sprintf("%d:%s", savedVersion, spaced(row.Batch.Children)))
}

func spaced(key vector.Key) (text string) {
	for _, v := range key {
		text += fmt.Sprintf(" %x", v.AppendKey(nil, 0))
	}
	return text
}
