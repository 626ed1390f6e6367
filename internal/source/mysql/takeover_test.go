package mysql

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

// present gives each way of naming the end of the log. It returns the zero Start if the server lacks that way.
var present = map[string]func(m *mirror, now binlog.Position) Start{
	"gtid":   func(_ *mirror, now binlog.Position) Start { return Start{GTIDs: now.GTIDs.String()} },
	"offset": func(_ *mirror, now binlog.Position) Start { return Start{Offset: now.Offset} },
	"within a transaction": func(_ *mirror, now binlog.Position) Start {
		return Start{Offset: binlog.Offset{File: now.Offset.File, Pos: now.Offset.Pos + 100}}
	},
	"time": func(m *mirror, _ binlog.Position) Start {
		// DDL is logged with its end, which shows on any server that the rows before it were committed.
		m.exec("CREATE TABLE unread (n INT)")
		next := time.Now().Add(time.Second).Truncate(time.Second)
		time.Sleep(time.Until(next) + 20*time.Millisecond)
		return Start{Time: next}
	},
}

// handOver has an earlier job read all that there is, and sets the next run to start from there with no saved state.
func (m *mirror) handOver(way string) {
	m.pass()
	now, err := m.source().now(m.t.Context())
	require.NoError(m.t, err)
	m.config.StartFrom = present[way](m, now)
	if !m.config.StartFrom.given() {
		m.t.Skip("the server has no GTIDs")
	}
}

func TestATakeOverEndsEqualToTheSourceWithNoLoad(t *testing.T) {
	for way := range present {
		t.Run(way, func(t *testing.T) {
			each(t, func(t *testing.T, m *mirror) {
				m.exec(createT, "CREATE TABLE appended (n INT)", "INSERT INTO t VALUES (1, 'a'), (2, 'a')", "INSERT INTO appended VALUES (1)")
				m.handOver(way)
				m.exec("INSERT INTO appended VALUES (2)", "DELETE FROM t WHERE id = 1", "FLUSH BINARY LOGS",
					"ALTER TABLE t ADD w INT FIRST, ADD INDEX (w)", "UPDATE t SET w = 5", "CREATE TABLE late (s TEXT)", "INSERT INTO late VALUES ('é')")
				m.startAt(nil, m)
				m.sync()
				m.exec("INSERT INTO appended VALUES (3)")
				m.pass()
				// A saved position is preferred to start_from.
				m.sync()
				m.requireRows("appended", `{"n":1}`, `{"n":2}`, `{"n":3}`)
				m.requireRows("t", `{"id":2,"v":"a","w":5}`)
				m.requireRows("late", `{"s":"é"}`)
				require.Len(t, m.Loads(), 2, "those of the earlier job")
			})
		})
	}
}

func TestATakeOverAtTheEndOfTheLogReadsOnlyWhatFollows(t *testing.T) {
	for _, way := range []string{"gtid", "offset"} {
		t.Run(way, func(t *testing.T) {
			each(t, func(_ *testing.T, m *mirror) {
				m.exec("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)")
				m.handOver(way)
				m.startAt(nil, m)
				m.exec("INSERT INTO t VALUES (2)")
				m.sync()
				m.requireRows("t", `{"n":1}`, `{"n":2}`)
			})
		})
	}
}

func TestATakeOverRefusesATableWhoseOldDefinitionIsLost(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		m.exec("CREATE TABLE t (id INT PRIMARY KEY, e ENUM('x','y'))", "CREATE TABLE other LIKE t", "CREATE TABLE remade LIKE t")
		m.handOver("offset")
		m.exec("INSERT INTO t VALUES (1, 'x')", "ALTER TABLE t MODIFY e ENUM('y','x')", "INSERT INTO other VALUES (1, 'x')")
		if m.server.Flavor == mysqltest.MariaDB {
			m.exec("CREATE OR REPLACE TABLE remade (n INT)")
		} else {
			m.exec("DROP TABLE remade", "CREATE TABLE remade (n INT)")
		}
		m.startAt(nil, m)
		m.requireStop("start_from", m.db+".t has had DDL", m.db+".remade has had DDL", "`exclude`", "drop its target")

		m.selectTables(m.db + `\.other`)
		m.startAt(nil, m)
		m.exec("INSERT INTO other VALUES (2, 'y')")
		m.pass()
		require.Len(t, m.Loads(), 3, "those of the earlier job")

		m.selectTables(m.db + `\.(other|t)`)
		m.exec("INSERT INTO t VALUES (2, 'y')")
		m.sync()
		require.Eventually(t, func() bool { return len(m.Loads()) == 4 && m.Loaded(m.db+".t") }, rig.Patience, 5*time.Millisecond)
		m.requireRows("other", `{"id":1,"e":"x"}`, `{"id":2,"e":"y"}`)
		m.requireRows("t", `{"id":1,"e":"x"}`, `{"id":2,"e":"y"}`)
	})
}

func TestAStartByTimeReadsAStatementThatBeganBeforeItAndEndedAfter(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		m.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "CREATE TABLE appended (n INT)",
			"INSERT INTO t VALUES (1, 1)", "INSERT INTO appended VALUES (1)")
		m.pass()
		m.config.StartFrom = Start{Time: time.Now().Add(2 * time.Second).Truncate(time.Second)}
		// A new file bears the time of the statement that causes it, which the session here puts before the start.
		m.exec("UPDATE t SET v = 2 + SLEEP(2.1)", fmt.Sprintf("SET TIMESTAMP = %d", m.config.StartFrom.Time.Unix()-1),
			"FLUSH LOCAL BINARY LOGS", "SET TIMESTAMP = DEFAULT", "INSERT INTO t VALUES (2, 2)")
		if m.server.Flavor != mysqltest.MySQL {
			m.startAt(nil, m)
			m.requireStop("start_from", m.db+".appended", "twice", "`gtid`")
			m.selectTables(m.db + `\.t`)
		}
		m.startAt(nil, m)
		m.sync()
		m.requireRows("t", `{"id":1,"v":2}`, `{"id":2,"v":2}`)
		m.requireRows("appended", `{"n":1}`)
	})
}

func TestAStartThatTheBinlogLacksIsRefused(t *testing.T) {
	each(t, func(_ *testing.T, m *mirror) {
		for _, start := range []Start{
			{Time: time.Now().Add(time.Hour)}, {Time: time.Now().Add(-24 * time.Hour)},
			{GTIDs: "3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5"}, {GTIDs: "7-7-7"}, {GTIDs: "'; nonsense"},
			{Offset: binlog.Offset{File: "other.000001", Pos: 4}}, {Offset: binlog.Offset{File: "binlog.000001", Pos: 1 << 31}},
		} {
			m.config.StartFrom = start
			m.start()
			m.requireStop("start_from", "no such place")
		}
	})
	_, err := New(Config{Parallelism: 1, ChunkRows: 1, StartFrom: Start{Offset: binlog.Offset{File: "binlog.000001"}}})
	require.ErrorContains(t, err, "both `file` and `position`")
}

func TestAStartThatHasBeenPurgedIsRefused(t *testing.T) {
	m := newMirror(t, mysqltest.Start(t, mysqltest.MySQL, mysqltest.GTID...), createT)
	m.handOver("gtid")
	m.exec("INSERT INTO t VALUES (1, 'a')")
	m.server.Restart(t)
	now, err := m.source().now(t.Context())
	require.NoError(t, err)
	m.exec("PURGE BINARY LOGS TO '" + now.Offset.File + "'")
	m.startAt(nil, m)
	m.requireStop("start_from", "no such place")
}
