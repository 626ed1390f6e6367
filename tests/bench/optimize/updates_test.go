package optimize

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/tests/bench"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/sparktest"
)

// updates is a load of 5,000,000 keys, or of $DLC_KEYS, and as many updates to random ones.
type updates struct {
	bench.Workload
	b                  *testing.B
	changes, warehouse string
	table              *tabletest.Table
	// loaded is the snapshot before the updates.
	loaded int64
}

func newUpdates(b *testing.B) *updates {
	keys, _ := strconv.Atoi(os.Getenv("DLC_KEYS"))
	u := &updates{Workload: bench.NewWorkload(b, cmp.Or(keys, 5_000_000)), b: b, warehouse: b.TempDir()}
	whole, err := os.OpenFile(u.Path, os.O_RDWR, 0)
	require.NoError(b, err)
	defer whole.Close()
	var loaded int64
	for lines, n := bufio.NewScanner(whole), 0; n < u.Keys && lines.Scan(); n++ {
		loaded += int64(len(lines.Bytes())) + 1
	}
	u.changes = filepath.Join(b.TempDir(), "updates.jsonl")
	rest, err := os.Create(u.changes)
	require.NoError(b, err)
	defer rest.Close()
	_, err = io.Copy(rest, io.NewSectionReader(whole, loaded, 1<<62))
	require.NoError(b, cmp.Or(err, rest.Sync(), whole.Truncate(loaded)))
	u.compact(u.write(u.Path, "").Config)
	u.table = tabletest.Open(b, laketest.LocalAt(b, u.warehouse))
	u.loaded = u.table.View().SnapshotID()
	return u
}

func (u *updates) write(file, optimize string) bench.Result {
	return bench.Measure(u.b, rig.Binary(u.b), u.yaml(fmt.Sprintf("file: {paths: [%q], scanner: {dlc_lines: {}}}", file), optimize), u.Keys)
}

func (u *updates) yaml(input, optimize string) string {
	return fmt.Sprintf(`
input: {%s}
output: {dlc_iceberg: {catalog: {warehouse: %q}, namespace: shop, table: orders, columns: %s, write_mode: upsert, identifier_fields: [id],
  table_properties: {write.parquet.compression-level: "1", write.target-file-size-bytes: "134217728"}, max_snapshots: 2000, optimize: {%s}}}`,
		input, u.warehouse, u.Columns(), optimize)
}

// replay calls write on the compacted load, and returns the snapshots that it made, newest first.
func (u *updates) replay(write func()) []*table.Snapshot {
	u.table.SetRef(table.MainBranch, table.BranchRef, u.loaded)
	require.NoError(u.b, os.RemoveAll(filepath.Join(u.warehouse, ".key-index")))
	write()
	snapshots, ok := u.table.Fresh().Since(u.loaded)
	require.True(u.b, ok)
	return snapshots
}

// run measures the updates at full speed.
func (u *updates) run(optimize string) (result bench.Result, snapshots []*table.Snapshot) {
	snapshots = u.replay(func() { result = u.write(u.changes, optimize) })
	return result, snapshots
}

// pace sends the updates at steadyRate.
func (u *updates) pace() {
	p := rig.Start(u.b, u.yaml("stdin: {scanner: {dlc_lines: {}}}", steady))
	changes, err := os.Open(u.changes)
	require.NoError(u.b, err)
	defer changes.Close()
	step := bench.DiskUsage(u.b, u.changes) * steadyRate / int64(u.Keys) / 10
	for next := time.Now(); err == nil; next = next.Add(time.Second / 10) {
		time.Sleep(time.Until(next)) // Paces the workload.
		_, err = io.CopyN(p.Stdin, changes, step)
	}
	require.ErrorIs(u.b, err, io.EOF)
	require.NoError(u.b, p.Stdin.Close())
	p.Wait()
}

func (u *updates) compact(config string) {
	_, err := rig.Command(u.b, "optimize", "--full", config)
	require.NoError(u.b, err)
}

func seconds(work func()) float64 {
	start := time.Now()
	work()
	return time.Since(start).Seconds()
}

