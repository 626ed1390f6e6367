package postgres

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

const (
	prices     = "CREATE TABLE prices (id int PRIMARY KEY, n int NOT NULL); INSERT INTO prices VALUES (1, 1), (2, 2);"
	pricesFull = "ALTER TABLE prices REPLICA IDENTITY FULL;"
	addVirtual = "ALTER TABLE prices ADD twice int GENERATED ALWAYS AS (n * 2) VIRTUAL;"
	addStored  = "ALTER TABLE prices ADD twice int GENERATED ALWAYS AS (n * 2) STORED;"
	// writePrices is the application's own statements, which the server may refuse once the table is published.
	writePrices = "UPDATE prices SET n = n + 10 WHERE id = 1; DELETE FROM prices WHERE id = 2;"
)

func newMirror18(t *testing.T, scripts ...string) *mirror {
	t.Helper()
	t.Parallel()
	return mirrorOf(t, pgtest.New18(t), scripts...)
}

func TestFullIdentityWithAVirtualColumnIsRefusedAndStaysWritable(t *testing.T) {
	m := newMirror18(t, prices, pricesFull, addVirtual)
	require.ErrorContains(t, check.Unmet(m.source().Check(t.Context())), `make the column "twice" STORED`)
	m.start()
	require.ErrorContains(t, m.failure(), `ALTER TABLE "public"."prices" REPLICA IDENTITY DEFAULT`)
	require.True(t, fault.IsRefusal(m.err))
	m.Exec(writePrices, "ALTER TABLE prices REPLICA IDENTITY DEFAULT")

	m.start()
	m.catchUp()
	m.catchUp(writePrices)
	require.Equal(t, []string{`{"id":1,"n":21}`}, m.rows("prices"))
}

func TestVirtualColumnThatComesLaterStopsTheReaderAndNotTheApplication(t *testing.T) {
	for name, scripts := range map[string][2]string{
		"column added": {pricesFull, addVirtual},
		"identity set": {addVirtual, pricesFull},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMirror18(t, prices, scripts[0])
			m.start()
			m.catchUp()
			m.Exec(scripts[1] + writePrices)
			require.ErrorContains(t, m.failure(), "virtual generated column")

			m.Exec("ALTER TABLE prices DROP twice")
			m.start()
			m.catchUp()
			m.requireEqual("prices")
		})
	}
}

func TestStoredColumnIsSyncedUnderFullIdentity(t *testing.T) {
	m := newMirror18(t, prices, pricesFull, addStored)
	m.start()
	m.catchUp()
	m.catchUp(writePrices)
	require.Equal(t, []string{`{"id":1,"n":11,"twice":22}`}, m.rows("prices"))
}

// An upgrade to 18 leaves a publication with no generated columns, and as a rule with no slot.
func TestPublicationsFromAnOlderServerAreMended(t *testing.T) {
	upgraded := func(t *testing.T) *mirror {
		m := newMirror18(t, prices, pricesFull, addStored)
		m.start()
		m.catchUp()
		m.stop()
		m.Exec("ALTER PUBLICATION " + m.options.Slot + " SET (publish_generated_columns = none)")
		return m
	}
	t.Run("slot kept", func(t *testing.T) {
		m := upgraded(t)
		m.Exec("INSERT INTO prices VALUES (3, 3)")
		m.start()
		m.catchUp()
		m.catchUp(writePrices)
		m.requireEqual("prices")
	})
	t.Run("slot lost", func(t *testing.T) {
		m := upgraded(t)
		m.Exec("SELECT pg_drop_replication_slot(current_database())")
		m.start()
		require.ErrorContains(t, m.failure(), "set `slot` to a new name")
		m.Exec(writePrices)
	})
	t.Run("slot renamed", func(t *testing.T) {
		m := upgraded(t)
		m.options.Slot += "_new"
		m.start()
		m.catchUp()
		m.catchUp(writePrices)
		m.requireEqual("prices")
	})
}

func TestOnlyOurOwnPublicationsAreMended(t *testing.T) {
	m := newMirror18(t, prices, pricesFull, addVirtual, items,
		"CREATE PUBLICATION retired FOR TABLE prices WITH (publish_via_partition_root)",
		"CREATE PUBLICATION retired_inserts WITH (publish = 'insert, truncate', publish_via_partition_root)",
		"CREATE PUBLICATION theirs FOR TABLE items; CREATE PUBLICATION theirs_inserts WITH (publish = 'insert')")
	var err error
	m.settings.Tables, err = source.Select([]string{`public\.items`}, nil)
	require.NoError(t, err)
	m.start()
	m.catchUp()
	m.Exec(writePrices, "ALTER TABLE items DROP CONSTRAINT items_pkey")
	require.Equal(t, []string{"theirs"}, m.Strings("SELECT pubname FROM pg_publication_tables WHERE pubname LIKE 'theirs%'"))
}

