package postgres

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

const docs = `CREATE TABLE docs (id int PRIMARY KEY, n int, body text); ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;
	INSERT INTO docs VALUES (1, 0, repeat('a', 9000))`

// bodies describes the body of each change from the log: its first letter, "kept" or "null".
func (m *mirror) bodies() (bodies []string) {
	for _, c := range m.tables.Changes() {
		var row struct{ Body json.RawMessage }
		require.NoError(m.t, json.Unmarshal(c.Row, &row))
		switch body := string(row.Body); {
		case c.Op == change.Load || c.Op == change.Delete:
		case body == change.Unchanged:
			bodies = append(bodies, "kept")
		case body == "null":
			bodies = append(bodies, body)
		default:
			require.Len(m.t, body, 9002)
			bodies = append(bodies, body[1:2])
		}
	}
	return bodies
}

func TestUnchangedValueIsLeftToTheOutputOnlyOnceItIsStored(t *testing.T) {
	m := newMirror(t, docs)
	lake := m.slowLake()
	m.start()
	m.catchUp()
	lake.held.Store(true)
	m.catchUp("UPDATE docs SET n = 1", "UPDATE docs SET body = repeat('b', 9000)", "UPDATE docs SET n = 2", "UPDATE docs SET n = 3")
	lake.held.Store(false)
	m.catchUp()
	m.catchUp("UPDATE docs SET n = 4")
	require.Equal(t, []string{"kept", "b", "b", "b", "kept"}, m.bodies())
	m.requireEqual("docs")
	require.Zero(t, lake.drains.Load())
}

func TestReaderWaitsForTheOutputWhenItHasForgottenARowInFlight(t *testing.T) {
	m := newMirror(t, docs)
	lake := m.slowLake()
	m.start()
	m.catchUp()
	m.catchUp(fmt.Sprintf(`UPDATE docs SET body = repeat('b', 9000);
		INSERT INTO docs SELECT i, 0, repeat('c', %d) FROM generate_series(2, 7) i;
		UPDATE docs SET n = 1 WHERE id = 1; UPDATE docs SET n = 2 WHERE id = 1`, toastBudget/4))
	require.Equal(t, int64(1), lake.drains.Load())
	require.Equal(t, `"`+strings.Repeat("b", 9000)+`"`, m.tables.Rows("public.docs")[0]["body"])
}

func TestUnchangedValueMovesWithItsKey(t *testing.T) {
	m := newMirror(t, docs)
	m.start()
	m.catchUp()
	m.catchUp("UPDATE docs SET id = 2; UPDATE docs SET n = 1; UPDATE docs SET id = 3; INSERT INTO docs VALUES (1, 0, repeat('b', 9000))")
	require.Equal(t, []string{"null", "null", "a", "b"}, m.bodies(), "the row has left the key 2 by the time that is read")
	m.requireEqual("docs")

	m.stop()
	m.Exec("UPDATE docs SET id = 4 WHERE id = 3", "ALTER TABLE docs RENAME body TO text")
	m.start()
	m.catchUp()
	m.requireEqual("docs")
}

func TestUnchangedValueIsFilledWhereNoRowIsStored(t *testing.T) {
	for name, prepare := range map[string]func(*mirror){
		"append table":  func(m *mirror) { m.tables.Append = true },
		"no snapshot":   func(m *mirror) { m.settings.Snapshot = false },
		"full identity": func(m *mirror) { m.Exec("ALTER TABLE docs REPLICA IDENTITY FULL") },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMirror(t, docs)
			prepare(m)
			m.start()
			m.catchUp()
			m.catchUp("UPDATE docs SET n = 1")
			require.Equal(t, []string{"a"}, m.bodies())
		})
	}
}

func TestUnchangedValueIsReadBackAfterDDLWhereNoLoadFollows(t *testing.T) {
	for ddl, want := range map[string]string{
		"ALTER TABLE docs RENAME TO papers":    "a",
		"ALTER TABLE docs RENAME body TO text": "a",
		"ALTER TABLE docs RENAME id TO number": "a",
		"ALTER TABLE docs DROP draft":          "a",
		"ALTER TABLE docs DROP body":           "null",
		"ALTER TABLE docs DROP id":             "kept",
		"DROP TABLE docs":                      "kept",
	} {
		for _, appends := range []bool{true, false} {
			t.Run(fmt.Sprint(ddl, ", append ", appends), func(t *testing.T) {
				m := newMirror(t, docs, "ALTER TABLE docs ADD draft text, ALTER draft SET STORAGE EXTERNAL; UPDATE docs SET draft = body || 'z'")
				m.tables.Append, m.settings.Snapshot = appends, appends
				m.start()
				m.catchUp()
				m.stop()
				m.Exec("UPDATE docs SET n = 1", ddl)
				m.start()
				m.until("the update came", func() bool { return len(m.bodies()) > 0 })
				require.Equal(t, []string{want}, m.bodies())
			})
		}
	}
}

