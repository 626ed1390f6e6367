package postgres_test

import (
	"cmp"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// statements reuse a few names, so that the log, which has no DDL, is as ambiguous as it can be. @ is a
// table, # and $ are columns, and ? is a number. Many fail, as when a name is taken.
var statements = strings.Split(strings.TrimSpace(`
ALTER TABLE @ ADD # int
ALTER TABLE @ ADD # int
ALTER TABLE @ ADD # int DEFAULT ?
ALTER TABLE @ DROP #
ALTER TABLE @ DROP #, ADD # int
ALTER TABLE @ RENAME # TO $
ALTER TABLE @ RENAME # TO spare; ALTER TABLE @ RENAME $ TO #; ALTER TABLE @ RENAME spare TO $
ALTER TABLE @ ALTER # TYPE bigint
ALTER TABLE @ ALTER # TYPE bigint USING ?
ALTER TABLE t RENAME TO spare; ALTER TABLE u RENAME TO t; ALTER TABLE spare RENAME TO u
CREATE TABLE spare (LIKE t INCLUDING ALL); INSERT INTO spare SELECT * FROM t WHERE id % 3 > 0; DROP TABLE t; ALTER TABLE spare RENAME TO t
TRUNCATE @
TRUNCATE low
VACUUM FULL @
ALTER TABLE p DETACH PARTITION low; DELETE FROM low WHERE id % 2 = 0; ALTER TABLE p ATTACH PARTITION low FOR VALUES FROM (MINVALUE) TO (10)`), "\n")

var writes = []string{
	"INSERT INTO @ (id, body, #) SELECT n, repeat('?', 3000), ? FROM generate_series(?, 20, 4) n ON CONFLICT DO NOTHING",
	"INSERT INTO @ (id, body) SELECT n, 'short' FROM generate_series(?, 20, 3) n ON CONFLICT DO NOTHING",
	"UPDATE @ SET # = id + ? WHERE id % 3 = ? % 3",
	"UPDATE @ SET $ = id * ? WHERE id % 2 = ? % 2",
	"UPDATE @ SET id = ? WHERE id = 20 - ?",
	"DELETE FROM @ WHERE id = ?",
	"UPDATE @ SET body = 'moved ?' WHERE id % 100 = 50 + ?",
}

// TestRandomDDL has a long form: DLC_ROUNDS=50, with any DLC_SEED.
func TestRandomDDL(t *testing.T) {
	rounds, err := strconv.Atoi(cmp.Or(os.Getenv("DLC_ROUNDS"), "4"))
	require.NoError(t, err)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("DLC_SEED"), "1"), 10, 64)
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(seed, 0))
	m := newMirror(t, `CREATE TABLE t (id int PRIMARY KEY, body text, a int, b int); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
		CREATE TABLE u (LIKE t INCLUDING ALL); CREATE TABLE p (LIKE t INCLUDING ALL) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF p FOR VALUES FROM (MINVALUE) TO (10); CREATE TABLE high PARTITION OF p DEFAULT`)
	// Further rows, read at a limited rate, make each load last while DDL and kills come.
	m.Exec(`INSERT INTO t SELECT n, 'filler', n FROM generate_series(100, 1500) n; INSERT INTO u TABLE t; INSERT INTO p TABLE t; ANALYZE`)
	m.input, m.output = "snapshot_rows_per_second: 1500", "schema_changes: {drop_column: apply}"
	tables, columns := []string{"t", "u", "p"}, []string{"a", "b", "c"}
	try := func(from []string) {
		order := random.Perm(len(columns))
		statement := strings.NewReplacer("@", tables[random.IntN(len(tables))], "#", columns[order[0]], "$", columns[order[1]],
			"?", strconv.Itoa(random.IntN(20))).Replace(from[random.IntN(len(from))])
		if m.Conn.PgConn().Exec(t.Context(), statement).Close() == nil {
			t.Log(statement)
		}
	}

	m.start()
	for round := range rounds {
		// In odd rounds the pipeline meets all the DDL at once, and in even ones it is killed at its end.
		if t.Log("round", round); round%2 == 1 {
			m.pipeline.Kill()
		}
		for range 10 {
			try(statements)
			for range random.IntN(6) {
				try(writes)
			}
			if round%2 == 0 {
				time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond) // Paces the workload, so that the reader is sometimes level with it.
			}
		}
		m.pipeline.Kill()
		m.start()
		for _, table := range tables {
			m.mirrored(table)
		}
	}
	m.verified()
}
