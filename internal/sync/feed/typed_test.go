package feed

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

// loadThenDelete loads two typed rows as a block, deletes one, and returns the batch.
func loadThenDelete(t *testing.T, keepTyped, ours bool) (*Batch, typed.Block) {
	w := newWorld()
	var output Output
	if ours {
		output = w
	}
	p, _ := w.start(t, output, func(f *Feed) { f.Typed = keepTyped })
	defer p.shutDown()
	s := shape("orders")
	p.announce(s)
	require.NoError(t, p.BeginLoad(t.Context(), source.Load{Shape: s}))
	block := typed.Block{}.Append(typed.Row{}.Int(1)).Append(typed.Row{}.Int(2))
	require.NoError(t, p.OpenWindow(s.Table).Emit(t.Context(), s, block, 2))
	require.NoError(t, p.Emit(t.Context(), change.Change{Shape: s, Op: change.Delete, Row: typed.Row{}.Int(1), Typed: true}))
	p.EndLoad(s.Table)
	return p.next(), block
}

func TestTypedRowsTravelWholeToOurOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		batch, block := loadThenDelete(t, true, true)
		require.Len(t, batch.Runs, 2)
		load, deletion := batch.Runs[0], batch.Runs[1]
		require.EqualValues(t, block, load.Block)
		require.Equal(t, []change.Op{change.Load, change.Load}, load.Ops)
		require.EqualValues(t, typed.Block{}.Append(typed.Row{}.Int(1)), deletion.Block)
		require.Equal(t, []uint64{0, 2, 2, 1}, []uint64{load.Seq, load.Count, deletion.Seq, deletion.Count})
		require.EqualValues(t, 3, load.Stream.Awaited(), "the end of a load is not to wait for a batch to fill")
	})
}

func TestTypedRowsArePrintedForAnythingElse(t *testing.T) {
	for _, ours := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			batch, _ := loadThenDelete(t, !ours, ours)
			require.Equal(t, []string{`orders 0 read {"id":1}`, `orders 1 read {"id":2}`, `orders 2 delete {"id":1}`}, describe(batch))
		})
	}
}

func TestAReaderWaitsWhileManyBatchesAreUntaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		p, _ := w.start(t, w, func(f *Feed) { f.Typed = true })
		defer p.shutDown()
		p.announce(orders)
		large := change.Change{Shape: orders, Op: change.Insert, Row: make([]byte, batchCost), Typed: true}
		var emitted atomic.Int64
		go func() {
			for p.Emit(t.Context(), large) == nil {
				p.Checkpoint(at(1))
				emitted.Add(1)
			}
		}()
		synctest.Wait()
		ahead := emitted.Load()
		require.Less(t, ahead*batchCost, int64(maxInFlight/4))
		p.next()
		synctest.Wait()
		require.Equal(t, ahead+1, emitted.Load())
	})
}
