// Package repair_test measures `verify` and `verify --repair` beside `table reload`, on a PostgreSQL table.
package repair_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/verify"
	"github.com/dlc-iceberg/dlc-connect/tests/bench"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

var (
	rows  = flag.Int("rows", 1_000_000, "rows in the table")
	wrong = flag.Int("wrong", 1000, "rows that are made wrong in the lake")
)

const fillOrders = `CREATE TABLE orders AS
	SELECT i::int8 AS id, c AS customer_id, 1 + i %% 20 AS quantity, ((c * 7 %% 1000000) / 100.0)::numeric(12,2) AS amount,
	       (c %% 5000) / 10000.0::float8 AS discount, c %% 4 > 0 AS paid, (ARRAY['created', 'paid', 'shipped'])[1 + c %% 3] AS status,
	       'region-' || c %% 5 AS region, 'SKU-' || c %% 50000 AS sku, 'user' || c || '@example.com' AS email,
	       'leave parcel ' || md5(i::text) AS note, to_timestamp(1700000000) + i * interval '10007 us' AS created_at
	FROM generate_series(1, %d) i, LATERAL (SELECT i::int8 * 7919 %% 200003 AS c) customer`

// site is a table and the pipeline that mirrors it.
type site struct {
	*testing.B
	warehouse, output, yaml string
}

// command runs one that must succeed.
func (s site) command(args ...string) *rig.Process {
	p, err := rig.Spawn(exec.Command(rig.Binary(s), args...))
	require.NoError(s, err)
	require.NoError(s, p.Await(30*time.Minute), p.Log())
	return p
}

// awaitFollowing waits until the table is whole, and the pipeline has nothing left to do.
func (s site) awaitFollowing(p *rig.Pipeline) {
	bench.Await(s, p.Process, func() bool {
		var status struct {
			Tables []struct {
				State string
				Stale bool
				Rows  int
			}
		}
		require.NoError(s, json.Unmarshal([]byte(s.command("status", "--json", p.Config).Log()), &status))
		return len(status.Tables) == 1 && status.Tables[0].State == "following" && !status.Tables[0].Stale && status.Tables[0].Rows == *rows
	})
}

// measure logs the cost of some work, which returns the CPU time of its commands. Each has a pipeline process of its own.
func (s site) measure(name string, work func(p *rig.Pipeline) time.Duration) {
	p := rig.Start(s, s.yaml)
	s.awaitFollowing(p)
	disk, start := bench.DiskUsage(s, s.warehouse), time.Now()
	commandCPU := work(p)
	wall := time.Since(start)
	p.Stop()
	s.Logf("%-16s %6.1f s %6.1f CPU-s in the command %6.1f CPU-s in the pipeline %8.2f MB written",
		name, wall.Seconds(), commandCPU.Seconds(), p.CPUTime().Seconds(), float64(bench.DiskUsage(s, s.warehouse)-disk)/bench.MB)
}

// verify requires that the table ends equal, with the given number of rows repaired.
func (s site) verify(repaired int, args ...string) time.Duration {
	p := s.command(append([]string{"verify", "--json", "--wait", "10m"}, args...)...)
	var report struct{ Tables []verify.Result }
	require.NoError(s, json.Unmarshal([]byte(p.Log()), &report))
	require.EqualValues(s, repaired, report.Tables[0].Repaired)
	return p.CPUTime()
}

// plant blanks rows that are spread over the table.
func (s site) plant() {
	var blanks strings.Builder
	for i := range *wrong {
		fmt.Fprintf(&blanks, "{\"id\":%d}\n", 1+i*(*rows / *wrong))
	}
	rig.Run(s, fmt.Sprintf("input: {file: {paths: [%q]}}\n", rig.WriteFile(s, "blanks.jsonl", blanks.String()))+
		strings.Replace(s.output, "append_then_upsert", "upsert, namespace: public, table: orders", 1))
}

func BenchmarkRepairBesideReload(b *testing.B) {
	db := pgtest.NewAlone(b, "shared_buffers=512MB", "max_wal_size=8GB", "autovacuum=off")
	db.Exec(fmt.Sprintf(fillOrders, *rows), "ALTER TABLE orders ADD PRIMARY KEY (id)", "VACUUM (FREEZE, ANALYZE) orders")
	s := site{B: b, warehouse: b.TempDir()}
	s.output = fmt.Sprintf("output: {dlc_iceberg: {catalog: {warehouse: %q}, optimize: {enabled: false}, write_mode: append_then_upsert}}", s.warehouse)
	s.yaml = fmt.Sprintf("input: {dlc_postgres_cdc: {dsn: %q}}\n", db.DSN) + s.output
	load := rig.Start(b, s.yaml)
	s.awaitFollowing(load)
	load.Stop()

	s.measure("verify", func(p *rig.Pipeline) time.Duration { return s.verify(0, p.Config) })
	s.plant()
	s.measure("verify --repair", func(p *rig.Pipeline) time.Duration { return s.verify(*wrong, "--repair", p.Config) })
	s.measure("table reload", func(p *rig.Pipeline) time.Duration {
		disk := bench.DiskUsage(b, s.warehouse)
		cpu := s.command("table", "reload", p.Config, "public.orders").CPUTime()
		s.awaitFollowing(p)
		require.Greater(b, bench.DiskUsage(b, s.warehouse), disk*3/2, "the table has been written again")
		return cpu
	})
	b.ReportMetric(0, "ns/op")
}
