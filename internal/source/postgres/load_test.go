package postgres

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

// wide has 400 rows in about ten of the tests' chunks.
const wide = `CREATE TABLE wide (id int PRIMARY KEY, n int, pad text, body text); ALTER TABLE wide ALTER body SET STORAGE EXTERNAL;
	INSERT INTO wide SELECT i, 0, repeat('x', 300), repeat('b', 3000) FROM generate_series(1, 400) i`

// gate is a feed that holds back the chunks of wide, once some have passed, until it is opened.
type gate struct {
	source.Feed
	passes  atomic.Int64
	waiting atomic.Int64
	opened  chan struct{}
}

// holdLoad starts the reader, and returns once a chunk of wide has been read from the server and is held back.
func (m *mirror) holdLoad(passes int64) *gate {
	g := &gate{Feed: m.tables, opened: make(chan struct{})}
	g.passes.Store(passes)
	m.feed, m.options.Parallelism = g, 1
	m.start()
	m.until("a chunk is held", func() bool { return g.waiting.Load() > 0 })
	return g
}

func (g *gate) open() { close(g.opened) }

func (g *gate) OpenWindow(name change.Table) source.Window {
	if name.Name != "wide" {
		return g.Feed.OpenWindow(name)
	}
	return gatedWindow{g.Feed.OpenWindow(name), g}
}

type gatedWindow struct {
	source.Window
	gate *gate
}

func (w gatedWindow) Emit(ctx context.Context, shape *change.Shape, block typed.Block, rows int) error {
	if w.gate.passes.Add(-1) < 0 {
		w.gate.waiting.Add(1)
		defer w.gate.waiting.Add(-1)
		select {
		case <-w.gate.opened:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return w.Window.Emit(ctx, shape, block, rows)
}

func (m *mirror) loadedRows() (n int) { return len(m.tables.Changes()) - len(m.logged()) }

func (m *mirror) freshLoads(table string) (n int) {
	for _, load := range m.tables.Loads() {
		if load.Shape.Table.Name == table && !load.Resume {
			n++
		}
	}
	return n
}

func TestChunksHoldEachRowOnce(t *testing.T) {
	for _, lists := range []bool{false, true} {
		t.Run(fmt.Sprint("as on version 13: ", lists), func(t *testing.T) {
			m := newMirror(t, `CREATE TABLE plain AS SELECT n, repeat('x', 300) AS v FROM generate_series(1, 500) n;
				CREATE TABLE tiny AS SELECT NULL::int AS n FROM generate_series(1, 1500);
				CREATE TABLE parted (n int, v text) PARTITION BY RANGE (n);
				CREATE TABLE small PARTITION OF parted FOR VALUES FROM (0) TO (60);
				CREATE TABLE vacant PARTITION OF parted FOR VALUES FROM (-1) TO (0);
				CREATE TABLE large (v text, n int);
				ALTER TABLE parted ATTACH PARTITION large DEFAULT;
				INSERT INTO parted TABLE plain`)
			m.options.Parallelism, m.listsRows = 3, lists
			m.start()
			m.catchUp()
			m.requireEqual("plain", "parted", "tiny")
		})
	}
}

func TestLogAndSlotMoveOnWhileATableLoads(t *testing.T) {
	m := newMirror(t, items)
	m.start()
	m.catchUp()
	m.stop()
	m.Exec(wide)
	g := m.holdLoad(2)
	m.Exec("INSERT INTO items VALUES (3, 'c')")
	written := m.Strings("SELECT pg_current_wal_lsn()")[0]
	m.until("the slot passed the row", func() bool { return m.slotReached(written) })
	m.requireEqual("items")
	require.False(t, m.tables.Loaded("public.wide"))
	g.open()
	m.catchUp()
	m.requireEqual("wide")
}

// TestLoadOutlastsWhatHappensBetweenChunks runs each script while the fourth chunk is in flight, or the reader is stopped there.
func TestLoadOutlastsWhatHappensBetweenChunks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		scripts []string
		fresh   int
	}{
		"nothing":        {nil, 1},
		"every row":      {[]string{"UPDATE wide SET n = 1", "DELETE FROM wide WHERE id % 3 = 0", "UPDATE wide SET id = -id WHERE id % 5 = 0"}, 1},
		"rows move back": {[]string{"DELETE FROM wide WHERE id < 100", "VACUUM wide", "UPDATE wide SET n = 1 WHERE id > 350"}, 1},
		"rewrite":        {[]string{"DELETE FROM wide WHERE id < 100", "VACUUM FULL wide"}, 1},
		"truncate":       {[]string{"TRUNCATE wide; INSERT INTO wide VALUES (1, 1)"}, 1},
		"index":          {[]string{"CREATE INDEX ON wide (n)", "ALTER TABLE wide ALTER n SET NOT NULL"}, 1},
		"reindex":        {[]string{"REINDEX TABLE wide"}, 1},
		"conversion":     {[]string{"ALTER TABLE wide ALTER n TYPE text USING id"}, 2},
		"unpublished":    {[]string{"DO $$BEGIN EXECUTE format('ALTER PUBLICATION %I DROP TABLE wide', current_database()); END$$; DELETE FROM wide WHERE id = 1"}, 2},
	} {
		for _, mode := range []string{"running", "stopped"} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				m := newMirror(t, wide)
				g := m.holdLoad(3)
				m.until("the bookmark is saved", func() bool { return strings.Contains(string(m.state()), `"page":6`) })
				if mode == "stopped" {
					m.stop()
				}
				m.Exec(c.scripts...) // DDL returns although the chunk is still held.
				if mode == "stopped" {
					m.start()
				}
				g.open()
				m.catchUp()
				m.requireEqual("wide")
				require.Equal(t, c.fresh, m.freshLoads("wide"))
				if c.scripts == nil {
					require.Equal(t, 400, m.loadedRows(), "no chunk is read twice")
				}
			})
		}
	}
}

