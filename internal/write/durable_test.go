package write_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
)

// atOffset is a record that another Kafka input has read.
func atOffset(p write.Part, offset int) write.Part {
	p.Log, p.Offset = "orders/0", uint64(offset)
	return p
}

func writtenAt(p write.Part, offset int, at time.Time) write.Part {
	p.Written = uint64(at.UnixMilli())
	return atOffset(p, offset)
}

func atVersion(p write.Part, version int) write.Part { return ordered(p, strconv.Itoa(version)) }

// eachLastingOrder runs a test for both kinds of order that a table stores.
func eachLastingOrder(t *testing.T, test func(t *testing.T, at func(write.Part, int) write.Part)) {
	t.Run("order_by", func(t *testing.T) { test(t, atVersion) })
	t.Run("kafka_offset", func(t *testing.T) { test(t, atOffset) })
}

func TestOrderOutlastsTheProcess(t *testing.T) {
	eachLastingOrder(t, func(t *testing.T, at func(write.Part, int) write.Part) {
		w := newWriter(t, upsertBy("id"))
		w.write(at(put(`{"id":1,"v":5}`), 5))
		w.write(at(del(`{"id":2}`), 6))
		w = w.crash()
		w.write(at(put(`{"id":1,"v":3}`), 3), at(put(`{"id":2,"v":4}`), 4), at(del(`{"id":1}`), 2), at(put(`{"id":3,"v":1}`), 1))
		w.requireRows(`{"id":1,"v":5}`, `{"id":3,"v":1}`)

		w = w.crash()
		w.write(at(truncate(), 4))
		w = w.crash()
		w.write(at(put(`{"id":4,"v":3}`), 3))
		w.requireRows(`{"id":1,"v":5}`)
	})
}

func TestOrderOutlastsTheWindow(t *testing.T) {
	eachLastingOrder(t, func(t *testing.T, at func(write.Part, int) write.Part) {
		s := upsertBy("id")
		s.OrderWindow = 2
		w := newSpillingWriter(t, s)
		var want []string
		for id := range 30 {
			want = append(want, fmt.Sprintf(`{"id":%d,"v":"new"}`, id))
			w.write(at(put(want[id]), 100+id))
		}
		for range 2 {
			for id := range 30 {
				w.write(at(put(fmt.Sprintf(`{"id":%d,"v":"old"}`, id)), id))
			}
			w.requireRows(want...)
			w = w.restart()
		}

		files, err := keyorder.Files(w.view())
		require.NoError(t, err)
		require.Less(t, len(files), 13)
		stored, err := filepath.Glob(filepath.Join(filepath.Dir(files[0])[len("file:"):], "_order-*"))
		require.NoError(t, err)
		require.Len(t, stored, len(files), "merged files are removed")
	})
}

func TestAProcessThatStallsDoesNotReplaceAnothersNewerRow(t *testing.T) {
	eachLastingOrder(t, func(t *testing.T, at func(write.Part, int) write.Part) {
		quick := newWriter(t, upsertBy("id"))
		quick.write(at(put(`{"id":0,"v":0}`), 0))
		slow := quick.stalledBy(func() { quick.write(at(put(`{"id":1,"v":5}`), 5), at(del(`{"id":2}`), 6)) })
		slow.write(at(put(`{"id":1,"v":1}`), 1), at(put(`{"id":2,"v":2}`), 2), at(put(`{"id":3,"v":3}`), 3))
		slow.requireRows(`{"id":0,"v":0}`, `{"id":1,"v":5}`, `{"id":3,"v":3}`)
	})
}

