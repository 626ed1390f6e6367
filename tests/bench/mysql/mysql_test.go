// Package mysql_test measures dlc_mysql_cdc against loops that only read and decode the same rows.
package mysql_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	driver "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
	"github.com/dlc-iceberg/dlc-connect/tests/bench"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

var (
	loadRows = flag.Int("rows", 5_000_000, "rows to load, a multiple of 100")
	changes  = flag.Int("changes", 2_000_000, "changes to catch up on, a multiple of 1000")
)

const (
	createOrders = `CREATE TABLE orders (id BIGINT PRIMARY KEY, customer_id BIGINT, quantity INT, amount DECIMAL(12,2), discount DOUBLE,
		paid BOOL, status VARCHAR(16), region VARCHAR(16), sku VARCHAR(16), email VARCHAR(64), note VARCHAR(200), created_at TIMESTAMP(6))`
	insertOrders = `INSERT INTO orders
		SELECT i, c, 1 + i %% 20, c * 7 %% 1000000 / 100, c %% 5000 / 1e4, c %% 4 > 0,
		       ELT(1 + c %% 6, 'created', 'paid', 'packed', 'shipped', 'delivered', 'returned'),
		       ELT(1 + c %% 5, 'ap-guangzhou', 'ap-shanghai', 'ap-beijing', 'ap-singapore', 'eu-frankfurt'),
		       CONCAT('SKU-', c %% 50000), CONCAT('user', c, '@example.com'), CONCAT('leave parcel ', MD5(i)),
		       FROM_UNIXTIME(1700000000 + i * 0.010007)
		FROM (SELECT %d + n i, (%[1]d + n) * 7919 %% 200003 c FROM numbers WHERE n < %d) made`
	// transactionRows is how many rows each transaction of the backlog changes.
	transactionRows = 100
	numbers         = 100_000
)

func newServer(b *testing.B, rows int) *mysqltest.Server {
	s := mysqltest.Start(b, mysqltest.MySQL, append([]string{"--innodb-buffer-pool-size=2G", "--innodb-redo-log-capacity=1G"}, mysqltest.GTID...)...)
	script := []string{
		"CREATE DATABASE shop", "USE shop", "SET sql_log_bin = 0", "ALTER INSTANCE DISABLE INNODB REDO_LOG", createOrders,
		"CREATE TABLE numbers (n INT PRIMARY KEY)", fmt.Sprint("SET cte_max_recursion_depth = ", numbers),
		fmt.Sprintf("INSERT INTO numbers WITH RECURSIVE s (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n + 1 < %d) SELECT n FROM s", numbers),
	}
	for from := 0; from < rows; from += numbers {
		script = append(script, fmt.Sprintf(insertOrders, from, min(numbers, rows-from)))
	}
	s.Exec(b, append(script, "ALTER INSTANCE ENABLE INNODB REDO_LOG", "ANALYZE TABLE orders")...)
	return s
}

// pipeline is one way to run the input.
type pipeline struct {
	name string
	pack bool
	// lake is false for the input alone, whose messages are dropped.
	lake bool
}

var pipelines = []pipeline{{"input_alone", true, false}, {"lake_packed", true, true}, {"lake_single_rows", false, true}}

func (p pipeline) yaml(s *mysqltest.Server, dir string) string {
	input := fmt.Sprintf(`dsn: %q, tables: [shop.orders], pipeline_id: bench, pack: %t`, s.DSN(), p.pack)
	if p.lake {
		return fmt.Sprintf(`
input: {dlc_mysql_cdc: {%s}}
output: {dlc_iceberg: {catalog: {type: local, warehouse: %q}, write_mode: append_then_upsert}}`, input, dir)
	}
	return fmt.Sprintf(`
input: {dlc_mysql_cdc: {%s, checkpoint_cache: position}}
output: {drop: {}}
cache_resources: [{label: position, file: {directory: %q}}]`, input, dir)
}

// position returns a function that reads what the pipeline has saved.
func (p pipeline) position(b *testing.B, dir string) func(context.Context) ([]byte, error) {
	if p.lake {
		return progress.InLake{Catalog: laketest.LocalAt(b, dir), Namespace: progress.DefaultNamespace, Pipeline: "bench"}.Read
	}
	return func(context.Context) ([]byte, error) {
		files, err := filepath.Glob(filepath.Join(dir, "*"))
		if len(files) == 0 {
			return nil, err
		}
		text, err := os.ReadFile(files[0])
		var entry struct{ State json.RawMessage }
		_ = json.Unmarshal(text, &entry) // The cache may be in the middle of writing its file.
		return entry.State, err
	}
}

