package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/sourcetest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

const items = "CREATE TABLE items (id int PRIMARY KEY, v text); INSERT INTO items VALUES (1, 'a'), (2, 'b')"

func TestLoadAndLogSpellEveryTypeAlike(t *testing.T) {
	m := newMirror(t)
	m.AllTypes()
	m.WriteSamples(1)
	m.Exec("INSERT INTO all_types (id) VALUES (2)")
	m.start()
	m.catchUp()
	m.WriteSamples(2)
	m.catchUp("INSERT INTO all_types (id) VALUES (3)")

	var got []string
	for _, c := range m.tables.Changes() {
		got = append(got, c.Op.String()+" "+string(c.Row))
	}
	require.Equal(t, []string{
		"read " + pgtest.SampleRow(1, true), "read " + pgtest.SampleRow(2, false),
		"update " + pgtest.SampleRow(2, true), "insert " + pgtest.SampleRow(3, false),
	}, got)
	for i, field := range m.tables.Changes()[0].Shape.Fields[1:] {
		require.Equal(t, pgtest.Samples[i].Lake, field.Type.String(), pgtest.Samples[i].Type)
	}
}

func TestChangesOfKeysAndAwkwardNames(t *testing.T) {
	const name = `订单 "x"; --`
	m := newMirror(t, "CREATE TABLE "+quote(name)+` ("a b" text, "N" int, v text, PRIMARY KEY ("N", "a b"))`)
	m.start()
	m.catchUp()
	m.catchUp(strings.ReplaceAll(`INSERT INTO @ VALUES ('', 1, 'a'), ('x', 1, 'b'), ('y', 2, 'c');
		UPDATE @ SET "N" = 3 WHERE v = 'a'; DELETE FROM @ WHERE v = 'b'; UPDATE @ SET v = NULL WHERE v = 'c'`, "@", quote(name)),
		"BEGIN; DELETE FROM "+quote(name)+"; ROLLBACK")
	m.requireEqual(name)
	require.Len(t, m.rows(name), 2)
	require.Equal(t, []string{"N", "a b"}, m.tables.Changes()[0].Shape.Key)
}

func TestTruncateKeepsLaterRows(t *testing.T) {
	m := newMirror(t, items)
	m.start()
	m.catchUp()
	m.catchUp("INSERT INTO items VALUES (3, 'c'); TRUNCATE items; INSERT INTO items VALUES (4, 'd')")
	require.Equal(t, []string{`{"id":4,"v":"d"}`}, m.rows("items"))
	require.Equal(t, 1, m.loads("items"))
}

func TestRowsWrittenDuringAnInterruptedLoadComeOnce(t *testing.T) {
	m := newMirror(t, "CREATE TABLE log (n int)", "INSERT INTO log SELECT generate_series(1, 2000)")
	ctx, stopWriting := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	session := m.Session()
	writer.Go(func() {
		for ctx.Err() == nil {
			_, _ = session.Conn.Exec(t.Context(), "INSERT INTO log SELECT 0 FROM pg_sleep(0.002)")
		}
	})
	defer writer.Wait()
	defer stopWriting()

	var emitted atomic.Int64
	cut := errors.New("cut")
	m.tables.OnEmit = func(change.Change) error {
		if emitted.Add(1) == 1000 {
			return cut
		}
		return nil
	}
	m.start()
	require.ErrorIs(t, m.failure(), cut)
	m.start()
	m.until("the log is read", func() bool { return len(m.logged()) > 0 })
	stopWriting()
	writer.Wait()
	m.catchUp()
	m.requireEqual("log")
	require.Equal(t, 2, m.loads("log"))
}

func TestLoadOutlastsTheServersTimeouts(t *testing.T) {
	m := newMirror(t, items, "CREATE TABLE more AS TABLE items")
	m.Exec(m.Strings(`SELECT format('ALTER DATABASE %I SET %I = 1000', current_database(), name) FROM pg_settings
		WHERE name ~ '^(statement|transaction|idle_.*)_timeout$' AND context = 'user'`)...)
	m.options.Parallelism = 1
	var slow sync.Once
	m.tables.OnEmit = func(change.Change) error {
		slow.Do(func() { time.Sleep(1500 * time.Millisecond) })
		return nil
	}
	m.start()
	m.catchUp()
	m.requireEqual("items", "more")
}

