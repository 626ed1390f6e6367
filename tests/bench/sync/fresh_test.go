package sync_test

import (
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dbtest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

const (
	// batchingPeriod is the default on the local catalog, and allowance what a change may take beyond it.
	batchingPeriod, allowance = time.Second, 2 * time.Second
	// A transaction comes this often, and changes ten rows of the small table.
	every     = 10 * time.Millisecond
	smallRows = 10_000
	// steadyPhase is how long a phase lasts that has no end of its own.
	steadyPhase = 15 * time.Second
)

var largeRows = flag.Int("rows", 5_000_000, "how many rows the large table has")

// BenchmarkFreshnessBesideOtherTables times each transaction on a small table, from its commit until a reader of the lake
// finds it. It does so alone, while a large table is loaded, while that is reloaded, and beside a parked table. Each
// transaction also changes the large table and the one that is parked. The pipeline has default settings.
func BenchmarkFreshnessBesideOtherTables(b *testing.B) {
	b.Run("mysql", func(b *testing.B) { measureFreshness(b, dbtest.MySQL(b, mysqltest.Start(b, mysqltest.MySQL))) })
	b.Run("postgres", func(b *testing.B) { measureFreshness(b, dbtest.Postgres(b, pgtest.NewAlone(b))) })
}

func measureFreshness(b *testing.B, d *dbtest.Database) {
	d.Run(
		"CREATE TABLE small (id int PRIMARY KEY, n int)",
		"CREATE TABLE faulty (id int PRIMARY KEY, n varchar(20))",
		"CREATE TABLE hidden (id bigint PRIMARY KEY, version int, amount decimal(12,2), customer varchar(40), note text, day date)",
	)
	d.Fill("small", smallRows, "(%d, 0)")
	for from := 0; from < *largeRows; from += smallRows {
		d.Run(fmt.Sprintf(`INSERT INTO hidden SELECT id + %d, 0, id + 0.25, CONCAT('customer ', id), CONCAT('a note of some length on order ', id + %[1]d),
			DATE '2024-02-29' FROM small`, from))
	}
	warehouse := b.TempDir()
	p := rig.Start(b, fmt.Sprintf(`
input: {%s: {dsn: %q, tables: ['%s\.(small|faulty|large)']}}
output:
  dlc_iceberg:
    catalog: {type: local, warehouse: %q}
    write_mode: append_then_upsert
    routes: [{match: '.*\.faulty', columns: [{name: n, type: INT}]}]`, d.Input, d.DSN, d.Name, warehouse))
	w := &workload{b: b, d: d, p: p, catalog: laketest.LocalAt(b, warehouse), next: smallRows + 1, large: "hidden"}
	p.Until("the small table is loaded", func() bool { return w.visible() == smallRows })

	w.phase("alone", func() { time.Sleep(steadyPhase) }) // The length of the measurement.
	d.Run("ALTER TABLE hidden RENAME TO large")
	w.large = "large"
	w.phase("load", func() {
		w.await(rig.LoadEnded, 3)
		w.awaitState("large", "following")
	})
	w.phase("reload", func() {
		out, err := rig.Command(b, "table", "reload", p.Config, d.Name+".large")
		require.NoError(b, err, out)
		w.await(rig.LoadEnded, 4)
		w.awaitState("large", "following")
	})
	d.Run("INSERT INTO faulty VALUES (0, 'not a number')")
	w.phase("parked", func() {
		w.awaitState("faulty", "parked")
		time.Sleep(steadyPhase) // The length of the measurement.
	})
	p.Stop()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(p.PeakRSS())/1e6, "resident-MB")
}

// workload numbers its transactions by the row that each adds to the small table.
type workload struct {
	b       *testing.B
	d       *dbtest.Database
	p       *rig.Pipeline
	catalog lake.Catalog
	next    int
	// large is the present name of the large table.
	large string

	snapshot int64
	greatest int
}

// phase writes and measures for as long as during takes.
func (w *workload) phase(name string, during func()) {
	first, began := w.next, time.Now()
	committed, quit := make(chan time.Time, 1<<20), make(chan struct{})
	var delays []float64
	var workers sync.WaitGroup
	workers.Go(func() {
		defer close(committed)
		for tick := time.Tick(every); ; {
			select {
			case <-quit:
				return
			case <-tick:
				w.transact()
				committed <- time.Now()
			}
		}
	})
	workers.Go(func() {
		for at := range committed {
			for w.greatest < first+len(delays) && w.visible() < first+len(delays) && !w.p.Exited() {
				time.Sleep(20 * time.Millisecond) // The resolution of the measurement.
			}
			delays = append(delays, time.Since(at).Seconds())
		}
	})
	func() {
		defer workers.Wait()
		defer close(quit)
		during()
	}()
	slices.Sort(delays)
	slow := delays[len(delays)*99/100]
	w.b.Logf("%s: %d transactions in %s: half within %.2f s, 99%% within %.2f s, all within %.2f s",
		name, len(delays), time.Since(began).Round(time.Second), delays[len(delays)/2], slow, delays[len(delays)-1])
	w.b.ReportMetric(slow, name+"-p99-s")
	if slow > (batchingPeriod + allowance).Seconds() {
		w.b.Errorf("%s: 99%% of the changes took up to %.2f s", name, slow)
	}
}

func (w *workload) transact() {
	n := w.next
	w.next++
	from := n * 7919 % (smallRows - 9)
	w.d.Run(strings.Join([]string{
		"BEGIN",
		fmt.Sprintf("INSERT INTO small VALUES (%d, 0)", n),
		fmt.Sprintf("UPDATE small SET n = %d WHERE id > %d AND id <= %d", n, from, from+9),
		fmt.Sprintf("INSERT INTO faulty VALUES (%d, '1')", n),
		fmt.Sprintf("UPDATE %s SET version = %d WHERE id = %d", w.large, n, 1+n*104729%*largeRows),
		"COMMIT",
	}, ";"))
}

// visible returns the greatest id in the lake's small table.
func (w *workload) visible() int {
	view, err := commit.Load(w.b.Context(), w.catalog, lake.Name{Namespace: w.d.Name, Table: "small"})
	if err != nil || view.SnapshotID() == w.snapshot {
		return w.greatest
	}
	id := view.Schema.Field(0).ID
	err = view.Entries(w.b.Context(), func(e iceberg.ManifestEntry) {
		if f := e.DataFile(); f.ContentType() == iceberg.EntryContentData {
			w.greatest = max(w.greatest, int(binary.LittleEndian.Uint32(f.UpperBoundValues()[id])))
		}
	})
	if err == nil {
		w.snapshot = view.SnapshotID()
	}
	return w.greatest
}

// await has no limit of time, which a large load on a slow machine would exceed.
func (w *workload) await(event rig.Event, times int) {
	for w.p.Count(event) < times {
		require.False(w.b, w.p.Exited(), w.p.Tail(20))
		time.Sleep(100 * time.Millisecond) // Polls seldom, so as to take little from the pipeline.
	}
}

func (w *workload) awaitState(table, state string) {
	w.p.Until(table+" is "+state, func() bool {
		time.Sleep(time.Second) // Polls seldom, so as to take little from the pipeline.
		// The command's status is not 0 while a table is parked.
		out, _ := rig.Command(w.b, "status", "--json", w.p.Config)
		type entry struct{ Table, State string }
		var report struct{ Tables []entry }
		return json.Unmarshal([]byte(out), &report) == nil && slices.Contains(report.Tables, entry{table, state})
	})
}