// scan reads every value of a snapshot, and returns their checksum.
func (u *updates) scan(spark *sparktest.Server, id int64) any {
	row := spark.SQL("SELECT count(*) AS n, bit_xor(xxhash64(*)) AS sum FROM %s.shop.orders VERSION AS OF %d", sparktest.Catalog, id)[0]
	require.EqualValues(u.b, u.Keys, row["n"])
	return row["sum"]
}

// steady leaves the table as it stands when the last update has landed.
const steady = "enabled: true, finish_within: 0s"

// steadyRate is in updates a second.
const steadyRate = 50_000

// BenchmarkUpdates makes the same updates three times: without optimization, with it, and with it at a steady rate.
func BenchmarkUpdates(b *testing.B) {
	u := newUpdates(b)
	without, plain := u.run("")
	with, flatOut := u.run(steady)
	paced := u.replay(u.pace)
	require.Equal(b, u.Upserted, bench.ReadDigest(b, with.Config, "shop.orders"))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(with.Rate()/without.Rate(), "ingest-with/without")
	b.Logf("without: %.0f rows/s, %.1f s of CPU, %.0f MB; with: %.0f rows/s, %.1f s of CPU, %.0f MB", without.Rate(), without.CPU.Seconds(),
		float64(without.PeakRSS)/bench.MB, with.Rate(), with.CPU.Seconds(), float64(with.PeakRSS)/bench.MB)

	spark := sparktest.Start(b, u.warehouse, sparktest.FullSpeed)
	b.ReportMetric(u.compactions(spark, with.Config, plain[0].SnapshotID), "compaction-spark/ours")
	for name, snapshots := range map[string][]*table.Snapshot{"flat-out": flatOut, "steady": paced} {
		b.ReportMetric(amplification(snapshots), name+"-written/ingested")
		b.ReportMetric(u.scans(spark, snapshots, u.table.Fresh().SnapshotID()), name+"-scan/compacted")
	}
}

func amplification(snapshots []*table.Snapshot) float64 {
	var ingested, written int
	for _, s := range snapshots {
		bytes := s.Summary.Properties.GetInt("added-files-size", 0)
		if written += bytes; s.Summary.Operation != table.OpReplace {
			ingested += bytes
		}
	}
	return float64(written) / float64(ingested)
}

// scans has a warm Spark scan the table as it stood at five moments in the second half of the updates, each
// time beside the fully compacted table, and returns the ratio of their times.
func (u *updates) scans(spark *sparktest.Server, snapshots []*table.Snapshot, compacted int64) float64 {
	require.Equal(u.b, u.scan(spark, compacted), u.scan(spark, snapshots[0].SnapshotID))
	var updated, tidy float64
	for i := range 5 {
		s := snapshots[i*len(snapshots)/9]
		one, other := seconds(func() { u.scan(spark, s.SnapshotID) }), seconds(func() { u.scan(spark, compacted) })
		totals := s.Summary.Properties
		u.b.Logf("%.1f s for %s rows in %s files with %s deletes in %s; %.1f s compacted", one,
			totals["total-records"], totals["total-data-files"], totals["total-position-deletes"], totals["total-delete-files"], other)
		updated, tidy = updated+one, tidy+other
	}
	return updated / tidy
}

// compactions has Spark and the optimize command compact the same snapshot in turn, three times, and returns the
// ratio of their median times. It leaves the table compacted.
func (u *updates) compactions(spark *sparktest.Server, config string, snapshot int64) float64 {
	want := u.scan(spark, snapshot)
	measure := func(compact func()) float64 {
		u.table.SetRef(table.MainBranch, table.BranchRef, snapshot)
		spark.Reconnect()
		took := seconds(compact)
		view := u.table.Fresh()
		rows, _ := view.Total("total-records")
		require.EqualValues(u.b, u.Keys, rows)
		spark.Reconnect()
		require.Equal(u.b, want, u.scan(spark, view.SnapshotID()))
		return took
	}
	var ours, theirs []float64
	for range 3 {
		theirs = append(theirs, measure(func() {
			spark.SQL("CALL %s.system.rewrite_data_files(table => 'shop.orders', options => map('rewrite-all', 'true'))", sparktest.Catalog)
		}))
		ours = append(ours, measure(func() { u.compact(config) }))
	}
	u.b.Logf("compaction: ours %.1f s, Spark %.1f s", ours, theirs)
	slices.Sort(ours)
	slices.Sort(theirs)
	return theirs[1] / ours[1]
}
