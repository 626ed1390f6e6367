package mirror_test

import (
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

func update(t *testing.T, catalog lake.Catalog, updates ...table.Update) {
	t.Helper()
	_, err := catalog.Commit(t.Context(), viewOf(t, catalog).Table, nil, updates)
	require.NoError(t, err)
}

func setHead(id int64) table.Update {
	return table.NewSetSnapshotRefUpdate(table.MainBranch, id, table.BranchRef, 0, 0, 0)
}

func rollBack(t *testing.T, catalog lake.Catalog) {
	update(t, catalog, setHead(*viewOf(t, catalog).Snapshot.ParentSnapshotID))
}

// foreign returns what makes a snapshot as another engine would, with the files of the current one.
func foreign(op table.Operation) func(*testing.T, lake.Catalog) {
	return func(t *testing.T, catalog lake.Catalog) {
		parent := viewOf(t, catalog).Snapshot
		s := *parent
		s.ParentSnapshotID, s.Summary = &parent.SnapshotID, &table.Summary{Operation: op}
		s.SnapshotID, s.SequenceNumber, s.TimestampMs = s.SnapshotID/2, s.SequenceNumber+1, s.TimestampMs+1
		update(t, catalog, table.NewAddSnapshotUpdate(&s), setHead(s.SnapshotID))
	}
}

func expireAllButHead(t *testing.T, catalog lake.Catalog) {
	view := viewOf(t, catalog)
	var ids []int64
	for _, s := range view.Metadata.Snapshots() {
		if s.SnapshotID != view.SnapshotID() {
			ids = append(ids, s.SnapshotID)
		}
	}
	update(t, catalog, table.NewRemoveSnapshotsUpdate(ids, false))
}

func TestDamageIsSeenAtAStartAndLastsUntilAReload(t *testing.T) {
	type steps = []func(*testing.T, lake.Catalog)
	allow := func(t *testing.T, catalog lake.Catalog) {
		update(t, catalog, table.NewSetPropertiesUpdate(iceberg.Properties{commit.AllowDeletesKey: "true"}))
	}
	accept := func(t *testing.T, catalog lake.Catalog) {
		update(t, catalog, table.NewRemovePropertiesUpdate([]string{commit.HeadKey}))
	}
	compact := foreign(table.OpReplace)
	for name, c := range map[string]struct {
		settings config.Settings
		steps    steps
		want     string
	}{
		"rollback":                    {upserts(), steps{rollBack}, "rolled back"},
		"rollback and expiry":         {upserts(), steps{rollBack, expireAllButHead}, "rolled back"},
		"rollback of an append table": {config.Defaults(), steps{rollBack}, "rolled back"},
		"delete and compaction":       {upserts(), steps{foreign(table.OpDelete), compact}, "deleted or overwritten"},
		"overwrite":                   {upserts(), steps{foreign(table.OpOverwrite)}, "deleted or overwritten"},
		"accepted rollback":           {upserts(), steps{rollBack, accept}, ""},
		"allowed delete":              {upserts(), steps{foreign(table.OpDelete), allow}, ""},
		"delete from an append table": {config.Defaults(), steps{foreign(table.OpDelete)}, ""},
		"append, compaction, expiry":  {upserts(), steps{foreign(table.OpAppend), compact, expireAllButHead}, ""},
		"compaction undone":           {upserts(), steps{compact, rollBack}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			catalog := laketest.Local(t)
			live := open(t, newMirror(t, catalog, c.settings, ""), shape("t", "*id"), 1)
			live.put(`{"id":1} {"id":2}`)
			for _, step := range c.steps {
				step(t, catalog)
			}
			live.m = newMirror(t, catalog, c.settings, "")
			opened, err := live.m.Open(t.Context(), live.Stream, live.seq, live.shape)
			require.NoError(t, err)
			live.put(`{"id":3}`)
			require.Equal(t, opened.Damage, live.m.Damage(live.shape.Table), "a commit neither hides damage nor makes any")
			if c.want == "" {
				require.Empty(t, opened.Damage)
				return
			}
			require.Contains(t, opened.Damage, c.want)
			load := live.reload("r")
			load.put(`{"id":1}`)
			require.NotEmpty(t, live.m.Damage(live.shape.Table))
			require.True(t, load.finish())
			require.Empty(t, live.m.Damage(live.shape.Table))
		})
	}
}

func TestDamageToAnIdleTableIsSeenByEachShard(t *testing.T) {
	t.Parallel()
	s := upserts()
	s.SourceColumn = "s"
	m := newMirror(t, laketest.Local(t), s, "t")
	one, two := open(t, m, shape("t1", "*id"), 1), open(t, m, shape("t2", "*id"), 1)
	one.put(`{"id":1}`)
	two.put(`{"id":1}`)
	rollBack(t, m.Catalog)
	require.Eventually(t, func() bool { return m.Damage(one.shape.Table) != "" }, time.Minute, 100*time.Millisecond)
	require.True(t, one.reload("r").finish())
	require.Empty(t, m.Damage(one.shape.Table))
	require.NotEmpty(t, m.Damage(two.shape.Table))
}

func TestDamageToRowsThatCannotBeToldApartIsNotMendable(t *testing.T) {
	m := newMirror(t, laketest.Local(t), upserts(), "t")
	one, two := open(t, m, shape("t1", "*id"), 1), open(t, m, shape("t2", "*id"), 1)
	one.put(`{"id":1}`)
	two.put(`{"id":2}`)
	require.True(t, m.Mendable(one.shape.Table))
	rollBack(t, m.Catalog)
	one.put(`{"id":3}`)
	require.Contains(t, m.Damage(one.shape.Table), "empty or drop it")
	require.False(t, m.Mendable(one.shape.Table))
}

func TestDamagedTableRefusesAStreamThatCannotBeLoadedAgain(t *testing.T) {
	catalog, refusals := laketest.Local(t), make(chan error, 1)
	m := newMirror(t, catalog, upserts(), "")
	m.Sink.Close(t.Context())
	m.Sink = write.New(write.Options{Catalog: catalog, OnRetry: func(_ lake.Name, _ *fault.Loop, err error) {
		if fault.IsRefusal(err) && len(refusals) == 0 {
			refusals <- err
		}
	}})
	partition := open(t, m, shape("t", "*id"), 1)
	partition.Movable = true
	partition.put(`{"id":1} {"id":2}`)
	last := viewOf(t, catalog).SnapshotID()
	rollBack(t, catalog)

	batch, err := m.Sink.Submit(t.Context(), []write.Part{partition.insert(`{"id":3}`)})
	require.NoError(t, err)
	require.ErrorContains(t, <-refusals, "was rolled back")
	requireRows(t, catalog, "t", `{"id":1}`)
	update(t, catalog, setHead(last))
	_, err = batch.Wait(t.Context())
	require.NoError(t, err)
	requireRows(t, catalog, "t", `{"id":1}`, `{"id":2}`, `{"id":3}`)
}

func TestTableThatIsMadeAgainGetsAFolderOfItsOwn(t *testing.T) {
	catalog, folders := laketest.Local(t), map[string]bool{}
	for range 3 {
		open(t, newMirror(t, catalog, upserts(), ""), shape("t", "*id"), 1).put(`{"id":1}`)
		view := viewOf(t, catalog)
		folders[view.Metadata.Location()] = true
		require.Empty(t, strays(t, catalog))
		require.NoError(t, catalog.Drop(t.Context(), view.Name))
	}
	require.Len(t, folders, 3)
}
