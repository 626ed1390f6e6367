// Package duckdb measures dlc-connect, with default settings, beside DuckDB writing the same rows to plain Parquet.
package duckdb

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/tests/bench"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

var (
	rows   = 2 * bench.Keys
	target = lake.Name{Namespace: "shop", Table: "rows"}
)

type workload struct {
	name string
	make func(t testing.TB, rows int) dataset
	rows int
}

var tables = []workload{{"orders", orders, rows}, {"lineitem", lineitem, rows}, {"untuned", untuned, rows}}

func each(b *testing.B, workloads []workload, run func(b *testing.B, d dataset)) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) { run(b, w.make(b, w.rows)) })
	}
}

func BenchmarkJSON(b *testing.B) {
	workloads := append([]workload{{"small", orders, rows / 100}, {"nested", nested, rows / 2}}, tables...)
	each(b, workloads, func(b *testing.B, d dataset) {
		columns := d.list("{name: %s, type: '%s'}",
			"TIMESTAMP WITH TIME ZONE", "TIMESTAMP_LTZ", "STRUCT(sku VARCHAR, price DOUBLE)[]", "ARRAY<ROW<sku STRING, price DOUBLE>>",
			`STRUCT("name" VARCHAR, age INTEGER)`, "ROW<name STRING, age INT>")
		theirs := peer{query: fmt.Sprintf("read_json('%s', format = 'newline_delimited', columns = %s)", d.lines, d.jsonColumns())}
		compare(b, d, theirs, func(warehouse string) bench.Result {
			return bench.Measure(b, rig.Binary(b), fmt.Sprintf(`
input: {file: {paths: [%q], scanner: {dlc_lines: {}}}}
output: {dlc_iceberg: {catalog: {warehouse: %q}, namespace: shop, table: rows, columns: [%s]}}`, d.lines, warehouse, columns), d.rows)
		})
	})
}

func BenchmarkPostgres(b *testing.B) {
	each(b, tables, func(b *testing.B, d dataset) {
		db := pgtest.NewAlone(b, "shared_buffers=1GB", "max_wal_size=8GB", "autovacuum=off")
		theirs := peer{"postgres_scanner", fmt.Sprintf("ATTACH '%s' AS source (TYPE postgres)", db.DSN), "source.shop.rows"}
		db.Exec("CREATE SCHEMA shop", fmt.Sprintf("CREATE TABLE shop.rows (%s)", d.list("%s %s", "DOUBLE", "float8")))
		theirs.fill(b, d)
		db.Exec(fmt.Sprintf("ALTER TABLE shop.rows ADD PRIMARY KEY (%s)", d.key), "VACUUM (FREEZE, ANALYZE) shop.rows", "CHECKPOINT")
		slots := 0
		compare(b, d, theirs, func(warehouse string) bench.Result {
			slots++
			return load(b, d, fmt.Sprintf("dlc_postgres_cdc: {dsn: %q, slot: run_%d}", db.DSN, slots), warehouse)
		})
	})
}

func BenchmarkMySQL(b *testing.B) {
	each(b, tables, func(b *testing.B, d dataset) {
		server := mysqltest.Start(b, mysqltest.MySQL, "--default-time-zone=+00:00", "--innodb-buffer-pool-size=2G",
			"--innodb-redo-log-capacity=2G", "--local-infile", "--secure-file-priv=")
		columns := d.list("%s %s", "VARCHAR", "VARCHAR(200)", "TIMESTAMP WITH TIME ZONE", "TIMESTAMP(6)")
		server.Exec(b, "CREATE DATABASE shop", fmt.Sprintf("CREATE TABLE shop.rows (%s, PRIMARY KEY (%s))", columns, d.key))
		attach := fmt.Sprintf("ATTACH 'host=127.0.0.1 port=%d user=root' AS source (TYPE mysql)", server.Port)
		theirs := peer{"mysql_scanner", attach, "source.shop.rows"}
		theirs.fill(b, d)
		server.Exec(b, "ANALYZE TABLE shop.rows", "FLUSH TABLES shop.rows FOR EXPORT; UNLOCK TABLES")
		compare(b, d, theirs, func(warehouse string) bench.Result {
			return load(b, d, fmt.Sprintf("dlc_mysql_cdc: {dsn: %q, tables: [shop.rows]}", server.DSN()), warehouse)
		})
	})
}

// load times a database input from the start of its process to the commit that completes its table.
func load(b *testing.B, d dataset, input, warehouse string) bench.Result {
	rig.Binary(b)
	catalog := laketest.LocalAt(b, warehouse)
	began := time.Now()
	p := rig.Start(b, fmt.Sprintf("input: {%s}\noutput: {dlc_iceberg: {catalog: {warehouse: %q}, write_mode: append_then_upsert}}", input, warehouse))
	stored := bench.StoredAt(b, p.Process, catalog, target, d.rows)
	p.Stop()
	return bench.Result{Rows: d.rows, Wall: stored.Sub(began), CPU: p.CPUTime(), PeakRSS: p.PeakRSS()}
}

// A peer is how DuckDB reaches the rows.
type peer struct{ extension, attach, query string }

func (p peer) fill(b *testing.B, d dataset) {
	ask(b, p.extension, p.attach, fmt.Sprintf("INSERT INTO %s FROM '%s'", p.query, d.truth))
}

func (p peer) write(b *testing.B, d dataset) bench.Result {
	dir := b.TempDir()
	defer os.RemoveAll(dir)
	a := ask(b, p.extension, p.attach, fmt.Sprintf("COPY (FROM %s) TO '%s' (COMPRESSION zstd)", p.query, filepath.Join(dir, "rows.parquet")))
	require.Equal(b, fmt.Sprint(d.rows), a.Rows[0][0], "the rows that DuckDB wrote")
	return bench.Result{Rows: d.rows, Wall: a.Wall, CPU: a.CPU, PeakRSS: a.PeakRSS, Disk: bench.DiskUsage(b, dir)}
}

// compare runs the two in turn. DuckDB reads each of our tables back, and compares every value with the dataset.
func compare(b *testing.B, d dataset, theirs peer, ours func(warehouse string) bench.Result) {
	want := d.digest(b, "'"+d.truth+"'")
	results := bench.Alternate(b,
		func() bench.Result { return theirs.write(b, d) },
		func() bench.Result {
			warehouse := b.TempDir()
			defer os.RemoveAll(warehouse)
			result := ours(warehouse)
			result.Disk = bench.DiskUsage(b, warehouse)
			table, err := laketest.LocalAt(b, warehouse).Load(b.Context(), target)
			require.NoError(b, err)
			require.Equal(b, want, d.digest(b, fmt.Sprintf("iceberg_scan('%s')", table.MetadataLocation)))
			return result
		})
	results[0].Log(b, "DuckDB", results[0])
	results[1].Log(b, "dlc-connect", results[0])
}
