// Package postgres_test measures dlc_postgres_cdc against loops that only read and decode the same rows.
package postgres_test

import (
	"flag"
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/bench"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

var (
	loadRows = flag.Int("rows", 5_000_000, "rows to load")
	changes  = flag.Int("changes", 2_000_000, "changes to catch up on, a multiple of 1000")
)

const (
	createOrders = `CREATE TABLE orders (id bigint PRIMARY KEY, customer_id bigint, quantity int, amount numeric(12,2), discount float8,
		paid boolean, status text, region text, sku text, email text, note text, created_at timestamptz)`
	insertOrders = `INSERT INTO orders
		SELECT i, c, 1 + i %% 20, (c * 7 %% 1000000) / 100.0, (c %% 5000) / 10000.0, c %% 4 > 0,
		       (ARRAY['created', 'paid', 'packed', 'shipped', 'delivered', 'returned'])[1 + c %% 6],
		       (ARRAY['ap-guangzhou', 'ap-shanghai', 'ap-beijing', 'ap-singapore', 'eu-frankfurt'])[1 + c %% 5],
		       'SKU-' || c %% 50000, 'user' || c || '@example.com', 'leave parcel ' || md5(i::text),
		       to_timestamp(1700000000) + i * interval '10007 us'
		FROM generate_series(%d, %d) i, LATERAL (SELECT i::int8 * 7919 %% 200003 AS c) customer`
	// transactionRows is how many rows each transaction of the backlog changes.
	transactionRows = 100
)

// pipeline is one way to run the input. Each has a slot of its name.
type pipeline struct {
	name string
	pack bool
	// lake is false for the input alone, whose messages are dropped.
	lake bool
}

var pipelines = []pipeline{{"input_alone", true, false}, {"lake_packed", true, true}, {"lake_single_rows", false, true}}

func (p pipeline) yaml(db *pgtest.Database, dir string) string {
	input := fmt.Sprintf("dsn: %q, slot: %s, pack: %t", db.DSN, p.name, p.pack)
	if p.lake {
		return fmt.Sprintf(`
input: {dlc_postgres_cdc: {%s}}
output: {dlc_iceberg: {catalog: {type: local, warehouse: %q}, write_mode: append_then_upsert}}`, input, dir)
	}
	return fmt.Sprintf(`
input: {dlc_postgres_cdc: {%s, checkpoint_cache: position}}
output: {drop: {}}
cache_resources: [{label: position, file: {directory: %q}}]`, input, dir)
}

func newServer(b *testing.B, rows int) *pgtest.Database {
	db := pgtest.NewAlone(b, "shared_buffers=512MB", "max_wal_size=8GB", "autovacuum=off")
	db.Exec(createOrders, fmt.Sprintf(insertOrders, 1, rows), "VACUUM (FREEZE, ANALYZE) orders", "CHECKPOINT")
	return db
}

// measure times a process from its start until its last commit of rows, or with no lake until done.
func (p pipeline) measure(b *testing.B, db *pgtest.Database, dir string, rows int, done func(*rig.Pipeline) bool) bench.Result {
	rig.Binary(b)
	start := time.Now()
	process := rig.Start(b, p.yaml(db, dir))
	for !done(process) {
		require.False(b, process.Exited(), "the pipeline has ended")
		time.Sleep(50 * time.Millisecond) // The resolution of the measurement.
	}
	wall := time.Since(start)
	if process.Stop(); p.lake {
		wall = bench.LastCommit(b, dir, "public").Sub(start)
	}
	return bench.Result{Rows: rows, Wall: wall, CPU: process.CPUTime(), PeakRSS: process.PeakRSS(), Config: process.Config}
}

// loaded holds once the end of the load has been saved.
func loaded(p *rig.Pipeline) bool { return p.Saw(rig.ReadingWAL) }

// compare runs the bare loop before and after a pipeline, so that both meet the same machine.
func compare(b *testing.B, p pipeline, bare func() time.Duration, run func() bench.Result) {
	before := bare()
	result := run()
	bareRate := float64(result.Rows) / ((before + bare()) / 2).Seconds()
	result.Report(b)
	b.ReportMetric(bareRate, "bare-rows/s")
	b.ReportMetric(result.Rate()/bareRate, "x-bare")
	if p.lake {
		start := time.Now()
		verify, err := rig.Spawn(exec.Command(rig.Binary(b), "verify", result.Config))
		require.NoError(b, err)
		require.NoError(b, verify.Await(30*time.Minute), verify.Log())
		b.ReportMetric(time.Since(start).Seconds(), "verify-s")
		b.ReportMetric(float64(verify.PeakRSS())/bench.MB, "verify-MB")
	}
}

func BenchmarkLoad(b *testing.B) {
	db := newServer(b, *loadRows)
	for _, p := range pipelines {
		b.Run(p.name, func(b *testing.B) {
			compare(b, p,
				func() time.Duration { return bareLoad(b, db, *loadRows) },
				func() bench.Result { return p.measure(b, db, b.TempDir(), *loadRows, loaded) })
		})
	}
}

func BenchmarkCatchUp(b *testing.B) {
	for _, p := range pipelines {
		b.Run(p.name, func(b *testing.B) {
			rows := *changes / 2
			db := newServer(b, rows)
			dir := b.TempDir()
			p.measure(b, db, dir, rows, loaded)
			db.Exec("CREATE PUBLICATION bare FOR TABLE orders", "SELECT pg_create_logical_replication_slot('bare', 'pgoutput')")
			confirmed := fmt.Sprintf("SELECT confirmed_flush_lsn >= '%s' FROM pg_replication_slots WHERE slot_name = '%s'", writeBacklog(db, rows), p.name)
			compare(b, p,
				func() time.Duration { return bareCatchUp(b, db, *changes) },
				func() bench.Result {
					return p.measure(b, db, dir, *changes, func(*rig.Pipeline) bool { return db.Strings(confirmed)[0] == "t" })
				})
		})
	}
}

// writeBacklog makes 40% inserts, 50% updates to scattered keys and 10% deletes, and returns where they end in the log.
func writeBacklog(db *pgtest.Database, rows int) (end string) {
	inserted, deleted := rows, rows
	for i := range *changes / transactionRows {
		switch {
		case i%10 < 4:
			db.Exec(fmt.Sprintf(insertOrders, inserted+1, inserted+transactionRows))
			inserted += transactionRows
		case i%10 < 9:
			db.Exec(fmt.Sprintf(`UPDATE orders SET quantity = quantity + 1, status = 'shipped'
				WHERE id = ANY(ARRAY(SELECT 1 + n::int8 * 7919 %% %d FROM generate_series(%d, %d) n))`,
				rows, i*transactionRows, (i+1)*transactionRows-1))
		default:
			db.Exec(fmt.Sprintf("DELETE FROM orders WHERE id > %d AND id <= %d", deleted, deleted+transactionRows))
			deleted += transactionRows
		}
	}
	defer db.Exec("CHECKPOINT")
	return db.Strings("SELECT pg_current_wal_lsn()")[0]
}
