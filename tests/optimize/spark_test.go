package optimize_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	_ "github.com/dlc-iceberg/dlc-connect/internal/catalog/sqlcat/drivers"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/optimizetest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/sparktest"
)

// stallSpark makes Spark's commits wait at the catalog, before they touch a row, while advisory lock 1 is held.
const stallSpark = `
CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
CREATE TRIGGER stall BEFORE UPDATE ON iceberg_tables FOR EACH STATEMENT
  WHEN (current_setting('application_name') = 'spark') EXECUTE FUNCTION stall()`

func TestSparkEngine(t *testing.T) {
	warehouse, db := t.TempDir(), pgtest.NewAlone(t)
	lake, err := catalog.Open(t.Context(), catalog.Config{Type: catalog.SQL, URL: db.DSN, Name: sparktest.Catalog, Warehouse: warehouse})
	require.NoError(t, err)
	t.Cleanup(func() { _ = lake.Close() })
	address := fmt.Sprintf("jdbc:postgresql://127.0.0.1:%d/%s?user=postgres&ApplicationName=spark", db.Server.Port, db.Name)
	spark := sparktest.StartOn(t, address, warehouse, sparktest.QuickStart)
	output := func(namespace, table, settings string) string {
		return fmt.Sprintf(`catalog: {type: sql, url: %q, name: %s, warehouse: %q}, namespace: %q, table: %q,
  write_mode: upsert, identifier_fields: [id], optimize: {engine: spark, spark: {url: %q, catalog: %[2]s}, %[7]s}`,
			db.DSN, sparktest.Catalog, warehouse, namespace, table, spark.URL, settings)
	}

	t.Run("while upserts run", func(t *testing.T) {
		const maxSnapshots = 6
		db.Exec(stallSpark, "SELECT pg_advisory_lock(1)")
		s := serve(t, output("shop", "orders", "enabled: true, interval: 1s, min_files: 3, finish_within: 2m")+fmt.Sprint(", max_snapshots: ", maxSnapshots))
		m := newModel(1, 2000)
		require.NoError(t, s.Send(m.Load()))
		require.NoError(t, s.Send(m.Next(50)))
		// The first commits after Spark's snapshot hold only deletes, which its own commit is apt to drop.
		// Their gaps grow, since Spark gives an attempt up short of the catalog if one lands in the middle of it.
		began, last := time.Now(), time.Time{}
		s.Until("Spark has rewritten files and is about to commit", func() bool {
			waiting := len(db.Strings("SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")) > 0
			if waiting || time.Since(last) > time.Since(began)/3 {
				require.NoError(t, s.Send(m.Delete(10)))
				last = time.Now()
			}
			return waiting
		})
		// Spark loses that race, and to try again needs more snapshots than the output would keep.
		for range 2 * maxSnapshots {
			require.NoError(t, s.Send(m.Next(50)))
		}
		// Batches that share a commit replace each other's rows by position, which must not spoil Spark's job either.
		tb := tabletest.Open(t, lake)
		s.Until("a commit has position deletes for several files", func() bool {
			var senders errgroup.Group
			for i, c := 0, m.Next(50); i < 8; i++ {
				senders.Go(func() error { return s.Send(c) })
			}
			require.NoError(t, senders.Wait())
			return slices.ContainsFunc(tb.Fresh().Metadata.Snapshots(), func(s table.Snapshot) bool {
				return s.Summary.Properties.GetInt("added-position-deletes", 0) > 50
			})
		})
		overtaken := tb.Fresh().SnapshotID()
		db.Exec("SELECT pg_advisory_unlock(1)")
		s.Until("Spark has committed", func() bool {
			require.NotContains(t, s.Log(), "failed")
			return tb.Fresh().SnapshotID() != overtaken
		})
		require.True(t, slices.ContainsFunc(tb.Fresh().Metadata.Snapshots(), func(s table.Snapshot) bool {
			return !commit.Ours(&s) && s.Summary.Properties["deleted-data-files"] != ""
		}), "Spark's rewrite is among the snapshots")
		var text strings.Builder
		for _, row := range spark.SQL("SELECT to_json(struct(*)) AS row FROM %s.%s", sparktest.Catalog, orders) {
			text.WriteString(row["row"].(string))
		}
		rig.RequireRows(t, m.Want(t), rig.Rows(t, text.String()))

		require.NoError(t, s.Send(m.Delete(10)))
		// Tidying leaves a few deletes alone, unless they come with a file to merge.
		for c := (optimizetest.Changes{}); c.Operation != "update"; {
			c = m.Next(50)
			require.NoError(t, s.Send(c))
		}
		s.Stop()
		require.NotContains(t, s.Log(), "failed")
		rig.RequireRows(t, m.Want(t), rig.Scan(t, s.Config, orders))
		shown := show(t, s.Config, orders)
		require.Equal(t, []int{1, 0}, []int{shown.Health.DataFiles, shown.Health.DeleteFiles})
		require.Empty(t, shown.Properties[commit.HoldKey])
	})

	t.Run("odd names and position deletes", func(t *testing.T) {
		const namespace, table = "my shop", "it's `a` \\ $x; -- 订单"
		config := finite(t, output(namespace, table, "enabled: false")+", delete_encoding: position", threeCommits...).Config
		tables, err := runOptimize(t, config)
		require.NoError(t, err)
		require.EqualValues(t, 3, tables[0].Work.FilesRewritten)
		require.Equal(t, []int{1, 0}, []int{tables[0].After.DataFiles, tables[0].After.DeleteFiles})
		rig.RequireRows(t, rig.Rows(t, threeRows), rig.Scan(t, config, namespace+"."+table))
	})
}
