package bench

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// Keys is the size of the order workload, by which the others scale. Rounds is how often each program runs.
var (
	Keys   = setting("DLC_BENCH_KEYS", 1_000_000)
	Rounds = setting("DLC_BENCH_RUNS", 3)
)

func setting(variable string, fallback int) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(variable), strconv.Itoa(fallback)))
	if err != nil {
		panic(variable + ": " + err.Error())
	}
	return n
}

// Install runs the install.sh of a peer, whose folder is below this package's.
func Install(t testing.TB, folder string) {
	t.Helper()
	out, err := exec.Command("bash", filepath.Join(rig.Root(), "tests", "bench", folder, "install.sh")).CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// Alternate takes the programs in turn, so that a change in the machine's speed falls on them alike.
// It returns the Median of each one's runs.
func Alternate(b *testing.B, programs ...func() Result) []Result {
	runs := make([][]Result, len(programs))
	for range Rounds {
		for i, program := range programs {
			runs[i] = append(runs[i], program())
		}
	}
	medians := make([]Result, len(programs))
	for i := range medians {
		medians[i] = Median(runs[i])
	}
	b.ReportMetric(0, "ns/op")
	return medians
}

// Log prints the result beside a baseline's. A ratio above 1 is faster than the baseline.
func (r Result) Log(b *testing.B, name string, baseline Result) {
	cpu := ""
	if r.CPU > 0 {
		cpu = fmt.Sprintf("%6.2f CPU-µs/row", r.cpuPerRow())
	}
	if r.CPU > 0 && baseline.CPU > 0 {
		cpu += fmt.Sprintf(" %5.2fx", baseline.cpuPerRow()/r.cpuPerRow())
	}
	b.Logf("%-22s %8.0f rows/s %6.2fx %24s %5.0f MB resident %6.1f MB on disk",
		name, r.Rate(), r.Rate()/baseline.Rate(), cpu, float64(r.PeakRSS)/MB, float64(r.Disk)/MB)
}

func (r Result) cpuPerRow() float64 { return float64(r.CPU.Microseconds()) / float64(r.Rows) }

// StoredAt waits until a table's data files have had that many rows, and returns the time of that snapshot.
func StoredAt(t testing.TB, p *rig.Process, catalog lake.Catalog, name lake.Name, rows int) (at time.Time) {
	Await(t, p, func() bool {
		table, err := catalog.Load(t.Context(), name)
		if err != nil {
			return false
		}
		for _, snapshot := range table.Metadata.Snapshots() {
			if snapshot.Summary.Properties.GetInt("total-records", 0) >= rows {
				at = time.UnixMilli(snapshot.TimestampMs)
				return true
			}
		}
		return false
	})
	return at
}

// Await polls seldom, so as to take little from the process that is measured.
func Await(t testing.TB, p *rig.Process, done func() bool) {
	for deadline := time.Now().Add(10 * time.Minute); !done(); time.Sleep(250 * time.Millisecond) {
		require.True(t, !p.Exited() && time.Now().Before(deadline), p.Tail(60))
	}
}
