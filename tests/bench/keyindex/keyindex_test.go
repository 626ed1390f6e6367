// Package keyindex measures upserts into a table whose keys do not fit in memory.
package keyindex

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
	"github.com/dlc-iceberg/dlc-connect/tests/bench"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// orders is a table whose keys are 0 to keys-1.
type orders struct {
	keys      int
	warehouse string
	random    *rand.Rand
	updated   map[int]bool
}

func (o *orders) config(input string) string {
	return fmt.Sprintf(`
input: %s
output:
  dlc_iceberg:
    catalog: {warehouse: %q}
    namespace: shop
    table: orders
    write_mode: append_then_upsert
    identifier_fields: [id]
    columns: %s`, input, o.warehouse, bench.OrderColumns)
}

// load makes a table of rows that hold only their key.
func load(b *testing.B, keys int) *orders {
	o := &orders{keys: keys, warehouse: b.TempDir(), random: rand.New(rand.NewPCG(1, 2)), updated: map[int]bool{}}
	began := time.Now()
	p := rig.Start(b, o.config(`{stdin: {scanner: {dlc_lines: {}}}, processors: [mutation: meta operation = "read"]}`)+"\n    batching: {byte_size: 4000000}")
	w := bufio.NewWriterSize(p.Stdin, 1<<20)
	for id := range keys {
		_, _ = w.Write(append(strconv.AppendInt(append(w.AvailableBuffer(), `{"id":`...), int64(id), 10), "}\n"...))
	}
	require.NoError(b, w.Flush())
	require.NoError(b, p.Stdin.Close())
	p.Wait()
	b.Logf("%9d keys: loaded in %.1f s, %.0f MB resident", keys, time.Since(began).Seconds(), float64(p.PeakRSS())/bench.MB)
	return o
}

// update upserts the given order rows under random keys.
func (o *orders) update(b *testing.B, rows []byte) bench.Result {
	var text []byte
	count := 0
	for row := range bytes.Lines(rows) {
		id := o.random.IntN(o.keys)
		text = append(strconv.AppendInt(append(text, `{"id":`...), int64(id), 10), row[bytes.IndexByte(row, ','):]...)
		o.updated[id] = true
		count++
	}
	path := filepath.Join(o.warehouse, "updates.jsonl")
	require.NoError(b, os.WriteFile(path, text, 0o600))
	return bench.Measure(b, rig.Binary(b), o.config(fmt.Sprintf("{file: {paths: [%q], scanner: {dlc_lines: {}}}}", path)), count)
}

// check requires that the table holds each key once, with a customer exactly if it was updated.
func (o *orders) check(b *testing.B) {
	view, err := commit.Load(b.Context(), laketest.LocalAt(b, o.warehouse), lake.Name{Namespace: "shop", Table: "orders"})
	require.NoError(b, err)
	seen := make([]bool, o.keys)
	require.NoError(b, scan.Rows(b.Context(), view, view.Schema.Fields()[:2], func(batch scan.Batch) error {
		for _, row := range batch.Index {
			id := int(batch.Batch.Children[0].Int(int(row)))
			if seen[id] || o.updated[id] == batch.Batch.Children[1].IsNull(int(row)) {
				return fmt.Errorf("key %d is doubled or out of date", id)
			}
			seen[id] = true
		}
		return nil
	}))
	require.Equal(b, -1, slices.Index(seen, false), "a missing key")
}

// BenchmarkBeyondMemory sets the size of its large table from $DLC_BENCH_LARGE_KEYS.
func BenchmarkBeyondMemory(b *testing.B) {
	keys, err := strconv.Atoi(cmp.Or(os.Getenv("DLC_BENCH_LARGE_KEYS"), "100000000"))
	require.NoError(b, err)
	rows, err := os.ReadFile(bench.NewWorkload(b, 1_000_000).Path)
	require.NoError(b, err)
	small, large := load(b, 1_000_000), load(b, keys)
	for _, index := range []string{"no saved index", "the saved index"} {
		r := large.update(b, rows[:bytes.IndexByte(rows, '\n')+1])
		b.Logf("start and one upsert, with %s: %.1f s, %.0f MB resident", index, r.Wall.Seconds(), float64(r.PeakRSS)/bench.MB)
	}
	var few, many []bench.Result
	for range 3 {
		few, many = append(few, small.update(b, rows)), append(many, large.update(b, rows))
	}
	base := bench.Median(few)
	for i, r := range []bench.Result{base, bench.Median(many)} {
		b.Logf("%9d keys: %8.0f upserts/s %5.2fx %5.0f MB resident", []int{small.keys, keys}[i], r.Rate(), r.Rate()/base.Rate(), float64(r.PeakRSS)/bench.MB)
	}
	b.Logf("the saved index takes %.0f MB", float64(bench.DiskUsage(b, filepath.Join(large.warehouse, ".key-index")))/bench.MB)
	small.check(b)
	large.check(b)
	bench.Median(many).Report(b)
}
