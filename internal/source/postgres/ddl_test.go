package postgres

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// TestDDL runs each script against a reader that is following, and against one that is stopped and so
// meets rows of definitions that the catalog no longer has.
func TestDDL(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		scripts []string
		reloads bool
	}{
		"new column":         {scripts: []string{"ALTER TABLE items ADD n int", "UPDATE items SET n = id"}},
		"default":            {scripts: []string{"ALTER TABLE items ADD n int DEFAULT 7"}, reloads: true},
		"volatile default":   {scripts: []string{"ALTER TABLE items ADD n serial", "INSERT INTO items VALUES (3)"}, reloads: true},
		"conversion":         {scripts: []string{"ALTER TABLE items ALTER v TYPE text USING upper(v)"}, reloads: true},
		"column made again":  {scripts: []string{"ALTER TABLE items DROP v, ADD v text", "INSERT INTO items VALUES (3, 'c')"}, reloads: true},
		"table made again":   {scripts: []string{"DROP TABLE items", "CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (9)"}, reloads: true},
		"table swapped in":   {scripts: []string{"CREATE TABLE n (LIKE items INCLUDING ALL); INSERT INTO n VALUES (5, 'e')", "ALTER TABLE items RENAME TO o; ALTER TABLE n RENAME TO items"}, reloads: true},
		"left a publication": {scripts: []string{"DO $$BEGIN EXECUTE format('ALTER PUBLICATION %I DROP TABLE items', current_database()); END$$; DELETE FROM items WHERE id = 1"}, reloads: true},
		"upkeep":             {scripts: []string{"VACUUM FULL items", "CREATE INDEX ON items (v)"}},
	} {
		for _, mode := range []string{"following", "stopped"} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				m := newMirror(t, items)
				m.start()
				m.catchUp()
				if mode == "stopped" {
					m.stop()
					m.Exec(c.scripts...)
					m.start()
					m.catchUp()
				} else {
					m.catchUp(c.scripts...)
				}
				m.requireEqual("items")
				require.Equal(t, c.reloads, m.loads("items") > 1)
			})
		}
	}
}

func TestRenamedLabelReachesOldRows(t *testing.T) {
	m := newMirror(t, "CREATE TYPE mood AS ENUM ('glad'); CREATE TABLE days (id int PRIMARY KEY, mood mood); INSERT INTO days VALUES (1, 'glad')")
	m.start()
	m.catchUp()
	m.catchUp("ALTER TYPE mood ADD VALUE 'sad' BEFORE 'glad'")
	require.Equal(t, 1, m.loads("days"))
	m.catchUp("ALTER TYPE mood RENAME VALUE 'glad' TO 'happy'")
	m.requireEqual("days")
}

func TestOldRowsHaveTheColumnsOfTheirTime(t *testing.T) {
	m := newMirror(t, items)
	m.start()
	m.catchUp()
	m.stop()
	m.Exec("INSERT INTO items VALUES (3, 'c')", "ALTER TABLE items RENAME v TO w", "INSERT INTO items VALUES (4, 'd')",
		"ALTER TABLE items ADD n int", "INSERT INTO items VALUES (5, 'e', 1)")
	m.start()
	m.catchUp()
	m.catchUp("ALTER TABLE items DROP w", "INSERT INTO items VALUES (6, 2)")
	require.Equal(t, []string{
		`insert {"id":3,"v":"c"}`, `insert {"id":4,"w":"d"}`, `insert {"id":5,"w":"e","n":1}`, `insert {"id":6,"n":2}`,
	}, m.logged())
	require.Equal(t, map[string]string{"v": "w"}, m.tables.SchemaChanges()[0].Renamed)
	require.Equal(t, 1, m.loads("items"))
}

func TestTablesAreCreatedRenamedAndDropped(t *testing.T) {
	m := newMirror(t)
	m.start()
	m.catchUp()
	m.catchUp(items)
	m.catchUp("UPDATE items SET v = 'x'")
	m.requireEqual("items")
	m.catchUp("ALTER TABLE items RENAME TO goods; DELETE FROM goods WHERE id = 1")
	m.requireEqual("goods")
	require.True(t, slices.ContainsFunc(m.tables.SchemaChanges(), change.SchemaChange.Moved))
	m.catchUp("DROP TABLE goods")
	last := m.tables.SchemaChanges()[len(m.tables.SchemaChanges())-1]
	require.Nil(t, last.New)
	require.Equal(t, "goods", last.Old.Table.Name)
}

func TestNewTableWaitsForATransactionThatWroteBeforeItWasPublished(t *testing.T) {
	m := newMirror(t)
	m.start()
	m.catchUp()
	m.stop()
	m.Exec("CREATE TABLE log (n int)")
	open := m.Session()
	open.Exec("BEGIN; INSERT INTO log VALUES (1)")
	m.start()
	m.until("the table is published", func() bool { return len(m.Strings("SELECT 1 FROM pg_publication_rel")) > 0 })
	open.Exec("INSERT INTO log VALUES (2); COMMIT")
	m.catchUp()
	m.requireEqual("log")
}

