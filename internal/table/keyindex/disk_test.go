package keyindex

import (
	"encoding/binary"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

func tightPool(t *testing.T) *Pool {
	pool := &Pool{Directory: t.TempDir(), Memory: 1, Log: slog.New(slog.DiscardHandler)}
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	return pool
}

// spilling returns an index of one file, which spills at each Trim.
func spilling(t *testing.T) *Index {
	return &Index{Pool: tightPool(t), files: dataFiles{byID: map[FileID]*indexedFile{1: {File: &datafile.File{}}}}}
}

func numbered(n uint32) []byte { return binary.BigEndian.AppendUint32([]byte{1}, n) }

func TestKeysThatComeInOrderAreLeftUnmerged(t *testing.T) {
	x := spilling(t)
	for n := uint32(0); n < 10; n += 2 {
		x.Record([]Placement{{numbered(n), 1, n}, {numbered(n + 1), 1, n + 1}})
		require.NoError(t, x.spill(t.Context(), []byte("state")))
	}
	levels, err := x.Pool.db.SSTables()
	require.NoError(t, err)
	for _, file := range levels[0] {
		require.Equal(t, x.table.stateKey(), file.Smallest.UserKey, "only states wait to be merged")
	}
	require.Len(t, levels[len(levels)-1], 6, "five files of keys, and the first state")
}

func TestAStopEndsACompactionAndKeepsEveryKey(t *testing.T) {
	x := spilling(t)
	db, err := x.Pool.open()
	require.NoError(t, err)
	x.Pool.files.stopping.Store(true)
	for n := range uint32(12) {
		x.Record([]Placement{{numbered(n), 1, n}, {numbered(99), 1, 100 + n}})
		x.Trim(t.Context())
	}
	require.Eventually(t, func() bool { return db.Metrics().Compact.CancelledCount > 0 }, time.Minute, time.Millisecond)
	require.NoError(t, x.Pool.Close())

	var positions []uint32
	require.NoError(t, x.Find([][]byte{numbered(0), numbered(1), numbered(11), numbered(99)}, func(_ int, _ *datafile.File, position uint32) {
		positions = append(positions, position)
	}))
	require.Equal(t, []uint32{0, 1, 11, 111}, positions)
}

func TestCloseStopsCompactionsUntilTheNextOpen(t *testing.T) {
	pool := tightPool(t)
	_, err := pool.open()
	require.NoError(t, err)
	require.NoError(t, pool.Close())
	require.True(t, pool.files.stopping.Load())

	_, err = pool.open()
	require.NoError(t, err)
	require.False(t, pool.files.stopping.Load())
}
