package write_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

type modelRow struct {
	id     int
	region string
	n      int
	note   string
}

func (r modelRow) json() string {
	return fmt.Sprintf(`{"id":%d,"region":%q,"n":%d,"note":%q}`, r.id, r.region, r.n, r.note)
}

func (r modelRow) withoutNote() string {
	return fmt.Sprintf(`{"id":%d,"region":%q,"n":%d,"note":%s}`, r.id, r.region, r.n, change.Unchanged)
}

// model is a source table that changes at random.
type model struct {
	*rand.Rand
	rows  map[int]modelRow
	keys  int
	clock int
	// moves lets a row change its region under the same key, and partialMoves a partial update change the key.
	moves, partialMoves bool
}

func (m *model) fresh(id int) modelRow {
	m.clock++
	region := id
	if m.moves {
		region = m.IntN(9)
	}
	return modelRow{id, []string{"eu", "a/b", ""}[region%3], m.clock, fmt.Sprint("note ", m.clock)}
}

func (m *model) next() write.Part {
	row := m.fresh(m.IntN(m.keys))
	old, exists := m.rows[row.id]
	dice := m.IntN(1000)
	switch {
	case dice < 3:
		clear(m.rows)
		return truncate()
	case !exists && dice < 100:
		return del(row.json())
	case !exists || dice < 100:
		m.rows[row.id] = row
		return msg([]change.Op{change.Load, change.Insert, change.Write}[m.IntN(3)], row.json())
	case dice < 300:
		delete(m.rows, row.id)
		return del(old.json())
	case dice < 450:
		row = m.fresh(m.IntN(m.keys))
		if _, taken := m.rows[row.id]; taken {
			return m.next()
		}
		delete(m.rows, old.id)
		text := row.json()
		if m.partialMoves && dice%2 == 0 {
			row.note, text = old.note, row.withoutNote()
		}
		m.rows[row.id] = row
		return moved(old.json(), text)
	case dice < 650:
		row.note = old.note
		m.rows[row.id] = row
		return update(row.withoutNote())
	}
	m.rows[row.id] = row
	return moved(old.json(), row.json())
}

func (m *model) want() (rows []string) {
	for row := range maps.Values(m.rows) {
		rows = append(rows, row.json())
	}
	return rows
}

func newModel(t *testing.T, seed uint64) (*model, *writer) {
	m := &model{Rand: rand.New(rand.NewPCG(seed, 1)), rows: map[int]modelRow{}}
	m.keys = []int{5, 40, 400}[m.IntN(3)]
	s := upsertBy("id")
	s.Mode = []config.Mode{config.Upsert, config.AppendThenUpsert}[m.IntN(2)]
	s.Encoding = []config.Encoding{config.Position, config.Equality}[seed%2]
	s.Columns = pins(t, "id", "BIGINT", "region", "STRING", "n", "BIGINT", "note", "STRING")
	switch seed / 2 % 4 {
	case 1:
		s.PartitionBy = partitions(t, "bucket(3, id)")
	case 2:
		s.Key, s.PartitionBy = []string{"id", "region"}, partitions(t, "region", "truncate(200, id)")
	case 3:
		if m.moves = true; s.Encoding == config.Position {
			s.AllowMoves, s.PartitionBy = true, partitions(t, "region")
		}
	}
	if seed >= 8 {
		return m, newSpillingWriter(t, s)
	}
	return m, newWriter(t, s)
}

// writeAll has several batches in flight at once, so that some share a commit. It returns the parts that failed.
func (w *writer) writeAll(batches [][]write.Part) (failures []write.Part) {
	var pending []*write.Batch
	for _, parts := range batches {
		b, err := w.Submit(w.context(), w.batch(parts))
		require.NoError(w.t, err)
		pending = append(pending, b)
	}
	for i, b := range pending {
		failed, err := b.Wait(w.context())
		require.NoError(w.t, err)
		for _, message := range slices.Sorted(maps.Keys(failed)) {
			require.ErrorContains(w.t, failed[message], "on its way")
			failures = append(failures, batches[i][message])
		}
	}
	return failures
}

func (m *model) cut(parts []write.Part) (batches [][]write.Part) {
	for len(parts) > 0 {
		n := min(1+m.IntN([]int{2, 20, 150}[m.IntN(3)]), len(parts))
		batches, parts = append(batches, parts[:n]), parts[n:]
	}
	return batches
}

