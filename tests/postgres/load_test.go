package postgres_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

func (m *mirror) stored(table string) int {
	rows, _ := rig.TryScan(m.t, m.pipeline.Config, "public."+table)
	return len(rows)
}

func TestThrottledLoadLetsOtherTablesPassAndGoesOnAfterAKill(t *testing.T) {
	const rows = 20_000
	m := newMirror(t, items, `CREATE TABLE big (id int PRIMARY KEY, n int, pad text);
		INSERT INTO big SELECT i, 0, repeat('x', 100) FROM generate_series(1, 20000) i; ANALYZE big`)
	m.input = "snapshot_rows_per_second: 100"
	m.start()
	m.pipeline.Until("the load is under way", func() bool { return m.stored("big") > 300 })
	m.Exec("UPDATE items SET v = 'x'", "UPDATE big SET n = 1 WHERE id % 500 = 0", "DELETE FROM big WHERE id % 700 = 0")
	written := m.Strings("SELECT pg_current_wal_lsn()")[0]
	m.mirrored("items")
	m.pipeline.Until("the slot passed the changes", func() bool { return m.reached("confirmed_flush_lsn", written) })
	require.Less(t, m.stored("big"), rows/2)
	m.pipeline.Kill()

	m.Exec("DELETE FROM big WHERE id < 50", "VACUUM big", "UPDATE big SET n = 2 WHERE id > 19950")
	m.input = ""
	m.start()
	m.mirrored("big")
	m.verified()
}

func TestConstantDefaultNeedsNoLoad(t *testing.T) {
	m := newMirror(t, items)
	m.start()
	m.mirrored("items")
	m.pipeline.WaitFor(rig.LoadEnded)
	for _, script := range []string{
		"ALTER TABLE items ADD s text DEFAULT ''",
		"ALTER TABLE items ADD n int DEFAULT 7; INSERT INTO items VALUES (3, 'c', 'c', NULL); UPDATE items SET n = 8 WHERE id = 1",
	} {
		m.Exec(script)
		m.mirrored("items")
	}
	m.verified()
	require.Equal(t, 1, strings.Count(m.pipeline.Log(), string(rig.LoadEnded)))
}
