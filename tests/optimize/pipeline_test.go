package optimize_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/optimizetest"
)

var threeCommits = []string{`[{"id":1,"n":0},{"id":2,"n":0}]`, `{"id":1,"n":1}`, `{"id":3,"n":2}`}

const threeRows = `{"id":1,"n":1}{"id":2,"n":0}{"id":3,"n":2}`

func TestFinitePipelineLeavesItsTableTidy(t *testing.T) {
	p := finite(t, upserts(t.TempDir())+", optimize: {enabled: true}", threeCommits...)
	rig.RequireRows(t, rig.Rows(t, threeRows), rig.Scan(t, p.Config, orders))
	h := show(t, p.Config, orders).Health
	require.Equal(t, []int{1, 0, 3}, []int{h.DataFiles, h.DeleteFiles, int(h.Rows)})
	require.WithinDuration(t, time.Now(), h.LastOptimized, rig.Patience)
	require.NotContains(t, p.Log(), "optimize.enabled")
}

func TestUpsertsWithoutOptimizationGetOneLineOfAdvice(t *testing.T) {
	compacted := finite(t, upserts(t.TempDir()), threeCommits...)
	require.NotContains(t, compacted.Log(), "optimize.enabled")

	p := finite(t, upserts(t.TempDir())+", optimize: {enabled: false}", threeCommits...)
	require.Equal(t, 1, strings.Count(p.Log(), "optimize.enabled"))
	out, err := rig.Command(t, "table", "show", p.Config, orders)
	require.NoError(t, err)
	require.Regexp(t, `(?s)Health.*small files +3\n.*deleted rows +25.0%\n.*snapshots +3\n +last optimized +never\n`, out)
}

func TestWrongSettingsAreRefused(t *testing.T) {
	config := func(settings string) string {
		return "input: {stdin: {}}\noutput: {dlc_iceberg: {" + upserts(t.TempDir()) + ", optimize: {enabled: true, " + settings + "}}}"
	}
	for settings, want := range map[string]string{
		"lifecycle: {column: at, max_age: 3M}": `optimize.lifecycle.max_age: "3M" is not a length of time`,
		"memory: plenty":                       `optimize.memory: "plenty" is not a size`,
	} {
		_, err := rig.Command(t, "lint", rig.Config(t, config(settings)))
		require.ErrorContains(t, err, want)
	}
	_, err := rig.Command(t, "lint", rig.Config(t, config("target_file_size: 134217728, memory: 1 gb, interval: 1h30m, snapshots: {max_age: 1.5 D}")))
	require.NoError(t, err)

	p := rig.Start(t, config("engine: dlc, dlc: {engine: spark}"))
	p.WaitMessage("optimize.engine dlc needs catalog.type dlc")
	p.Stop()
}

func TestFailingOptimizationIsCountedAndTheIngestGoesOn(t *testing.T) {
	settings := fmt.Sprintf(`, optimize: {enabled: true, engine: spark, interval: 50ms, min_files: 2, spark: {url: "hive2://ada:hunter2@127.0.0.1:%d"}}`, rig.FreePort(t))
	s, m := serve(t, upserts(t.TempDir())+settings), newModel(1, 100)
	require.NoError(t, s.Send(m.Load()))
	s.Until("a failure is counted", func() bool {
		require.NoError(t, s.Send(m.Next(10)))
		metrics, _ := s.Get("/metrics")
		for line := range strings.Lines(metrics) {
			if strings.HasPrefix(line, "dlc_optimize_failures_total") && !strings.HasSuffix(line, " 0\n") {
				return true
			}
		}
		return false
	})
	require.NoError(t, s.Send(m.Next(10)))
	s.Stop()
	require.Contains(t, s.Log(), "Optimizing shop.orders failed")
	require.NotContains(t, s.Log(), "hunter2")
	rig.RequireRows(t, m.Want(t), rig.Scan(t, s.Config, orders))
}

