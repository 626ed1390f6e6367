package write_test

import (
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

const keptNote = `"note":` + change.Unchanged

// placing puts a change at a place in an order, as it is read by the process with the given stream.
type placing func(p write.Part, n int, stream *change.Stream) write.Part

func eachOrder(t *testing.T, test func(t *testing.T, at placing)) {
	t.Run("numbers", func(t *testing.T) {
		test(t, func(p write.Part, n int, stream *change.Stream) write.Part { return numbered(p, stream, uint64(n), 0) })
	})
	eachLastingOrder(t, func(t *testing.T, at func(write.Part, int) write.Part) {
		test(t, func(p write.Part, n int, _ *change.Stream) write.Part { return at(p, n) })
	})
}

func withPolicy(policy config.BadRowPolicy) config.Settings {
	s := upsertBy("id")
	s.OnBadRow = policy
	return s
}

func TestAReplayOfASwapOfKeysGivesTheSameTable(t *testing.T) {
	swap := []write.Part{del(`{"id":2}`), moved(`{"id":1}`, `{"id":2,`+keptNote+`}`), put(`{"id":1,"note":"new"}`)}
	eachOrder(t, func(t *testing.T, at placing) {
		w := newWriter(t, upsertBy("id"))
		w.write(put(`{"id":1,"note":"moved"}`), put(`{"id":2,"note":"deleted"}`))
		for epoch, apart := range []bool{false, true, false} {
			var batch []write.Part
			stream := streamAt(uint64(epoch))
			for n, p := range swap {
				if batch = append(batch, at(p, n, stream)); apart || n == len(swap)-1 {
					w.write(batch...)
					w.requireRows(`{"id":1,"note":"new"}`, `{"id":2,"note":"moved"}`)
					batch = nil
				}
			}
			w = w.crash()
		}
	})
}

func TestAChangeOfKeyIsPutInOrderWithinItsBatch(t *testing.T) {
	eachOrder(t, func(t *testing.T, at placing) {
		w, stream := newWriter(t, upsertBy("id")), streamAt(1)
		w.write(put(`{"id":1,"note":"first"}`))
		w.write(at(put(`{"id":1,"note":"new"}`), 2, stream), at(moved(`{"id":1}`, `{"id":2,`+keptNote+`}`), 1, stream), at(update(`{"id":1,"note":"second"}`), 0, stream))
		w.requireRows(`{"id":1,"note":"new"}`, `{"id":2,"note":"second"}`)
	})
}

func TestAChangeOfKeyOutOfOrderWithAnotherBatchIsABadRow(t *testing.T) {
	log := []write.Part{update(`{"id":1,"note":"second"}`), moved(`{"id":1}`, `{"id":2,`+keptNote+`}`), put(`{"id":1,"note":"new"}`)}
	eachOrder(t, func(t *testing.T, at placing) {
		for _, arrivals := range [][3]int{{0, 2, 1}, {1, 2, 0}} {
			w, stream := newWriter(t, withPolicy(config.Reject)), streamAt(1)
			w.write(put(`{"id":1,"note":"first"}`))
			for _, n := range arrivals[:2] {
				w.write(at(log[n], n, stream))
			}
			last := arrivals[2]
			require.ErrorContains(t, w.try(at(log[last], last, stream))[0], "pipeline.threads: 1")
			w = w.crash()
			if last == 1 {
				require.ErrorContains(t, w.try(at(log[last], last, streamAt(2)))[0], "pipeline.threads: 1")
			}
		}
	})
}

func TestAnUpdateThatOvertakesItsRowIsSentAgain(t *testing.T) {
	w, stream := newWriter(t, withPolicy(config.DeadLetter)), streamAt(1)
	w.write(put(`{"id":0,"n":0,"note":"other"}`))
	early := []write.Part{numbered(update(`{"id":1,"n":2,`+keptNote+`}`), stream, 2, 0), numbered(update(`{"id":2,"n":2,`+keptNote+`}`), stream, 3, 0)}
	require.Len(t, w.try(early...), 2)
	w.requireRows(`{"id":0,"n":0,"note":"other"}`)

	// A processor has dropped the insert of key 2.
	w.write(numbered(put(`{"id":1,"n":1,"note":"a"}`), stream, 0, 0), numbered(del(`{"id":0}`), stream, 4, 0))
	w.write(early...)
	w.requireRows(`{"id":1,"n":2,"note":"a"}`)
	letters := w.rowsOf(deadLetters)
	require.Len(t, letters, 1)
	require.Contains(t, letters[0], `"position":"s@3"`)
}

func TestARowThatTurnsBadBeforeItsCommitMeetsItsPolicy(t *testing.T) {
	for policy, want := range map[config.BadRowPolicy][2]int{config.DeadLetter: {0, 1}, config.Reject: {1, 0}} {
		t.Run(string(policy), func(t *testing.T) {
			first := newWriter(t, withPolicy(policy))
			first.write(put(`{"id":1,"note":"a"}`))
			w := first.stalledBy(func() { first.outsider().Upsert(iceberg.EntryContentPosDeletes, nil, `{"id":1}`) })
			failed := w.try(update(`{"id":1,`+keptNote+`}`), put(`{"id":2,"note":"b"}`))
			require.Equal(t, want, [2]int{len(failed), len(w.rowsOf(deadLetters))})
			w.requireRows(`{"id":2,"note":"b"}`)
		})
	}
}

func TestAReplayShowsNoEarlierValue(t *testing.T) {
	w, first := newWriter(t, upsertBy("id")), streamAt(1)
	w.write(numbered(put(`{"id":1,"v":"old"}`), first, 0, 0), numbered(put(`{"id":1,"v":"new"}`), first, 2, 0))
	w = w.crash()
	w.write(numbered(put(`{"id":1,"v":"old"}`), streamAt(2), 0, 0))
	w.requireRows(`{"id":1,"v":"new"}`)
}

func TestABatchThatChangedNothingIsNotRedone(t *testing.T) {
	log := []write.Part{put(`{"id":0}`), put(`{"id":1}`), del(`{"id":1}`), put(`{"id":2}`)}
	w, first := newWriter(t, upsertBy("id")), streamAt(1)
	w.write(numbered(log[0], first, 0, 0))
	w.write(numbered(log[1], first, 1, 0), numbered(log[2], first, 2, 0))
	w.write(numbered(log[3], first, 3, 0))
	w = w.crash()
	w.write(numbered(log[1], streamAt(2), 1, 0))
	w.requireRows(`{"id":0}`, `{"id":2}`)
}