func TestQuietSourceIsNotLoadedAgain(t *testing.T) {
	m := newMirror(t, items)
	m.start()
	m.catchUp()
	m.stop()
	m.Exec("DELETE FROM items WHERE id = 1")
	m.start()
	m.catchUp()
	require.Equal(t, []string{`delete {"id":1}`}, m.logged())
	require.Equal(t, 1, m.loads("items"))
}

func TestWithoutSnapshotOnlyChangesAndNewTablesCome(t *testing.T) {
	m := newMirror(t, items)
	m.settings.Snapshot = false
	m.start()
	m.catchUp()
	m.catchUp("INSERT INTO items VALUES (3, 'c')", "CREATE TABLE later AS SELECT 1 AS n")
	require.Equal(t, []string{`{"id":3,"v":"c"}`}, m.rows("items"))
	m.requireEqual("later")
}

// slowLake is a feed whose checkpoints stop becoming durable while it is held.
type slowLake struct {
	*sourcetest.Feed
	held   atomic.Bool
	drains atomic.Int64
}

func (f *slowLake) Checkpoint(c source.Checkpoint) {
	if f.held.Load() {
		c.Durable = nil
	}
	f.Feed.Checkpoint(c)
}

func (f *slowLake) Drain(context.Context, change.Table) error {
	f.drains.Add(1)
	return nil
}

func (m *mirror) slowLake() *slowLake {
	lake := &slowLake{Feed: m.tables}
	m.feed = lake
	return lake
}

func (m *mirror) slotReached(lsn string) bool {
	return m.Strings(fmt.Sprintf("SELECT confirmed_flush_lsn >= '%s' FROM pg_replication_slots WHERE slot_name = '%s'", lsn, m.Name))[0] == "t"
}

func TestSlotAdvancesWhileIdleButNeverPastWhatIsDurable(t *testing.T) {
	m := newMirror(t, items, "CREATE TABLE other (n int)")
	var err error
	m.settings.Tables, err = source.Select(nil, []string{`public\.other`})
	require.NoError(t, err)
	lake := m.slowLake()
	m.start()
	m.catchUp()

	m.Exec("INSERT INTO other SELECT generate_series(1, 10000)")
	idle := m.Strings("SELECT pg_current_wal_lsn()")[0]
	m.until("the slot passed the other table's rows", func() bool { return m.slotReached(idle) })
	require.Empty(t, m.logged())

	lake.held.Store(true)
	m.catchUp("INSERT INTO items VALUES (3, 'c')")
	written := m.Strings("SELECT pg_current_wal_lsn()")[0]
	m.until("the server heard that the row was received", func() bool {
		return m.Strings("SELECT coalesce(write_lsn >= '" + written + "', false) FROM pg_stat_replication r " +
			"JOIN pg_replication_slots s ON s.active_pid = r.pid WHERE slot_name = '" + m.Name + "'")[0] == "t"
	})
	require.False(t, m.slotReached(written))
}

func TestReplayFromAnOldStateRepeatsTheSameChanges(t *testing.T) {
	m := newMirror(t, items)
	lake := m.slowLake()
	m.start()
	m.catchUp()
	lake.held.Store(true)
	m.stop()
	old := m.state()
	m.Exec("UPDATE items SET v = 'x'", "INSERT INTO items VALUES (3, 'c')")
	for range 2 {
		m.startAt(old)
		m.catchUp()
		m.stop()
	}
	require.Len(t, m.logged(), 6)
	require.Equal(t, m.logged()[:3], m.logged()[3:])
}

func TestMissingOrMovedSlotStopsTheReaderUntilItIsRenamed(t *testing.T) {
	for want, script := range map[string]string{
		"does not exist":           "SELECT pg_drop_replication_slot(current_database())",
		"another client has moved": "SELECT pg_replication_slot_advance(current_database(), pg_current_wal_lsn())",
	} {
		t.Run(want, func(t *testing.T) {
			m := newMirror(t, items)
			m.start()
			m.catchUp()
			m.stop()
			m.Exec("DELETE FROM items WHERE id = 1", script)
			m.start()
			require.ErrorContains(t, m.failure(), want)
			require.ErrorContains(t, m.err, "set `slot` to a new name")
			require.True(t, fault.IsRefusal(m.err))

			m.options.Slot += "_new"
			m.start()
			m.catchUp()
			m.requireEqual("items")
		})
	}
}

