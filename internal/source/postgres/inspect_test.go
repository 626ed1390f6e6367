package postgres

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

// problems returns what Check finds wrong, by subject, and whether any of it would stop a run.
func (m *mirror) problems() (found map[string]string, fatal bool) {
	found = map[string]string{}
	for _, f := range m.source().Check(m.t.Context()) {
		if f.Level != check.OK {
			found[f.Subject] += f.Message + "; " + f.Remedy + "\n"
			fatal = fatal || f.Level == check.Failure
		}
	}
	return found, fatal
}

func TestRemediesOfCheckAreEnoughToRun(t *testing.T) {
	m := newMirror(t, items, "CREATE ROLE shop; CREATE ROLE sync LOGIN; ALTER TABLE items OWNER TO shop")
	m.settings.DSN = strings.Replace(m.DSN, "postgres@", "sync@", 1)
	found, fatal := m.problems()
	require.True(t, fatal)
	m.start()
	require.True(t, fault.IsRefusal(m.failure()), m.err)

	for subject, remedy := range map[string]string{
		"replication":        "ALTER ROLE sync REPLICATION",
		"publications":       "GRANT CREATE ON DATABASE " + m.Name + " TO sync",
		"table public.items": "GRANT shop TO sync",
	} {
		require.Contains(t, found[subject], remedy)
		m.Exec(remedy)
	}
	require.Contains(t, found["guard"], "guard.sql")
	m.Exec(guardScript)
	found, _ = m.problems()
	require.Empty(t, found)
	require.Empty(t, m.Strings("SELECT 1 FROM pg_publication"), "the check changes nothing")
	m.start()
	m.catchUp()
	m.requireEqual("items")
}

func TestCheckWarnsOfWhatIsNotSynced(t *testing.T) {
	m := newMirror(t, `CREATE TABLE log (n int); CREATE UNLOGGED TABLE scratch (n int);
		CREATE TABLE sums (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (2 * id) STORED)`)
	found, fatal := m.problems()
	require.False(t, fatal)
	require.Contains(t, found["table public.log"], "REPLICA IDENTITY FULL")
	require.Contains(t, found["table public.scratch"], "unlogged")
	if m.Strings("SHOW server_version_num")[0] < "180000" {
		require.Contains(t, found["table public.sums"], "twice")
	}
}

func TestServerWithoutLogicalDecodingIsRefused(t *testing.T) {
	t.Parallel()
	m := mirrorOf(t, pgtest.NewAlone(t, "wal_level=replica"))
	found, _ := m.problems()
	require.Contains(t, found["wal_level"], "SET wal_level = logical")
	m.start()
	require.ErrorContains(t, m.failure(), "SET wal_level = logical")
	require.True(t, fault.IsRefusal(m.err))
}

func TestCheckWarnsOfBecomingASynchronousStandby(t *testing.T) {
	t.Parallel()
	m := mirrorOf(t, pgtest.NewAlone(t, "synchronous_standby_names=*", "synchronous_commit=local"))
	found, fatal := m.problems()
	require.False(t, fatal)
	require.Contains(t, found["synchronous_standby_names"], "list the standbys by name")
}

func TestBadDSNIsNotQuoted(t *testing.T) {
	for _, dsn := range []string{"postgres://u:hunter2@127.0.0.1:x/db", "postgres://u:hunter2%@127.0.0.1/db", "password='hunter2"} {
		_, err := Identity(dsn)
		require.Error(t, err)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestLookupOfManyKeysTakesSeveralQueries(t *testing.T) {
	m := newMirror(t, "CREATE TABLE pairs (a int, b text, PRIMARY KEY (a, b)); INSERT INTO pairs SELECT n, n FROM generate_series(1, 900) n")
	shapes, err := m.source().Tables(t.Context())
	require.NoError(t, err)
	var keys, found [][]byte
	for n := 1; n <= 900; n += 2 {
		keys = append(keys, fmt.Appendf(nil, `{"a":%d,"b":"%[1]d"}`, n))
	}
	require.NoError(t, m.source().Lookup(t.Context(), shapes[0], keys, func(row []byte) error {
		found = append(found, slices.Clone(row))
		return nil
	}))
	require.ElementsMatch(t, keys, found)
}

func TestLookupFindsRowsByKeysOfEveryType(t *testing.T) {
	m := newMirror(t)
	m.AllTypes()
	m.WriteSamples(1)
	m.Exec("INSERT INTO all_types (id) VALUES (2)")
	shapes, err := m.source().Tables(t.Context())
	require.NoError(t, err)

	key := map[string]json.RawMessage{}
	for i, s := range pgtest.Samples {
		// These have no equality with a bare literal.
		if !slices.Contains([]string{"json", "point", "pair", "box[]"}, s.Type) {
			key[fmt.Sprint("c", i)] = json.RawMessage(s.JSON)
		}
	}
	text, err := json.Marshal(key)
	require.NoError(t, err)
	var rows []string
	require.NoError(t, m.source().Lookup(t.Context(), shapes[0], [][]byte{text}, func(row []byte) error {
		rows = append(rows, string(row))
		return nil
	}))
	require.Equal(t, []string{pgtest.SampleRow(1, true)}, rows)
}

func TestStoppedReaderLagsOnlyIfSomethingIsPending(t *testing.T) {
	m := newMirror(t, items)
	m.start()
	m.catchUp()
	m.catchUp("DELETE FROM items WHERE id = 1")
	m.stop()
	now := func() func() bool {
		reached, err := m.source().Now(t.Context())
		require.NoError(t, err)
		return func() bool {
			m.Exec("SELECT pg_logical_emit_message(true, 'flush', '')")
			ok, err := reached(m.state())
			require.NoError(t, err)
			return ok
		}
	}
	require.True(t, now()())
	m.Exec("DELETE FROM items")
	reached := now()
	require.False(t, reached())
	// Asking holds the slot for a moment, and this reader has no feed to start it again if it finds the slot taken.
	m.start()
	m.catchUp()
	require.True(t, reached())
}
