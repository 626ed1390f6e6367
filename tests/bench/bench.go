// Package bench is what the benchmark suites share. Each suite is a folder below this one that holds
// Go benchmarks, and `make bench` runs each benchmark once.
package bench

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/storage/disk"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// MB is the unit in which sizes are reported.
const MB = 1e6

// Result is the cost of one whole process, start-up and shutdown included.
type Result struct {
	Rows    int
	Wall    time.Duration
	CPU     time.Duration
	PeakRSS int64
	// Disk is the size of what the run wrote.
	Disk int64
	// Config is the path of the pipeline's YAML, for reading its tables back.
	Config string
}

// Measure runs a pipeline whose input ends after the given number of rows.
func Measure(t testing.TB, program, yaml string, rows int) Result {
	t.Helper()
	start := time.Now()
	p := rig.StartProgram(t, program, yaml)
	require.NoError(t, p.Await(30*time.Minute))
	return Result{Rows: rows, Wall: time.Since(start), CPU: p.CPUTime(), PeakRSS: p.PeakRSS(), Config: p.Config}
}

// Median is the run of median speed, with the median CPU time and the highest peak of memory of all the runs.
func Median(runs []Result) Result {
	runs = slices.SortedFunc(slices.Values(runs), func(a, b Result) int { return cmp.Compare(a.Wall, b.Wall) })
	median := runs[len(runs)/2]
	for _, run := range runs {
		median.PeakRSS = max(median.PeakRSS, run.PeakRSS)
	}
	slices.SortFunc(runs, func(a, b Result) int { return cmp.Compare(a.CPU, b.CPU) })
	median.CPU = runs[len(runs)/2].CPU
	return median
}

// Rate is in rows a second.
func (r Result) Rate() float64 { return float64(r.Rows) / r.Wall.Seconds() }

// Report makes the result the benchmark's figures, in place of its own running time.
func (r Result) Report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(r.Rate(), "rows/s")
	b.ReportMetric(r.cpuPerRow(), "cpu-µs/row")
	b.ReportMetric(float64(r.PeakRSS)/MB, "resident-MB")
}

// LastCommit returns when the latest snapshot of a namespace's table `orders` was stored.
func LastCommit(t testing.TB, warehouse, namespace string) time.Time {
	table, err := laketest.LocalAt(t, warehouse).Load(t.Context(), lake.Name{Namespace: namespace, Table: "orders"})
	require.NoError(t, err)
	path, err := disk.Path(table.MetadataLocation)
	require.NoError(t, err)
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.ModTime()
}

// DiskUsage is the total size of the files below dir.
func DiskUsage(t testing.TB, dir string) int64 {
	t.Helper()
	var total int64
	require.NoError(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			total += info.Size()
		}
		return err
	}))
	return total
}
