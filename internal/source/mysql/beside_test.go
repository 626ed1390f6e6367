package mysql

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

func (m *mirror) await(what string, done func() bool) {
	m.t.Helper()
	require.Eventually(m.t, done, rig.Patience, 5*time.Millisecond, what)
}

// holdLoad has the load of a table stand still at its first row, until release is called.
func (m *mirror) holdLoad(table string) (held <-chan struct{}, release func()) {
	reached, released := make(chan struct{}), make(chan struct{})
	reach := sync.OnceFunc(func() { close(reached) })
	m.OnEmit = func(c change.Change) error {
		if c.Op == change.Load && c.Shape.Table.Name == table {
			reach()
			<-released
		}
		return nil
	}
	release = sync.OnceFunc(func() { close(released) })
	m.t.Cleanup(release)
	return reached, release
}

func TestTheLogIsReadWhileATableLoads(t *testing.T) {
	for name, key := range map[string]string{"in chunks": "PRIMARY KEY", "in one snapshot": ""} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, m *mirror) {
				m.exec("CREATE TABLE big (id INT "+key+", v INT)", "INSERT INTO big SELECT n, 0 FROM "+series(2), createT)
				held, release := m.holdLoad("big")
				m.start()
				<-held
				if key != "" {
					m.exec("UPDATE big SET v = 1 WHERE id < 50", "DELETE FROM big WHERE id = 70", "UPDATE big SET id = 200 WHERE id = 80")
				}
				m.exec("INSERT INTO big VALUES (100, 2)", "INSERT INTO t VALUES (1, 'a')", "CREATE TABLE late (id INT)", "INSERT INTO late VALUES (1)")
				m.await("the other tables have their rows", func() bool { return len(m.Rows(m.db+".t")) == 1 && len(m.Rows(m.db+".late")) == 1 })
				require.False(t, m.Loaded(m.db+".big"))
				release()
				m.sync()
				m.requireEqual("big")
				require.Len(t, m.Loads(), 2)
			})
		})
	}
}

// lateFeed holds each BeginLoad until the log has given a row of the table t, and so has passed the load's snapshot.
type lateFeed struct{ *mirror }

func (f lateFeed) BeginLoad(ctx context.Context, load source.Load) error {
	f.exec("INSERT INTO big VALUES (2)", "CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1)")
	f.await("the log has passed the insert", func() bool { return len(f.Rows(f.db+".t")) == 1 })
	return f.mirror.BeginLoad(ctx, load)
}

func TestAnAppendLoadGetsTheChangesThatTheLogPassedWhileItBegan(t *testing.T) {
	each(t, func(_ *testing.T, m *mirror) {
		m.exec("CREATE TABLE big (id INT)", "INSERT INTO big VALUES (1)")
		m.startAt(nil, lateFeed{m})
		m.await("the load has ended", func() bool { return m.Loaded(m.db + ".big") })
		m.requireRows("big", `{"id":1}`, `{"id":2}`)
	})
}

func TestLoadsUnderWritesDDLAndReloadsEndEqualToTheirSource(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		m.exec("CREATE TABLE t (id INT PRIMARY KEY, v BIGINT)", "INSERT INTO t SELECT n, 0 FROM "+series(3),
			"CREATE TABLE appended (v BIGINT)", "INSERT INTO appended SELECT -n FROM "+series(3))
		m.config.ChunkRows = 50
		var loaded atomic.Int64
		m.OnEmit = func(c change.Change) error {
			if c.Op == change.Load {
				loaded.Add(1)
			}
			return nil
		}
		stop := m.write(func(random *rand.Rand, serial int64) string {
			return fmt.Sprintf([]string{
				"REPLACE INTO t (id, v) VALUES (%d, %d)", "DELETE FROM t WHERE id = %d AND v < %d", "INSERT INTO appended (v) VALUES (%[2]d)",
			}[random.IntN(3)], random.IntN(1000), serial) + "; DO SLEEP(0.002)"
		})
		m.start()
		for _, clause := range []string{"ADD a INT FIRST", "ADD b INT DEFAULT 7", "CHANGE b c INT", "ADD INDEX (v)", "DROP a, ADD a INT DEFAULT 1"} {
			before := loaded.Load()
			for _, table := range []string{"t", "appended"} {
				m.RequestReload(change.Table{Database: m.db, Name: table})
			}
			m.await("a load is under way", func() bool { return loaded.Load() > before })
			m.exec("ALTER TABLE t "+clause, "ALTER TABLE appended "+clause)
		}
		m.sync()
		stop()
		m.sync()
		m.requireEqual("t")
		m.requireEqual("appended")
	})
}

