package mysql

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/source/mysql/binlog"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

// replicate makes one server apply what another logs from now on.
func replicate(t *testing.T, primary, replica *mysqltest.Server) {
	_, conn, err := newMirror(t, primary).source().reach(t.Context())
	require.NoError(t, err)
	defer conn.Close()
	now, err := binlog.Head(conn)
	require.NoError(t, err)
	change := "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %d, MASTER_USER = 'root', MASTER_LOG_FILE = '%s', MASTER_LOG_POS = %d"
	start := "START SLAVE"
	if primary.Flavor == mysqltest.MySQL {
		change = "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, SOURCE_USER = 'root', " +
			"SOURCE_LOG_FILE = '%s', SOURCE_LOG_POS = %d, GET_SOURCE_PUBLIC_KEY = 1"
		start = "START REPLICA"
	}
	replica.Exec(t, fmt.Sprintf(change, primary.Port, now.File, now.Pos), start)
}

func (m *mirror) awaitRow(query string) {
	m.t.Helper()
	require.Eventually(m.t, func() bool { return m.server.DB.QueryRow(query).Scan(new(int)) == nil }, rig.Patience, 10*time.Millisecond)
}

func (m *mirror) requireRefusedByCheck(subject, text string) {
	m.t.Helper()
	finding := m.problems()[subject]
	require.Contains(m.t, finding.String(), text)
	require.NotEqual(m.t, check.Warning, finding.Level)
}

func TestAReplicaThatDoesNotLogWhatItAppliesIsRefused(t *testing.T) {
	mysqltest.Each(t, func(t *testing.T, primary *mysqltest.Server) {
		flags := []string{"--log-slave-updates=OFF"}
		if primary.Flavor == mysqltest.MySQL {
			flags = append(flags, mysqltest.GTID...)
		}
		m := newMirror(t, mysqltest.Start(t, primary.Flavor, flags...), createT)
		primary.Exec(t, "CREATE DATABASE "+m.db, "USE "+m.db, createT)
		m.sync()

		replicate(t, primary, m.server)
		primary.Exec(t, "INSERT INTO "+m.db+".t VALUES (1, 'replicated')")
		m.awaitRow("SELECT 1 FROM " + m.db + ".t")
		m.requireStop("log_replica_updates=ON")
		m.requireRefusedByCheck("log_replica_updates", "read the primary")

		fresh := newMirror(t, m.server)
		fresh.start()
		fresh.requireStop("log_replica_updates=ON")

		if primary.Flavor != mysqltest.MariaDB {
			return // The others are slow to restart.
		}
		m.server.Restart(t, "--log-slave-updates=ON")
		m.start()
		m.requireStop("on_gap: reload")
		m.config.ReloadOnGap = true
		m.sync()
		m.requireRows("t", `{"id":1,"v":"replicated"}`)
	})
}

func TestMariaDBsTimeAsAReplicaBetweenTwoRunsIsAGap(t *testing.T) {
	primary := mysqltest.Shared(t, mysqltest.MariaDB)
	m := newMirror(t, mysqltest.Start(t, mysqltest.MariaDB), createT)
	primary.Exec(t, "CREATE DATABASE "+m.db, "USE "+m.db, createT)
	m.pass()
	replicate(t, primary, m.server)
	primary.Exec(t, "INSERT INTO "+m.db+".t VALUES (1, 'replicated')")
	m.awaitRow("SELECT 1 FROM " + m.db + ".t")
	m.exec("STOP SLAVE", "RESET SLAVE ALL")
	m.start()
	m.requireStop("took writes from another", "on_gap: reload")
}

func TestAChannelIsAGapOnlyIfItHasRun(t *testing.T) {
	mysqltest.Each(t, func(t *testing.T, primary *mysqltest.Server) {
		flags, replica := []string{"--log-slave-updates=OFF"}, "SLAVE"
		if primary.Flavor == mysqltest.MySQL {
			flags, replica = append(flags, mysqltest.GTID...), "REPLICA"
		}
		m := newMirror(t, mysqltest.Start(t, primary.Flavor, flags...), createT)
		primary.Exec(t, "CREATE DATABASE "+m.db, "USE "+m.db, createT)
		replicateRow := func(id int) {
			primary.Exec(t, fmt.Sprintf("INSERT INTO %s.t VALUES (%d, 'replicated')", m.db, id))
			m.awaitRow(fmt.Sprintf("SELECT 1 FROM %s.t WHERE id = %d", m.db, id))
			m.exec("STOP " + replica)
		}
		replicate(t, primary, m.server)
		replicateRow(1)
		m.pass()

		m.exec("START " + replica)
		replicateRow(2)
		m.start()
		m.requireStop("on_gap: reload")
		m.config.ReloadOnGap = true
		m.start()
		require.Eventually(t, func() bool { return len(m.Loads()) == 2 }, rig.Patience, 10*time.Millisecond)
		m.pass()
		m.requireEqual("t")

		m.config.ReloadOnGap = false
		for i, promotion := range []string{"DO 0", "RESET " + replica, "RESET " + replica + " ALL"} {
			m.exec(promotion, fmt.Sprintf("INSERT INTO t VALUES (%d, 'promoted')", 10+i))
			require.NotContains(t, m.problems(), "log_replica_updates")
			m.pass()
			m.requireEqual("t")
		}
		require.Len(t, m.Loads(), 2)
	})
}

