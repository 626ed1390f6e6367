package mysql

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

const logStatements = "SET binlog_format = 'STATEMENT'"

// grantTrigger lets the account see the triggers of the mirror's database.
func (m *mirror) grantTrigger() { m.exec("GRANT TRIGGER ON " + m.db + ".* TO cdc@'127.0.0.1'") }

func TestALoggedStatementThatMayReachATableIndirectlyIsAGap(t *testing.T) {
	const (
		view     = "CREATE VIEW unread_view AS SELECT * FROM t"
		function = "CREATE FUNCTION add_row() RETURNS INT DETERMINISTIC BEGIN INSERT INTO t VALUES (1, 'a'); RETURN 1; END"
		trigger  = "CREATE TRIGGER copy AFTER INSERT ON unread FOR EACH ROW INSERT INTO t VALUES (1, 'a')"
		insert   = "INSERT INTO unread VALUES (1)"
	)
	for name, c := range map[string]struct{ code, statement, route string }{
		"view":               {view, "INSERT INTO unread_view VALUES (1, 'a')", "unread_view"},
		"function":           {function, "DO add_row()", "a stored function"},
		"function in insert": {function, "INSERT INTO unread VALUES (ADD_ROW())", "add_row"},
		"trigger":            {trigger, insert, "a trigger of"},
		"dropped trigger":    {trigger, insert + "; DROP TRIGGER copy", "dropped since"},
		"dropped view":       {"CREATE VIEW brief AS SELECT * FROM t", "INSERT INTO brief VALUES (1, 'a'); DROP VIEW brief", "dropped since"},
		"dropped table":      {trigger, insert + "; DROP TABLE unread", "dropped since"},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(_ *testing.T, m *mirror) {
				m.exec(createT, "CREATE TABLE unread (v INT)", c.code)
				m.grantTrigger()
				m.pass()
				m.exec(logStatements, c.statement)
				m.start()
				m.requireStop(m.db+".t", c.route, "binlog_format=ROW", "on_gap: reload")

				m.config.ReloadOnGap = true
				m.sync()
				m.requireRows("t", `{"id":1,"v":"a"}`)
			})
		})
	}
}

func TestALoggedStatementPassesOnceItIsKnownToBeHarmless(t *testing.T) {
	each(t, func(_ *testing.T, m *mirror) {
		m.exec(createT, "CREATE TABLE unread (v INT)", "CREATE TABLE IF NOT EXISTS mysql.heartbeat (v INT)")
		m.sync()
		m.exec(logStatements, "INSERT INTO mysql.heartbeat VALUES (1)", "DELETE FROM mysql.heartbeat")
		m.sync()
		m.exec("CREATE TABLE unread_too (v INT)", "CREATE TRIGGER one BEFORE INSERT ON unread_too FOR EACH ROW SET NEW.v = 1",
			"INSERT INTO unread_too VALUES (0)")
		m.exec(logStatements, "REPLACE INTO unread SELECT COUNT(*) FROM t")
		m.requireStop("GRANT TRIGGER ON `" + m.db + "`.*")
		m.grantTrigger()
		m.sync()
	})
}

func TestMySQLTellsWhichDatabasesALoggedStatementReached(t *testing.T) {
	for _, flavor := range []mysqltest.Flavor{mysqltest.MySQL, mysqltest.MySQL57} {
		m := newMirror(t, mysqltest.Shared(t, flavor), createT)
		other := newMirror(t, m.server, "CREATE TABLE plain (v INT)", "CREATE TABLE copied (v INT)",
			"CREATE TRIGGER copy AFTER INSERT ON copied FOR EACH ROW INSERT INTO "+m.db+".t VALUES (1, 'a')")
		m.sync()
		other.exec(logStatements, "INSERT INTO plain VALUES (UNIX_TIMESTAMP(NOW(6)))")
		m.sync()
		other.exec(logStatements, "INSERT INTO copied VALUES (1)")
		m.requireStop(m.db+".t", "a trigger")
	}
}

