package mysql

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/sourcetest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/leaktest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

func TestMain(m *testing.M) {
	time.Local, _ = time.LoadLocation("America/New_York")
	leaktest.Main(m, mysqltest.StopShared)
}

// mirror reads one database of its own into memory.
type mirror struct {
	sourcetest.Feed
	t      *testing.T
	server *mysqltest.Server
	db     string
	config Config

	cancel context.CancelFunc
	ended  chan error
}

func newMirror(t *testing.T, s *mysqltest.Server, setup ...string) *mirror {
	m := &mirror{t: t, server: s, db: s.Database(t)}
	tables, err := source.Select([]string{m.db + `\..*`}, []string{`.*\.unread.*`})
	require.NoError(t, err)
	m.config = Config{Parallelism: 3, ChunkRows: 1000, Settings: source.Settings{
		DSN: s.DSN(), Tables: tables, Snapshot: true, Pipeline: "test", Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}}
	m.exec(setup...)
	t.Cleanup(func() {
		if m.ended != nil {
			m.cancel()
			<-m.ended
		}
	})
	return m
}

// each runs test with a mirror of each flavor.
func each(t *testing.T, test func(t *testing.T, m *mirror)) {
	mysqltest.Each(t, func(t *testing.T, s *mysqltest.Server) { test(t, newMirror(t, s)) })
}

// exec runs statements in one session, within the mirror's database.
func (m *mirror) exec(statements ...string) {
	m.t.Helper()
	m.server.Exec(m.t, append([]string{"USE " + m.db}, statements...)...)
}

func (m *mirror) source() *Source {
	s, err := New(m.config)
	require.NoError(m.t, err)
	return s
}

// start runs a reader from the last checkpoint.
func (m *mirror) start() {
	state, err := m.State()
	require.NoError(m.t, err)
	m.startAt(state, m)
}

// startAt runs a reader from a state, which is nil for a first start.
func (m *mirror) startAt(state []byte, feed source.Feed) {
	ctx, cancel := context.WithCancel(context.Background())
	s, ended := m.source(), make(chan error, 1)
	m.cancel, m.ended = cancel, ended
	go func() { ended <- s.Run(ctx, state, feed) }()
}

// failure waits for the reader to end.
func (m *mirror) failure() error {
	m.t.Helper()
	select {
	case err := <-m.ended:
		m.cancel()
		m.ended = nil
		return err
	case <-time.After(rig.Patience):
		require.FailNow(m.t, "the reader goes on")
		return nil
	}
}

// requireStop requires that the reader stops for good, with an error that holds each text.
func (m *mirror) requireStop(texts ...string) {
	m.t.Helper()
	err := m.failure()
	require.True(m.t, fault.IsRefusal(err), "%v", err)
	for _, text := range texts {
		require.ErrorContains(m.t, err, text)
	}
}

// sync starts a reader unless one is running, and waits until it has read all that the server has logged.
func (m *mirror) sync() {
	m.t.Helper()
	if m.ended == nil {
		m.start()
	}
	reached, err := m.source().Now(m.t.Context())
	require.NoError(m.t, err)
	for deadline := time.Now().Add(rig.Patience); ; time.Sleep(5 * time.Millisecond) {
		state, err := m.State()
		require.NoError(m.t, err)
		done, err := reached(state)
		require.NoError(m.t, err)
		if done {
			return
		}
		if len(m.ended) > 0 {
			require.FailNow(m.t, "the reader ended", "%v", m.failure())
		}
		require.True(m.t, time.Now().Before(deadline), "the reader is stuck at %s", state)
	}
}

// pass reads all that the server has logged, and stops.
func (m *mirror) pass() {
	m.t.Helper()
	m.sync()
	m.cancel()
	err := m.failure()
	require.False(m.t, fault.IsRefusal(err), "%v", err)
}

func (m *mirror) shape(table string) *change.Shape {
	m.t.Helper()
	shapes, err := m.source().Tables(m.t.Context())
	require.NoError(m.t, err)
	i := slices.IndexFunc(shapes, func(s *change.Shape) bool { return s.Table.Name == table })
	require.GreaterOrEqual(m.t, i, 0, "%s is not selected", table)
	return shapes[i]
}

// spell is a row's JSON with its members sorted and its nulls left out, as a column added later reads.
func spell(row sourcetest.Row) string {
	var members []string
	for name, value := range row {
		if value != "null" {
			members = append(members, fmt.Sprintf("%q:%s", name, value))
		}
	}
	slices.Sort(members)
	return "{" + strings.Join(members, ",") + "}"
}

// requireRows requires that the mirror's table holds the rows, which are JSON, in any order.
func (m *mirror) requireRows(table string, rows ...string) {
	m.t.Helper()
	var want, got []string
	for _, text := range rows {
		var values map[string]json.RawMessage
		require.NoError(m.t, json.Unmarshal([]byte(text), &values), text)
		row := sourcetest.Row{}
		for name, value := range values {
			row[name] = string(value)
		}
		want = append(want, spell(row))
	}
	for _, row := range m.Rows(m.db + "." + table) {
		got = append(got, spell(row))
	}
	slices.Sort(want)
	slices.Sort(got)
	require.Equal(m.t, len(want), len(got), "rows of %s", table)
	for i := range want {
		same := 0
		for same < min(len(want[i]), len(got[i])) && want[i][same] == got[i][same] {
			same++
		}
		from := max(0, same-100)
		require.True(m.t, want[i] == got[i], "a row of %s differs:\nwant %.300s\n got %.300s", table, want[i][from:], got[i][from:])
	}
}

// scan returns the rows that the server's table holds.
func (m *mirror) scan(table string) (rows []string) {
	m.t.Helper()
	require.NoError(m.t, m.source().Scan(m.t.Context(), m.shape(table), func(row []byte) error {
		rows = append(rows, string(row))
		return nil
	}))
	return rows
}

// requireEqual requires that the mirror's table equals the server's.
func (m *mirror) requireEqual(table string) {
	m.t.Helper()
	m.requireRows(table, m.scan(table)...)
}

// count returns how many changes of one kind have been emitted.
func (m *mirror) count(op change.Op) int {
	return len(slices.DeleteFunc(m.Changes(), func(c change.Change) bool { return c.Op != op }))
}

// series is a derived table whose column n counts from 0 to below 10^digits.
func series(digits int) string {
	const ten = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	sum, from := "0", make([]string, digits)
	for i := range digits {
		sum, from[i] = fmt.Sprintf("(%s) * 10 + d%d.d", sum, i), fmt.Sprintf("%s d%d", ten, i)
	}
	return fmt.Sprintf("(SELECT %s n FROM %s) series", sum, strings.Join(from, ", "))
}

func (m *mirror) selectTables(patterns ...string) {
	var err error
	m.config.Tables, err = source.Select(patterns, nil)
	require.NoError(m.t, err)
}

// lockedText is a log that a test reads while it is written.
type lockedText struct {
	mu   sync.Mutex
	text []byte
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, p...)
	return len(p), nil
}

// take empties the log, and returns what it held.
func (l *lockedText) take() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	text := string(l.text)
	l.text = nil
	return text
}
