package optimize

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
)

func TestCompactionFoldsInDeletes(t *testing.T) {
	for name, encoding := range encodings {
		t.Run(name, func(t *testing.T) {
			tb := newTable(t, true)
			tb.Append(orders(0, 300, 1, 0)...)
			tb.Upsert(encoding, orders(0, 300, 2, 1), orders(1, 300, 10, 0)...)
			tb.Upsert(encoding, orders(0, 300, 4, 2))
			want, before := tb.Rows(), tb.Fresh().MetadataLocation
			require.Zero(t, health(t, tb).LastOptimized)

			dry, err := newOptimizer(t, Defaults()).Run(t.Context(), tb.Committer, Options{Effort: Tidy, DryRun: true})
			require.NoError(t, err)
			require.Equal(t, before, tb.Fresh().MetadataLocation)
			tb.RequireTidy()

			require.EqualValues(t, 9, run(t, tb, Defaults(), Tidy).FilesRewritten)
			require.EqualValues(t, 9, dry.FilesRewritten)
			requireSame(t, want, tb.Rows())
			h := health(t, tb)
			require.Equal(t, []int{3, 0, 0, 270}, []int{h.DataFiles, h.DeleteFiles, h.SmallFiles, int(h.Rows)})
			require.NotZero(t, h.LastOptimized)
			require.Zero(t, run(t, tb, Defaults(), Full), "a second run has nothing to do")
			tb.RequireTidy()
		})
	}
}

// bulky returns rows that compress little.
func bulky(random *rand.Rand, ids []int) (rows []string) {
	for _, id := range ids {
		rows = append(rows, fmt.Sprintf(`{"id":%d,"region":"%016x","n":%d}`, id, random.Uint64(), random.Int64N(1000)))
	}
	return rows
}

func TestDeletesThatLandDuringARewriteReachTheNewFiles(t *testing.T) {
	for name, encoding := range encodings {
		for _, sorted := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " sorted=", sorted), func(t *testing.T) {
				const keys = 90_000
				tb, random, c := newTable(t, false), rand.New(rand.NewPCG(1, 2)), Defaults()
				c.TargetFileSize, c.Memory = 200<<10, minMemory
				setProperty(tb, "write.parquet.page-size-bytes", "4096")
				setProperty(tb, "write.parquet.row-group-size-bytes", "65536")
				if sorted {
					sortBy(t, tb, descending(3), ascending(1))
				}
				tb.Append(bulky(random, random.Perm(keys))...)
				tb.Upsert(position, bulky(random, random.Perm(keys)[:3000]))
				tb.Upsert(position, bulky(random, random.Perm(keys)[:3000]))
				var want []string
				require.NoError(t, runOvertaken(t, tb, c, func() {
					changed := bulky(random, random.Perm(keys)[:9000])
					tb.Upsert(encoding, changed[:4500], changed[4500:]...)
					want = tb.Rows()
				}))
				requireSame(t, want, tb.Rows())
				data, _ := tb.Files()
				require.Greater(t, len(data), 4)
				for _, f := range data {
					require.Less(t, f.Size, c.TargetFileSize*3/2)
				}
				tb.RequireTidy()
			})
		}
	}
}

func TestRewriteIsAbandonedIfItsRowsHaveChanged(t *testing.T) {
	rollBack := func(tb *tabletest.Table) {
		tb.SetRef(table.MainBranch, table.BranchRef, *tb.Fresh().Snapshot.ParentSnapshotID)
	}
	for name, meanwhile := range map[string]func(*tabletest.Table){
		"rollback": rollBack,
		"truncate": func(tb *tabletest.Table) {
			data, _ := tb.Files()
			tb.Do(func(*commit.View) *commit.Change { return &commit.Change{Remove: data} })
		},
		"another compaction": func(tb *tabletest.Table) { run(t, tb, Defaults(), Full) },
	} {
		for kind, encoding := range encodings {
			t.Run(name+" "+kind, func(t *testing.T) {
				tb := newTable(t, false)
				tb.Append(orders(0, 100, 1, 0)...)
				tb.Upsert(encoding, nil, orders(0, 100, 2, 0)...)
				var want []string
				err := runOvertaken(t, tb, Defaults(), func() {
					meanwhile(tb)
					want = tb.Rows()
				})
				// There, what is overtaken only adds position deletes for a file that is gone.
				if name != "truncate" || encoding != equality {
					requireAbandoned(t, err)
				}
				requireSame(t, want, tb.Rows())
			})
		}
	}
}

func TestEqualityDeleteStaysForFilesThatItHasNotBeenAppliedTo(t *testing.T) {
	tb := newTable(t, false)
	tb.Append(orders(0, 100, 1, 0)...)
	tb.Upsert(equality, nil, orders(0, 100, 2, 0)...)
	// A compaction that began before the delete copies all rows, under the sequence number of its start.
	requireAbandoned(t, runOvertaken(t, tb, Defaults(), func() {
		data, _ := tb.Files()
		copied := tb.Store(iceberg.EntryContentData, orders(0, 100, 1, 0)...)
		tb.Do(func(*commit.View) *commit.Change {
			return &commit.Change{Add: copied, Remove: data, Replace: true, Seq: map[string]int64{copied[0].FilePath(): 1}}
		})
	}))
	requireSame(t, orders(1, 100, 2, 0), tb.Rows())
}