func TestTheServersEmptyingOfAMemoryTableTouchesNoOther(t *testing.T) {
	m := newMirror(t, mysqltest.Start(t, mysqltest.MySQL57), createT, "CREATE TABLE unread (v INT) ENGINE MEMORY",
		"CREATE TRIGGER copy AFTER DELETE ON unread FOR EACH ROW INSERT INTO t VALUES (2, 'b')")
	m.pass()
	m.server.Restart(t)
	m.exec("INSERT INTO unread VALUES (1)", "INSERT INTO t VALUES (1, 'a')")
	m.sync()
	m.requireEqual("t")

	// The same words from a session do run the trigger.
	m.exec(logStatements, "DELETE FROM `"+m.db+"`.`unread`")
	m.requireStop("a trigger")

	selected := newMirror(t, m.server, "CREATE TABLE t (id INT PRIMARY KEY) ENGINE MEMORY", "INSERT INTO t VALUES (1)")
	selected.pass()
	m.server.Restart(t)
	selected.exec("SELECT * FROM t")
	selected.start()
	selected.requireStop(selected.db+".t", "on_gap: reload")
}

func TestALoggedStatementPassesOnAMariaDBThatHasRunNoTrigger(t *testing.T) {
	m := newMirror(t, mysqltest.Start(t, mysqltest.MariaDB), createT)
	other := newMirror(t, m.server, "CREATE TABLE heartbeat (v INT)", "CREATE TABLE copied (v INT)",
		"CREATE TRIGGER copy AFTER INSERT ON copied FOR EACH ROW INSERT INTO "+m.db+".t VALUES (1, 'a')",
		"DO SLEEP(1)") // The server gives its start in whole seconds.
	for range 2 {
		other.exec(logStatements, "INSERT INTO heartbeat VALUES (1)")
		m.sync()
	}
	other.exec(logStatements, "INSERT INTO copied VALUES (1)")
	m.requireStop(m.db+".t", "GRANT TRIGGER")

	for _, forget := range []func(){func() { m.exec("FLUSH STATUS") }, func() { m.server.Restart(t) }} {
		forget()
		m.start()
		m.requireStop(m.db+".t", "GRANT TRIGGER")
	}
}

func TestCodeAndDDLThatALoggedStatementCannotHaveUsedAreNoGap(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		m.exec(createT, "CREATE TABLE unread (beat INT, tick INT)")
		m.grantTrigger()
		other := newMirror(t, m.server, "CREATE VIEW beat AS SELECT 1", "CREATE VIEW tick AS SELECT * FROM "+m.db+".t")
		m.pass()
		m.exec(logStatements, "INSERT INTO unread (beat, tick) VALUES (1, 1)",
			"CREATE TABLE IF NOT EXISTS unread (beat INT)", "ALTER TABLE unread ADD v INT")
		other.exec("DROP VIEW beat")
		m.sync()
		m.exec(logStatements, "INSERT INTO "+other.db+".tick VALUES (1, 'a')")
		m.requireStop(m.db+".t", "tick")
	})
}

func TestCheckWarnsOfAnAccountThatCannotSeeTriggers(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		account := m.db + "@'127.0.0.1'"
		m.exec(createT, "CREATE USER "+account, "GRANT SELECT, REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO "+account)
		m.config.DSN = fmt.Sprintf("%s@tcp(127.0.0.1:%d)/", m.db, m.server.Port)
		require.Equal(t, check.Warning, m.problems()["TRIGGER"].Level)
		m.exec("GRANT TRIGGER ON *.* TO " + account)
		require.NotContains(t, m.problems(), "TRIGGER")

		other := newMirror(t, m.server, "CREATE TABLE heartbeat (v INT)")
		m.sync()
		other.exec(logStatements, "REPLACE INTO heartbeat SELECT COUNT(*) FROM "+m.db+".t")
		m.sync()
	})
}
