// Package output measures dlc_iceberg beside an output made of stock parts, and beside Flink's Iceberg sink.
package output

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/bench"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// A job is a workload and the way it is to be written.
type job struct {
	bench.Workload
	upsert bool
}

// A runner does a job into an empty warehouse.
type runner func(t testing.TB, j job, warehouse string) bench.Result

// run returns the cost of a job whose tables have been read back and found right.
func (j job) run(t testing.TB, do runner) bench.Result {
	warehouse := t.TempDir()
	defer os.RemoveAll(warehouse)
	result := do(t, j, warehouse)
	result.Disk = bench.DiskUsage(t, warehouse)
	require.Equal(t, j.want(), j.stored(t, warehouse))
	return result
}

func (j job) want() bench.Digest {
	if j.upsert {
		return j.Upserted
	}
	return j.Appended
}

func (j job) stored(t testing.TB, warehouse string) bench.Digest {
	var tables []string
	for i := range max(1, j.Tables) {
		tables = append(tables, "shop."+j.Table(i))
	}
	return bench.ReadDigest(t, rig.Config(t, j.output(warehouse)), tables...)
}

func (j job) output(warehouse string) string {
	yaml := fmt.Sprintf("output:\n  dlc_iceberg:\n    catalog: {warehouse: %q}\n    columns: %s\n", warehouse, j.Columns())
	if j.upsert {
		yaml += "    write_mode: upsert\n    identifier_fields: [" + j.Key() + "]\n"
	}
	if j.Regions > 0 {
		yaml += "    partition_by: [region]\n"
	}
	if j.Debezium {
		return yaml + "    format: debezium\n"
	}
	return yaml + "    namespace: shop\n    table: orders\n"
}

func (j job) input(scanner string) string {
	return fmt.Sprintf("input:\n  file: {paths: [%q], scanner: {%s: {}}}\n", j.Path, scanner)
}

func (j job) packed() string { return j.input("dlc_lines") }

func ours(t testing.TB, j job, warehouse string) bench.Result {
	return bench.Measure(t, rig.Binary(t), j.packed()+j.output(warehouse), j.Appended.Rows)
}

// byRow reads batches of one-row messages into an output.
func (j job) byRow(t testing.TB, output string) bench.Result {
	program, err := rig.Build("./tests/bench/output/rows")
	require.NoError(t, err)
	return bench.Measure(t, program, j.input("rows")+output, j.Appended.Rows)
}

func oursByRow(t testing.TB, j job, warehouse string) bench.Result {
	return j.byRow(t, j.output(warehouse))
}

// mapping copies each row, and so makes Benthos parse it.
const mapping = "pipeline: {processors: [{mapping: 'root = this'}]}\n"

func oursMapped(t testing.TB, j job, warehouse string) bench.Result {
	return j.byRow(t, mapping+j.output(warehouse))
}

// stock commits twenty times. The size must divide the workload, since its batches have no period.
func stock(t testing.TB, j job, warehouse string) bench.Result {
	program, err := rig.Build("./tests/bench/output/stock")
	require.NoError(t, err)
	output := fmt.Sprintf("output:\n  stock_iceberg: {warehouse: %q, batching: {count: %d}}\n", warehouse, j.Appended.Rows/20)
	return bench.Measure(t, program, j.input("lines")+output, j.Appended.Rows)
}

// The benchmark's pipelines, at a size that keeps them from rotting between its runs.
func TestBenchmarkedPipelinesStoreTheirWorkloads(t *testing.T) {
	orders := bench.NewWorkload(t, 2000)
	job{orders, false}.run(t, stock)
	job{orders, false}.run(t, oursByRow)
	job{orders, false}.run(t, oursMapped)
	for _, w := range slices.Concat(workloads, keyed) {
		recipe := w.recipe
		recipe.Keys, recipe.Tables, recipe.Regions = 2000, min(recipe.Tables, 3), min(recipe.Regions, 20)
		t.Run(w.name, func(t *testing.T) { job{recipe.Write(t), w.upsert}.run(t, ours) })
	}
}