func TestADatabaseThatTheBinlogLeavesOutIsRefused(t *testing.T) {
	for _, filter := range []string{"--binlog-do-db=other", "--binlog-ignore-db=%s"} {
		t.Run(filter, func(t *testing.T) {
			m := newMirror(t, mysqltest.Start(t, mysqltest.MariaDB), createT)
			m.pass()
			m.server.Restart(t, strings.ReplaceAll(filter, "%s", m.db))
			m.exec("INSERT INTO t VALUES (1, 'not logged')")
			m.requireRefusedByCheck(m.db+".t", "binlog_do_db")
			m.start()
			m.requireStop(m.db+".t", "binlog_do_db")

			late := newMirror(t, m.server)
			late.selectTables(m.db + `\.late`)
			late.sync()
			m.exec("CREATE TABLE late (v INT)")
			late.requireStop(m.db+".late", "binlog_do_db")

			m.server.Restart(t)
			m.start()
			m.requireStop("was kept out of the binlog", "on_gap: reload")
			m.config.ReloadOnGap = true
			m.sync()
			m.requireRows("t", `{"id":1,"v":"not logged"}`)
		})
	}
}

func TestAListInBinlogDoDBIsFoundOutByWritesThatAreNotLogged(t *testing.T) {
	m := newMirror(t, mysqltest.Start(t, mysqltest.MariaDB), createT)
	m.server.Restart(t, "--binlog-do-db=other", "--binlog-do-db="+m.db)
	m.sync()
	m.exec("INSERT INTO t VALUES (1, 'logged')")
	m.pass()
	m.requireEqual("t")

	m.server.Restart(t, "--binlog-do-db=other,"+m.db)
	m.start()
	require.Eventually(t, func() bool {
		m.exec("UPDATE t SET id = id + 1")
		return len(m.ended) > 0
	}, rig.Patience, 100*time.Millisecond)
	m.requireStop("binlog_do_db", "once for each database")
}

func TestATableWhoseRowsAreKeptElsewhereIsRefused(t *testing.T) {
	each(t, func(_ *testing.T, m *mirror) {
		m.exec("CREATE TABLE unread (v INT) ENGINE MyISAM")
		m.sync()
		m.exec("CREATE TABLE t (v INT) ENGINE MERGE UNION (unread)")
		m.requireStop("kept in other tables", "`exclude`")
		m.requireRefusedByCheck(m.db+".t", "kept in other tables")
	})
}

func TestCommitsMustKeepTheLogsOrderOnlyForALoad(t *testing.T) {
	const unordered, ordered = "SET GLOBAL binlog_order_commits = OFF", "SET GLOBAL binlog_order_commits = ON"
	m := newMirror(t, mysqltest.Shared(t, mysqltest.MySQL57), createT, "CREATE TABLE unread LIKE t", "INSERT INTO unread VALUES (1, 'a')", unordered)
	defer m.exec(ordered)
	require.Equal(t, check.Warning, m.problems()["binlog_order_commits"].Level)
	m.start()
	m.requireStop(ordered)
	require.Empty(t, m.Loads())
	m.exec(ordered)
	m.pass()

	m.exec(unordered, "INSERT INTO t VALUES (1, 'a')")
	m.pass()
	m.requireEqual("t")

	// The setting changes during a run, which then meets a table to load.
	m.exec(ordered)
	m.sync()
	m.exec(unordered, "RENAME TABLE unread TO late")
	m.requireStop(ordered)
	m.exec(ordered)
	m.sync()
	m.requireEqual("late")
}

func TestChangesToATableThatTheAccountCannotSeeStopARun(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		account := m.db + "@'127.0.0.1'"
		m.exec(createT, "CREATE TABLE hidden LIKE t", "CREATE USER "+account, "GRANT SELECT ON t TO "+account,
			"GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO "+account)
		m.config.DSN = fmt.Sprintf("%s@tcp(127.0.0.1:%d)/", m.db, m.server.Port)
		m.sync()
		m.exec("INSERT INTO hidden VALUES (1, 'a')")
		m.requireStop(m.db+".hidden", "GRANT SELECT")
		m.exec("GRANT SELECT ON hidden TO " + account)
		m.start()
		require.Eventually(t, func() bool { return m.Loaded(m.db + ".hidden") }, rig.Patience, 10*time.Millisecond)
		m.requireEqual("hidden")
	})
}

func TestDDLThatIsNotLoggedIsFoundThoughTheRowsStillFit(t *testing.T) {
	m := newMirror(t, mysqltest.Shared(t, mysqltest.MySQL), "CREATE TABLE t (id INT PRIMARY KEY, e ENUM('x','y'), s TEXT CHARSET latin1)")
	m.sync()
	m.exec("SET sql_log_bin = 0", "ALTER TABLE t MODIFY e ENUM('y','x'), MODIFY s TEXT CHARSET utf8mb4", "SET sql_log_bin = 1",
		"INSERT INTO t VALUES (1, 'x', 'é')")
	require.Eventually(t, func() bool { return len(m.Loads()) == 2 }, rig.Patience, 10*time.Millisecond)
	m.sync()
	m.requireRows("t", `{"id":1,"e":"x","s":"é"}`)
}
