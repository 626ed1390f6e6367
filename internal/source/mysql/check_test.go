package mysql

import (
	"crypto/tls"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

func TestCheckWarnsOfTablesThatAreNotMirroredInFull(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		m.exec(createT, "CREATE TABLE keyless (v INT)", "CREATE TABLE _t_old (v INT)",
			"CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)")
		problems := m.problems()
		for _, f := range problems {
			require.Equal(t, check.Warning, f.Level, "%+v", f)
		}
		require.NotContains(t, problems, m.db+".t")
		require.Contains(t, problems[m.db+".keyless"].Message, "no primary key")
		require.Contains(t, problems[m.db+".child"].Message, "cascades")
		require.Contains(t, problems[m.db+"._t_old"].Message, "left out")
	})
}

func TestAMissingPrivilegeIsNamedByCheckAndStopsARun(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		account := m.db + "@'127.0.0.1'"
		m.exec(createT, "CREATE USER "+account, "GRANT SELECT ON "+m.db+".* TO "+account)
		m.config.DSN = fmt.Sprintf("%s@tcp(127.0.0.1:%d)/", m.db, m.server.Port)
		for _, privilege := range []string{"REPLICATION CLIENT", "REPLICATION SLAVE"} {
			require.Contains(t, m.problems()[privilege].Remedy, privilege)
			m.start()
			m.requireStop("GRANT SELECT, REPLICATION CLIENT, REPLICATION SLAVE")
			m.exec("GRANT " + privilege + " ON *.* TO " + account)
		}
		m.sync()
	})
}

func TestAWrongPasswordStopsARunAndIsNotShown(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		m.config.DSN = strings.Replace(m.config.DSN, "cdc-secret", "wrong-secret", 1)
		m.start()
		err := m.failure()
		require.True(t, fault.IsRefusal(err), "%v", err)
		require.NotContains(t, fmt.Sprint(err, m.problems()), "wrong-secret")
	})
}

func TestTLSIsUsedAndVerified(t *testing.T) {
	m := newMirror(t, mysqltest.Shared(t, mysqltest.MySQL), createT, "INSERT INTO t VALUES (1, 'a')")
	account := m.db + "@'127.0.0.1'"
	m.exec("CREATE USER "+account+" IDENTIFIED BY 'p@ss:/word' REQUIRE SSL", "GRANT SELECT, REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO "+account)
	address := fmt.Sprintf("127.0.0.1:%d", m.server.Port)
	m.config.DSN = m.db + ":p@ss:/word@tcp(" + address + ")/"
	require.Contains(t, m.problems()["connection to "+address].Message, "Access denied")

	m.config.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	require.Contains(t, m.problems()["connection to "+address].Message, "certificate")

	m.config.TLS, m.config.DSN = nil, m.config.DSN+"?tls=skip-verify"
	m.sync()
	m.exec("INSERT INTO t VALUES (2, 'b')")
	m.sync()
	m.requireEqual("t")
}

func TestASystemVersionedTableIsRefused(t *testing.T) {
	m := newMirror(t, mysqltest.Shared(t, mysqltest.MariaDB), createT+" WITH SYSTEM VERSIONING")
	require.NotEqual(t, check.Warning, m.problems()[m.db+".t"].Level)
	m.start()
	m.requireStop("system-versioned", "`exclude`")
}

func TestBadSettingsAreRefusedWithoutShowingThePassword(t *testing.T) {
	for want, edit := range map[string]func(*Config){
		"snapshot_parallelism":   func(c *Config) { c.Parallelism = 0 },
		"snapshot_chunk_rows":    func(c *Config) { c.ChunkRows = -1 },
		"needs snapshot: true":   func(c *Config) { c.ReloadOnGap = true },
		"user:password@tcp":      func(c *Config) { c.DSN = "mysql://cdc:hunter2@127.0.0.1:3306/shop" },
		"tls=preferred is not s": func(c *Config) { c.DSN += "?tls=preferred" },
	} {
		config := Config{Parallelism: 1, ChunkRows: 1, Settings: source.Settings{DSN: "cdc:hunter2@tcp(127.0.0.1)/"}}
		edit(&config)
		_, err := New(config)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAStateOfAnotherKindIsRefused(t *testing.T) {
	_, err := parseState([]byte(`{"version":2}`))
	require.ErrorContains(t, err, "run a newer release")
	_, err = parseState([]byte(`{"version":1,"lsn":"0/1"}`))
	require.ErrorContains(t, err, "pipeline_id")
}

func TestTheDatabaseOfTheDSNIsReadWhenNoTablesAreListed(t *testing.T) {
	s := mysqltest.Shared(t, mysqltest.MariaDB)
	m, other := newMirror(t, s, createT), newMirror(t, s, createT)
	databases := func() (names []string) {
		shapes, err := m.source().Tables(t.Context())
		require.NoError(t, err)
		for _, shape := range shapes {
			names = append(names, shape.Table.Database)
		}
		return names
	}
	m.config.DSN += other.db
	require.Equal(t, []string{m.db}, databases())
	m.config.Tables, m.config.Unlisted = source.Selection{}, true
	require.Equal(t, []string{other.db}, databases())
}
