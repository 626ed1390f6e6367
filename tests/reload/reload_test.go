// Package reload_test runs whole pipelines from real databases through reloads, and looks at every snapshot.
package reload_test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dbtest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

const rows = 600

func TestMain(m *testing.M) {
	code := m.Run()
	mysqltest.StopShared()
	os.Exit(code)
}

// mirror is a database with one table, t, and the pipeline that writes it to some namespaces.
type mirror struct {
	*dbtest.Database
	t          *testing.T
	catalog    lake.Catalog
	namespaces []string
	yaml       string
	pipeline   *rig.Pipeline
}

// start returns once each output has loaded the table. Loads are slow enough to take several commits.
func start(t *testing.T, d *dbtest.Database, namespaces ...string) *mirror {
	warehouse := t.TempDir()
	var outputs string
	for _, namespace := range namespaces {
		outputs += fmt.Sprintf(`{label: %s, dlc_iceberg: {catalog: {type: local, warehouse: %q}, namespace: %[1]s, write_mode: append_then_upsert, `+
			`batching: {count: 100, period: 50ms}, schema_changes: {change_type: reload}}},`, namespace, warehouse)
	}
	output := outputs[:len(outputs)-1]
	if len(namespaces) > 1 {
		output = "{broker: {pattern: fan_out, outputs: [" + output + "]}}"
	}
	m := &mirror{Database: d, t: t, namespaces: namespaces}
	m.yaml = fmt.Sprintf("logger: {level: debug}\ninput: {%s: {dsn: %q, tables: ['%s\\.t'], output_label: %s, snapshot_rows_per_second: 400}}\noutput: %s",
		d.Input, d.DSN, d.Name, namespaces[0], output)
	d.Run("CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int)")
	d.Fill("t", rows, "(%d, %[1]d, %[1]d)")
	m.pipeline = rig.Start(t, m.yaml)
	m.awaitEqual()
	var err error
	m.catalog, err = catalog.Open(t.Context(), catalog.Config{Type: catalog.Local, Warehouse: warehouse})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.catalog.Close()) })
	return m
}

func (m *mirror) awaitEqual() {
	m.t.Helper()
	for _, namespace := range m.namespaces {
		m.pipeline.WaitRows(namespace+".t", m.Rows("t"))
	}
}

func (m *mirror) view(namespace string) *commit.View {
	view, err := commit.Load(m.t.Context(), m.catalog, lake.Name{Namespace: namespace, Table: "t"})
	require.NoError(m.t, err)
	return view
}

// requireAlwaysWhole requires that no snapshot after the first load has lacked a row.
func (m *mirror) requireAlwaysWhole() {
	for _, namespace := range m.namespaces {
		view, loaded := m.view(namespace), false
		snapshots, _ := view.Since(0)
		for _, s := range slices.Backward(snapshots) {
			count := len(tabletest.Rows(m.t, view.At(s)))
			require.True(m.t, !loaded || count == rows, "snapshot %d of %s has %d rows", s.SnapshotID, namespace, count)
			loaded = count == rows
		}
	}
}

func onBoth(t *testing.T, test func(*testing.T, *dbtest.Database)) {
	t.Parallel()
	t.Run("mysql", func(t *testing.T) {
		t.Parallel()
		test(t, dbtest.MySQL(t, mysqltest.Shared(t, mysqltest.MySQL)))
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		test(t, dbtest.Postgres(t, pgtest.New(t)))
	})
}

func TestConstantAndCastNeedNoLoad(t *testing.T) {
	onBoth(t, func(t *testing.T, d *dbtest.Database) {
		m := start(t, d, "first")
		d.Run("ALTER TABLE t ADD COLUMN c varchar(10) DEFAULT 'it''s'", "UPDATE t SET c = 'other' WHERE id = 1")
		m.awaitEqual()
		// PostgreSQL does not say whether a cast had a USING clause.
		if d.Input == "dlc_mysql_cdc" {
			d.Run("ALTER TABLE t MODIFY b varchar(20)", "UPDATE t SET b = 'text' WHERE id = 2")
			m.awaitEqual()
		}
		require.Equal(t, 1, m.pipeline.Count(rig.LoadEnded))
		m.requireAlwaysWhole()
	})
}

func TestNewKeyInTwoOutputsAcrossAKill(t *testing.T) {
	t.Parallel()
	m := start(t, dbtest.MySQL(t, mysqltest.Shared(t, mysqltest.MySQL)), "first", "second")
	began := m.pipeline.Count(rig.LoadBegan)
	m.Run("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (a), ADD COLUMN c int DEFAULT (id + 1)", "UPDATE t SET id = 1 WHERE a = 2")
	m.pipeline.WaitCount(rig.LoadBegan, began+1)
	m.pipeline.Kill()
	m.pipeline = rig.Start(t, m.yaml)
	m.awaitEqual()
	m.requireAlwaysWhole()
}

func TestRollbackOfAnIdleTableIsPutRight(t *testing.T) {
	onBoth(t, func(t *testing.T, d *dbtest.Database) {
		m := start(t, d, "first")
		before := m.view("first").SnapshotID()
		d.Run("UPDATE t SET b = -1 WHERE id < 10")
		m.awaitEqual()
		rollback := []table.Update{table.NewSetSnapshotRefUpdate(table.MainBranch, before, table.BranchRef, 0, 0, 0)}
		m.pipeline.Until("the table is rolled back", func() bool {
			_, err := m.catalog.Commit(t.Context(), m.view("first").Table, nil, rollback)
			return err == nil
		})
		m.awaitEqual()
		m.requireAlwaysWhole()
	})
}