func TestTableStaysWritableAfterDDLWhileNoReaderRuns(t *testing.T) {
	const (
		byIndex     = "CREATE UNIQUE INDEX by_id ON prices (id); ALTER TABLE prices REPLICA IDENTITY USING INDEX by_id"
		partitioned = `DROP TABLE prices; CREATE TABLE prices (id int, n int) PARTITION BY LIST (id);
			CREATE TABLE two PARTITION OF prices FOR VALUES IN (2); ALTER TABLE two REPLICA IDENTITY FULL; INSERT INTO prices VALUES (2, 2)`
	)
	for name, c := range map[string]struct{ before, ddl, mend string }{
		"key dropped":      {"", "ALTER TABLE prices DROP CONSTRAINT prices_pkey;", "ALTER TABLE prices ADD PRIMARY KEY (id)"},
		"key deferred":     {"", "ALTER TABLE prices DROP CONSTRAINT prices_pkey, ADD PRIMARY KEY (id) DEFERRABLE;", pricesFull},
		"identity removed": {"", "ALTER TABLE prices REPLICA IDENTITY NOTHING;", "ALTER TABLE prices REPLICA IDENTITY DEFAULT"},
		"index dropped":    {byIndex, "DROP INDEX by_id;", pricesFull},
		"partition added": {
			partitioned, "CREATE TABLE one PARTITION OF prices FOR VALUES IN (1); INSERT INTO prices VALUES (1, 1);",
			"ALTER TABLE one REPLICA IDENTITY FULL",
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMirror(t, prices, c.before)
			m.tables.Key = []string{"id"}
			m.start()
			m.catchUp()
			m.stop()
			m.Exec(c.ddl+writePrices, c.mend)
			m.start()
			m.catchUp()
			m.requireEqual("prices")
		})
	}
}

func TestGuardOfASuperuserServesAnOrdinaryAccount(t *testing.T) {
	m := newMirror(t, prices)
	app, account := m.Name+"_app", m.Name+"_sync"
	m.Exec("CREATE ROLE "+app, "ALTER TABLE prices OWNER TO "+app,
		"CREATE ROLE "+account+" LOGIN REPLICATION IN ROLE "+app, "GRANT CREATE ON DATABASE "+m.Name+" TO "+account)
	m.settings.DSN = strings.Replace(m.DSN, "postgres@", account+"@", 1)
	m.start()
	m.catchUp()
	m.stop()
	require.Contains(t, m.source().Check(t.Context()), guardFinding(false))

	m.Exec(guardScript)
	require.Contains(t, m.source().Check(t.Context()), guardFinding(true))
	m.Exec("SET ROLE "+app, "ALTER TABLE prices DROP CONSTRAINT prices_pkey", writePrices)
	require.Equal(t, []string{"11"}, m.Strings("SELECT n FROM prices"))
}

func TestUpdatesAreLoggedAgainAsSoonAsAKeyIsBack(t *testing.T) {
	m := newMirror(t, prices)
	m.start()
	m.catchUp()
	m.stop()
	m.Exec("ALTER TABLE prices DROP CONSTRAINT prices_pkey", "ALTER TABLE prices ADD PRIMARY KEY (id)")
	require.Equal(t, []string{m.options.Slot}, m.Strings("SELECT pubname FROM pg_publication_tables"))
}

func TestTableThatLosesItsKeyAsItIsPublishedStaysWritable(t *testing.T) {
	m := newMirror(t, prices)
	r := &publisher{catalog: &catalog{Source: m.source(), control: m.Session().Conn}}
	require.NoError(t, r.createPublications(t.Context()))
	before, err := r.describeSelected(t.Context(), r.control)
	require.NoError(t, err)
	m.Exec("ALTER TABLE prices DROP CONSTRAINT prices_pkey")
	oid := sortedOIDs(before.tables)[0]
	require.ErrorIs(t, r.place(t.Context(), oid, before.tables[oid]), errOutdated)
	m.Exec(writePrices)
}
