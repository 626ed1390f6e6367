package write_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

func TestALoadThatRepeatsAKeyKeepsItsLastRow(t *testing.T) {
	for name, batches := range map[string][][]int{
		"never":            {{1, 2, 3, 4}, {7, 6, 5}},
		"within a batch":   {{1, 2, 3, 4}, {5, 6, 5}, {7}},
		"in a later batch": {{1, 2, 3, 4}, {5, 6, 7}, {8, 3}, {9, 6}},
	} {
		for _, key := range [][]string{{"id", "line"}, {"name", "line"}} {
			for _, encoding := range []config.Encoding{config.Position, config.Equality} {
				t.Run(fmt.Sprint(name, key, encoding), func(t *testing.T) {
					s := upsertBy(key...)
					s.Mode, s.Encoding, s.PartitionBy = config.AppendThenUpsert, encoding, partitions(t, "line")
					w := newWriter(t, s)
					want, version := map[int]string{}, 0
					rowsOf := func(op change.Op, ids ...int) (parts []write.Part) {
						for _, id := range ids {
							version++
							want[id] = fmt.Sprintf(`{"id":%d,"name":"n%[1]d","line":%d,"version":%d}`, id, id%2, version)
							parts = append(parts, msg(op, want[id]))
						}
						return parts
					}
					for _, ids := range batches {
						w.write(rowsOf(change.Load, ids...)...)
					}
					w.write(rowsOf(change.Update, 2, 7)...)
					w.requireRows(slices.Collect(maps.Values(want))...)
				})
			}
		}
	}
}
