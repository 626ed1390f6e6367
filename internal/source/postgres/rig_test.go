package postgres

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/sourcetest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

// mirror is a database, and a reader that copies it into a feed in memory.
type mirror struct {
	*pgtest.Database
	t        *testing.T
	settings source.Settings
	options  Options
	// listsRows has chunks read as from version 13.
	listsRows bool
	tables    *sourcetest.Feed
	// feed is what the reader is given: tables, or a wrapper of it.
	feed source.Feed

	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func newMirror(t *testing.T, scripts ...string) *mirror {
	t.Helper()
	t.Parallel()
	return mirrorOf(t, pgtest.New(t), scripts...)
}

func mirrorOf(t *testing.T, db *pgtest.Database, scripts ...string) *mirror {
	t.Helper()
	db.Exec(scripts...)
	m := &mirror{Database: db, t: t, tables: &sourcetest.Feed{}, options: Options{Slot: db.Name, Parallelism: 2}}
	m.feed = m.tables
	m.settings = source.Settings{DSN: db.DSN, Snapshot: true, Pipeline: "p", Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	return m
}

func (m *mirror) source() *Source {
	m.t.Helper()
	s, err := New(m.settings, m.options)
	require.NoError(m.t, err)
	s.chunkPages, s.listsRows = 2, m.listsRows
	return s
}

func (m *mirror) state() []byte {
	m.t.Helper()
	saved, err := m.tables.State()
	require.NoError(m.t, err)
	return saved
}

// start runs the reader from its last checkpoint.
func (m *mirror) start() { m.startAt(m.state()) }

func (m *mirror) startAt(saved []byte) { m.startWith(m.source(), saved) }

func (m *mirror) startWith(s *Source, saved []byte) {
	done := make(chan struct{})
	ctx, cancel := context.WithCancel(context.Background())
	m.cancel, m.done = cancel, done
	m.t.Cleanup(func() { cancel(); <-done })
	go func() {
		defer close(done)
		m.err = s.Run(ctx, saved, m.feed)
	}()
}

func (m *mirror) stop() {
	m.cancel()
	<-m.done
	for len(m.Strings("SELECT 1 FROM pg_replication_slots WHERE active AND database = current_database()")) > 0 {
		time.Sleep(10 * time.Millisecond)
	}
}

// failure waits for the reader to give up.
func (m *mirror) failure() error {
	m.t.Helper()
	select {
	case <-m.done:
	case <-time.After(rig.Patience):
		m.t.Fatal("the reader is still running")
	}
	return m.err
}

func (m *mirror) until(what string, done func() bool) {
	m.t.Helper()
	for deadline := time.Now().Add(rig.Patience); !done(); {
		require.True(m.t, time.Now().Before(deadline), "timed out waiting until %s", what)
		select {
		case <-m.done:
			m.t.Fatalf("the reader ended before %s: %v", what, m.err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// catchUp runs scripts, and waits until the reader has followed all that has happened.
func (m *mirror) catchUp(scripts ...string) {
	m.t.Helper()
	// One more commit, so that no earlier checkpoint will do.
	m.Exec(append(scripts, "SELECT txid_current()")...)
	end, err := endOfLog(m.t.Context(), m.Conn)
	require.NoError(m.t, err)
	m.until("it caught up", func() bool {
		at, err := parseState(m.state())
		return err == nil && at.Followed >= end && at.Steps == nil && !at.loading()
	})
}

// rows returns a mirrored table's rows as JSON with sorted keys, in sorted order.
func (m *mirror) rows(table string) []string {
	var rows []string
	for _, row := range m.tables.Rows("public." + table) {
		values := map[string]json.RawMessage{}
		for name, value := range row {
			values[name] = json.RawMessage(value)
		}
		text, err := json.Marshal(values)
		require.NoError(m.t, err, row)
		rows = append(rows, string(text))
	}
	slices.Sort(rows)
	return rows
}

// requireEqual compares tables of integers and text with the server's own JSON of them.
func (m *mirror) requireEqual(tables ...string) {
	m.t.Helper()
	for _, table := range tables {
		var want, got []rig.Row
		for _, row := range m.Strings("SELECT to_json(whole) FROM " + quote(table) + " whole") {
			want = append(want, rig.Rows(m.t, row)...)
		}
		for _, row := range m.rows(table) {
			got = append(got, rig.Rows(m.t, row)...)
		}
		require.Empty(m.t, rig.Diff(want, got), table)
	}
}

func (m *mirror) loads(table string) (n int) {
	for _, load := range m.tables.Loads() {
		if load.Shape.Table.Name == table {
			n++
		}
	}
	return n
}

// logged returns the changes that came from the log, as "operation row".
func (m *mirror) logged() (changes []string) {
	for _, c := range m.tables.Changes() {
		if c.Op != change.Load {
			changes = append(changes, c.Op.String()+" "+string(c.Row))
		}
	}
	return changes
}
