package mysql

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

func TestATakeOverEndsEqualToTheSource(t *testing.T) {
	for _, way := range []string{"gtid", "time"} {
		t.Run(way, func(t *testing.T) {
			s := mysqltest.Start(t, mysqltest.MySQL, mysqltest.GTID...)
			db, warehouse := s.Database(t), t.TempDir()
			s.Exec(t, "USE "+db, "CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)")
			// The other job has stored the update below too, so that is read twice.
			old := rig.Start(t, fmt.Sprintf(`
input: {generate: {count: 3, interval: "", mapping: 'root = counter().(n -> {"id": n, "v": if n == 1 { 10 } else { n }})'}}
output:
  dlc_iceberg:
    {catalog: {warehouse: %q}, namespace: %s, table: t, write_mode: upsert, identifier_fields: [id], columns: [{name: id, type: INT}, {name: v, type: INT}]}
`, warehouse, db))
			require.NoError(t, old.Await(rig.Patience), old.Log())

			place := time.Now().Format(time.RFC3339Nano)
			if way == "gtid" {
				require.NoError(t, s.DB.QueryRow("SELECT @@GLOBAL.gtid_executed").Scan(&place))
			}
			s.Exec(t, "USE "+db, "UPDATE t SET v = 10 WHERE id = 1", "DELETE FROM t WHERE id = 2", "ALTER TABLE t ADD w INT", "INSERT INTO t VALUES (4, 4, 4)")

			p := rig.Start(t, mirror(s, db, warehouse, fmt.Sprintf("start_from: {%s: %q}", way, place), ""))
			p.WaitRows(db+".t", rows(t, `{"id":1,"v":10,"w":null}`, `{"id":3,"v":3,"w":null}`, `{"id":4,"v":4,"w":4}`))
			verify(t, p)
			p.Stop()
			require.NotContains(t, p.Log(), rig.LoadEnded)
		})
	}
}

func TestATableThatWasTakenOverIsNotLoadedOnTopOfItsRowsAfterAGap(t *testing.T) {
	s := mysqltest.Start(t, mysqltest.MySQL, mysqltest.GTID...)
	db, warehouse := s.Database(t), t.TempDir()
	s.Exec(t, "USE "+db, "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)")
	old := rig.Start(t, fmt.Sprintf(`
input: {generate: {count: 2, interval: "", mapping: 'root.id = counter()'}}
output:
  dlc_iceberg: {catalog: {warehouse: %q}, namespace: %s, table: t, write_mode: upsert, identifier_fields: [id], columns: [{name: id, type: INT}]}
`, warehouse, db))
	require.NoError(t, old.Await(rig.Patience), old.Log())
	var place string
	require.NoError(t, s.DB.QueryRow("SELECT @@GLOBAL.gtid_executed").Scan(&place))
	s.Exec(t, "USE "+db, "SET binlog_format = 'STATEMENT'", "DELETE FROM t WHERE id = 1", "INSERT INTO t VALUES (3)")

	p := rig.Start(t, mirror(s, db, warehouse, fmt.Sprintf("start_from: {gtid: %q}, on_gap: reload", place), ""))
	p.WaitFor(rig.Parked, rig.LoadEnded)
	require.Contains(t, p.Log(), "rows that were there before the pipeline")
	rig.RequireRows(t, rows(t, `{"id":1}`, `{"id":2}`), rig.Scan(t, p.Config, db+".t"))

	out, err := rig.Command(t, "table", "drop", p.Config, db+".t")
	require.NoError(t, err, out)
	p.WaitRows(db+".t", rows(t, `{"id":2}`, `{"id":3}`))
	p.Stop()
}

func TestAKilledLoadResumesWhileOtherTablesKeepUp(t *testing.T) {
	s := mysqltest.Shared(t, mysqltest.MariaDB)
	db, warehouse := s.Database(t), t.TempDir()
	s.Exec(t, "USE "+db, "CREATE TABLE big (id INT PRIMARY KEY, v INT)", "INSERT INTO big SELECT seq, 0 FROM seq_1_to_100000",
		"CREATE TABLE small (id INT PRIMARY KEY)")
	// At this rate the load would outlast the test.
	p := rig.Start(t, mirror(s, db, warehouse, "snapshot_rows_per_second: 100, snapshot_chunk_rows: 20", ""))
	p.WaitCount(rig.LoadEnded, 1)
	s.Exec(t, "USE "+db, "UPDATE big SET v = 1 WHERE id % 1000 = 1", "ALTER TABLE big ADD w INT", "DELETE FROM big WHERE id IN (2, 90000)",
		"INSERT INTO small VALUES (1)")
	p.WaitRows(db+".small", rows(t, `{"id":1}`))
	p.Until("some chunks are stored", func() bool { return len(rig.Scan(t, p.Config, db+".big")) > 600 })
	p.Kill()

	s.Exec(t, "UPDATE "+db+".big SET w = 1 WHERE id % 1000 = 3")
	p = rig.Start(t, mirror(s, db, warehouse, "", ""))
	verify(t, p, "--wait", "150s")
	p.Stop()
	read := regexp.MustCompile(` rows=(\d+) .*table=` + db + `.big`).FindStringSubmatch(p.Log())
	require.NotNil(t, read, p.Log())
	count, err := strconv.Atoi(read[1])
	require.NoError(t, err)
	require.Less(t, count, 100_000-100, "the chunks that were saved are not read again")
}