func TestModel(t *testing.T) {
	for _, seed := range seeds(t, 16) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			m, w := newModel(t, seed)
			m.partialMoves = true
			other := w.another()
			for range 8 {
				parts := make([]write.Part, 1+m.IntN(120))
				for i := range parts {
					parts[i] = m.next()
				}
				w.writeAll(m.cut(parts))
				w.requireRows(m.want()...)
				switch m.IntN(5) {
				case 0:
					w = w.restart()
				case 3:
					w = w.crash()
				case 1:
					w, other = other, w
				case 2:
					// Another program replaces a row, in either encoding.
					row := m.fresh(m.IntN(m.keys))
					if old, ok := m.rows[row.id]; ok && len(w.target.Settings.Key) == 1 && w.view().Spec.NumFields() == 0 {
						row.region, m.rows[row.id] = old.region, modelRow{row.id, old.region, row.n, row.note}
						w.outsider().Upsert([]iceberg.ManifestEntryContent{iceberg.EntryContentPosDeletes, iceberg.EntryContentEqDeletes}[m.IntN(2)], []string{row.json()})
					}
				}
			}
		})
	}
}

// Numbered changes come shuffled, and after a crash come again from the last that was acknowledged.
func TestModelShuffledAndReplayed(t *testing.T) {
	for _, seed := range seeds(t, 16) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			m, w := newModel(t, seed)
			stream := &change.Stream{Pipeline: "p", Name: "shop.orders", Generation: "g", Epoch: 1}
			var floor uint64
			for range 5 {
				log := make([]write.Part, 1+m.IntN(100))
				for i := range log {
					log[i] = m.next()
				}
				deliver := func() []write.Part {
					parts := make([]write.Part, len(log))
					for i, p := range log {
						parts[i] = numbered(p, stream, floor+uint64(i), floor)
					}
					for window := range slices.Chunk(parts, 1+m.IntN(60)) {
						m.Shuffle(len(window), func(i, j int) { window[i], window[j] = window[j], window[i] })
					}
					return parts
				}
				if m.IntN(2) == 0 {
					w.writeAll(m.cut(deliver()[:m.IntN(len(log)+1)]))
					if m.IntN(3) > 0 {
						w, stream = w.restart(), &change.Stream{Pipeline: "p", Name: "shop.orders", Generation: "g", Epoch: stream.Epoch + 1}
					}
				}
				early := w.writeAll(m.cut(deliver()))
				slices.SortFunc(early, func(a, b write.Part) int { return cmp.Compare(a.Origin.Seq, b.Origin.Seq) })
				require.Empty(t, w.writeAll(m.cut(early)))
				w.requireRows(m.want()...)
				floor += uint64(len(log))
			}
		})
	}
}

func TestModelAppendsEachNumberOnce(t *testing.T) {
	for _, seed := range seeds(t, 6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			m := &model{Rand: rand.New(rand.NewPCG(seed, 2))}
			w := newWriter(t, config.Defaults())
			stream := &change.Stream{Pipeline: "p", Name: "s", Epoch: 1}
			var want []string
			for range 8 {
				floor, end := len(want), len(want)+1+m.IntN(100)
				for n := floor; n < end; n++ {
					want = append(want, fmt.Sprintf(`{"n":%d}`, n/2))
				}
				deliver := func() (parts []write.Part) {
					for n := floor; n < end; {
						var rows []write.Part
						for _, row := range want[n:min(n+1+m.IntN(4), end)] {
							rows = append(rows, put(row))
						}
						parts = append(parts, numbered(packed(rows...), stream, uint64(n), uint64(floor)))
						n += len(rows)
					}
					m.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
					return parts
				}
				early := deliver()
				if early = early[:m.IntN(len(early))]; m.IntN(2) == 0 {
					w.writeAll(m.cut(early))
					early, w, stream = nil, w.restart(), &change.Stream{Pipeline: "p", Name: "s", Epoch: stream.Epoch + 1}
				}
				w.writeAll(m.cut(append(early, deliver()...)))
				w.requireRows(want...)
			}
		})
	}
}

// seeds returns the first n seeds and a fresh one, so that each run also tries a new history.
func seeds(t *testing.T, n uint64) (all []uint64) {
	for seed := range n {
		all = append(all, seed)
	}
	fresh := rand.Uint64()
	if text := os.Getenv("DLC_SEED"); text != "" {
		var err error
		fresh, err = strconv.ParseUint(text, 10, 64)
		require.NoError(t, err)
	}
	t.Logf("to run the fresh seed again: DLC_SEED=%d go test -run '^%s$/^%[1]d$'", fresh, t.Name())
	return append(all, fresh)
}
