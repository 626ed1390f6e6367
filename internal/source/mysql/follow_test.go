package mysql

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

const createT = "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(200))"

func TestOnlyCommittedChangesAreRead(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		m.exec(createT)
		m.sync()
		m.exec("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')", "UPDATE t SET id = 4 WHERE id = 1", "DELETE FROM t WHERE id = 2",
			"BEGIN", "INSERT INTO t VALUES (5, 'undone')", "ROLLBACK",
			// A temporary table makes a server log work that it then undoes.
			"BEGIN", "INSERT INTO t VALUES (6, 'kept')", "SAVEPOINT `Half way`", "INSERT INTO t VALUES (7, 'undone')",
			"CREATE TEMPORARY TABLE scratch (n INT)", "ROLLBACK TO `half way`", "COMMIT",
			"CREATE TEMPORARY TABLE t (other INT)", "INSERT INTO t VALUES (8)", "DROP TABLE t")
		m.sync()
		m.requireRows("t", `{"id":3,"v":"c"}`, `{"id":4,"v":"a"}`, `{"id":6,"v":"kept"}`)
		require.Empty(t, m.SchemaChanges())
	})
}

func TestXARowsAreHeldUntilTheirCommit(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		prepare := func(id int) (end func(verb string)) {
			session := m.server.Session(t)
			xid := fmt.Sprintf("'%s', 'Branch %d', 7", m.db, id)
			_, err := session.Exec(fmt.Sprintf("XA START %s; INSERT INTO %s.t VALUES (%d, NULL); XA END %[1]s; XA PREPARE %[1]s", xid, m.db, id))
			require.NoError(t, err)
			return func(verb string) {
				_, err := session.Exec("XA " + verb + " " + xid)
				require.NoError(t, err)
			}
		}
		m.exec(createT)
		beforeTheLoad := prepare(1)
		m.exec("FLUSH BINARY LOGS", "FLUSH BINARY LOGS")
		m.sync()
		committed, rolledBack, acrossARestart := prepare(2), prepare(3), prepare(4)
		m.exec("XA START 'one'", "INSERT INTO t VALUES (5, NULL)", "XA END 'one'", "XA COMMIT 'one' ONE PHASE")
		m.sync()
		m.requireRows("t", `{"id":5}`)

		committed("COMMIT")
		rolledBack("ROLLBACK")
		beforeTheLoad("COMMIT")
		m.pass()
		acrossARestart("COMMIT")
		m.sync()
		m.requireRows("t", `{"id":1}`, `{"id":2}`, `{"id":4}`, `{"id":5}`)
		require.Equal(t, 4, m.count(change.Insert))
	})
}

func TestLargeAndCompressedTransactionsAreRead(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		m.exec("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)")
		m.sync()
		compress := "DO 0"
		switch m.server.Flavor {
		case mysqltest.MySQL:
			compress = "SET binlog_transaction_compression = ON"
		case mysqltest.MariaDB:
			compress = "SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10"
			defer m.exec("SET GLOBAL log_bin_compress = OFF")
		}
		m.exec(compress, "BEGIN", "INSERT INTO t SELECT n, REPEAT(SHA2(n, 256), 150) FROM "+series(3), "UPDATE t SET v = 'x' WHERE id < 10",
			"DELETE FROM t WHERE id > 990", "COMMIT", "ALTER TABLE t ADD w INT", "INSERT INTO t VALUES (-1, REPEAT('y', 999), 1)")
		m.sync()
		m.requireEqual("t")
		require.Equal(t, 1001, m.count(change.Insert))
	})
}

func TestAChangeThatTheBinlogDoesNotSpellOutStopsReadingOrReloads(t *testing.T) {
	for _, c := range []struct{ setting, remedy string }{
		{"binlog_format = 'STATEMENT'", "binlog_format=ROW"},
		{"binlog_row_image = 'MINIMAL'", "binlog_row_image=FULL"},
		{"binlog_row_value_options = 'PARTIAL_JSON'", "binlog_row_value_options=''"},
	} {
		t.Run(c.setting, func(t *testing.T) {
			m := newMirror(t, mysqltest.Shared(t, mysqltest.MySQL), "CREATE TABLE t (id INT PRIMARY KEY, n INT, doc JSON)",
				"INSERT INTO t VALUES (1, 1, JSON_OBJECT('a', 1, 'b', REPEAT('b', 99)))", "CREATE TABLE unread LIKE t", "INSERT INTO unread SELECT * FROM t")
			m.grantTrigger()
			m.sync()
			m.exec("SET "+c.setting, "UPDATE unread SET doc = JSON_SET(doc, '$.a', 2)")
			m.sync()
			m.exec("SET "+c.setting, "UPDATE t SET doc = JSON_SET(doc, '$.a', 2)")
			m.requireStop(m.db+".t", c.remedy, "on_gap: reload")

			m.config.ReloadOnGap = true
			m.sync()
			m.requireEqual("t")
		})
	}
}

