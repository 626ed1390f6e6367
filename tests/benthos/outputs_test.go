package benthos_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	iceberglake "github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dbtest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

// synced is a database, and a pipeline that writes it to one warehouse through several outputs.
type synced struct {
	*dbtest.Database
	*rig.Pipeline
	t         *testing.T
	dir, yaml string
}

const (
	upsert   = "write_mode: append_then_upsert"
	regional = "CREATE TABLE t (id INT PRIMARY KEY, region TEXT); INSERT INTO t VALUES (1, 'eu'), (2, 'eu'), (3, 'us')"
)

func postgres(t *testing.T) *dbtest.Database { return dbtest.Postgres(t, pgtest.New(t)) }

func inEachDatabase(t *testing.T, test func(t *testing.T, d *dbtest.Database)) {
	t.Parallel()
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		test(t, postgres(t))
	})
	t.Run("mysql", func(t *testing.T) {
		t.Parallel()
		test(t, dbtest.MySQL(t, mysqltest.Shared(t, mysqltest.MariaDB)))
	})
}

// startSync takes the YAML after the input, in which <name settings> stands for an output with that
// namespace. The first keeps the position.
func startSync(t *testing.T, d *dbtest.Database, yaml string) *synced {
	s := &synced{Database: d, t: t, dir: t.TempDir()}
	output := fmt.Sprintf("dlc_iceberg: {catalog: {warehouse: %q}, namespace: $1, batching: {period: 20ms}, $2}", s.dir)
	s.yaml = fmt.Sprintf("input: {%s: {dsn: %q, tables: ['%s\\..*'], output_label: a}}\n", d.Input, d.DSN, d.Name) +
		regexp.MustCompile(`<(\w+) ([^>]*)>`).ReplaceAllString(strings.Replace(yaml, "<", "label: a, <", 1), output)
	s.start()
	return s
}

func (s *synced) start() {
	s.Pipeline = rig.Start(s.t, s.yaml)
	s.Config = lake{T: s.t, dir: s.dir}.config()
}

// level waits until each table of the lake equals the source's.
func (s *synced) level(source string, tables ...string) {
	s.t.Helper()
	for _, table := range tables {
		s.WaitRows(table, s.Rows(source))
	}
}

func (s *synced) stops(text string) {
	s.t.Helper()
	require.EqualError(s.t, s.Await(rig.Patience), "exit status 1")
	require.Contains(s.t, s.Log(), text)
}

func (s *synced) lacks(table string) {
	s.t.Helper()
	_, err := rig.TryScan(s.t, s.Config, table)
	require.Error(s.t, err)
}

// drop removes a table from the local warehouse.
func (s *synced) drop(namespace, table string) {
	s.t.Helper()
	require.NoError(s.t, laketest.LocalAt(s.t, s.dir).Drop(s.t.Context(), iceberglake.Name{Namespace: namespace, Table: table}))
}

func fanOut(outputs ...string) string {
	return "output: {broker: {outputs: [{" + strings.Join(outputs, "}, {") + "}]}}"
}

func switchOn(check, first, rest string) string {
	return fmt.Sprintf("output: {switch: {cases: [{check: '%s', output: {%s}}, {output: {%s}}]}}", check, first, rest)
}

func TestEachOutputOfABrokerFollowsTheSource(t *testing.T) {
	inEachDatabase(t, func(t *testing.T, d *dbtest.Database) {
		d.Run(regional)
		s := startSync(t, d, fanOut("<a "+upsert+">", "<b "+upsert+">", "<c table: copy, "+upsert+">"))
		s.level("t", "a.t", "b.t", "c.copy")
		for i, statement := range []string{
			"TRUNCATE t; INSERT INTO t VALUES (9, 'eu')",
			"ALTER TABLE t RENAME COLUMN region TO area; INSERT INTO t VALUES (10, 'us')",
			"ALTER TABLE t ADD z INT DEFAULT 7",
			"TRUNCATE t; INSERT INTO t VALUES (11, 'eu', 1)",
		} {
			if i == 3 {
				s.Kill()
				s.start()
			}
			d.Run(statement)
			s.level("t", "a.t", "b.t", "c.copy")
		}
		d.Run("ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (12, 'eu', 2)")
		s.level("u", "a.u", "b.u", "c.copy")
	})
}

func TestAnOutputFollowsOnlyTheTablesThatASwitchSendsIt(t *testing.T) {
	inEachDatabase(t, func(t *testing.T, d *dbtest.Database) {
		d.Run(regional, strings.ReplaceAll(regional, " t ", " u "))
		s := startSync(t, d, switchOn(`@table == "t"`, "<a "+upsert+">", "<b "+upsert+">"))
		for _, statement := range []string{
			"SELECT 1", "UPDATE t SET region = 'x' WHERE id = 1; DELETE FROM t WHERE id = 2", "TRUNCATE t; INSERT INTO t VALUES (5, 'eu')",
			"ALTER TABLE t ADD z INT DEFAULT 7",
		} {
			d.Run(statement, strings.NewReplacer(" t ", " u ", " t;", " u;").Replace(statement))
			s.level("t", "a.t")
			s.level("u", "b.u")
		}
		s.lacks("b.t")
	})
}

