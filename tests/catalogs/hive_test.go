package catalogs

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/hive"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/metastore"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/tests/engines"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

func hiveTests(t *testing.T, s site) {
	other := func(t *testing.T, timing metastore.Timing) *hive.Client {
		client, err := hive.New(hive.Options{URL: s.URL, Timeout: rig.Patience, Timing: timing})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, client.Close()) })
		return client
	}

	t.Run("a Hive table is refused", func(t *testing.T) {
		cat, name := s.open(t), s.newName()
		create(t, cat, s.newName())
		require.NoError(t, other(t, metastore.Timing{}).Create(t.Context(), name, &metastore.Entry{
			Type: "MANAGED_TABLE", Location: "file://" + t.TempDir(), Columns: []metastore.Column{{Name: "id", Type: "int"}},
		}))
		_, err := cat.Load(t.Context(), name)
		requireRefusal(t, err, "is a Hive table")
		_, err = cat.Create(t.Context(), lake.Name{Namespace: s.namespace, Table: "no-dashes"}, definition)
		requireRefusal(t, err, "only letters, digits and underscores")
	})

	t.Run("a lock holds until its lease is over", func(t *testing.T) {
		cat := s.with("lock.acquire-timeout-ms", "300").open(t)
		base := create(t, cat, s.newName())
		live := other(t, metastore.Timing{Settle: time.Hour})
		id, acquired, err := live.Lock(t.Context(), base.Name)
		require.NoError(t, err)
		require.True(t, acquired)
		_, err = addSnapshot(t.Context(), cat, base, "blocked")
		require.ErrorContains(t, err, "another writer has held the table's lock")
		require.NoError(t, live.Unlock(t.Context(), id))

		_, _, err = other(t, metastore.Timing{Settle: 200 * time.Millisecond}).Lock(t.Context(), base.Name)
		require.NoError(t, err)
		_, err = addSnapshot(t.Context(), s.with("lock.heartbeat-interval-ms", "100").open(t), base, "ours")
		require.NoError(t, err)
	})

	t.Run("Spark shares a table", func(t *testing.T) {
		if !long() {
			t.Skip("set DLC_TEST_LONG=1")
		}
		spark, name := engines.NewSpark(t, map[string]string{"type": "hive", "uri": s.URL}), s.newName()
		w := s.start(t, name, modes["position"])
		w.write(history[0]...)
		spark.SQL("INSERT INTO %s VALUES (9, 'spark')", name)
		spark.SQL("ALTER TABLE %s SET TBLPROPERTIES ('set.by' = 'spark')", name)
		w.write(history[1]...)
		rig.RequireRows(t, upserted(slices.Concat(history[0], history[1], []event{{"c", 9, "spark"}})), spark.Scan(name.String()))
		require.Equal(t, "spark", load(t, s.open(t), name).Parameters["set.by"])
	})

	t.Run("a second address is used when the first is down", func(t *testing.T) {
		both := s
		both.URL = fmt.Sprintf("thrift://127.0.0.1:%d, %s", rig.FreePort(t), s.URL)
		create(t, both.open(t), s.newName())
	})
}
