package deletes_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/deletes"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
)

func TestADamagedDeleteFileIsAnErrorAndNoCrash(t *testing.T) {
	tb := tabletest.Create(t, laketest.Local(t), tabletest.Orders(false))
	tb.Append(`{"id":1}`)
	tb.Upsert(iceberg.EntryContentEqDeletes, nil, `{"id":1}`, `{"id":2}`)
	data, files := tb.Files()
	file := strings.TrimPrefix(files[0].Path, "file://")
	whole, err := os.ReadFile(file)
	require.NoError(t, err)
	noticed := 0
	for i := range 2 * len(whole) {
		damaged := slices.Clone(whole)
		damaged[i/2] ^= 1 << (i % 2)
		require.NoError(t, os.WriteFile(file, damaged, 0o600))
		if _, err := deletes.Load(t.Context(), tb.View(), files, data); err != nil {
			require.ErrorContains(t, err, files[0].Path)
			noticed++
		}
	}
	require.Positive(t, noticed)
}

func TestACacheReadsEachFileOnceAndForgetsThoseThatAreGone(t *testing.T) {
	tb := tabletest.Create(t, laketest.Local(t), tabletest.Orders(false))
	tb.Append(`{"id":1}`, `{"id":2}`, `{"id":3}`)
	tb.Upsert(iceberg.EntryContentPosDeletes, nil, `{"id":1}`, `{"id":3}`)
	data, files := tb.Files()
	var cache deletes.Cache
	read := func(files []*datafile.File) (found []uint32, err error) {
		err = deletes.ReadPositions(t.Context(), tb.View(), files, data, &cache, func(_, target *datafile.File, positions *roaring.Bitmap) {
			if target == data[0] {
				found = positions.ToArray()
			}
		})
		return found, err
	}
	for range 2 {
		found, err := read(files)
		require.NoError(t, err)
		require.Equal(t, []uint32{0, 2}, found)
		require.NoError(t, os.RemoveAll(strings.TrimPrefix(files[0].Path, "file://")))
	}
	_, err := read(nil)
	require.NoError(t, err)
	_, err = read(files)
	require.ErrorIs(t, err, os.ErrNotExist)
}