func TestTwoOutputsOfOneTableFollowItOnce(t *testing.T) {
	inEachDatabase(t, func(t *testing.T, d *dbtest.Database) {
		d.Run(regional)
		if d.Name == "public" {
			d.Run(fullIdentity)
		}
		s := startSync(t, d, fanOut("<a "+upsert+">", "<a "+upsert+">, processors: [{mutation: 'root.id = this.id + 100'}]"))
		for _, statement := range []string{
			"SELECT 1", "UPDATE t SET region = 'x'", "ALTER TABLE t RENAME COLUMN region TO area; UPDATE t SET area = 'y'",
			"TRUNCATE t; INSERT INTO t VALUES (1, 'eu'), (2, 'eu')", "ALTER TABLE t ADD z INT DEFAULT 7", "DELETE FROM t WHERE id = 1",
		} {
			d.Run(statement)
			want := d.Rows("t")
			for _, row := range d.Rows("t") {
				id, err := row["id"].(json.Number).Int64()
				require.NoError(t, err)
				want = append(want, changed(row, "id", number(int(id)+100)))
			}
			s.WaitRows("a.t", want)
		}
	})
}

func TestATruncateLeavesAFixedTableThatASwitchGivesToAnotherSource(t *testing.T) {
	t.Parallel()
	d := postgres(t)
	d.Run(regional, strings.ReplaceAll(regional, " t ", " u "))
	s := startSync(t, d, switchOn(`@table == "t"`, "<a table: one, "+upsert+">", "<b table: two, "+upsert+">"))
	for _, statement := range []string{"SELECT 1", "TRUNCATE u; INSERT INTO u VALUES (5, 'eu')", "TRUNCATE t; DELETE FROM u"} {
		d.Run(statement)
		s.level("t", "a.one")
		s.level("u", "b.two")
	}
}

func TestEachOutputLosesADroppedPartition(t *testing.T) {
	t.Parallel()
	d := postgres(t)
	d.Run(`CREATE TABLE t (id INT PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (1) TO (3);
		CREATE TABLE t2 PARTITION OF t DEFAULT; INSERT INTO t VALUES (1), (2), (3), (4)`)
	s := startSync(t, d, fanOut("<a format_options: {audit: true}>", "<b "+upsert+">", "<c "+upsert+">"))
	s.level("t", "b.t", "c.t")
	s.history("a.t", "1 read", "2 read", "3 read", "4 read")
	d.Run("DROP TABLE t1")
	s.level("t", "b.t", "c.t")
	s.history("a.t", "1 read", "2 read", "3 read", "4 read", "3 read", "4 read")
}

// history waits until an audit table holds the given ids and operations.
func (s *synced) history(table string, changes ...string) {
	s.t.Helper()
	var want []rig.Row
	for _, c := range changes {
		want = append(want, rig.Row{"change": c})
	}
	s.Until(fmt.Sprint(table, " holds ", changes), func() bool {
		got, _ := rig.TryScan(s.t, s.Config, table)
		for i, row := range got {
			got[i] = rig.Row{"change": fmt.Sprint(row["id"], " ", row["_operation"])}
		}
		return rig.Diff(want, got) == ""
	})
}

func TestAReloadDoublesNoAppendedRowAndCostsNoHistory(t *testing.T) {
	inEachDatabase(t, func(t *testing.T, d *dbtest.Database) {
		d.Run(regional)
		s := startSync(t, d, fanOut("<a "+upsert+">", "<b write_mode: append>", "<c format_options: {audit: true}>"))
		s.level("t", "a.t", "b.t")
		// Unlike a constant, this default needs a reload.
		computed := map[string]string{"dlc_mysql_cdc": "(id + 7)", "dlc_postgres_cdc": "(random() * 100)"}[d.Input]
		d.Run("ALTER TABLE t ADD z INT DEFAULT " + computed)
		s.level("t", "a.t", "b.t")

		kept := d.Rows("t")
		d.Run("TRUNCATE t; INSERT INTO t VALUES (9, 'eu', 1)")
		s.level("t", "a.t")
		kept = append(kept, d.Rows("t")...)
		s.WaitRows("b.t", kept)
		d.Run("ALTER TABLE t ADD y INT DEFAULT " + computed)
		s.stops("give its output another `table` or `namespace`")
		require.Len(t, rig.Scan(t, s.Config, "b.t"), len(kept))

		s.yaml = strings.Replace(s.yaml, "namespace: b", "namespace: d", 1)
		s.start()
		s.level("t", "a.t", "d.t")
		s.history("c.t", "1 read", "2 read", "3 read", "1 read", "2 read", "3 read", "9 insert", "9 read")
	})
}

func TestADroppedTableOfAnyOutputIsLoadedAgain(t *testing.T) {
	inEachDatabase(t, func(t *testing.T, d *dbtest.Database) {
		d.Run(regional)
		s := startSync(t, d, fanOut("<a "+upsert+">", "<b "+upsert+">"))
		s.level("t", "a.t", "b.t")
		s.Stop()
		s.drop("b", "t")
		d.Run("INSERT INTO t VALUES (4, 'eu')")
		s.start()
		s.level("t", "a.t", "b.t")
	})
}

func TestAnOutputLeavesOutAKeylessTableByItsOwnSetting(t *testing.T) {
	t.Parallel()
	d := postgres(t)
	d.Run(regional, "CREATE TABLE log (v INT); INSERT INTO log VALUES (1), (1)")
	s := startSync(t, d, fanOut("<a "+upsert+">", "<b "+upsert+">", "<c on_no_key: skip, "+upsert+">"))
	s.level("log", "a.log", "b.log")
	d.Run("INSERT INTO t VALUES (4, 'eu')")
	s.level("t", "c.t")
	s.lacks("c.log")
}
