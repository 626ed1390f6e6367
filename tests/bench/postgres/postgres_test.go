// Package postgres_test measures dlc_postgres_cdc catching up on the log, and the commands that read a whole table.
package postgres_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/tests/bench"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

var changes = flag.Int("changes", 2_000_000, "changes to catch up on, a multiple of 1000")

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

func newServer(b *testing.B, rows int) *pgtest.Database {
	db := pgtest.NewAlone(b, "shared_buffers=512MB", "max_wal_size=8GB", "autovacuum=off")
	db.Exec(createOrders, fmt.Sprintf(insertOrders, 1, rows), "VACUUM (FREEZE, ANALYZE) orders", "CHECKPOINT")
	return db
}

// A mirror is a pipeline with a slot and a warehouse of its own.
type mirror struct{ slot, warehouse, yaml string }

// newMirror returns one that has loaded the table and stopped.
func newMirror(b *testing.B, db *pgtest.Database, slot string) mirror {
	m := mirror{slot: slot, warehouse: b.TempDir()}
	m.yaml = fmt.Sprintf(`
input: {dlc_postgres_cdc: {dsn: %q, slot: %s}}
output: {dlc_iceberg: {catalog: {warehouse: %q}, write_mode: append_then_upsert}}`, db.DSN, slot, m.warehouse)
	catalog := laketest.LocalAt(b, m.warehouse)
	p := rig.Start(b, m.yaml)
	bench.StoredAt(b, p.Process, catalog, lake.Name{Namespace: "public", Table: "orders"}, *changes/2)
	// Once a later position is saved, so is the end of the load.
	m.awaitPosition(b, db, p, db.Strings("SELECT pg_logical_emit_message(true, 'bench', '')")[0])
	p.Stop()
	return m
}

func (m mirror) awaitPosition(b *testing.B, db *pgtest.Database, p *rig.Pipeline, lsn string) {
	query := fmt.Sprintf("SELECT count(*) FROM pg_replication_slots WHERE slot_name = '%s' AND confirmed_flush_lsn >= '%s'", m.slot, lsn)
	bench.Await(b, p.Process, func() bool { return db.Strings(query)[0] == "1" })
}

// catchUp times a process from its start until its last commit of rows.
func (m mirror) catchUp(b *testing.B, db *pgtest.Database, end string) bench.Result {
	start := time.Now()
	p := rig.Start(b, m.yaml)
	m.awaitPosition(b, db, p, end)
	p.Stop()
	wall := bench.LastCommit(b, m.warehouse, "public").Sub(start)
	return bench.Result{Rows: *changes, Wall: wall, CPU: p.CPUTime(), PeakRSS: p.PeakRSS(), Config: p.Config}
}

// timed runs a command that must succeed, and discards what it prints.
func timed(b *testing.B, rows int, program string, args ...string) bench.Result {
	discard, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	require.NoError(b, err)
	defer discard.Close()
	cmd := exec.Command(program, args...)
	cmd.Stdout = discard
	start := time.Now()
	p, err := rig.Spawn(cmd)
	require.NoError(b, err)
	err = p.Await(30 * time.Minute)
	require.NoError(b, err, p.Log())
	return bench.Result{Rows: rows, Wall: time.Since(start), CPU: p.CPUTime(), PeakRSS: p.PeakRSS()}
}

// BenchmarkCatchUp compares the pipeline with pg_recvlogical, which only receives the same backlog.
// `verify` then compares the median run's table with the source.
func BenchmarkCatchUp(b *testing.B) {
	db := newServer(b, *changes/2)
	db.Exec("CREATE PUBLICATION bare FOR TABLE orders")
	mirrors := make([]mirror, bench.Rounds)
	for i := range mirrors {
		mirrors[i] = newMirror(b, db, fmt.Sprint("run_", i))
		db.Exec(fmt.Sprintf("SELECT pg_create_logical_replication_slot('bare_%d', 'pgoutput')", i))
	}
	end := writeBacklog(db, *changes/2)

	round := 0
	results := bench.Alternate(b,
		func() bench.Result {
			return timed(b, *changes, "pg_recvlogical", "--dbname", db.DSN, "--slot", fmt.Sprint("bare_", round), "--start", "--no-loop",
				"--endpos", end, "--option", "proto_version=1", "--option", "publication_names=bare", "--file", "-", "--fsync-interval", "0")
		},
		func() bench.Result {
			round++
			return mirrors[round-1].catchUp(b, db, end)
		})
	results[0].Log(b, "pg_recvlogical", results[0])
	results[1].Log(b, "dlc-connect", results[0])

	rows, err := strconv.Atoi(db.Strings("SELECT count(*) FROM orders")[0])
	require.NoError(b, err)
	verify := timed(b, rows, rig.Binary(b), "verify", results[1].Config)
	verify.Log(b, "verify", verify)
	scan := timed(b, rows, rig.Binary(b), "table", "scan", "--json", results[1].Config, "public.orders")
	scan.Log(b, "table scan --json", scan)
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