func TestAuditTableNeverGetsALaterValue(t *testing.T) {
	for name, later := range map[string][]string{
		"changed later":          {"UPDATE docs SET n = 1", "UPDATE docs SET body = repeat('b', 9000)"},
		"changed in transaction": {"UPDATE docs SET n = 1; UPDATE docs SET body = repeat('b', 9000)"},
		"deleted":                {"UPDATE docs SET n = 1", "DELETE FROM docs"},
		"changed in a savepoint": {"UPDATE docs SET n = 1", "BEGIN; SAVEPOINT s; UPDATE docs SET body = repeat('b', 9000); COMMIT"},
		"changed, then kept":     {"UPDATE docs SET n = 1", "UPDATE docs SET body = repeat('b', 9000)", "UPDATE docs SET n = 2"},
		"key taken by another":   {"UPDATE docs SET n = 1; DELETE FROM docs; INSERT INTO docs VALUES (2, 0, repeat('b', 9000)); UPDATE docs SET id = 1"},
		"changed after DDL":      {"UPDATE docs SET n = 1", "ALTER TABLE docs DROP n", "UPDATE docs SET body = repeat('b', 9000)"},
		"converted":              {"UPDATE docs SET n = 1", "ALTER TABLE docs ALTER body TYPE text USING upper(body)"},
		"changed unpublished": {"UPDATE docs SET n = 1", "ALTER TABLE docs REPLICA IDENTITY NOTHING",
			"UPDATE docs SET body = repeat('b', 9000)", "ALTER TABLE docs REPLICA IDENTITY DEFAULT"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMirror(t, docs)
			m.tables.Append, m.tables.Audit = true, true
			m.start()
			m.catchUp()
			m.catchUp("UPDATE docs SET n = -1")
			m.stop()
			m.Exec(later...)
			m.start()
			require.ErrorContains(t, m.failure(), "REPLICA IDENTITY FULL")
			require.True(t, fault.IsRefusal(m.err))
			require.Equal(t, []string{"a"}, m.bodies())

			m.Exec("ALTER TABLE docs REPLICA IDENTITY FULL")
			m.start()
			m.catchUp()
			require.Equal(t, []string{"a", "kept"}, m.bodies()[:2])
		})
	}
}

func TestAuditTableGetsAValueThatTheSourceStillHas(t *testing.T) {
	const (
		update = "UPDATE docs SET n = n + 1 WHERE id = 1;"
		setB   = "UPDATE docs SET body = repeat('b', 9000) WHERE id = 1;"
	)
	for name, c := range map[string]struct {
		transactions []string
		want         string
	}{
		"after another write":     {[]string{"INSERT INTO notes VALUES (NULL);" + update}, "a"},
		"locked by a foreign key": {[]string{update, "INSERT INTO notes VALUES (1)"}, "a"},
		"in a savepoint":          {[]string{"BEGIN; SAVEPOINT s;" + update + "COMMIT", "BEGIN; SAVEPOINT s;" + update + "COMMIT"}, "a a"},
		"twice in a transaction":  {[]string{update + update}, "a a"},
		"updated again":           {[]string{update, update, update}, "a a a"},
		"after a new value":       {[]string{setB + update, update}, "b b b"},
		"change rolled back":      {[]string{update, "BEGIN;" + setB + "ROLLBACK"}, "a"},
		"another row changed":     {[]string{update, "INSERT INTO docs VALUES (2, 0, repeat('c', 9000))", update}, "a c a"},
		"column added":            {[]string{update, "ALTER TABLE docs ADD more int", update}, "a a"},
		"full identity set":       {[]string{update, "ALTER TABLE docs REPLICA IDENTITY FULL", update}, "a a"},
		"key changed":             {[]string{"INSERT INTO notes VALUES (NULL); UPDATE docs SET id = 2", "UPDATE docs SET n = 1"}, "a a"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMirror(t, docs, "CREATE TABLE notes (doc int REFERENCES docs)")
			m.tables.Append, m.tables.Audit = true, true
			var err error
			m.settings.Tables, err = source.Select([]string{`public\.docs`}, nil)
			require.NoError(t, err)
			m.start()
			m.catchUp()
			m.stop()
			m.Exec(c.transactions...)
			m.start()
			m.catchUp()
			require.Equal(t, c.want, strings.Join(m.bodies(), " "))
		})
	}
}

func TestAuditTableFollowsRowsThatKeepChanging(t *testing.T) {
	m := newMirror(t, docs, "INSERT INTO docs VALUES (2, 0, repeat('b', 9000))")
	m.tables.Append, m.tables.Audit = true, true
	m.start()
	m.catchUp()
	for range 200 {
		m.Exec("UPDATE docs SET n = n + 1 WHERE id = 1", "BEGIN; SAVEPOINT s; UPDATE docs SET n = n + 1 WHERE id = 2; COMMIT")
	}
	m.catchUp()
	require.Equal(t, strings.Repeat("ab", 200), strings.Join(m.bodies(), ""))
	require.Contains(t, m.logged()[398], `{"id":1,"n":200,`)
}

func TestUnchangedValueIsFoundByAKeyOfAnExtensionsType(t *testing.T) {
	m := newMirror(t, "CREATE EXTENSION ltree", strings.NewReplacer("id int", "id ltree", "(1, 0", "('a.b', 0").Replace(docs))
	m.start()
	m.catchUp()
	m.catchUp("UPDATE docs SET id = 'a.c'")
	require.Equal(t, []string{"a"}, m.bodies())
}

func TestKeyStoredOutOfLine(t *testing.T) {
	m := newMirror(t, `CREATE TABLE docs (id text PRIMARY KEY, n int); ALTER TABLE docs ALTER id SET STORAGE EXTERNAL;
		INSERT INTO docs VALUES (repeat('k', 2500), 0)`)
	m.start()
	m.catchUp()
	m.catchUp("UPDATE docs SET n = 1")
	m.requireEqual("docs")
}
