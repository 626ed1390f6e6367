// Package verify_test runs the verify command against real databases.
package verify_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/verify"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

func TestMain(m *testing.M) {
	code := m.Run()
	mysqltest.StopShared()
	os.Exit(code)
}

// mirror is a database, and a pipeline that copies it to the namespace shop.
type mirror struct {
	t                *testing.T
	input, warehouse string
	// exec runs statements, in which @ stands for the database or schema.
	exec     func(statement string) error
	pipeline *rig.Pipeline
}

func onPostgres(t *testing.T) *mirror {
	t.Parallel()
	db := pgtest.New(t)
	return &mirror{t: t, warehouse: t.TempDir(), input: fmt.Sprintf("dlc_postgres_cdc: {dsn: %q}", db.DSN), exec: func(statement string) error {
		return db.Conn.PgConn().Exec(t.Context(), strings.ReplaceAll(statement, "@", "public")).Close()
	}}
}

func onMySQL(t *testing.T, flavor mysqltest.Flavor) *mirror {
	t.Parallel()
	server := mysqltest.Shared(t, flavor)
	name, session := server.Database(t), server.Session(t)
	input := fmt.Sprintf(`dlc_mysql_cdc: {dsn: %q, tables: ['%s\..*']}`, server.DSN(), name)
	return &mirror{t: t, warehouse: t.TempDir(), input: input, exec: func(statement string) error {
		_, err := session.Exec(strings.ReplaceAll(statement, "@", name))
		return err
	}}
}

func onEach(t *testing.T, test func(t *testing.T, m *mirror)) {
	t.Parallel()
	t.Run("postgres", func(t *testing.T) { test(t, onPostgres(t)) })
	for _, flavor := range []mysqltest.Flavor{mysqltest.MySQL, mysqltest.MariaDB} {
		t.Run(string(flavor), func(t *testing.T) { test(t, onMySQL(t, flavor)) })
	}
}

func (m *mirror) run(statements ...string) {
	m.t.Helper()
	for _, statement := range statements {
		require.NoError(m.t, m.exec(statement), statement)
	}
}

func (m *mirror) output(fields string) string {
	return fmt.Sprintf("\noutput: {dlc_iceberg: {catalog: {warehouse: %q}, namespace: shop, batching: {period: 50ms}, %s}}", m.warehouse, fields)
}

func (m *mirror) start(fields string) {
	m.pipeline = rig.Start(m.t, "input: {"+m.input+"}"+m.output("write_mode: append_then_upsert, "+fields))
}

// plant has another pipeline write to a table of the lake. A row with a member "gone" is deleted.
func (m *mirror) plant(table, mode string, rows ...string) {
	m.t.Helper()
	p := rig.Start(m.t, `input: {stdin: {}, processors: [{mapping: 'meta operation = if this.exists("gone") {"delete"} else {"insert"}'},
  {mapping: 'root = this.without("gone")'}]}`+m.output("table: "+table+", write_mode: "+mode))
	_, err := io.WriteString(p.Stdin, strings.Join(rows, "\n"))
	require.NoError(m.t, err)
	require.NoError(m.t, p.Stdin.Close())
	p.Wait()
}

// verify requires an exit status, and returns what was printed.
func (m *mirror) verify(status int, options ...string) string {
	m.t.Helper()
	out, err := rig.Command(m.t, append(append([]string{"verify"}, options...), m.pipeline.Config)...)
	if status == 0 {
		require.NoError(m.t, err, out)
	} else {
		require.ErrorContains(m.t, err, fmt.Sprint("exit status ", status), out)
	}
	return out
}

func (m *mirror) results(status int, options ...string) []verify.Result {
	m.t.Helper()
	var report struct {
		OK     bool
		Tables []verify.Result
	}
	require.NoError(m.t, json.Unmarshal([]byte(m.verify(status, append(options, "--json")...)), &report))
	require.Equal(m.t, status == 0, report.OK)
	return report.Tables
}

var shop = []string{
	"CREATE TABLE @.orders (id int PRIMARY KEY, total decimal(9,2), day date)",
	"INSERT INTO @.orders VALUES (1, 19.90, '2024-02-29'), (2, 5, NULL), (3, NULL, NULL)",
	"CREATE TABLE @.log (n int)",
	"INSERT INTO @.log VALUES (1), (1)",
}

