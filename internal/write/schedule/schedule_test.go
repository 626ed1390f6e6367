package schedule

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

var errRefused = errors.New("refused")

// fakeWrite is a write that lasts until the test closes finish.
type fakeWrite struct {
	rows   Rows
	files  int
	failed map[int]error
	finish chan struct{}
}

func (w *fakeWrite) Files() int { return w.files }

func (w *fakeWrite) Wait(context.Context) (map[int]error, error) {
	<-w.finish
	return w.failed, nil
}

// ids returns the ids of the write's batches, and checks that its messages are numbered in a row.
func (w *fakeWrite) ids(t *testing.T) (ids []uint64) {
	for i, part := range w.rows.Parts {
		require.Equal(t, i, part.Message)
		ids = append(ids, part.Offset)
	}
	return ids
}

// recording returns a scheduler whose writes make so many files each, and the writes as they are submitted.
func recording(maxInFlight, files int) (*Scheduler, chan *fakeWrite) {
	writes := make(chan *fakeWrite, 100)
	return New(maxInFlight, func(_ context.Context, rows Rows) (Submitted, error) {
		if rows.Halt != nil {
			return nil, rows.Halt
		}
		w := &fakeWrite{rows: rows, files: files, finish: make(chan struct{})}
		writes <- w
		return w, nil
	}), writes
}

func message(id int) Rows { return Rows{Messages: 1, Parts: []write.Part{{Offset: uint64(id)}}} }

type result struct {
	failed map[int]error
	err    error
}

// start writes a batch in one piece, and returns once that can get no further.
func start(t *testing.T, slot *Slot, rows Rows) <-chan result {
	done := make(chan result, 1)
	go func() {
		defer slot.Release()
		failed, err := slot.Write(t.Context(), rows, true)
		done <- result{failed, err}
	}()
	synctest.Wait()
	return done
}

func TestBatchesAreSubmittedInTheOrderOfAdmissionWithoutWaitingForCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, writes := recording(3, 1)
		slots := []*Slot{s.Admit(t.Context(), 1, 1), s.Admit(t.Context(), 1, 1), s.Admit(t.Context(), 1, 1)}
		start(t, slots[2], message(2))
		start(t, slots[1], message(1))
		require.Empty(t, writes)
		start(t, slots[0], message(0))
		require.Len(t, writes, 3)
		for id := range uint64(3) {
			w := <-writes
			require.Equal(t, []uint64{id}, w.ids(t))
			close(w.finish)
		}
	})
}

func TestALaterBatchWaitsForTheLastPieceOfAnEarlierOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, writes := recording(2, 1)
		first, second := s.Admit(t.Context(), 1, 2), s.Admit(t.Context(), 1, 1)
		start(t, second, message(2))
		go func() {
			_, _ = first.Write(t.Context(), message(0), false)
			_, _ = first.Write(t.Context(), message(1), true)
		}()
		for id := range uint64(3) {
			synctest.Wait()
			w := <-writes
			require.Equal(t, []uint64{id}, w.ids(t))
			close(w.finish)
		}
	})
}

func TestAdmitWaitsForRoomOrTheEndOfItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := recording(1, 1)
		ctx, cancel := context.WithCancel(t.Context())
		admitted := make(chan *Slot, 3)
		go func() {
			for range 3 {
				admitted <- s.Admit(ctx, 1, 1)
			}
		}()
		first := <-admitted
		synctest.Wait()
		require.Empty(t, admitted)
		first.Release()
		require.NotNil(t, <-admitted)
		cancel()
		require.Nil(t, <-admitted)
	})
}

func TestBatchesThatArriveDuringAScatteredWriteAreMergedAndKeepTheirOwnFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, writes := recording(2, scatteredFiles)
		var results []<-chan result
		for id := range 1 + groupBatches + 1 {
			results = append(results, start(t, s.Admit(t.Context(), 1, 1), message(id)))
		}
		require.Len(t, writes, 1)
		close((<-writes).finish)

		full := <-writes
		require.Len(t, full.ids(t), groupBatches)
		require.IsIncreasing(t, full.ids(t))
		full.failed = map[int]error{4: errRefused}
		close(full.finish)
		rest := <-writes
		require.Equal(t, []uint64{groupBatches + 1}, rest.ids(t))
		close(rest.finish)

		for id, done := range results {
			want := result{failed: map[int]error{}}
			if id == 5 {
				want.failed[0] = errRefused
			}
			require.Equal(t, want, <-done, id)
		}
	})
}

func TestAHaltFailsEveryBatchOfItsGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, writes := recording(2, scatteredFiles)
		before := start(t, s.Admit(t.Context(), 1, 1), message(0))
		sound := start(t, s.Admit(t.Context(), 1, 1), message(1))
		halting := start(t, s.Admit(t.Context(), 1, 1), Rows{Messages: 1, Halt: errRefused})
		close((<-writes).finish)
		require.NoError(t, (<-before).err)
		require.ErrorIs(t, (<-sound).err, errRefused)
		require.ErrorIs(t, (<-halting).err, errRefused)
	})
}

func TestScatteredBatchesInFlightAreBoundedByEachMeasure(t *testing.T) {
	for want, size := range map[int]usage{
		MaxScattered: {batches: 1, bytes: 1, messages: 1},
		8:            {batches: 1, bytes: groupBytes / 4, messages: 1},
		4:            {batches: 1, bytes: 1, messages: groupMessages / 2},
		2:            {batches: 1, bytes: 10 * groupBytes, messages: 1},
	} {
		s := &Scheduler{maxInFlight: 2, scattered: true}
		admitted := 0
		for s.reserve(size) {
			admitted++
		}
		require.Equal(t, want, admitted)
		(&Slot{scheduler: s, size: size}).Release()
		require.True(t, s.reserve(size))
	}
}
