package postgres_test

import (
	"testing"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

func TestApplicationWritesOnBesideAVirtualColumn(t *testing.T) {
	t.Parallel()
	m := mirrorOf(t, pgtest.New18(t), items, "ALTER TABLE items REPLICA IDENTITY FULL")
	m.start()
	m.mirrored("items")
	m.Exec("ALTER TABLE items ADD twice int GENERATED ALWAYS AS (id * 2) VIRTUAL", "UPDATE items SET v = 'c' WHERE id = 1")
	m.pipeline.WaitMessage("REPLICA IDENTITY DEFAULT")
	m.Exec("CREATE TABLE later AS SELECT 1 AS n")
	m.mirrored("later")

	m.Exec("DELETE FROM items WHERE id = 2", "ALTER TABLE items REPLICA IDENTITY DEFAULT")
	m.pipeline.WaitRows("public.items", rig.Rows(t, `{"id":1,"v":"c"}`))
}

func TestNewPartitionOfATableWithNoKeyNeedsNoSnapshot(t *testing.T) {
	m := newMirror(t, `CREATE TABLE sales (id int NOT NULL, n int) PARTITION BY LIST (id); CREATE TABLE one PARTITION OF sales FOR VALUES IN (1);
		ALTER TABLE sales REPLICA IDENTITY FULL; ALTER TABLE one REPLICA IDENTITY FULL`)
	m.input, m.output = "snapshot: false", "identifier_fields: [id]"
	m.start()
	m.reading()
	m.Exec("CREATE TABLE two PARTITION OF sales FOR VALUES IN (2); ALTER TABLE two REPLICA IDENTITY FULL",
		"INSERT INTO sales VALUES (1, 1), (2, 2)", "UPDATE sales SET n = n + 1")
	// The input follows DDL in order, so once it has a later table it has judged the partition.
	m.Exec(items)
	m.mirrored("items")
	m.Exec("DELETE FROM sales WHERE id = 1")
	m.mirrored("sales")
}