// Whole rows come in any order, some twice, to two processes that have batches in flight and crash.
func TestModelOfLastingOrders(t *testing.T) {
	eachLastingOrder(t, func(t *testing.T, at func(write.Part, int) write.Part) {
		seed := rand.Uint64()
		t.Log("seed", seed)
		m := &model{Rand: rand.New(rand.NewPCG(seed, 3)), rows: map[int]modelRow{}, keys: 30}
		s := upsertBy("id")
		s.OrderWindow = 10
		s.Columns = pins(t, "id", "BIGINT", "region", "STRING", "n", "BIGINT", "note", "STRING")
		catalog := laketest.Local(t)
		writers := []*writer{writerOn(t, catalog, s, t.TempDir()), writerOn(t, catalog, s, t.TempDir())}
		var log []write.Part
		for n := range 300 {
			row := m.fresh(m.IntN(m.keys))
			switch dice := m.IntN(100); {
			case dice == 0:
				clear(m.rows)
				log = append(log, at(truncate(), n))
			case dice < 30:
				delete(m.rows, row.id)
				log = append(log, at(del(row.json()), n))
			default:
				m.rows[row.id] = row
				log = append(log, at(put(row.json()), n))
			}
		}
		writers[0].write(at(put(m.fresh(m.keys).json()), 0), at(del(m.fresh(m.keys).json()), 1))
		log = append(log, log[:60]...)
		m.Shuffle(len(log), func(i, j int) { log[i], log[j] = log[j], log[i] })
		for round := range slices.Chunk(log, 120) {
			var pending []*write.Batch
			for parts := range slices.Chunk(round, 10) {
				w := writers[m.IntN(2)]
				b, err := w.Submit(w.context(), w.batch(parts))
				require.NoError(t, err)
				pending = append(pending, b)
			}
			for _, b := range pending {
				failed, err := b.Wait(t.Context())
				require.NoError(t, err)
				require.Empty(t, failed)
			}
			i := m.IntN(2)
			writers[i] = writers[i].crash()
		}
		writers[0].requireRows(m.want()...)
	})
}

func TestALateChangeFillsInAfterARestart(t *testing.T) {
	w := newWriter(t, upsertBy("id"))
	w.write(atVersion(put(`{"id":1,"n":1,"note":"a"}`), 1), atVersion(update(`{"id":1,"n":4,"note":`+change.Unchanged+`}`), 4))
	for _, version := range []int{3, 2} {
		w = w.crash()
		w.write(atVersion(update(fmt.Sprintf(`{"id":1,"n":%d,"note":"of %[1]d"}`, version)), version))
		w.requireRows(`{"id":1,"n":4,"note":"of 3"}`)
	}
}

func TestATopicThatIsMadeAgainIsNotTakenForAReplay(t *testing.T) {
	w, yesterday := newWriter(t, upsertBy("id")), time.Now().AddDate(0, 0, -1)
	w.write(writtenAt(truncate(), 40, yesterday), writtenAt(put(`{"id":1,"v":"stored"}`), 50, yesterday))
	w.write(writtenAt(put(`{"id":1,"v":"late, by a clock that is ahead"}`), 49, yesterday.Add(time.Hour)))
	w.requireRows(`{"id":1,"v":"stored"}`)
	w.write(writtenAt(put(`{"id":1,"v":"of the new topic"}`), 0, time.Now().Add(time.Second)))
	w.requireRows(`{"id":1,"v":"of the new topic"}`)
}

func TestALaterRecordAtALowerOffsetOfAMirrorIsWritten(t *testing.T) {
	w := newWriter(t, upsertBy("id"))
	ago := func(minutes int) time.Time { return time.Now().Add(-time.Duration(minutes) * time.Minute) }
	ahead := writtenAt(put(`{"id":1,"v":"by a clock that is ahead"}`), 8999, ago(9))
	w.write(ahead)
	w.write(writtenAt(put(`{"id":1,"v":"old"}`), 9000, ago(10)))
	w = w.restart()
	w.write(ahead)
	w.requireRows(`{"id":1,"v":"old"}`)
	w = w.restart()
	w.write(writtenAt(put(`{"id":1,"v":"new"}`), 50, ago(5)))
	w.requireRows(`{"id":1,"v":"new"}`)
}