func TestAServerSettingThatCannotBeHonouredIsRefusedAtTheStart(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		m.exec("SET GLOBAL binlog_format = 'MIXED'")
		defer m.exec("SET GLOBAL binlog_format = 'ROW'")
		m.start()
		m.requireStop("binlog_format: it is MIXED", "SET GLOBAL binlog_format = 'ROW'")
		require.Contains(t, m.problems(), "binlog_format")
	})
}

func TestAPurgedBinlogStopsReadingOrReloads(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		m.exec(createT, "INSERT INTO t VALUES (1, 'a')", "CREATE TABLE gone LIKE t")
		m.pass()
		m.exec("UPDATE t SET id = 2", "ALTER TABLE t ADD w INT", "DROP TABLE gone", "FLUSH BINARY LOGS")
		// A server keeps a file until its last reader has noticed that the client left.
		require.Eventually(t, func() bool {
			m.exec("FLUSH BINARY LOGS", "DO SLEEP(0.1)")
			r, conn, err := m.source().reach(t.Context())
			require.NoError(t, err)
			defer conn.Close()
			now, err := r.log.Now(t.Context(), conn)
			require.NoError(t, err)
			m.exec("PURGE BINARY LOGS TO '" + now.Offset.File + "'")
			files, err := conn.Query("SHOW BINARY LOGS")
			return err == nil && len(files) == 1
		}, rig.Patience, time.Millisecond)
		m.start()
		m.requireStop("cannot send the binlog", "on_gap: reload")

		m.config.ReloadOnGap = true
		m.sync()
		m.requireRows("t", `{"id":2,"v":"a"}`)
	})
}

func TestAnotherServersPositionIsNotTrusted(t *testing.T) {
	m := newMirror(t, mysqltest.Shared(t, mysqltest.MySQL57), createT)
	m.pass()
	m.config.DSN = mysqltest.Shared(t, mysqltest.MySQL).DSN()
	m.start()
	m.requireStop("only GTIDs carry over a failover")
}

func TestReadingGoesOnAtAPromotedReplica(t *testing.T) {
	for flavor, replicate := range map[mysqltest.Flavor]string{
		mysqltest.MySQL: "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, SOURCE_USER = 'root', " +
			"SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1",
		mysqltest.MariaDB: "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = %d, MASTER_USER = 'root', MASTER_USE_GTID = slave_pos",
	} {
		t.Run(string(flavor), func(t *testing.T) {
			flags := []string{"--log-slave-updates"}
			if flavor == mysqltest.MySQL {
				flags = mysqltest.GTID
			}
			primary, replica := mysqltest.Start(t, flavor, flags...), mysqltest.Start(t, flavor, flags...)
			replica.Exec(t, "FLUSH BINARY LOGS", fmt.Sprintf(replicate, primary.Port), "START REPLICA")
			m := newMirror(t, primary, createT, "INSERT INTO t VALUES (1, 'loaded')")
			m.Append = true
			m.sync()
			m.exec("INSERT INTO t VALUES (2, 'read')")
			m.pass()
			m.exec("INSERT INTO t VALUES (3, 'not read')")
			require.Eventually(t, func() bool {
				return replica.DB.QueryRow("SELECT 1 FROM "+m.db+".t WHERE id = 3").Scan(new(int)) == nil
			}, rig.Patience, 10*time.Millisecond)

			m.server, m.config.DSN = replica, replica.DSN()
			m.exec("STOP REPLICA", "INSERT INTO t VALUES (4, 'promoted')")
			m.sync()
			m.requireEqual("t")
			require.Len(t, m.Loads(), 1)

			replica.Stop(t)
			require.False(t, fault.IsRefusal(m.failure()))
			replica.Resume(t)
			m.exec("INSERT INTO t VALUES (5, 'restarted')")
			m.sync()
			m.requireEqual("t")
		})
	}
}

func TestOtherBinlogSettingsChangeNothing(t *testing.T) {
	m := newMirror(t, mysqltest.Shared(t, mysqltest.MySQL), createT)
	m.Append = true
	m.sync()
	m.exec("SET GLOBAL binlog_checksum = NONE, GLOBAL binlog_row_metadata = FULL")
	defer m.exec("SET GLOBAL binlog_checksum = CRC32, GLOBAL binlog_row_metadata = MINIMAL")
	m.exec("SET binlog_rows_query_log_events = ON", "INSERT INTO t VALUES (1, 'a')", "SET gtid_next = 'AUTOMATIC:tagged'", "INSERT INTO t VALUES (2, 'b')")
	m.pass()
	m.exec("INSERT INTO t VALUES (3, 'c')", "SET gtid_next = 'AUTOMATIC:tagged'", "INSERT INTO t VALUES (4, 'd')")
	m.sync()
	m.requireEqual("t")
}

// problems returns what check finds wrong, by subject.
func (m *mirror) problems() map[string]check.Finding {
	found := map[string]check.Finding{}
	for _, f := range slices.Backward(m.source().Check(m.t.Context())) {
		if f.Level != check.OK {
			found[f.Subject] = f
		}
	}
	return found
}
