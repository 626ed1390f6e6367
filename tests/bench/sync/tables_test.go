// Package sync_test measures a database of many tables.
package sync_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/tests/bench"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

const rows, rounds = 2000, 3

var tables = flag.Int("tables", 500, "how many tables the database has")

// BenchmarkManyTables loads each table, and then updates a tenth of each one's rows, several times over.
func BenchmarkManyTables(b *testing.B) {
	b.Run("mysql", func(b *testing.B) {
		server := mysqltest.Start(b, mysqltest.MySQL)
		server.Exec(b, "CREATE DATABASE shop")
		syncMany(b, "dlc_mysql_cdc", server.DSN(), func(statement string) { server.Exec(b, statement) })
	})
	b.Run("postgres", func(b *testing.B) {
		db := pgtest.NewAlone(b)
		db.Exec("CREATE SCHEMA shop")
		syncMany(b, "dlc_postgres_cdc", db.DSN, func(statement string) { db.Exec(statement) })
	})
}

func syncMany(b *testing.B, input, dsn string, exec func(string)) {
	values := make([]string, rows)
	for i := range values {
		values[i] = fmt.Sprintf("(%d, 0, %[1]d.25, 'customer %[1]d', 'a note of some length on order %[1]d', '2024-02-29')", i)
	}
	for n := range *tables {
		exec(fmt.Sprintf("CREATE TABLE shop.t%d (id bigint PRIMARY KEY, version int, amount decimal(12,2), customer varchar(40), note text, day date)", n))
		if n == 0 {
			exec("INSERT INTO shop.t0 VALUES " + strings.Join(values, ","))
		} else {
			exec(fmt.Sprintf("INSERT INTO shop.t%d SELECT * FROM shop.t0", n))
		}
	}

	warehouse := b.TempDir()
	catalog, began := laketest.LocalAt(b, warehouse), time.Now()
	p := rig.Start(b, fmt.Sprintf(`
input: {%s: {dsn: %q, tables: ['shop\..*']}}
output: {dlc_iceberg: {catalog: {type: local, warehouse: %q}, write_mode: append_then_upsert}}`, input, dsn, warehouse))
	await := func(version, updated int) {
		for n := range *tables {
			p.Until(fmt.Sprintf("t%d has version %d", n, version), func() bool {
				view, err := commit.Load(b.Context(), catalog, lake.Name{Namespace: "shop", Table: fmt.Sprint("t", n)})
				if err != nil {
					return false
				}
				stored := tabletest.Rows(b, view)
				return len(stored) == rows && strings.Count(strings.Join(stored, ""), fmt.Sprintf(`"version":%d,`, version)) == updated
			})
		}
	}
	await(0, rows)
	loaded := time.Since(began)
	for range rounds {
		for n := range *tables {
			exec(fmt.Sprintf("UPDATE shop.t%d SET version = version + 1 WHERE id %% 10 = 0", n))
		}
	}
	await(rounds, rows/10)
	p.Stop()

	bench.Result{Rows: *tables * (rows + rounds*rows/10), Wall: time.Since(began), CPU: p.CPUTime(), PeakRSS: p.PeakRSS()}.Report(b)
	b.ReportMetric(loaded.Seconds(), "load-s")
	require.Less(b, p.PeakRSS(), int64(1000*bench.MB))
}