func TestTableThatTakesEachRowOnceOutlastsANewPartition(t *testing.T) {
	m := newMirror(t, `CREATE TABLE wide (id int, pad text) PARTITION BY RANGE (id); CREATE TABLE old PARTITION OF wide FOR VALUES FROM (0) TO (1000);
		INSERT INTO wide SELECT i, repeat('x', 300) FROM generate_series(1, 400) i`)
	g := m.holdLoad(3)
	m.Exec("CREATE TABLE new (LIKE wide); ALTER TABLE wide ATTACH PARTITION new FOR VALUES FROM (1000) TO (2000)")
	m.until("the partition is known", func() bool { return strings.Count(string(m.state()), `"attached"`) == 2 })
	m.Exec("INSERT INTO wide VALUES (0, 'a'), (1000, 'b')")
	g.open()
	m.catchUp()
	m.requireEqual("wide")
	require.Equal(t, 1, m.loads("wide"))
}

func TestLoadsUnderWritesAndInterruptionsEndEqual(t *testing.T) {
	m := newMirror(t, wide, "CREATE TABLE log AS SELECT id, pad FROM wide")
	ctx, stopWriting := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	for seed := range uint64(2) {
		session, random := m.Session(), rand.New(rand.NewPCG(seed, 0))
		writes := []string{
			"UPDATE wide SET n = n + 1 WHERE id = #", "UPDATE wide SET body = repeat('#', 3000) WHERE id = #", "UPDATE wide SET id = # + 200 WHERE id = #",
			"DELETE FROM wide WHERE id = #", "INSERT INTO wide VALUES (#, 0, 'new')", "INSERT INTO log VALUES (#); SELECT pg_sleep(0.005)",
		}
		writers.Go(func() {
			for ctx.Err() == nil {
				write := strings.ReplaceAll(writes[random.IntN(len(writes))], "#", fmt.Sprint(random.IntN(400)))
				_ = session.Conn.PgConn().Exec(t.Context(), write+"; SELECT pg_sleep(0.002)").Close() // A key may be taken.
			}
		})
	}
	defer writers.Wait()
	defer stopWriting()

	var budget atomic.Int64
	cut := errors.New("cut")
	m.tables.OnEmit = func(c change.Change) error {
		if c.Op == change.Load && budget.Add(-1) == 0 {
			return cut
		}
		return nil
	}
	for range 3 {
		budget.Store(130)
		m.start()
		require.ErrorIs(t, m.failure(), cut)
	}
	m.start()
	m.until("both are loaded", func() bool { return m.tables.Loaded("public.wide") && m.tables.Loaded("public.log") })
	stopWriting()
	writers.Wait()
	m.catchUp()
	m.requireEqual("wide", "log")
}

// A commit that waits for a synchronous standby is in the log, and no snapshot sees it.
func TestLoadWaitsForACommitThatTheLogHasShown(t *testing.T) {
	t.Parallel()
	m := mirrorOf(t, pgtest.NewAlone(t, "synchronous_standby_names=absent", "synchronous_commit=local"), wide)
	g := m.holdLoad(1)
	session := m.Session()
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		_ = session.Conn.PgConn().Exec(t.Context(), "SET synchronous_commit = on; UPDATE wide SET n = 1, body = 'new' WHERE id = 400").Close()
	})
	m.until("the log has shown the commit", func() bool { return len(m.logged()) == 1 })
	require.Equal(t, []string{"0"}, m.Strings("SELECT n FROM wide WHERE id = 400"))
	g.open()
	m.until("the load asks about the commit", func() bool {
		return m.tables.Loaded("public.wide") || len(m.Strings("SELECT 1 FROM pg_stat_activity WHERE query LIKE 'SELECT txid_snapshot_xmax%'")) > 0
	})
	m.Exec("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
	m.catchUp()
	m.requireEqual("wide")
}

