package engines

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// A step is something that Spark does to a table between two of our commits, and the same done to the model.
type step struct {
	name  string
	apply func(*Spark, *model)
}

const rewriteAll = "CALL system.rewrite_data_files(table => 'db.t', options => map('rewrite-all', 'true'))"

var rowSteps = []step{
	{"insert", func(spark *Spark, m *model) {
		spark.SQL("INSERT INTO db.t VALUES %s", sqlValues(m.put(-8, 0)))
	}},
	{"delete", func(spark *Spark, m *model) {
		spark.SQL("DELETE FROM db.t WHERE id %% 3 = 0")
		m.drop(func(id int) bool { return id%3 == 0 })
	}},
	{"update", func(spark *Spark, m *model) {
		spark.SQL("UPDATE db.t SET note = 'by Spark' WHERE id %% 4 = 1")
		m.each(func(row rig.Row) {
			if row["id"].(int)%4 == 1 {
				row["note"] = "by Spark"
			}
		})
	}},
	{"rewrite data files", func(spark *Spark, _ *model) { spark.SQL(rewriteAll) }},
}

var schemaSteps = []step{
	{"add and move columns", func(spark *Spark, m *model) {
		spark.SQL("ALTER TABLE db.t ADD COLUMN due date FIRST")
		m.each(func(row rig.Row) { row["due"] = nil })
		m.future(func(row rig.Row) { row["due"] = "2024-02-29" })
	}},
	{"rename a column", func(spark *Spark, m *model) {
		spark.SQL("ALTER TABLE db.t RENAME COLUMN note TO remark")
		rename := func(row rig.Row) {
			row["remark"] = row["note"]
			delete(row, "note")
		}
		m.each(rename)
		m.future(rename)
	}},
	{"widen columns", func(spark *Spark, m *model) {
		for _, widened := range []string{"id TYPE bigint", "qty TYPE bigint", "price TYPE double", "amount TYPE decimal(30,2)"} {
			spark.SQL("ALTER TABLE db.t ALTER COLUMN %s", widened)
		}
		m.future(func(row rig.Row) {
			row["qty"], row["price"] = row["qty"].(int)<<40, row["price"].(float64)+1e-9
			row["amount"] = "12345678901234567890" + row["amount"].(string)
		})
	}},
	{"drop a column and add its name again", func(spark *Spark, m *model) {
		spark.SQL("ALTER TABLE db.t DROP COLUMN remark")
		spark.SQL("ALTER TABLE db.t ADD COLUMN remark string")
		m.each(func(row rig.Row) { row["remark"] = nil })
	}},
	{"drop a column", func(spark *Spark, m *model) {
		spark.SQL("ALTER TABLE db.t DROP COLUMN price")
		drop := func(row rig.Row) { delete(row, "price") }
		m.each(drop)
		m.future(drop)
	}},
	{"add a partition field", func(spark *Spark, _ *model) { spark.SQL("ALTER TABLE db.t ADD PARTITION FIELD bucket(2, id)") }},
	// On a V1 table this leaves a void transform behind.
	{"drop a partition field", func(spark *Spark, _ *model) { spark.SQL("ALTER TABLE db.t DROP PARTITION FIELD region") }},
	{"rewrite manifests and expire snapshots", func(spark *Spark, _ *model) {
		spark.SQL("CALL system.rewrite_manifests('db.t')")
		spark.SQL("CALL system.expire_snapshots(table => 'db.t', older_than => TIMESTAMP'9999-01-01', retain_last => 1)")
	}},
}

