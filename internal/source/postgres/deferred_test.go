package postgres

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

const ranks = `CREATE TABLE ranks (id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, name text); ALTER TABLE ranks REPLICA IDENTITY FULL;
	INSERT INTO ranks VALUES (1, 'a'), (2, 'b'), (3, 'c')`

func TestRowsThatShareADeferredKeyAreNotLost(t *testing.T) {
	for script, loads := range map[string]int{
		"UPDATE ranks SET id = id + 1":                                          2,
		"UPDATE ranks SET id = 3 - id WHERE id < 3":                             2,
		"INSERT INTO ranks VALUES (1, 'z'); DELETE FROM ranks WHERE name = 'a'": 2,
		"UPDATE ranks SET id = id + 10":                                         1,
		"DELETE FROM ranks WHERE id = 1; INSERT INTO ranks VALUES (1, 'z')":     1,
		"INSERT INTO ranks VALUES (4, 'd'); UPDATE ranks SET name = 'z'":        1,
	} {
		t.Run(script, func(t *testing.T) {
			m := newMirror(t, ranks)
			m.tables.Key = []string{"id"}
			m.start()
			m.catchUp()
			m.catchUp(script, "DELETE FROM ranks WHERE name = 'c'")
			m.requireEqual("ranks")
			require.Equal(t, loads, m.loads("ranks"))
		})
	}
}

func TestSharedKeyStopsAReaderThatCannotLoad(t *testing.T) {
	m := newMirror(t, ranks)
	m.tables.Key, m.settings.Snapshot = []string{"id"}, false
	m.start()
	m.catchUp()
	m.Exec("UPDATE ranks SET id = id + 1")
	require.ErrorContains(t, m.failure(), "DEFERRABLE")
	require.True(t, fault.IsRefusal(m.err))
}

func TestDeferredConstraintBesideTheKeyCostsNoLoad(t *testing.T) {
	m := newMirror(t, "CREATE TABLE ranks (id int PRIMARY KEY, rank int UNIQUE DEFERRABLE)")
	m.start()
	m.catchUp()
	m.catchUp("INSERT INTO ranks VALUES (1, 1), (2, 2), (3, 3); UPDATE ranks SET rank = rank + 1; DELETE FROM ranks WHERE id = 3")
	m.requireEqual("ranks")
	require.Equal(t, 1, m.loads("ranks"))
}

func TestKeyThatIsDeferredBeforeThePollSeesItLosesNoRow(t *testing.T) {
	const deferKey = "ALTER TABLE ranks DROP CONSTRAINT ranks_pkey, ADD PRIMARY KEY (id) DEFERRABLE; UPDATE ranks SET id = id + 1"
	for name, c := range map[string]struct {
		script string
		loads  int
	}{
		"the key":            {deferKey, 2},
		"and restored":       {deferKey + "; SET CONSTRAINTS ALL IMMEDIATE; ALTER TABLE ranks DROP CONSTRAINT ranks_pkey, ADD PRIMARY KEY (id)", 2},
		"dropped for a time": {"ALTER TABLE ranks DROP CONSTRAINT ranks_pkey; UPDATE ranks SET id = id + 1; ALTER TABLE ranks ADD PRIMARY KEY (id)", 2},
		"another constraint": {"ALTER TABLE ranks ADD UNIQUE (name) DEFERRABLE; UPDATE ranks SET id = id + 10", 1},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMirror(t, `CREATE TABLE ranks (id int PRIMARY KEY, name text); ALTER TABLE ranks REPLICA IDENTITY FULL;
				INSERT INTO ranks VALUES (1, 'a'), (2, 'b'), (3, 'c')`)
			m.tables.Key = []string{"id"}
			m.start()
			m.catchUp()
			m.catchUp(c.script)
			require.Equal(t, c.loads, m.loads("ranks"))
			m.requireEqual("ranks")
		})
	}
}