func TestLoadsMakeDoWithTheConnectionsThatTheServerAllows(t *testing.T) {
	m := newMirror(t, wide, "CREATE TABLE log AS SELECT id, pad FROM wide")
	m.Exec(strings.ReplaceAll(`CREATE ROLE @ LOGIN REPLICATION CONNECTION LIMIT 5; GRANT CREATE ON DATABASE @ TO @;
		ALTER TABLE wide OWNER TO @; ALTER TABLE log OWNER TO @`, "@", m.Name))
	m.settings.DSN = strings.Replace(m.DSN, "postgres@", m.Name+"@", 1)
	m.options.Parallelism = 8
	s := m.source()
	refused := 0
	m.startWith(s, nil)
	for deadline := time.Now().Add(rig.Patience); !m.tables.Loaded("public.wide") || !m.tables.Loaded("public.log"); {
		require.True(t, time.Now().Before(deadline), "the tables were not loaded")
		select {
		case <-m.done:
			require.True(t, hasCode(m.err, codeNoRoom) && !fault.IsRefusal(m.err), m.err)
			refused++
			m.stop()
			m.startWith(s, m.state())
		case <-time.After(50 * time.Millisecond):
		}
	}
	require.Positive(t, refused)
	m.requireEqual("wide", "log")
}

func TestRequestedReloadKeepsTheLogUnbroken(t *testing.T) {
	m := newMirror(t, items, "CREATE TABLE log AS TABLE items")
	m.start()
	m.catchUp()
	for _, name := range []string{"items", "log"} {
		m.tables.RequestReload(change.Table{Server: "p", Database: "public", Name: name})
	}
	m.until("both are loaded again", func() bool { return len(m.tables.Loads()) == 4 })
	m.catchUp("INSERT INTO items VALUES (3, 'c'); INSERT INTO log VALUES (3, 'c')")
	m.requireEqual("items", "log")
	for _, load := range m.tables.Loads()[2:] {
		require.Equal(t, load.Shape.Table.Name == "items", load.Unbroken)
	}
}

func TestTableThatCannotBeReadIsParkedUntilItIsMended(t *testing.T) {
	for name, c := range map[string]struct{ harm, cause, remedy string }{
		"select":   {"REVOKE SELECT ON secret FROM @", "permission denied", "GRANT SELECT ON secret TO @"},
		"owner":    {"ALTER TABLE secret OWNER TO postgres", "must be owner", "ALTER TABLE secret OWNER TO @"},
		"policy":   {"ALTER TABLE secret ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY", "row-level security", "ALTER ROLE @ BYPASSRLS"},
		"identity": {"ALTER TABLE secret REPLICA IDENTITY NOTHING", "REPLICA IDENTITY FULL", "ALTER TABLE secret REPLICA IDENTITY FULL"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMirror(t, items, strings.ReplaceAll(items, "items", "secret"))
			named := strings.NewReplacer("@", m.Name).Replace
			m.Exec(named("CREATE ROLE @ LOGIN REPLICATION; GRANT CREATE ON DATABASE @ TO @; ALTER TABLE items OWNER TO @; ALTER TABLE secret OWNER TO @"),
				named(c.harm))
			m.settings.DSN = strings.Replace(m.DSN, "postgres@", m.Name+"@", 1)
			m.tables.Parks = true
			for id := 3; id < 5; id++ {
				if id > 3 {
					m.stop()
				}
				m.start()
				m.catchUp(fmt.Sprintf("INSERT INTO items VALUES (%d); INSERT INTO secret VALUES (%[1]d)", id))
				m.requireEqual("items")
				require.ErrorContains(t, m.tables.Parked("public.secret"), c.cause)
				require.Empty(t, m.rows("secret"))
			}
			m.Exec(named(c.remedy))
			m.until("it is loaded", func() bool { return m.tables.Loaded("public.secret") })
			m.catchUp("DELETE FROM secret WHERE id = 1")
			m.requireEqual("secret")
		})
	}
}

func TestRereadRowsAreOfAPointThatTheLogPasses(t *testing.T) {
	m := newMirror(t, items)
	m.start()
	m.catchUp()
	m.stop()
	m.Exec("UPDATE items SET v = 'x'")
	var rows []string
	passed, err := m.source().Reread(t.Context(), m.tables.Changes()[0].Shape, [][]byte{[]byte(`{"id":2}`), []byte(`{"id":9}`)}, func(row []byte) error {
		rows = append(rows, string(row))
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, []string{`{"id":2,"v":"x"}`}, rows)
	for _, want := range []bool{false, true} {
		got, err := passed(m.state())
		require.NoError(t, err)
		require.Equal(t, want, got)
		if !want {
			m.start()
			m.catchUp()
		}
	}
}
