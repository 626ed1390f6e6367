package write_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// unarchived delivers records, each as one message for each of its rows.
func unarchived(stream *change.Stream, records ...[]string) (parts []write.Part) {
	delivery := &change.Delivery{}
	for seq, rows := range records {
		origin := delivery.Place(change.Origin{Stream: stream, Seq: uint64(seq), Count: 1})
		for _, row := range rows {
			part := put(row)
			part.Origin = &origin
			parts = append(parts, part)
		}
	}
	return parts
}

func TestEachRowOfARecordIsAppendedOnceWhereverBatchesAndCrashesCutIt(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 3))
			var records [][]string
			var good []string
			bad := 0
			for range 12 {
				var rows []string
				for range random.IntN(7) {
					row := fmt.Sprintf(`{"id":%d,"n":1}`, random.IntN(2))
					if random.IntN(5) == 0 {
						row = `{"id":0,"n":"bad"}`
						bad++
					} else {
						good = append(good, row)
					}
					rows = append(rows, row)
				}
				records = append(records, rows)
			}
			w := strict(t, config.Defaults(), config.DeadLetter)
			for epoch := range uint64(4) {
				parts := unarchived(&change.Stream{Pipeline: "p", Name: "s", Epoch: epoch}, records...)
				if epoch < 3 {
					parts = parts[:random.IntN(len(parts))]
				}
				for batch := range slices.Chunk(parts, 1+random.IntN(12)) {
					w.write(batch...)
				}
				w = w.crash()
			}
			w.requireRows(good...)
			require.Len(t, w.rowsOf(deadLetters), bad)
		})
	}
}

func TestARejectedRowAmongARecordsOthersIsWrittenWhenItComesAgain(t *testing.T) {
	w, stream := strict(t, config.Defaults(), config.Reject), &change.Stream{Pipeline: "p", Name: "s"}
	const good, bad = `{"id":1,"n":1}`, `{"id":1,"n":null}`
	record := []string{good, good, bad, good}
	require.Len(t, w.try(unarchived(stream, record)...), 1)
	w.allowNulls()
	w.write(unarchived(stream, record)...)
	w.requireRows(record...)
}