func TestExpiredKeyCanBeWrittenAgain(t *testing.T) {
	s := serve(t, upserts(t.TempDir())+`, columns: [{name: at, type: timestamptz}], optimize: {enabled: true, lifecycle: {column: at, max_age: 30d}}`)
	const kept, renewed = `{"id":2,"at":"2200-01-01T00:00:00.000001Z"}`, `{"id":1,"at":"2201-01-01T00:00:00.000001Z"}`
	require.NoError(t, s.Send(optimizetest.Changes{Operation: "insert", Rows: `{"id":1,"at":"2001-01-01T00:00:00Z"}` + "\n" + kept}))
	s.WaitRows(orders, rig.Rows(t, kept))
	require.NoError(t, s.Send(optimizetest.Changes{Operation: "update", Rows: renewed + "\n" + kept}))
	s.Stop()
	rig.RequireRows(t, rig.Rows(t, kept+renewed), rig.Scan(t, s.Config, orders))
}

func TestLifecycleReachesATableThatGetsNoRows(t *testing.T) {
	const kept = `{"id":2,"at":"2200-01-01T00:00:00.000001Z"}`
	output := upserts(t.TempDir()) + `, columns: [{name: at, type: timestamptz}]`
	finite(t, output, `{"id":1,"at":"2001-01-01T00:00:00Z"}`, kept)
	serve(t, output+`, optimize: {enabled: true, lifecycle: {column: at, max_age: 30d}}`).WaitRows(orders, rig.Rows(t, kept))
}

func TestCheckWarnsOfALifecycleThatWouldRemoveNothing(t *testing.T) {
	output := upserts(t.TempDir())
	finite(t, output, threeCommits[0])
	for settings, want := range map[string]string{
		"column: at":                 `lifecycle: shop.orders has no column "at"`,
		"column: n":                  `lifecycle: column "n" of shop.orders is long`,
		"column: at, tables: orders": "the whole of a name such as shop.orders",
	} {
		out, err := rig.Command(t, "check", rig.Config(t, "output: {dlc_iceberg: {"+output+", optimize: {lifecycle: {max_age: 1d, "+settings+"}}}}"))
		require.NoError(t, err)
		require.Contains(t, out, want)
	}
}

func TestDeadLettersAreCompactedButHaveNoLifecycle(t *testing.T) {
	const letters = "dlc_connect.dead_letters"
	output := upserts(t.TempDir()) + `, on_bad_row: dead_letter, columns: [{name: at, type: timestamptz}],
  optimize: {finish_within: 2m, lifecycle: {column: at, max_age: 30d}, enabled: `
	config := finite(t, output+"false}", `{"id":1,"at":null}`, `{"id":2,"at":"soon"}`, `{"id":3,"at":"late"}`).Config
	_, err := runOptimize(t, config)
	require.NoError(t, err)
	require.Equal(t, 1, show(t, config, letters).Health.DataFiles)

	require.NotContains(t, finite(t, output+"true}", `{"id":4,"at":"never"}`).Log(), "Optimizing")
	require.Len(t, rig.Scan(t, config, letters), 3)
}

func TestTidyingGivesWayToTheShutdownTimeout(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	output := upserts(t.TempDir())
	finite(t, output, threeCommits...)
	p := rig.Start(t, fmt.Sprintf(`
shutdown_timeout: 8s
input: {stdin: {}}
output: {dlc_iceberg: {%s, optimize: {enabled: true, finish_within: 1h, min_files: 2, engine: spark, spark: {url: "hive2://%s"}}}}`, output, silent.Addr()))
	require.NoError(t, silent.(*net.TCPListener).SetDeadline(time.Now().Add(rig.Patience)))
	job, err := silent.Accept()
	require.NoError(t, err)
	defer job.Close()
	p.Stop()
	require.Contains(t, p.Log(), "cut short so that the process stops in time")
}

func TestExample(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(rig.Root(), "config-examples", "optimize.yaml"))
	require.NoError(t, err)
	t.Setenv("WAREHOUSE", t.TempDir())
	h := show(t, rig.Run(t, string(text)).Config, "plant.sensors").Health
	require.Equal(t, []int{1, 0}, []int{h.DataFiles, h.DeleteFiles})
	require.InDelta(t, 1000, h.Rows, 1)
}