func TestAReplayedTruncateSparesOtherPartitionsLaterRows(t *testing.T) {
	elsewhere := func(row string, offset int) write.Part {
		p := atOffset(put(row), offset)
		p.Log = "orders/1"
		return p
	}
	w, message := newWriter(t, upsertBy("id")), atOffset(packed(put(`{"id":4}`), truncate(), put(`{"id":5}`)), 2)
	w.write(atOffset(put(`{"id":1}`), 1))
	w.write(message)
	w.write(elsewhere(`{"id":2}`, 1))
	w = w.crash()
	w.write(elsewhere(`{"id":3}`, 2), message)
	w.requireRows(`{"id":2}`, `{"id":3}`, `{"id":5}`)

	w.write(writtenAt(truncate(), 2, time.Now().Add(time.Second)))
	w.requireRows()
}

func TestALateUpdateUnderAWiderKeyIsPassedOver(t *testing.T) {
	eachLastingOrder(t, func(t *testing.T, at func(write.Part, int) write.Part) {
		s, shape := upsertBy("id", "day"), &change.Shape{Key: []string{"id"}}
		s.OnBadRow = config.Reject
		w := newWriter(t, s)
		log := []write.Part{put(`{"id":1,"day":1,"v":1}`), update(`{"id":1,"day":1,"v":2}`), del(`{"id":1,"day":1}`), put(`{"id":1,"day":2,"v":3}`)}
		for i := range log {
			log[i] = at(from(shape, log[i]), i)
		}
		w.write(log[0])
		w.write(log[2], log[3], log[1])
		w = w.crash()
		w.write(log[1])
		w.write(log[1:]...)
		w.requireRows(`{"id":1,"day":2,"v":3}`)
		require.ErrorContains(t, w.try(at(from(shape, update(`{"id":1,"day":3}`)), 4))[0], "did not send the old value")
	})
}

func TestVersionsStartAgainOnceTheRowsAreCleared(t *testing.T) {
	w := newWriter(t, upsertBy("id"))
	w.write(atVersion(put(`{"id":1,"v":5}`), 5), atVersion(put(`{"id":2,"v":5}`), 5))
	w.write(atVersion(put(`{"id":1,"v":6}`), 6), truncate(), atVersion(put(`{"id":1,"v":2}`), 2))
	w.write(atVersion(put(`{"id":2,"v":2}`), 2), atVersion(put(`{"id":1,"v":1}`), 1))
	w.requireRows(`{"id":1,"v":2}`, `{"id":2,"v":2}`)

	require.NoError(t, w.Control(w.context(), w.target, func(h write.Handle) error {
		_, err := h.Commit(w.context(), streamAt(1), func(*commit.View) (*write.Edit, error) { return &write.Edit{Clear: []change.Table{{}}}, nil })
		return err
	}))
	w.write(atVersion(put(`{"id":1,"v":1}`), 1))
	w.requireRows(`{"id":1,"v":1}`)
}

func TestMergesForgetTheKeysOfRowsThatWereTruncated(t *testing.T) {
	for name, c := range map[string]struct {
		at       func(write.Part, int) write.Part
		truncate write.Part
		// entries counts the keys 3 and 4, and the truncate, the era or both.
		entries int
	}{
		"order_by":     {atVersion, atVersion(truncate(), 5), 3},
		"a new era":    {atVersion, truncate(), 3},
		"kafka_offset": {atOffset, atOffset(truncate(), 5), 4},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWriter(t, upsertBy("id"))
			w.write(c.at(put(`{"id":1}`), 1), c.at(put(`{"id":2}`), 2))
			w.write(c.truncate)
			w.write(c.at(put(`{"id":3}`), 7))
			for n := range 10 {
				w.write(c.at(put(`{"id":4}`), 10+n))
			}
			require.Contains(t, w.view().Properties[keyorder.Property], fmt.Sprintf(`"entries":%d,`, c.entries))
			w = w.restart()
			w.write(c.at(del(`{"id":3}`), 6))
			w.requireRows(`{"id":3}`, `{"id":4}`)
		})
	}
}

