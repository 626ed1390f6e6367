package optimize

import (
	"context"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
	"github.com/dlc-iceberg/dlc-connect/internal/write/replacement"
)

func folderOf(tb *tabletest.Table) string {
	return strings.TrimPrefix(tb.View().Metadata.Location(), "file://")
}

// age makes all of the table's files older than the least age of an orphan.
func age(t *testing.T, tb *tabletest.Table) {
	tb.Wait()
	long := time.Now().Add(-4 * day)
	require.NoError(t, filepath.WalkDir(folderOf(tb), func(file string, _ fs.DirEntry, err error) error {
		require.NoError(t, err)
		return os.Chtimes(file, long, long)
	}))
}

func TestOnlyOldFilesOfTheTableAreOrphans(t *testing.T) {
	const id = "0c9a3e09-677c-4bbd-a479-3f349cb785e7"
	tb, c := newTable(t, true), Defaults()
	tb.SetRef("audit", table.BranchRef, tb.Append(orders(0, 9, 1, 0)...).Snapshot.SnapshotID)
	tb.Upsert(position, orders(0, 9, 1, 1))
	run(t, tb, c, Full)
	orphans := []string{
		"data/00000-12-" + id + "-0-00001.parquet", "data/part=eu/" + id + "-deletes.parquet", "data/ABCDEFGHIJKLMNOPQRSTUVWXYZ.tmp",
		"metadata/" + id + "-m0.avro", "metadata/snap-123-1-" + id + ".avro",
	}
	others := []string{
		"data/export.parquet", "data/part-00000-" + id + "-c000.snappy.parquet", "metadata/version-hint.text", "backup/" + id + ".parquet", "catalog.db",
	}
	for _, name := range append(orphans, others...) {
		require.NoError(t, tb.View().Store.Put(t.Context(), tb.View().Metadata.Location()+"/"+name, []byte("{}")))
	}
	age(t, tb)
	young := tb.Store(iceberg.EntryContentData, order(1, 0))[0].FilePath()

	dry, err := newOptimizer(t, c).Run(t.Context(), tb.Committer, Options{DryRun: true})
	require.NoError(t, err)
	setProperty(tb, "gc.enabled", "false")
	require.Zero(t, run(t, tb, c, Steady))
	setProperty(tb, "gc.enabled", "true")
	require.Equal(t, Work{OrphansRemoved: 5, OrphanBytes: 10}, run(t, tb, c, Steady))
	require.EqualValues(t, 5, dry.OrphansRemoved)

	missing, left := tb.Audit()
	require.Empty(t, missing)
	want := []string{path.Base(young)}
	for _, name := range others {
		want = append(want, path.Base(name))
	}
	require.ElementsMatch(t, want, left)
}

func TestOnlyTheOrderFilesThatTheTableNamesAreKept(t *testing.T) {
	tb, orders := newTable(t, false), &keyorder.Store{}
	write := func(base *commit.View) *commit.Change {
		c := &commit.Change{}
		_, err := orders.Write(t.Context(), base, map[string]string{"key": "value"}, c)
		require.NoError(t, err)
		return c
	}
	tb.Append(order(1, 0))
	tb.Do(write)
	write(tb.View())
	age(t, tb)
	require.EqualValues(t, 1, run(t, tb, Defaults(), Steady).OrphansRemoved)
	named, err := keyorder.Files(tb.View())
	require.NoError(t, err)
	_, left := tb.Audit()
	require.Equal(t, []string{path.Base(named[0])}, left)
}

func TestFilesOfAReloadAreNoOrphans(t *testing.T) {
	tb := newTable(t, false)
	tb.Append(order(1, 0))
	record, err := replacement.Of(tb.View(), change.Table{Name: "t"})
	require.NoError(t, err)
	record.ID = "r"
	tb.Do(func(base *commit.View) *commit.Change {
		c := &commit.Change{}
		require.NoError(t, record.Save(base, c))
		return c
	})
	catalog := replacement.NewCatalog(tb.Committer, record, fault.Policy{})
	view, err := commit.Load(t.Context(), catalog, tabletest.Name)
	require.NoError(t, err)
	files := tb.Store(iceberg.EntryContentData, order(2, 0))
	landed, err := commit.NewCommitter(t.Context(), catalog, view).Commit(t.Context(), fault.Policy{},
		func(context.Context, *commit.View) (*commit.Change, error) { return &commit.Change{Add: files}, nil })
	require.NoError(t, err)
	tb.Store(iceberg.EntryContentData, order(3, 0))
	age(t, tb)
	require.EqualValues(t, 1, run(t, tb, Defaults(), Steady).OrphansRemoved)
	requireSame(t, orders(2, 3, 1, 0), tabletest.Rows(t, commit.NewView(landed.View.Table)))
}

func TestNothingIsRemovedFromAFolderThatAnotherTableUses(t *testing.T) {
	renamed := newTable(t, false)
	renamed.Append(order(1, 0))
	// A renamed table keeps its folder, which some catalogs give to the next table of its old name too.
	metadata := filepath.Join(folderOf(renamed), "metadata")
	require.NoError(t, os.Rename(metadata, metadata+".hidden"))
	require.NoError(t, renamed.Catalog.Drop(t.Context(), tabletest.Name))
	tb := tabletest.Create(t, renamed.Catalog, tabletest.Orders(false))
	require.NoError(t, os.CopyFS(metadata, os.DirFS(metadata+".hidden")))
	require.NoError(t, os.RemoveAll(metadata+".hidden"))
	tb.Append(order(2, 0))
	age(t, tb)
	_, before := tb.Audit()

	_, err := newOptimizer(t, Defaults()).Run(t.Context(), tb.Committer, Options{})
	require.ErrorContains(t, err, "belongs to another table")
	_, after := tb.Audit()
	require.Len(t, after, 5)
	require.Equal(t, before, after)
}

func TestFilesThatWaitedOutAnOutageAreNotCommitted(t *testing.T) {
	tb := newTable(t, false)
	tb.Append(order(1, 0))
	tb.Append(order(2, 0))
	catalog := &overtaken{Catalog: tb.Catalog}
	second := tabletest.Open(t, catalog)
	catalog.before = sync.OnceFunc(func() {
		second.Clock = func() time.Time { return time.Now().Add(day) }
		tb.Append(order(3, 0))
	})
	_, err := newOptimizer(t, Defaults()).Run(t.Context(), second.Committer, Options{Effort: Full})
	requireAbandoned(t, err)
	requireSame(t, orders(1, 4, 1, 0), tb.Rows())
}

func TestABacklogOfRewritesDoesNotPutOffOrphans(t *testing.T) {
	tb, c := newTable(t, false), Defaults()
	c.CPU, c.TargetFileSize, c.DeletedShare = 1, minFileSize, 0.01
	var outdated []string
	for file := range 3 {
		var rows []string
		for id := range 10_000 {
			rows = append(rows, order(file*10_000+id, rand.Int()))
		}
		tb.Append(rows...)
		outdated = append(outdated, rows[:200]...)
	}
	tb.Upsert(position, nil, outdated...)
	tb.Store(iceberg.EntryContentData, order(1, 0))
	age(t, tb)
	work, more, err := newOptimizer(t, c).visit(t.Context(), &tableState{committer: tb.Committer}, Options{}, anyFile)
	require.NoError(t, err)
	require.True(t, more)
	require.EqualValues(t, 1, work.OrphansRemoved)
}
