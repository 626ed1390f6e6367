package write_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// BenchmarkFold writes batches of numbered changes to few keys, so that converting and folding outweigh the commit.
func BenchmarkFold(b *testing.B) {
	const changes, keys = 100_000, 2_000
	settings := upsertBy("id")
	settings.Encoding = config.Equality
	target := &route.Target{Name: orders, Settings: &settings, Fixed: true}
	sink := write.New(write.Options{Catalog: laketest.Local(b), DeadLetters: deadLetters})
	defer sink.Close(b.Context())
	rows := make([]change.Change, changes)
	for i := range rows {
		rows[i] = change.Change{Op: change.Update, Row: fmt.Appendf(nil, `{"id":%d,"n":%d}`, i%keys, i), Shape: bare}
	}
	stream := &change.Stream{Pipeline: "p", Name: "s", Epoch: 1}
	var next uint64
	b.ReportAllocs()
	for b.Loop() {
		p := numbered(write.Part{Target: target, Changes: rows}, stream, next, next)
		failed, err := sink.Write(b.Context(), []write.Part{p})
		require.NoError(b, err)
		require.Empty(b, failed)
		next += changes
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(next), "ns/change")
}
