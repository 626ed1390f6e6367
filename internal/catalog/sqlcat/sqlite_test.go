package sqlcat_test

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/sqlcat"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
)

var definition = lake.Definition{
	Schema:     iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64}),
	Properties: iceberg.Properties{"format-version": "2"},
}

func execSQL(t *testing.T, warehouse, statement string) {
	t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(warehouse, "catalog.db"))
	require.NoError(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), statement)
	require.NoError(t, err)
}

func TestAwkwardNamesGetSafeDirectoriesOfTheirOwn(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "my lake?%20")
	cat, seen := laketest.LocalAt(t, dir), map[string]bool{}
	for _, text := range []string{"a b", "a.b", "a/b", "a_b", "A_B", "..", "订单", "客户", "catalog.db", "it's?", strings.Repeat("长", 255)} {
		name := lake.Name{Namespace: text, Table: text}
		created, err := cat.Create(t.Context(), name, definition)
		require.NoError(t, err)
		below, ok := strings.CutPrefix(created.Metadata.Location(), "file://"+dir+"/")
		require.True(t, ok)
		require.Regexp(t, `^[a-z0-9_-]+/[a-z0-9_-]+$`, below)
		require.False(t, seen[below])
		seen[below] = true

		updates := []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{"name": text})}
		_, err = cat.Commit(t.Context(), created, nil, updates)
		require.NoError(t, err)
		_, err = cat.Commit(t.Context(), created, nil, updates)
		require.ErrorIs(t, err, fault.ErrConflict)
		loaded, err := cat.Load(t.Context(), name)
		require.NoError(t, err)
		require.Equal(t, text, loaded.Metadata.Properties()["name"])
	}
}

func TestViewsAndEmptyEntriesAreRefused(t *testing.T) {
	dir := t.TempDir()
	cat := laketest.LocalAt(t, dir)
	execSQL(t, dir, `INSERT INTO iceberg_tables VALUES ('default', 'shop', 'v', 'file:///v', NULL, 'VIEW'), ('default', 'shop', 'e', NULL, NULL, NULL)`)
	for name, want := range map[string]string{"v": "is a view", "e": "no Iceberg metadata"} {
		_, err := cat.Load(t.Context(), lake.Name{Namespace: "shop", Table: name})
		require.True(t, fault.IsRefusal(err))
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "DESC FORMATTED shop."+name)
	}
	names, err := cat.List(t.Context(), "")
	require.NoError(t, err)
	require.Empty(t, names)
}

func TestCatalogWithoutTheTypeColumnIsUsedAsItIs(t *testing.T) {
	dir := t.TempDir()
	cat, name := laketest.LocalAt(t, dir), lake.Name{Namespace: "shop", Table: "orders"}
	execSQL(t, dir, `ALTER TABLE iceberg_tables DROP COLUMN iceberg_type`)
	_, err := cat.Create(t.Context(), name, definition)
	require.NoError(t, err)
	_, err = cat.Create(t.Context(), name, definition)
	require.ErrorIs(t, err, lake.ErrExists)
	_, err = cat.Load(t.Context(), name)
	require.NoError(t, err)
}

func TestManyOpenANewWarehouseAtOnce(t *testing.T) {
	dir := t.TempDir()
	var group errgroup.Group
	for range 8 {
		group.Go(func() error {
			r, err := sqlcat.OpenLocal(t.Context(), dir, sqlcat.DefaultName)
			if err != nil {
				return err
			}
			return r.Close()
		})
	}
	require.NoError(t, group.Wait())
}

func TestATildeIsNotTakenForADirectoryName(t *testing.T) {
	t.Chdir(t.TempDir())
	_, err := sqlcat.OpenLocal(t.Context(), "~/lake", sqlcat.DefaultName)
	require.ErrorContains(t, err, "write ${HOME}")
	require.NoDirExists(t, "~")
}
