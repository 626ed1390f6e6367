package sync_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

func (d *database) shards() {
	d.Run("CREATE TABLE t_1 (id int PRIMARY KEY, a int)", "CREATE TABLE t_2 (id int PRIMARY KEY, a int)",
		"INSERT INTO t_1 VALUES (1, 1)", "INSERT INTO t_2 VALUES (2, 2)")
}

// merged waits until the lake's table t holds the rows of both shards, with their source left out.
func (d *database) merged(p *rig.Pipeline) {
	want := append(d.Rows("t_1"), d.Rows("t_2")...)
	p.Until("the shards are merged", func() bool {
		got, _ := rig.TryScan(d.t, p.Config, d.Name+".t")
		for _, row := range got {
			delete(row, "shard")
		}
		return rig.Diff(want, got) == ""
	})
}

func TestShardsChangeOneAtATime(t *testing.T) {
	onBoth(t, func(t *testing.T, d *database) {
		d.shards()
		d.Run("INSERT INTO t_2 VALUES (1, 2)")
		p := d.start(settings{output: `routes: [{match: '.*\.t_\d', table: t, source_column: shard}]`})
		d.merged(p)

		d.Run("ALTER TABLE t_1 RENAME COLUMN a TO b", "INSERT INTO t_1 VALUES (3, 1)")
		d.Run("INSERT INTO t_2 VALUES (3, 2)", "ALTER TABLE t_2 RENAME COLUMN a TO b", "INSERT INTO t_2 VALUES (4, 2)")
		d.merged(p)
		d.Run("ALTER TABLE t_1 ADD c int DEFAULT 5", "INSERT INTO t_2 VALUES (5, 2)", "ALTER TABLE t_2 ADD c int DEFAULT 6")
		d.merged(p)
		d.Run("TRUNCATE TABLE t_1", "INSERT INTO t_1 VALUES (9, 9, 9)")
		d.merged(p)
	})
}

func TestShardWithNoSourceColumnCannotWipeAnother(t *testing.T) {
	d := onMySQL(t)
	d.shards()
	p := d.start(settings{output: "table: t"})
	d.merged(p)
	d.Run("TRUNCATE t_1")
	d.parks(p, "source_column")
	rig.RequireRows(t, rig.Rows(t, `{"id":1,"a":1} {"id":2,"a":2}`), rig.Scan(t, p.Config, d.Name+".t"))
}

func TestRowsCannotChooseAnotherTarget(t *testing.T) {
	d := onMySQL(t)
	d.Run("CREATE TABLE t (id int PRIMARY KEY, region varchar(10))", "INSERT INTO t VALUES (1, 'eu')")
	const rule = "may depend only on the source's database and table"
	d.fails(d.start(settings{output: `table: '${! json("region") }'`}), rule)
	d.start(settings{output: `table: '${! json("region").catch("other") }'`}).WaitMessage(rule)

	p := d.start(settings{output: `table: 'ods_${! @table }'`})
	p.WaitRows(d.Name+".ods_t", d.Rows("t"))
}

func TestTableLeftOutForATimeIsLoadedAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, d *database) {
		d.ordersAndEvents()
		p := d.start(settings{})
		d.mirrored(p, "orders", "events")
		p.Stop()

		p = d.start(settings{output: `routes: [{match: '.*\.orders', skip: true}]`})
		d.Run("DELETE FROM orders WHERE id < 10", "INSERT INTO events VALUES (21, 0)")
		d.mirrored(p, "events")
		p.Stop()
		require.Len(t, rig.Scan(t, p.Config, d.Name+".orders"), 20)

		d.mirrored(d.start(settings{}), "orders")
	})
}

func TestTargetDroppedUnderARunningPipelineIsLoadedAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, d *database) {
		d.ordersAndEvents()
		p := d.start(settings{output: appendEvents})
		d.mirrored(p, "orders", "events")
		catalog := laketest.LocalAt(t, d.warehouse)
		for _, table := range []string{"orders", "events"} {
			require.NoError(t, catalog.Drop(t.Context(), lake.Name{Namespace: d.Name, Table: table}))
		}
		d.Run("UPDATE orders SET n = 1 WHERE id = 1", "INSERT INTO events VALUES (21, 0)")
		d.mirrored(p, "orders", "events")
	})
}

func TestCheckPrintsTheTableMapping(t *testing.T) {
	onBoth(t, func(t *testing.T, d *database) {
		d.shards()
		d.Run("CREATE TABLE notes (n int)", "CREATE TABLE tmp (n int)")
		out, err := rig.Command(t, "check", rig.Config(t, d.yaml(settings{
			output: `routes: [{match: '.*\.t_\d', table: t}, {match: '.*\.tmp', skip: true}]`,
		})))
		require.NoError(t, err, out)
		require.Regexp(t, `\.t_2\b.*`+d.Name+`\.t\b.*append_then_upsert.*\bid\b`, out)
		require.Regexp(t, `\.tmp\b.*skipped`, out)
		require.Regexp(t, d.Name+`\.t\b.*several tables are merged`, out)
		require.Regexp(t, `\.notes\b.*has no key`, out)
	})
}

func TestCheckWarnsOfAnotherWritersRows(t *testing.T) {
	d := onMySQL(t)
	d.Run("CREATE TABLE ours (id int PRIMARY KEY)", "INSERT INTO ours VALUES (1)")
	p := d.start(settings{})
	d.mirrored(p, "ours")
	p.Stop()
	d.Run("CREATE TABLE theirs (id int PRIMARY KEY)")
	rig.Run(t, fmt.Sprintf(`
input: {generate: {count: 1, mapping: root.id = 7}}
output: {dlc_iceberg: {catalog: {warehouse: %q}, namespace: %s, table: theirs, write_mode: upsert, identifier_fields: [id]}}`, d.warehouse, d.Name))

	out, err := rig.Command(t, "check", p.Config)
	require.NoError(t, err, out)
	require.Regexp(t, `\.theirs\b.*another writer's rows`, out)
	require.NotRegexp(t, `\.ours\b.*another writer's rows`, out)
}
