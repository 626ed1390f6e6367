package keyindex

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// Files of rising keys overlap, repeat keys, lose rows and are removed, while the index spills and is saved and restored.
func TestRunsFindWhatAScanFinds(t *testing.T) {
	const keySpace = 3000
	rowsOf := func(from, count int, step func() int) (rows []string) {
		for id := from; len(rows) < count && id < keySpace; id += step() {
			rows = append(rows, fmt.Sprintf(`{"id":%d}`, id))
		}
		return rows
	}
	runsBesideDisk := 0
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 1))
		pool := tightPool(t)
		pool.Memory = 40 << 10
		tb := tabletest.Create(t, laketest.Local(t), tabletest.Orders(false))
		key := tb.View().Schema.Fields()[:1]
		all := vector.Key(tabletest.Batch(t, key, rowsOf(0, keySpace, func() int { return 1 })...).Batch.Children)
		keys := make([][]byte, keySpace)
		for id := range keys {
			keys[id] = all.Append(nil, id)
		}

		x := Index{Pool: pool}
		for step := range 20 {
			rising := rowsOf(random.IntN(keySpace-300), 100+random.IntN(100), func() int { return 1 + random.IntN(2) })
			scattered := rowsOf(random.IntN(100), 50, func() int { return 1 + random.IntN(100) })
			switch data, _ := tb.Files(); random.IntN(7) {
			case 0:
				tb.Upsert(iceberg.EntryContentPosDeletes, scattered[1:], scattered[0])
			case 1:
				tb.Upsert(iceberg.EntryContentEqDeletes, scattered[1:], scattered[0])
			case 2:
				tb.Upsert(iceberg.EntryContentPosDeletes, rising)
			case 3:
				x.Close(t.Context())
			case 4:
				tb.Do(func(*commit.View) *commit.Change { return &commit.Change{Remove: data[:len(data)/3]} })
			default:
				tb.Append(rising...)
			}

			want, got := map[string]int{}, map[string]int{}
			require.NoError(t, scan.Rows(t.Context(), tb.Fresh(), key, func(b scan.Batch) error {
				for _, row := range b.Index {
					want[fmt.Sprint(b.Batch.Children[0].Int(int(row)), b.File.Path, b.First+int64(row))]++
				}
				return nil
			}))
			require.NoError(t, x.Sync(t.Context(), tb.View(), key))
			require.NoError(t, x.Find(keys, func(id int, f *datafile.File, position uint32) { got[fmt.Sprint(id, f.Path, position)]++ }))
			require.Equal(t, want, got, "seed %d, step %d", seed, step)
			if x.spilled && len(x.runs.sorted) > 0 {
				runsBesideDisk++
			}
		}
	}
	require.Greater(t, runsBesideDisk, 10)
}

func TestARecordedKeyLeavesItsRun(t *testing.T) {
	x := &Index{files: dataFiles{byID: map[FileID]*indexedFile{1: {File: &datafile.File{}}}}}
	x.runs.insert(newRun([]uint32{5, 7, 9}, place{1, 100}))
	keys := [][]byte{{0x81, 5}, {0x81, 6}, {0x81, 7}, {0x81, 9}}
	x.Record([]Placement{{Key: keys[0]}, {Key: keys[2], File: 1, Position: 200}})

	var positions []uint32
	require.NoError(t, x.Find(keys, func(_ int, _ *datafile.File, position uint32) { positions = append(positions, position) }))
	require.Equal(t, []uint32{200, 102}, positions)
}
