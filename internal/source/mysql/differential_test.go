package mysql

import (
	"cmp"
	"database/sql"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// fromEnvironment returns a number that a longer run may set.
func fromEnvironment(t *testing.T, name, fallback string) uint64 {
	n, err := strconv.ParseUint(cmp.Or(os.Getenv(name), fallback), 10, 64)
	require.NoError(t, err, name)
	return n
}

// DLC_SEED chooses other statements, and DLC_STATEMENTS how many each server must accept.
func TestGeneratedDDLGivesTheServersOwnDefinitions(t *testing.T) {
	seed, wanted := fromEnvironment(t, "DLC_SEED", "1"), fromEnvironment(t, "DLC_STATEMENTS", "300")
	each(t, func(t *testing.T, m *mirror) {
		// A table that is skipped is followed through the log, and is never loaded, which would mend a mistake.
		m.Skip = true
		var log lockedText
		m.config.Log = slog.New(slog.NewTextHandler(&log, nil))
		m.sync()
		r, conn, err := m.source().reach(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		session := m.server.Session(t)
		s := &speller{Rand: rand.New(rand.NewPCG(seed, 0)), database: m.db} //nolint:gosec // The run must repeat.

		var history []string
		var described uint64
		for accepted := uint64(0); accepted < wanted; {
			statement := s.spell("change")
			if history == nil {
				s.columns, s.indexes = []string{"a", "b"}, nil
				statement = "DROP TABLE IF EXISTS t, copy; " + s.spell("create")
			}
			statement = "SET " + s.spell("session") + "; " + statement
			if _, err := session.Exec("USE " + m.db + "; " + statement); err != nil {
				if strings.Contains(statement, "DROP TABLE") {
					history = nil
				}
				continue
			}
			accepted++
			history = append(history, statement)
			m.sync()
			story := strings.Join(history, "\n")
			if said := log.take(); strings.Contains(said, "will be described by the server") {
				described++
				assert.Contains(t, said, "character set", "the parser gave up on a statement that has one meaning:\n"+story)
			}

			got := m.definition()
			want, err := conn.Pin(r.info, sqlddl.Name{Database: m.db, Table: "t"})
			require.NoError(t, err, statement)
			right := assert.Equal(t, summaries(t, m), summarize(got), story) &&
				assert.True(t, got.Same(want.Table) && got.Charset == want.Charset, "%s\n got %+v\nwant %+v", story, got, want.Table)
			s.columns = names(t, m, "column_name", "columns")
			s.indexes = names(t, m, "DISTINCT index_name", "statistics")
			if !right || len(history) > 12 {
				history = nil
			}
		}
		t.Logf("%d of %d definitions were left to the server", described, wanted)
		require.Less(t, described, wanted/8)
	})
}

func (m *mirror) definition() *sqlddl.Table {
	saved, err := m.State()
	require.NoError(m.t, err)
	state, err := parseState(saved)
	require.NoError(m.t, err)
	require.Len(m.t, state.Schema.Tables, 1)
	return state.Schema.Tables[0].Definition
}

// ofT reads an information_schema table's rows for the table t.
func ofT(t *testing.T, m *mirror, list, table, order string) (values []string) {
	rows, err := m.server.DB.Query("SELECT "+list+" FROM information_schema."+table+" WHERE table_schema = ? AND table_name = 't'"+order, m.db)
	require.NoError(t, err)
	defer rows.Close()
	for rows.Next() {
		var value sql.NullString
		require.NoError(t, rows.Scan(&value))
		values = append(values, value.String)
	}
	require.NoError(t, rows.Err())
	return values
}

func names(t *testing.T, m *mirror, list, table string) []string {
	found := ofT(t, m, list, table, " ORDER BY 1")
	for i, name := range found {
		found[i] = sqlddl.Quote(name)
	}
	return found
}

// summaries describes the columns by the server's catalog, in which our parser has no hand.
func summaries(t *testing.T, m *mirror) []string {
	columns := ofT(t, m, `CONCAT_WS(' ', column_name, data_type, IF(column_type LIKE '% unsigned%', 'unsigned', NULL),
		NULLIF(character_set_name, 'binary'), IF(is_nullable = 'NO', 'required', NULL))`, "columns", " ORDER BY ordinal_position")
	for i := range columns {
		columns[i] = families.Replace(columns[i] + " ")
	}
	return columns
}

var families = strings.NewReplacer(" tinytext", " text", " mediumtext", " text", " longtext", " text",
	" tinyblob", " blob", " mediumblob", " blob", " longblob", " blob", " utf8 ", " utf8mb3 ",
	" point", " geometry", " geomcollection", " geometry", " geometrycollection", " geometry", " multipolygon", " geometry")

func summarize(t *sqlddl.Table) (columns []string) {
	for _, c := range t.Columns {
		text := fmt.Sprint(c.Name, " ", c.Type, " ")
		if c.Unsigned {
			text += "unsigned "
		}
		if c.Charset != "" && c.Charset != "binary" {
			text += c.Charset + " "
		}
		if c.NotNull {
			text += "required "
		}
		columns = append(columns, text)
	}
	return columns
}

func TestTextFollowsADatabasesCharacterSetInEverySpelling(t *testing.T) {
	each(t, func(t *testing.T, m *mirror) {
		m.sync()
		for i, spelling := range []string{
			"CHAR SET gbk", "COMMENT 'c' CHARSET latin1", "ENCRYPTION 'N' CHARSET utf16", "READ ONLY 0 COLLATE gbk_bin", "CHARSET DEFAULT",
		} {
			if _, err := m.server.Session(t).Exec("USE " + m.db + "; ALTER DATABASE " + spelling); err != nil {
				continue
			}
			table := fmt.Sprint("t", i)
			m.exec("CREATE TABLE "+table+" (v TEXT)", "INSERT INTO "+table+" VALUES ('é')")
			m.sync()
			m.requireRows(table, `{"v":"é"}`)
		}
	})
}