func TestARequestedReloadKeepsTheOldRowsCurrent(t *testing.T) {
	m := newMirror(t, mysqltest.Shared(t, mysqltest.MySQL), createT, "INSERT INTO t VALUES (1, 'a')")
	m.sync()
	m.exec("SET sql_log_bin = 0", "UPDATE t SET v = 'unlogged'")
	m.RequestReload(change.Table{Database: m.db, Name: "t"})
	m.await("the table is loaded again", func() bool { return len(m.Loads()) == 2 && m.Loaded(m.db+".t") })
	m.requireRows("t", `{"id":1,"v":"unlogged"}`)
	require.False(t, m.Loads()[0].Unbroken)
	require.True(t, m.Loads()[1].Unbroken)
}

func TestATableThatCannotBeReadIsParkedAndCatchesUpOnceMended(t *testing.T) {
	m := newMirror(t, mysqltest.Shared(t, mysqltest.MariaDB), createT, "CREATE TABLE denied LIKE t", "CREATE TABLE hidden LIKE t",
		"CREATE TABLE versioned (id INT PRIMARY KEY) WITH SYSTEM VERSIONING", "INSERT INTO versioned VALUES (1)")
	account := m.db + "@'127.0.0.1'"
	m.exec("CREATE USER "+account, "GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO "+account,
		"GRANT SELECT ON t TO "+account, "GRANT SELECT ON versioned TO "+account, "GRANT INSERT, SELECT (id) ON denied TO "+account)
	m.config.DSN = fmt.Sprintf("%s@tcp(127.0.0.1:%d)/", m.db, m.server.Port)
	m.Parks = true
	m.pass()
	m.exec("INSERT INTO denied VALUES (1, 'a')", "INSERT INTO hidden VALUES (1, 'a')", "INSERT INTO t VALUES (1, 'a')")
	m.sync()
	m.requireRows("t", `{"id":1,"v":"a"}`)
	for table, remedy := range map[string]string{"denied": "GRANT SELECT", "hidden": "GRANT SELECT", "versioned": "`exclude`"} {
		m.await(table+" is parked", func() bool { return m.Parked(m.db+"."+table) != nil })
		require.ErrorContains(t, m.Parked(m.db+"."+table), remedy)
	}

	m.exec("GRANT SELECT ON denied TO "+account, "GRANT SELECT ON hidden TO "+account, "ALTER TABLE versioned DROP SYSTEM VERSIONING")
	for _, table := range []string{"denied", "hidden", "versioned"} {
		m.await(table+" is loaded", func() bool { return m.Loaded(m.db + "." + table) })
		require.Len(t, m.Rows(m.db+"."+table), 1)
	}
}

func TestARereadSaysWhenTheLogHasPassedItsRows(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		m.exec(createT, "INSERT INTO t VALUES (1, 'a'), (2, 'a')")
		m.pass()
		m.exec("UPDATE t SET v = 'b'")
		var rows []string
		passed, err := m.source().Reread(t.Context(), m.shape("t"), [][]byte{[]byte(`{"id":2}`), []byte(`{"id":3}`)}, func(row []byte) error {
			rows = append(rows, string(row))
			return nil
		})
		require.NoError(t, err)
		require.Equal(t, []string{`{"id":2,"v":"b"}`}, rows)
		for _, want := range []bool{false, true} {
			state, err := m.State()
			require.NoError(t, err)
			got, err := passed(state)
			require.NoError(t, err)
			require.Equal(t, want, got)
			m.sync()
		}
	})
}

func TestAThrottledLoadAsksTheServerForLittleAtATime(t *testing.T) {
	m := newMirror(t, mysqltest.Start(t, mysqltest.MariaDB), createT, "INSERT INTO t SELECT n, n FROM "+series(2))
	m.config.SnapshotRate = 10
	m.sync()
	m.requireEqual("t")
	var name string
	var queries int
	require.NoError(t, m.server.DB.QueryRow("SHOW GLOBAL STATUS LIKE 'Com_stmt_execute'").Scan(&name, &queries))
	require.Equal(t, 100/20+1+1, queries, "chunks of two seconds' rows, an empty one, and the test's own scan")
}

