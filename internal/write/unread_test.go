package write_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// Owners read a partition in turn, from wherever its offset is moved to, and the last reads all of it.
func TestEachRecordIsStoredOnceWhereverOffsetsAreMoved(t *testing.T) {
	const length, owners = 30, 7
	for seed := range uint64(24) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 22))
			settings, upserts := config.Defaults(), seed%3 == 0
			if upserts {
				settings = upsertBy("id")
			}
			// A record with no row is another table's.
			rows, want := map[uint64]string{}, map[uint64]string{}
			for offset := range uint64(length) {
				id := offset
				if upserts {
					id = random.Uint64N(8)
				}
				if random.IntN(4) > 0 {
					rows[offset] = fmt.Sprintf(`{"id":%d,"at":%d}`, id, offset)
					want[id] = rows[offset]
				}
			}
			w := newWriter(t, settings)
			var jump change.Jump
			var at uint64
			for epoch := uint64(1); epoch <= owners; epoch++ {
				end := uint64(length)
				if epoch == owners {
					at, jump = 0, change.Jump{Epoch: epoch}
				} else {
					if epoch == 1 || random.IntN(3) > 0 {
						at = random.Uint64N(length)
						jump = change.Jump{Epoch: epoch, To: at}
					}
					end = min(at+random.Uint64N(8), length)
				}
				stream := &change.Stream{Pipeline: "p", Name: "t/0", Epoch: epoch, Movable: true, Jump: jump}
				for at < end {
					var parts []write.Part
					for floor := at; at < min(floor+4, end); at++ {
						if row, ok := rows[at]; ok {
							parts = append(parts, numbered(put(row), stream, at, floor))
						}
					}
					w.write(parts...)
				}
			}
			w.requireRows(slices.Collect(maps.Values(want))...)
		})
	}
}

func TestAResetOfOffsetsLeavesAnUpsertTableThatLacksNothingAlone(t *testing.T) {
	partitions := func(jump change.Jump) (p0, p1 *change.Stream) {
		return &change.Stream{Pipeline: "p", Name: "t/0", Epoch: jump.Epoch, Movable: true, Jump: jump},
			&change.Stream{Pipeline: "p", Name: "t/1", Epoch: jump.Epoch, Movable: true, Jump: jump}
	}
	// Offsets 0 to 99 of the first partition are other tables'.
	log := func(p0, p1 *change.Stream) []write.Part {
		return []write.Part{
			numbered(put(`{"id":1,"v":"old"}`), p0, 100, 100), numbered(truncate(), p0, 101, 101),
			numbered(put(`{"id":1,"v":"new"}`), p0, 102, 102), numbered(put(`{"id":2,"v":"new"}`), p1, 0, 0),
		}
	}
	w := newWriter(t, upsertBy("id"))
	for _, part := range log(partitions(change.Jump{Epoch: 1, Unasked: true})) {
		w.write(part)
	}
	w = w.restart()
	for _, part := range log(partitions(change.Jump{Epoch: 2})) {
		w.write(part)
		w.requireRows(`{"id":1,"v":"new"}`, `{"id":2,"v":"new"}`)
	}
}
