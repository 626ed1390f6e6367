package postgres_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// docs has values that are stored out of line, and that differ from row to row.
const docs = `CREATE TABLE docs (id int PRIMARY KEY, n int, a text, b text);
	ALTER TABLE docs ALTER a SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL;
	INSERT INTO docs SELECT i, 0, repeat('a' || i, 2000), repeat('b' || i, 2000) FROM generate_series(1, 20) i`

func TestUnchangedValuesAreKept(t *testing.T) {
	t.Parallel()
	for _, encoding := range []string{"position", "equality"} {
		t.Run(encoding, func(t *testing.T) {
			m := newMirror(t, docs)
			m.output = "delete_encoding: " + encoding
			m.start()
			m.mirrored("docs")
			m.Exec("UPDATE docs SET n = 1", "UPDATE docs SET a = repeat('c', 4000) WHERE id = 1; UPDATE docs SET n = 2 WHERE id = 1",
				"UPDATE docs SET id = 100 WHERE id = 2", "UPDATE docs SET b = NULL WHERE id = 3")
			m.mirrored("docs")

			// A new process has only the table to take the values from.
			m.pipeline.Kill()
			m.Exec("UPDATE docs SET n = n + 1")
			m.start()
			m.mirrored("docs")
			m.verified()
		})
	}
}

func TestUnchangedValuesSurviveShufflingAndKills(t *testing.T) {
	m := newMirror(t, docs)
	m.top = `pipeline: {threads: 4, processors: [{sleep: {duration: '${! random_int(max: 3) }ms'}}, {mapping: root = this}]}`
	m.start()
	m.mirrored("docs")
	random := rand.New(rand.NewPCG(3, 4))
	for round := range 4 {
		for i := range 150 {
			id, fresh := 1+random.IntN(20), fmt.Sprintf("repeat('%d.%d', 1500)", round, i)
			m.Exec([]string{
				fmt.Sprintf("UPDATE docs SET n = n + 1 WHERE id = %d", id),
				fmt.Sprintf("UPDATE docs SET a = %s WHERE id = %d", fresh, id),
				fmt.Sprintf("UPDATE docs SET b = %s WHERE id = %d", fresh, id),
				fmt.Sprintf("INSERT INTO docs VALUES (%d, 0, %s, %[2]s) ON CONFLICT DO NOTHING", id, fresh),
				fmt.Sprintf("DELETE FROM docs WHERE id = %d; UPDATE docs SET id = %[1]d WHERE id = %d AND n %% 3 = 0", id, 1+random.IntN(20)),
			}[random.IntN(5)], "SELECT pg_sleep(0.005)")
		}
		// The kill follows a commit closely, so the next process reads again some changes that are stored.
		m.mirrored("docs")
		m.pipeline.Kill()
		m.start()
	}
	m.Exec("UPDATE docs SET n = -1")
	m.mirrored("docs")
}

func TestAuditTableGetsUnchangedValuesOfATransactionsLaterWrites(t *testing.T) {
	m := newMirror(t, `CREATE TABLE doc (id int PRIMARY KEY, body text, v int); ALTER TABLE doc ALTER body SET STORAGE EXTERNAL;
		INSERT INTO doc VALUES (1, repeat('x', 9000), 1); CREATE TABLE log (doc int REFERENCES doc)`)
	m.input, m.output, m.mode = `tables: ['public\.doc']`, "format_options: {audit: true}", "append"
	m.start()
	m.pipeline.WaitFor(rig.LoadEnded)
	m.Exec("INSERT INTO log VALUES (1); UPDATE doc SET v = 2", "UPDATE doc SET v = 3; INSERT INTO log VALUES (1)")
	m.pipeline.Until("the updates are stored", func() bool {
		rows, _ := rig.TryScan(t, m.pipeline.Config, "public.doc")
		return len(rows) == 3
	})
	for _, row := range rig.Scan(t, m.pipeline.Config, "public.doc") {
		require.Equal(t, strings.Repeat("x", 9000), row["body"])
	}
}