func TestEqualityDeletesOfLargeFilesBecomePositionDeletes(t *testing.T) {
	tb, c := newTable(t, true), Defaults()
	c.TargetFileSize, c.MinFiles = minFileSize, 3
	tb.Append(orders(0, 60_000, 1, 0)...)
	unpartitioned := iceberg.NewPartitionSpecID(1)
	tb.Upsert(equality, nil, orders(0, 90, 3, 0)...)
	tb.Update(table.NewAddPartitionSpecUpdate(&unpartitioned, false), table.NewSetDefaultSpecUpdate(-1))
	tb.Upsert(equality, nil, orders(0, 90, 2, 0)...)
	require.Zero(t, run(t, tb, c, Steady), "two are too few")
	tb.Upsert(equality, nil, order(1001, 0))
	want := tb.Rows()

	require.Zero(t, run(t, tb, c, Steady).FilesRewritten)
	requireSame(t, want, tb.Rows())
	h := health(t, tb)
	require.Equal(t, []int64{0, 61}, []int64{h.EqualityDeletes, h.DeletedRows})
	require.Equal(t, table.OpDelete, tb.Fresh().Snapshot.Summary.Operation, "Java's compaction would overlook a replace")
}

func TestDeleteFilesAreMergedAndDroppedOnTheirOwn(t *testing.T) {
	tb, c := newTable(t, false), Defaults()
	c.MinFiles = 4
	tb.Append(orders(0, 1000, 1, 0)...)
	for id := range 4 {
		tb.Upsert(position, nil, order(id, 0))
	}
	require.Zero(t, run(t, tb, c, Steady).FilesRewritten)
	require.Equal(t, 1, health(t, tb).DeleteFiles)
	requireSame(t, orders(4, 1000, 1, 0), tb.Rows())

	data, _ := tb.Files()
	tb.Do(func(*commit.View) *commit.Change { return &commit.Change{Remove: data} })
	run(t, tb, c, Steady)
	require.Zero(t, health(t, tb).DeleteFiles)
}

func TestRewriteOfVersionOneFilesTakesLaterEqualityDeletes(t *testing.T) {
	def := tabletest.Orders(false)
	def.Properties["format-version"] = "1"
	tb := tabletest.Create(t, laketest.Local(t), def)
	tb.Append(order(1, 0))
	tb.Append(order(2, 0))
	require.NoError(t, runOvertaken(t, tb, Defaults(), func() {
		tb.Update(table.NewUpgradeFormatVersionUpdate(2))
		tb.Upsert(equality, nil, order(1, 0))
	}))
	require.Equal(t, []string{order(2, 0)}, tb.Rows())
	require.Equal(t, 1, health(t, tb).DataFiles)
}

func TestPartitionsOfAWidenedColumnAreOne(t *testing.T) {
	types := iceberg.PrimitiveTypes
	def := tabletest.Define(types.Int32)
	def.Spec = tabletest.PartitionBy(1, iceberg.IdentityTransform{})
	tb := tabletest.Create(t, laketest.Local(t), def)
	tb.Append(`{"a":7}`)
	tb.Update(table.NewAddSchemaUpdate(iceberg.NewSchema(1, iceberg.NestedField{ID: 1, Name: "a", Type: types.Int64})), table.NewSetCurrentSchemaUpdate(-1))
	tb.Append(`{"a":7}`)
	run(t, tabletest.Open(t, tb.Catalog), Defaults(), Full)
	require.Equal(t, []string{`{"a":7}`, `{"a":7}`}, tb.Rows())
	require.Equal(t, 1, health(t, tb).DataFiles)
}

func TestDamagedFileHoldsUpOnlyItsOwnGroup(t *testing.T) {
	tb := newTable(t, true)
	tb.Append(orders(0, 30, 1, 0)...)
	tb.Append(orders(30, 60, 1, 0)...)
	data, _ := tb.Files()
	path := strings.TrimPrefix(data[0].Path, "file://")
	whole, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, slices.Concat(whole[:4], make([]byte, 60), whole[64:]), 0o600))

	work, err := newOptimizer(t, Defaults()).Run(t.Context(), tb.Committer, Options{Effort: Full})
	require.ErrorContains(t, err, filepath.Base(path))
	require.EqualValues(t, 4, work.FilesRewritten)
	require.NoError(t, os.WriteFile(path, whole, 0o600))
	requireSame(t, orders(0, 60, 1, 0), tb.Rows())
	tb.RequireTidy()
}

func TestEqualityDeleteUnderOnlyVoidFieldsReachesEveryPartition(t *testing.T) {
	tb := newTable(t, true)
	tb.Append(orders(0, 6, 1, 0)...)
	void := iceberg.NewPartitionSpecID(1, iceberg.PartitionField{SourceIDs: []int{2}, FieldID: 1001, Name: "gone", Transform: iceberg.VoidTransform{}})
	tb.Update(table.NewAddPartitionSpecUpdate(&void, false), table.NewSetDefaultSpecUpdate(-1))
	tb.Upsert(equality, orders(0, 3, 1, 1))
	want := append(orders(0, 3, 1, 1), orders(3, 6, 1, 0)...)
	requireSame(t, want, tb.Rows())
	run(t, tb, Defaults(), Full)
	require.Zero(t, health(t, tb).DeleteFiles)
	requireSame(t, want, tb.Rows())
}
