package output

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/bench"
)

// defaultBatching is the policy that dlc_iceberg starts from.
const defaultBatching = "{byte_size: 12582912, count: 30000, period: 250ms}"

const memoryCeiling = 512 * bench.MB

var keys = bench.Keys

type workload struct {
	name   string
	recipe bench.Recipe
	upsert bool
}

var workloads = []workload{
	{"append", bench.Recipe{Keys: keys}, false},
	{"upsert", bench.Recipe{Keys: keys}, true},
	{"wide", bench.Recipe{Keys: keys / 4, Wide: true}, false},
	{"debezium", bench.Recipe{Keys: keys / 2, Debezium: true}, true},
	{"partitions", bench.Recipe{Keys: keys / 2, Regions: 1000}, false},
	{"tables", bench.Recipe{Keys: keys / 2, Debezium: true, Tables: 200}, true},
}

var keyed = []workload{
	{"whole number", bench.Recipe{Keys: keys}, true},
	{"text", bench.Recipe{Keys: keys, TextKey: true}, true},
	{"composite", bench.Recipe{Keys: keys, Tenants: 100}, true},
}

// BenchmarkKeys compares upserts by each kind of key.
func BenchmarkKeys(b *testing.B) {
	var programs []func() bench.Result
	for _, w := range keyed {
		j := job{w.recipe.Write(b), w.upsert}
		programs = append(programs, func() bench.Result { return j.run(b, ours) })
	}
	results := bench.Alternate(b, programs...)
	for i, w := range keyed {
		results[i].Log(b, w.name, results[0])
	}
}

// BenchmarkStock fails if the output falls below its floors.
func BenchmarkStock(b *testing.B) {
	orders := bench.NewWorkload(b, keys)
	b.Logf("%d rows of %d bytes", orders.Appended.Rows, bench.DiskUsage(b, orders.Path)/int64(orders.Appended.Rows))
	results := bench.Alternate(b,
		func() bench.Result { return job{orders, false}.run(b, stock) },
		func() bench.Result { return job{orders, false}.run(b, ours) },
		func() bench.Result { return job{orders, true}.run(b, ours) })
	baseline, appended, upserted := results[0], results[1], results[2]
	baseline.Log(b, "stock", baseline)
	appended.Log(b, "append", baseline)
	upserted.Log(b, "upsert", baseline)
	require.GreaterOrEqual(b, appended.Rate()/baseline.Rate(), 8.0, "append, as a multiple of the stock output")
	require.GreaterOrEqual(b, upserted.Rate()/baseline.Rate(), 6.0, "upsert, as a multiple of the stock output")
	require.Less(b, float64(max(appended.PeakRSS, upserted.PeakRSS)), memoryCeiling, "resident bytes")
}

func BenchmarkFlink(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			j := job{w.recipe.Write(b), w.upsert}
			if j.Tables > 0 { // A Flink SQL sink writes one table.
				alone := bench.Alternate(b, func() bench.Result { return j.run(b, ours) })[0]
				alone.Log(b, "dlc-connect", alone)
				return
			}
			peer := flink(b, j)
			results := bench.Alternate(b, func() bench.Result { return j.run(b, peer) }, func() bench.Result { return j.run(b, ours) })
			results[0].Log(b, "flink", results[0])
			results[1].Log(b, "dlc-connect", results[0])
		})
	}
}

// BenchmarkRowMessages shows how near the output comes to costing nothing, when each row is a message.
func BenchmarkRowMessages(b *testing.B) {
	j := job{bench.NewWorkload(b, keys), false}
	drop := "output: {broker: {outputs: [drop: {}], batching: " + defaultBatching + "}}"
	into := func(output string) func() bench.Result {
		return func() bench.Result { return j.byRow(b, output) }
	}
	results := bench.Alternate(b,
		into(drop), into("output: {drop: {}}"), func() bench.Result { return j.run(b, oursByRow) },
		into(mapping+drop), func() bench.Result { return j.run(b, oursMapped) })
	for i, name := range []string{"drop, batched alike", "drop, not batched", "dlc_iceberg"} {
		results[i].Log(b, name, results[0])
	}
	results[3].Log(b, "mapping, drop", results[3])
	results[4].Log(b, "mapping, dlc_iceberg", results[3])
}

func BenchmarkTenTimesTheRows(b *testing.B) {
	small, large := bench.NewWorkload(b, keys), bench.NewWorkload(b, 10*keys)
	for _, w := range workloads[:2] {
		b.Run(w.name, func(b *testing.B) {
			results := bench.Alternate(b,
				func() bench.Result { return job{small, w.upsert}.run(b, ours) },
				func() bench.Result { return job{large, w.upsert}.run(b, ours) })
			results[0].Log(b, "1x", results[0])
			results[1].Log(b, "10x", results[0])
		})
	}
}