// measure times a process from its start until its last commit of rows, or with no lake until it has saved the end of the binlog.
func (p pipeline) measure(b *testing.B, s *mysqltest.Server, dir string, rows int) bench.Result {
	server, err := mysql.New(mysql.Config{Settings: source.Settings{DSN: s.DSN()}, Parallelism: 1, ChunkRows: 1})
	require.NoError(b, err)
	reached, err := server.Now(b.Context())
	require.NoError(b, err)
	position := p.position(b, dir)
	rig.Binary(b)

	start := time.Now()
	process := rig.Start(b, p.yaml(s, dir))
	for done := false; !done; {
		require.False(b, process.Exited(), "the pipeline has ended")
		time.Sleep(50 * time.Millisecond) // The resolution of the measurement.
		state, err := position(b.Context())
		if err == nil {
			state, err = feed.ReaderState(state)
		}
		if err == nil {
			done, err = reached(state)
		}
		require.NoError(b, err)
	}
	wall := time.Since(start)
	if process.Stop(); p.lake {
		wall = bench.LastCommit(b, dir, "shop").Sub(start)
	}
	return bench.Result{Rows: rows, Wall: wall, CPU: process.CPUTime(), PeakRSS: process.PeakRSS(), Config: process.Config}
}

// compare runs the bare loop before and after a pipeline, so that both meet the same machine.
func (p pipeline) compare(b *testing.B, s *mysqltest.Server, dir string, rows int, bare func() time.Duration) {
	before := bare()
	result := p.measure(b, s, dir, rows)
	bareRate := float64(rows) / ((before + bare()) / 2).Seconds()
	result.Report(b)
	b.ReportMetric(bareRate, "bare-rows/s")
	b.ReportMetric(result.Rate()/bareRate, "x-bare")
	if p.lake {
		out, err := rig.Command(b, "verify", result.Config)
		require.NoError(b, err, out)
	}
}

func BenchmarkLoad(b *testing.B) {
	s := newServer(b, *loadRows)
	for _, p := range pipelines {
		b.Run(p.name, func(b *testing.B) {
			p.compare(b, s, b.TempDir(), *loadRows, func() time.Duration { return bareLoad(b, s, *loadRows) })
		})
	}
}

// BenchmarkCatchUp starts on a backlog of 40% inserts, 50% updates to scattered keys and 10% deletes.
func BenchmarkCatchUp(b *testing.B) {
	rows := *changes / 2
	s := newServer(b, rows)
	dirs := map[pipeline]string{}
	for _, p := range pipelines {
		dirs[p] = b.TempDir()
		p.measure(b, s, dirs[p], rows)
	}
	var from driver.Position
	require.NoError(b, s.DB.QueryRow("SHOW BINARY LOG STATUS").Scan(&from.Name, &from.Pos, new(any), new(any), new(any)))
	s.Exec(b, backlog(rows)...)

	for _, p := range pipelines {
		b.Run(p.name, func(b *testing.B) {
			p.compare(b, s, dirs[p], *changes, func() time.Duration { return bareCatchUp(b, s, from, *changes) })
		})
	}
}

func backlog(rows int) []string {
	script, inserted, deleted := []string{"USE shop"}, rows, rows
	for i := range *changes / transactionRows {
		switch {
		case i%10 < 4:
			script = append(script, fmt.Sprintf(insertOrders, inserted, transactionRows))
			inserted += transactionRows
		case i%10 < 9:
			keys := make([]string, transactionRows)
			for n := range keys {
				keys[n] = fmt.Sprint((i*transactionRows + n) * 7919 % rows)
			}
			script = append(script, "UPDATE orders SET quantity = quantity + 1, status = 'shipped' WHERE id IN ("+strings.Join(keys, ",")+")")
		default:
			script = append(script, fmt.Sprintf("DELETE FROM orders WHERE id >= %d AND id < %d", deleted, deleted+transactionRows))
			deleted += transactionRows
		}
	}
	return script
}