func TestConstantsAndLosslessCastsAreWhatTheServerStores(t *testing.T) {
	constant := []string{
		"INT NOT NULL", "INT DEFAULT -7", "BIGINT UNSIGNED NOT NULL DEFAULT '007'", "BOOL DEFAULT TRUE COMMENT 'x'", "DECIMAL(6,3) DEFAULT 1.5",
		"DECIMAL(40,2) NOT NULL", "DECIMAL(4,1) DEFAULT -0.0", "FLOAT DEFAULT 0.1", "DOUBLE DEFAULT '-2.50'", "DOUBLE(8,2) NOT NULL", "BIT DEFAULT b'1'",
		"BIT(9) DEFAULT 300", "VARCHAR(9) NOT NULL DEFAULT ''", `VARCHAR(9) DEFAULT 'a''"\\ '`, "VARCHAR(9) CHARSET gbk DEFAULT '数据'", "CHAR(4) DEFAULT 'a '",
		"CHAR(1) DEFAULT 0", "TEXT NOT NULL", "BLOB NOT NULL", "BINARY(3) DEFAULT 'a'", "ENUM('x','y') NOT NULL", "ENUM('x','y') DEFAULT 'y'",
		"SET('x','y') NOT NULL", "DATE DEFAULT '2024-02-29'", "DATETIME(3) DEFAULT '1970-01-01 00:00:00'", "TIME DEFAULT '01:02:03'",
	}
	doubtful := []string{
		"DATETIME DEFAULT CURRENT_TIMESTAMP", "TIMESTAMP NULL DEFAULT '2024-01-01 00:00:00'", "INT AS (id + 1)", "INT DEFAULT 1.5", "INT DEFAULT 1e2",
		"DECIMAL(4,1) DEFAULT 1.25", "VARCHAR(9) DEFAULT 'a' 'b'", "VARCHAR(9) DEFAULT 0x41", "VARCHAR(9) DEFAULT 007", "BIT(8) DEFAULT '1'",
		"ENUM('x','y') DEFAULT 'Y'", "DOUBLE(8,2) DEFAULT 1.005",
	}
	casts := map[[2]string]bool{
		{"INT", "VARCHAR(20)"}: true, {"BIGINT UNSIGNED", "TEXT"}: true, {"INT", "DECIMAL(12,2)"}: true, {"DECIMAL(5,2)", "DECIMAL(8,4)"}: true,
		{"DECIMAL(5,2)", "VARCHAR(9)"}: true, {"INT(6) ZEROFILL", "VARCHAR(20)"}: false, {"DECIMAL(5,2)", "INT"}: false, {"FLOAT", "TEXT"}: false,
		{"INT", "DECIMAL(60,2)"}: false,
	}
	each(t, func(t *testing.T, m *mirror) {
		m.exec("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
		m.sync()
		last := func(statements ...string) change.SchemaChange {
			m.exec(statements...)
			m.sync()
			return m.SchemaChanges()[len(m.SchemaChanges())-1]
		}
		clauses := "ADD nothing INT"
		for i, definition := range slices.Concat(constant, doubtful) {
			clauses += fmt.Sprintf(", ADD c%d %s", i, definition)
		}
		constants := last("ALTER TABLE t " + clauses).Constants
		for i, definition := range constant {
			name := fmt.Sprint("c", i)
			require.Equal(t, m.Rows(m.db + ".t")[0][name], constants[name], definition)
		}
		require.Len(t, constants, len(constant))

		added, modified, want := "ADD z INT", "DROP z", []string(nil)
		for cast, lossless := range casts {
			name := fmt.Sprint("n", len(added))
			added += fmt.Sprintf(", ADD %s %s DEFAULT 5", name, cast[0])
			modified += fmt.Sprintf(", MODIFY %s %s", name, cast[1])
			if lossless {
				want = append(want, name)
			}
		}
		require.ElementsMatch(t, want, last("ALTER TABLE t "+added, "ALTER TABLE t "+modified).Lossless, modified)
	})
}