func TestPlantedFaultsAreNamed(t *testing.T) {
	onEach(t, func(t *testing.T, m *mirror) {
		m.run(shop...)
		m.start("")
		require.Equal(t, "equal  shop.log     2 rows\nequal  shop.orders  3 rows\n", m.verify(0))

		m.plant("orders", "upsert", `{"id":1,"total":"19.09","day":"2024-02-29"}`, `{"id":2,"gone":true}`, `{"id":9}`)
		m.plant("log", "append", `{"n":1}`)
		require.Equal(t, `different  shop.log     2 rows in the source, 3 in the lake: 1 extra
    {"n":1}: 2 in the source, 3 in the lake
different  shop.orders  3 rows in the source, 3 in the lake: 1 missing, 1 extra, 1 changed
    {"id":1} total: source "19.90", lake "19.09"
    {"id":2}: missing from the lake
    {"id":9}: only in the lake
`, m.verify(1))
		m.verify(0, "--allow-history", "--table", `shop\.log`)

		m.run("UPDATE @.orders SET total = 6 WHERE id = 2", "INSERT INTO @.orders (id) VALUES (9)")
		m.verify(0, "--table", `.*\.orders`, "--ignore", "TOTAL")
	})
}

func TestStoppedPipelineLagsOnlyIfItHasChangesLeft(t *testing.T) {
	onEach(t, func(t *testing.T, m *mirror) {
		m.run(shop[:2]...)
		m.start("")
		m.verify(0)
		m.pipeline.Stop()
		m.run("UPDATE @.orders SET total = 1 WHERE id = 3")
		r := m.results(2, "--wait", "1s")[0]
		require.Equal(t, verify.Lagging, r.Status)
		require.JSONEq(t, `{"id":3}`, string(r.Examples[0].Key))
		m.start("")
		m.verify(0)
	})
}

// whileWriting calls do while rows are inserted, from the given id on, updated and deleted.
func (m *mirror) whileWriting(id int, do func()) {
	ctx, stop := context.WithCancel(m.t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for ; ctx.Err() == nil; id++ {
			for _, statement := range []string{
				"INSERT INTO @.orders (id, total) VALUES (%d, 0)", "UPDATE @.orders SET total = %d WHERE id = 1",
				"DELETE FROM @.orders WHERE id = %d - 7 AND MOD(id, 2) = 0", "INSERT INTO @.log VALUES (%d)",
			} {
				assert.NoError(m.t, m.exec(fmt.Sprintf(statement, id)))
			}
			time.Sleep(100 * time.Millisecond) // Paces the workload.
		}
	})
	do()
}

func TestConcurrentWritesAreNoDifference(t *testing.T) {
	onEach(t, func(t *testing.T, m *mirror) {
		m.run(shop...)
		m.start("")
		m.whileWriting(100, func() { require.Len(t, m.results(0), 2) })
		m.plant("orders", "upsert", `{"id":3,"total":1}`)
		m.whileWriting(100_000, func() {
			r := m.results(1, "--table", `shop\.orders`)[0]
			require.Equal(t, [3]int64{0, 0, 1}, [3]int64{r.Missing, r.Extra, r.Changed})
			require.JSONEq(t, `{"id":3}`, string(r.Examples[0].Key))
		})
	})
}

func TestRoutesAndChangedColumnsAreFollowed(t *testing.T) {
	m := onPostgres(t)
	m.run(`CREATE TABLE part_1 (id int PRIMARY KEY, "Unit Price" int, old text); CREATE TABLE part_2 (LIKE part_1 INCLUDING ALL);
		INSERT INTO part_1 VALUES (1, 10, 'x'); INSERT INTO part_2 VALUES (1, 20, 'y'); CREATE TABLE secrets AS SELECT 1 AS n;
		CREATE TABLE "Line Items" (id int PRIMARY KEY, v int, gone int); INSERT INTO "Line Items" VALUES (1, 2, 3)`)
	m.start(`schema_changes: {rename_column: ignore},
  routes: [{match: 'public\.part_\d', table: parts, source_column: shard}, {match: 'public\.secrets', skip: true}]`)
	m.results(0) // Rows are counted at the first look, which may come before the pipeline has caught up.
	results := m.results(0)
	require.Len(t, results, 2)
	require.Equal(t, verify.Result{
		Table: "shop.parts", Sources: []string{"public.part_1", "public.part_2"}, Status: verify.Equal, SourceRows: 2, LakeRows: 2,
	}, results[1])

	m.run(`ALTER TABLE "Line Items" DROP gone; ALTER TABLE "Line Items" RENAME v TO w; INSERT INTO "Line Items" VALUES (2, 4)`)
	m.results(0)
	require.EqualValues(t, 2, m.results(0)[0].LakeRows)
}

func TestNothingToCompareIsAnError(t *testing.T) {
	m := onPostgres(t)
	m.run(shop...)
	config := rig.Config(t, "input: {"+m.input+"}"+m.output(""))
	_, err := rig.Command(t, "verify", "--table", "order", config)
	require.ErrorContains(t, err, "no table")
	_, err = rig.Command(t, "verify", rig.Config(t, "input: {stdin: {}}"+m.output("table: t")))
	require.ErrorContains(t, err, "no database input")
}