func TestWritesIntoTablesThatSparkCreatesAndChanges(t *testing.T) {
	for _, c := range []struct {
		version            int
		sparkMode, deletes string
		// restart starts a new process after each step, where otherwise one must notice them all.
		restart bool
	}{
		{1, "copy-on-write", "", false},
		{2, "merge-on-read", "", false},
		{2, "copy-on-write", "position", false},
		{2, "merge-on-read", "position", true},
		{2, "merge-on-read", "equality", false},
	} {
		mode, settings := "append", []string{"create_table: false"}
		if c.deletes != "" {
			mode = c.deletes
			settings = append(settings, "write_mode: upsert", "identifier_fields: [id, region]", "delete_encoding: "+c.deletes)
		}
		t.Run(fmt.Sprintf("V%d %s %s", c.version, c.sparkMode, mode), func(t *testing.T) {
			l, m := newLake(t), newModel()
			l.sparkCreates(`%s PARTITIONED BY (region) TBLPROPERTIES ('format-version'='%d', 'write.upsert.enabled'='%t',
				'write.delete.mode'='%s', 'write.update.mode'='%[4]s')`, modelColumns, c.version, c.deletes != "", c.sparkMode)
			l.spark.SQL("INSERT INTO db.t VALUES %s", sqlValues(m.put(0, 20)))

			w, next := l.start(settings...), 20
			writeAndCheck := func(after string) {
				if c.restart {
					w.Stop()
					w = l.start(settings...)
				}
				lowest := slices.Min(slices.Collect(maps.Keys(m.rows)))
				batch := inserts(m.put(next, next+4)...)
				if next += 4; c.deletes != "" {
					batch = slices.Concat(batch, m.churn(lowest, next, 16))
				}
				w.commit(batch)
				require.Empty(t, rig.Diff(m.all(), l.spark.Scan(table)), "read by Spark after: %s", after)
				require.Empty(t, rig.Diff(m.all(), rig.Scan(t, w.Config, table)), "read by us after: %s", after)
			}

			writeAndCheck("create")
			for _, s := range rowSteps {
				s.apply(l.spark, m)
				writeAndCheck(s.name)
			}

			snapshot, saved := l.spark.SQL("SELECT snapshot_id FROM db.t.refs")[0]["snapshot_id"], m.copyRows()
			writeAndCheck("nothing")
			l.spark.SQL("CALL system.rollback_to_snapshot('db.t', %s)", snapshot)
			m.rows = saved
			writeAndCheck("roll back")

			for _, s := range schemaSteps {
				s.apply(l.spark, m)
				writeAndCheck(s.name)
			}
			if c.deletes != "equality" {
				rig.RequireRows(t, m.all(), l.py.Scan(table))
			}
		})
	}
}

func TestNullInANotNullColumnWaitsForSparkToMendTheTable(t *testing.T) {
	l := newLake(t)
	l.sparkCreates("(id int, customer_note string NOT NULL)")
	rows := rig.Rows(t, `{"id":1,"customer_note":"a"} {"id":2,"customer_note":"b"} {"id":3,"customer_note":null}`)
	w := l.start()
	w.commit(inserts(rows[0]))

	held := make(chan error, 1)
	go func() { held <- w.try(inserts(rows[1:]...)) }()
	w.WaitMessage("customer_note")
	rig.RequireRows(t, rows[:1], l.spark.Scan(table))

	l.spark.SQL("ALTER TABLE db.t ALTER COLUMN customer_note DROP NOT NULL")
	require.NoError(t, <-held)
	rig.RequireRows(t, rows, l.spark.Scan(table))
}

func TestUpgradesSparksV1TableAndReplacesItsDuplicates(t *testing.T) {
	for _, encoding := range []string{"position", "equality"} {
		t.Run(encoding, func(t *testing.T) {
			l := newLake(t)
			l.sparkCreates("(id int, v string) TBLPROPERTIES ('format-version'='1', 'write.parquet.compression-codec'='gzip')")
			l.spark.SQL("INSERT INTO db.t VALUES (1, 'a'), (1, 'b'), (2, 'a'), (3, 'a')")
			l.spark.SQL("INSERT INTO db.t VALUES (1, 'c'), (2, 'b')")

			w := l.start("write_mode: upsert", "identifier_fields: [id]", "upgrade_table: true", "delete_encoding: "+encoding)
			w.commit(updates(rig.Row{"id": 1, "v": "new"}), deletes(rig.Row{"id": 2}))
			rig.RequireRows(t, rig.Rows(t, `{"id":1,"v":"new"} {"id":3,"v":"a"}`), l.spark.Scan(table))
		})
	}
}

// sqlValues spells rows for a table that still has modelColumns.
func sqlValues(rows []rig.Row) string {
	var tuples []string
	for _, r := range rows {
		tuples = append(tuples, fmt.Sprintf("(%d, '%s', %d, %v, %s, '%s')", r["id"], r["region"], r["qty"], r["price"], r["amount"], r["note"]))
	}
	return strings.Join(tuples, ", ")
}
