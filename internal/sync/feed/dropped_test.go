package feed

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

var errLeftBehind = errors.New("a row is left behind")

type judgingReader struct{ source.Reader }

func (judgingReader) Dropped(*change.Shape, change.Op, []byte) error {
	return &fault.Refusal{Err: errLeftBehind}
}

// holding is an output whose one table holds the row with the key 1.
type holding struct {
	*world
	unreadable atomic.Bool
	lookups    atomic.Int64
}

func (*holding) ClearAll(context.Context, *change.Stream, *change.Shape, Past) error { return nil }

func (*holding) Copies(change.Table) map[string]string { return nil }

func (h *holding) Holders(change.Table) []Holder { return []Holder{{Sent: true, Finder: h}} }

func (h *holding) IndexHeld(_ context.Context, _ *change.Shape, rows [][]byte) (int, error) {
	if h.unreadable.Load() {
		return -1, io.ErrUnexpectedEOF
	}
	h.lookups.Add(1)
	return slices.IndexFunc(rows, func(row []byte) bool { return string(row) == `{"id":1}` }), nil
}

func TestNoPositionIsSavedPastADroppedChangeUntilItsRowIsKnownToBeAbsent(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		output := &holding{world: w}
		p, _ := w.start(t, output, func(f *Feed) { f.Pack, f.Reader = false, judgingReader{f.Reader} })
		p.announce(orders)
		var durable atomic.Int64
		drop := func(id int) {
			p.emit(orders, change.Delete, id)
			c := at(id)
			c.Durable = func() { durable.Store(int64(id)) }
			p.Checkpoint(c)
			p.AckDelivery(p.next(), &change.Delivery{}, nil)
			elapse(time.Minute)
		}

		output.unreadable.Store(true)
		drop(2)
		drop(3)
		require.Zero(t, durable.Load())
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, p.Drain(brief, orders.Table), context.DeadlineExceeded, "the table may not change before the lookup")

		output.unreadable.Store(false)
		elapse(time.Minute)
		require.EqualValues(t, 3, durable.Load())
		require.EqualValues(t, 1, output.lookups.Load())
		require.NoError(t, p.Drain(t.Context(), orders.Table))

		drop(1)
		require.ErrorIs(t, <-p.done, errLeftBehind)
		require.EqualValues(t, 3, durable.Load())
	})
}