func TestDroppedPublicationStopsTheReaderUntilTheSlotIsRenamed(t *testing.T) {
	m := newMirror(t, items)
	m.start()
	m.catchUp()
	m.Exec("DROP PUBLICATION " + m.options.Slot)
	require.ErrorContains(t, m.failure(), "set `slot` to a new name")
	require.True(t, fault.IsRefusal(m.err))

	m.Exec("DELETE FROM items WHERE id = 1")
	m.options.Slot += "_new"
	m.start()
	m.catchUp()
	m.requireEqual("items")
}

func TestDatabaseWithLegacyStringsIsLoaded(t *testing.T) {
	m := newMirror(t, items)
	m.Exec("ALTER DATABASE " + m.Name + " SET standard_conforming_strings = off")
	m.start()
	m.catchUp()
	m.requireEqual("items")
}

func TestSlotOfAnotherProgramIsLeftAlone(t *testing.T) {
	m := newMirror(t, items, "SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')")
	m.start()
	require.ErrorContains(t, m.failure(), "made by another program")
	require.True(t, fault.IsRefusal(m.err))
	require.Len(t, m.Strings("SELECT 1 FROM pg_replication_slots WHERE database = current_database()"), 1)
}

func TestSlotWithNoSavedPositionIsMadeAnew(t *testing.T) {
	m := newMirror(t, items)
	m.start()
	m.catchUp()
	m.stop()
	fresh := mirrorOf(t, m.Database, "DELETE FROM items WHERE id = 1")
	fresh.start()
	fresh.catchUp()
	fresh.requireEqual("items")
	require.Empty(t, fresh.logged())
}

func TestNewerRunTakesTheSlot(t *testing.T) {
	older := newMirror(t, items)
	older.start()
	older.catchUp()
	newer := mirrorOf(t, older.Database)
	lake := older.slowLake()
	older.stop()
	lake.held.Store(true)
	older.start()
	older.catchUp()
	newer.startAt(older.state())
	require.ErrorContains(t, older.failure(), "read log")
	newer.catchUp("INSERT INTO items VALUES (3, 'c')")
	require.Equal(t, []string{`insert {"id":3,"v":"c"}`}, newer.logged())
}

func TestTableWithoutIdentityStaysWritable(t *testing.T) {
	m := newMirror(t, "CREATE TABLE log (n int); INSERT INTO log VALUES (1), (1)")
	m.start()
	m.catchUp()
	m.catchUp("INSERT INTO log VALUES (1), (2); UPDATE log SET n = 3 WHERE n = 2; DELETE FROM log WHERE n = 3")
	require.Equal(t, []string{`{"n":1}`, `{"n":1}`, `{"n":1}`, `{"n":2}`}, m.rows("log"))
}

func TestKeyOutsideTheIdentityIsRefused(t *testing.T) {
	m := newMirror(t, items, "ALTER TABLE items REPLICA IDENTITY NOTHING")
	m.start()
	require.ErrorContains(t, m.failure(), `ALTER TABLE "public"."items" REPLICA IDENTITY FULL`)
	require.True(t, fault.IsRefusal(m.err))
	require.Empty(t, m.Strings("SELECT 1 FROM pg_replication_slots WHERE database = current_database()"), "no slot is left to hold the log")
}

func TestLoggedChangesHaveThePositionOfTheirCommit(t *testing.T) {
	m := newMirror(t, items)
	m.start()
	m.catchUp()
	before := m.Strings("SELECT pg_current_wal_insert_lsn()")[0]
	m.catchUp("UPDATE items SET v = 'x'")
	changes := m.tables.Changes()
	require.Empty(t, changes[0].Position)
	require.Equal(t, changes[2].Position, changes[3].Position)
	require.Equal(t, []string{"t"}, m.Strings(fmt.Sprintf("SELECT '%s'::pg_lsn BETWEEN '%s' AND pg_current_wal_lsn()", changes[2].Position, before)))
}