func TestAnotherExpressionIsNotPassedOverUnsaid(t *testing.T) {
	by := func(expression string, p write.Part, version int) write.Part {
		p.OrderExpression = expression
		return atVersion(p, version)
	}
	s := upsertBy("id")
	s.OnBadRow = config.Reject
	w := newWriter(t, s)
	w.write(by("time", put(`{"id":1,"v":"a"}`), 1700), by("time", put(`{"id":2,"v":"a"}`), 1700))
	w = w.restart()
	w.write(by("time, respelled", put(`{"id":2,"v":"b"}`), 1701))
	require.ErrorContains(t, w.try(by("version", put(`{"id":1,"v":"b"}`), 2))[0], "UNSET TBLPROPERTIES ('dlc-connect.order')")

	w.outsider().Update(table.NewRemovePropertiesUpdate([]string{keyorder.Property}))
	w.write(by("version", put(`{"id":1,"v":"b"}`), 2))
	w.requireRows(`{"id":1,"v":"b"}`, `{"id":2,"v":"b"}`)
}

// eachLoss runs a test for each way to spoil a table's first order file.
func eachLoss(t *testing.T, test func(t *testing.T, spoil func(*writer) (path string, restore func()))) {
	for name, damage := range map[string]func([]byte) []byte{
		"lost":    nil,
		"flipped": func(data []byte) []byte { return append(slices.Clone(data[:len(data)-8]), make([]byte, 8)...) },
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(w *writer) (string, func()) {
				files, err := keyorder.Files(w.view())
				require.NoError(t, err)
				store, ctx := w.view().Store, t.Context()
				data, err := store.Get(ctx, files[0])
				require.NoError(t, err)
				require.NoError(t, store.Remove(ctx, files[0]))
				if damage != nil {
					require.NoError(t, store.Put(ctx, files[0], damage(data)))
				}
				return files[0], func() { require.NoError(t, store.Put(ctx, files[0], data)) }
			})
		})
	}
}

func TestALostOrDamagedOrderFileStopsATableWithOrderBy(t *testing.T) {
	eachLoss(t, func(t *testing.T, spoil func(*writer) (string, func())) {
		w := newWriter(t, upsertBy("id"))
		w.write(atVersion(put(`{"id":1,"v":5}`), 5))
		path, restore := spoil(w)
		w = w.restart()
		finish := w.blocked([]write.Part{atVersion(put(`{"id":1,"v":3}`), 3)}, path, "UNSET TBLPROPERTIES")
		restore()
		finish()
		w.requireRows(`{"id":1,"v":5}`)
	})
}

func TestATableWithoutOrderByGoesOnWithoutALostOrderFile(t *testing.T) {
	eachLoss(t, func(t *testing.T, spoil func(*writer) (string, func())) {
		w := newWriter(t, upsertBy("id"))
		w.write(atOffset(put(`{"id":1,"v":4}`), 4))
		w.write(atOffset(put(`{"id":2,"v":5}`), 5))
		path, _ := spoil(w)
		w = w.restart()
		w.write(atOffset(put(`{"id":1,"v":6}`), 6))
		require.Contains(t, w.log.String(), path)

		w = w.restart()
		w.write(atOffset(put(`{"id":1,"v":4}`), 4), atOffset(put(`{"id":2,"v":3}`), 3))
		w.requireRows(`{"id":1,"v":6}`, `{"id":2,"v":5}`)
		require.NotContains(t, w.log.String(), path)
	})
}

func TestAnUpdateThatLowersTheVersionDoesNotRemoveItsRow(t *testing.T) {
	stream := streamAt(1)
	halves := func(seq uint64, id int) (old, updated write.Part) {
		old = atVersion(numbered(del(fmt.Sprintf(`{"id":%d,"v":5}`, id)), stream, seq, 0), 5)
		old.Changes[0].Replaced = true
		updated = atVersion(numbered(update(fmt.Sprintf(`{"id":%d,"v":3}`, id)), stream, seq, 0), 3)
		updated.First = 1
		return old, updated
	}
	w := newWriter(t, upsertBy("id"))
	w.write(atVersion(put(`{"id":1,"v":5}`), 5), atVersion(put(`{"id":2,"v":5}`), 5))
	w.write(halves(0, 1))
	old, updated := halves(1, 2)
	w.write(old)
	w.write(updated)
	w.requireRows(`{"id":1,"v":5}`, `{"id":2,"v":3}`)
}
