package output

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/tests/bench"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

// BenchmarkMirror has Flink CDC and dlc-connect each load a MySQL table, and then catch up with an update of all its rows.
func BenchmarkMirror(b *testing.B) {
	s := newShop(b, bench.NewWorkload(b, keys/2))
	var caughtUp bench.Result
	loads := func(start follower) func() bench.Result {
		return func() (loaded bench.Result) {
			loaded, caughtUp = s.mirror(b, start)
			return loaded
		}
	}
	catchesUp := func() bench.Result { return caughtUp }
	results := bench.Alternate(b, loads(flinkFollows), catchesUp, loads(oursFollows), catchesUp)
	for i, phase := range []string{"load", "catch-up"} {
		results[i].Log(b, "flink "+phase, results[i])
		results[2+i].Log(b, "dlc-connect "+phase, results[i])
	}
}

var ordersTable = lake.Name{Namespace: "shop", Table: "orders"}

// A shop is a MySQL server whose table shop.orders holds what upserting a workload gives.
// It is MySQL 5.7, because Flink CDC 3.5 cannot read 8.4, and in UTC, so that no reader shifts a timestamp.
type shop struct {
	*mysqltest.Server
	job job
}

func newShop(t testing.TB, w bench.Workload) shop {
	s := shop{mysqltest.Start(t, mysqltest.MySQL57, "--default-time-zone=+00:00", "--innodb-buffer-pool-size=1G", "--innodb-log-file-size=512M"), job{w, true}}
	s.Exec(t, "CREATE DATABASE shop", `CREATE TABLE shop.orders (id BIGINT PRIMARY KEY, customer_id BIGINT, quantity INT,
		amount DECIMAL(12,2), discount DOUBLE, paid BIT(1), status VARCHAR(20), region VARCHAR(20), sku VARCHAR(20),
		email VARCHAR(50), note VARCHAR(200), created_at TIMESTAMP(6) NULL)`)
	text, err := os.ReadFile(w.Path)
	require.NoError(t, err)
	for lines := range slices.Chunk(bytes.SplitAfter(bytes.TrimSpace(text), []byte("\n")), 5000) {
		var values []any
		for _, row := range rig.Rows(t, string(bytes.Join(lines, nil))) {
			row["created_at"] = strings.TrimSuffix(row["created_at"].(string), "Z")
			for _, c := range w.Schema() {
				values = append(values, row[c.Name])
			}
		}
		tuples := strings.Repeat(",(?"+strings.Repeat(",?", len(w.Schema())-1)+")", len(lines))[1:]
		_, err := s.DB.Exec("SET sql_log_bin = 0; REPLACE INTO shop.orders VALUES "+tuples, values...)
		require.NoError(t, err)
	}
	return s
}

// A follower starts mirroring the shop, and returns its process and the moment from which it is timed.
type follower func(t testing.TB, s shop, warehouse string) (*rig.Process, time.Time)

func oursFollows(t testing.TB, s shop, warehouse string) (*rig.Process, time.Time) {
	began := time.Now()
	return rig.Start(t, fmt.Sprintf(`
input:
  dlc_mysql_cdc: {dsn: %q, tables: [shop.orders]}
output:
  dlc_iceberg: {catalog: {warehouse: %q}, write_mode: append_then_upsert}`, s.DSN(), warehouse)).Process, began
}

var jobStart = regexp.MustCompile(`job started at (\d+)\n`)

// flinkFollows warms up on a whole load.
func flinkFollows(t testing.TB, s shop, warehouse string) (*rig.Process, time.Time) {
	source := fmt.Sprintf(`'connector' = 'mysql-cdc', 'hostname' = '127.0.0.1', 'port' = '%d', 'username' = 'root', 'password' = '',
		'database-name' = 'shop', 'table-name' = 'orders', 'server-time-zone' = 'UTC', 'server-id' = '5400-%d',
		'scan.incremental.snapshot.chunk.size' = '50000', 'scan.incremental.snapshot.backfill.skip' = 'true'`, s.Port, 5400+runtime.NumCPU())
	p := startFlink(t, "1s", s.job.flinkSQL(source+", 'scan.startup.mode' = 'snapshot'", t.TempDir()), s.job.flinkSQL(source, warehouse))
	var starts [][]string
	bench.Await(t, p, func() bool {
		starts = jobStart.FindAllStringSubmatch(p.Log(), -1)
		return len(starts) == 2
	})
	millis, err := strconv.ParseInt(starts[1][1], 10, 64)
	require.NoError(t, err)
	return p, time.UnixMilli(millis)
}

// mirror times the load and the catch-up. The update is one transaction, so that the whole of it reaches
// the binlog at a known moment, and the server's work on it is not timed.
func (s shop) mirror(t testing.TB, start follower) (loaded, caughtUp bench.Result) {
	s.Exec(t, "SET sql_log_bin = 0", "UPDATE shop.orders SET quantity = -quantity")
	checked := s.job.run(t, func(t testing.TB, j job, warehouse string) bench.Result {
		// Opening the catalog locks it for a moment, which can fail a commit of Flink's.
		cat := laketest.LocalAt(t, warehouse)
		p, began := start(t, s, warehouse)
		defer p.Kill()
		loaded = bench.Result{Rows: j.Keys, Wall: bench.StoredAt(t, p, cat, ordersTable, j.Keys).Sub(began), PeakRSS: p.PeakRSS()}
		loaded.Disk = bench.DiskUsage(t, warehouse)
		s.Exec(t, "UPDATE shop.orders SET quantity = -quantity")
		began = time.Now()
		return bench.Result{Rows: j.Keys, Wall: bench.StoredAt(t, p, cat, ordersTable, 2*j.Keys).Sub(began), PeakRSS: p.PeakRSS()}
	})
	return loaded, checked
}

func TestBenchmarkedMirrorStoresItsWorkload(t *testing.T) {
	newShop(t, bench.NewWorkload(t, 2000)).mirror(t, oursFollows)
}
