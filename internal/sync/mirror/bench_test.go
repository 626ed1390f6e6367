package mirror_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// BenchmarkConstantDefault measures how long an input waits for a new column to be filled from the table's files.
func BenchmarkConstantDefault(b *testing.B) {
	const batches, size = 10, 50_000
	m, columns := newMirror(b, laketest.Local(b), config.Defaults(), ""), "id a b c d e"
	a := change.Alteration{Stream: &change.Stream{Pipeline: "p", Name: "shop.t", Generation: "g", Epoch: 1}}
	a.New = shape("t", columns)
	_, err := m.Open(b.Context(), a.Stream, 0, a.New)
	require.NoError(b, err)
	for range batches {
		origin := &change.Origin{Shape: a.New, Stream: a.Stream, Seq: a.Seq, Count: size, Ops: make([]change.Op, size)}
		rows := make([]string, size)
		for i := range rows {
			rows[i] = fmt.Sprintf(`{"id":%d,"a":%[1]d,"b":%d,"c":%[2]d,"d":%d,"e":%[3]d}`, a.Seq, a.Seq%100, a.Seq*7919%1_000_003)
			a.Seq++
		}
		_, err := m.Sink.Write(b.Context(), []write.Part{part(m, origin, rows...)})
		require.NoError(b, err)
	}
	for b.Loop() {
		a.Seq++
		name := fmt.Sprint("c", a.Seq)
		columns += " " + name
		a.SchemaChange = change.SchemaChange{Old: a.New, New: shape("t", columns), Filled: []string{name}, Constants: map[string]string{name: "7"}}
		_, err := m.Alter(b.Context(), a)
		require.NoError(b, err)
	}
	b.ReportMetric(float64(b.N*batches*size)/b.Elapsed().Seconds(), "rows/s")
}
