// Package latency measures what a distant catalog and storage cost.
package latency

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/bench"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dlctest"
)

const (
	storageDelay = 50 * time.Millisecond
	commitDelay  = 300 * time.Millisecond
	floor        = 0.7
)

// Benthos holds a finite input's last batch until the period next ends, so under the default of 5 s a run's time
// would be rounded up to a multiple of that.
const batching = "batching: {byte_size: 12582912, period: 500ms}"

// BenchmarkLatency writes to the mock of DLC and COS, in turn without and with the delays.
func BenchmarkLatency(b *testing.B) {
	pairs := bench.Rounds
	orders := bench.NewWorkload(b, 1_000_000)
	for _, mode := range []struct {
		name, fields string
		want         bench.Digest
	}{
		{"append", "write_mode: append", orders.Appended},
		{"upsert", "write_mode: upsert, identifier_fields: [id]", orders.Upserted},
	} {
		b.Run(mode.name, func(b *testing.B) {
			var near, far []bench.Result
			for range pairs {
				near = append(near, run(b, orders, mode.fields, false, nil))
				far = append(far, run(b, orders, mode.fields, true, &mode.want))
			}
			ratio := bench.Median(far).Rate() / bench.Median(near).Rate()
			bench.Median(far).Report(b)
			b.ReportMetric(bench.Median(near).Rate(), "undelayed-rows/s")
			b.ReportMetric(ratio, "ratio")
			require.GreaterOrEqual(b, ratio, floor)
		})
	}
}

// run reads the table back if it is told what to find.
func run(b *testing.B, orders bench.Workload, fields string, delayed bool, want *bench.Digest) bench.Result {
	mock := dlctest.Start(b, dlctest.Behaviour{})
	mock.Before(func(action string) {
		switch {
		case delayed && strings.HasPrefix(action, "cos:"):
			time.Sleep(storageDelay) // The latency under test.
		case delayed && action == "AlterDMSTable":
			time.Sleep(commitDelay) // The latency under test.
		}
	})
	result := bench.Measure(b, rig.Binary(b), fmt.Sprintf(`
input: {file: {paths: [%q], scanner: {dlc_lines: {}}}}
output: {dlc_iceberg: {%s, namespace: shop, table: orders, columns: %s, %s, %s}}`, orders.Path, mock.YAML(), orders.Columns(), fields, batching), orders.Appended.Rows)
	b.Logf("delayed=%t: %s, %s of CPU, %d commits", delayed, result.Wall.Round(time.Millisecond), result.CPU.Round(time.Millisecond), mock.Calls("AlterDMSTable"))
	if want != nil {
		mock.Before(nil)
		require.Equal(b, *want, bench.ReadDigest(b, result.Config, "shop.orders"))
	}
	return result
}