func TestPartitionedTableIsOneTable(t *testing.T) {
	m := newMirror(t, `CREATE TABLE sales (id int, region text, v text, PRIMARY KEY (id, region)) PARTITION BY LIST (region);
		CREATE TABLE eu PARTITION OF sales FOR VALUES IN ('eu');
		CREATE TABLE us (v text, region text NOT NULL, id int NOT NULL);
		ALTER TABLE sales ATTACH PARTITION us FOR VALUES IN ('us');
		INSERT INTO sales VALUES (1, 'eu', 'a'), (2, 'us', 'b'), (3, 'us', 'c')`)
	m.start()
	m.catchUp()
	for _, step := range []struct {
		script string
		loads  int
	}{
		{"UPDATE sales SET region = 'us' WHERE id = 1; UPDATE us SET v = 'x'; DELETE FROM us WHERE id = 2", 1},
		{"CREATE TABLE cn PARTITION OF sales FOR VALUES IN ('cn'); INSERT INTO sales VALUES (4, 'cn', 'd')", 1},
		{"CREATE TABLE jp (LIKE sales); INSERT INTO jp VALUES (5, 'jp', 'e'); ALTER TABLE sales ATTACH PARTITION jp FOR VALUES IN ('jp')", 2},
		{"TRUNCATE us", 3},
		{"DROP TABLE cn", 4},
		{"TRUNCATE sales; INSERT INTO sales VALUES (6, 'eu', 'f')", 4},
	} {
		m.catchUp(step.script)
		m.requireEqual("sales")
		require.Equal(t, step.loads, m.loads("sales"), step.script)
	}
	require.Empty(t, m.rows("eu"))
}

func TestConstantDefaultsComeWithTheirColumns(t *testing.T) {
	const add = `ALTER TABLE items ADD n int DEFAULT 7, ADD s text DEFAULT '', ADD l text[] DEFAULT '{"a b",NULL}',
		ADD d numeric(5,2) DEFAULT 1.5, ADD none int`
	constants := map[string]string{"n": "7", "s": `""`, "l": `["a b",null]`, "d": `"1.50"`}
	const parted = `CREATE TABLE items (id int PRIMARY KEY, v text) PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (9);
		INSERT INTO items VALUES (1, 'a')`
	for name, c := range map[string]struct {
		table   string
		scripts []string
		want    map[string]string
	}{
		"seen by a poll":   {items, []string{add}, constants},
		"seen in the log":  {items, []string{add + "; INSERT INTO items (id, n) VALUES (3, NULL)"}, constants},
		"default changed":  {items, []string{add, "ALTER TABLE items ALTER n SET DEFAULT 8"}, constants},
		"partitioned":      {parted, []string{add, "CREATE TABLE high PARTITION OF items DEFAULT"}, constants},
		"rewritten":        {items, []string{add, "VACUUM FULL items"}, nil},
		"volatile":         {items, []string{"ALTER TABLE items ADD r float8 DEFAULT random()"}, nil},
		"made again":       {items, []string{"ALTER TABLE items DROP v, ADD v text DEFAULT 'x'"}, nil},
		"not for the lake": {items, []string{"ALTER TABLE items ADD d date DEFAULT 'infinity'"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMirror(t, c.table)
			m.start()
			m.catchUp()
			m.stop()
			m.Exec(c.scripts...)
			m.start()
			m.catchUp()
			require.Len(t, m.tables.SchemaChanges(), 1)
			changed := m.tables.SchemaChanges()[0]
			require.Equal(t, c.want, changed.Constants)
			require.NotEmpty(t, changed.Filled)
			if c.want != nil {
				require.Equal(t, []string{"n", "s", "l", "d"}, changed.Filled)
			}
		})
	}
}

func TestOnlyAChangeOfTypeWithNoRewriteIsLossless(t *testing.T) {
	m := newMirror(t, "CREATE TABLE sums (id int PRIMARY KEY, a numeric(5,2), b numeric(5,2)); INSERT INTO sums VALUES (1, 1, 1)")
	m.start()
	m.catchUp()
	m.catchUp("ALTER TABLE sums ALTER a TYPE numeric")
	m.catchUp("ALTER TABLE sums ALTER b TYPE numeric USING b + 1")
	require.Equal(t, []string{"a"}, m.tables.SchemaChanges()[0].Lossless)
	require.Empty(t, m.tables.SchemaChanges()[0].Filled)
	require.Empty(t, m.tables.SchemaChanges()[1].Lossless)
	require.Equal(t, []string{"b"}, m.tables.SchemaChanges()[1].Filled)
}
