package commit_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
)

func row(id int) string { return fmt.Sprintf(`{"id":%d,"region":"eu","n":null}`, id) }

func orders(t *testing.T) *tabletest.Table {
	return tabletest.Create(t, laketest.Local(t), tabletest.Orders(false))
}

func remove(tb *tabletest.Table, files ...*datafile.File) commit.Landed {
	return tb.Do(func(*commit.View) *commit.Change { return &commit.Change{Remove: files} })
}

func expire(tb *tabletest.Table, ids ...int64) {
	tb.Do(func(*commit.View) *commit.Change { return &commit.Change{Expire: ids} })
}

func TestHistoryAndManifestsStayBounded(t *testing.T) {
	for _, version := range []string{"1", "2"} {
		def := tabletest.Orders(true)
		def.Properties["format-version"], def.Properties[table.MetadataPreviousVersionsMaxKey] = version, "3"
		tb := tabletest.Create(t, laketest.Local(t), def)
		tb.MaxSnapshots = 10
		var want []string
		for id := range 80 {
			tb.Append(row(id))
			want = append(want, row(id))
		}
		data, _ := tb.Files()
		remove(tb, data...)
		tb.Append(want...)
		require.ElementsMatch(t, want, tb.Rows())
		view := tb.Fresh()
		require.LessOrEqual(t, len(view.Metadata.Snapshots()), 12)
		for _, s := range view.Metadata.Snapshots() {
			manifests, err := view.At(&s).Manifests(t.Context())
			require.NoError(t, err)
			require.LessOrEqual(t, len(manifests), 16)
		}
		records, _ := view.Total("total-records")
		files, _ := view.Total("total-data-files")
		require.Equal(t, []int64{80, 1}, []int64{records, files})
		tb.RequireTidy()
	}
}

func TestASummaryHasIcebergsFigures(t *testing.T) {
	tb := orders(t)
	tb.Append(row(1), row(2), row(3))
	tb.Upsert(iceberg.EntryContentEqDeletes, nil, row(3))
	upsert := tb.Upsert(iceberg.EntryContentPosDeletes, []string{row(1), row(2)}).Snapshot.Summary
	require.Equal(t, table.OpOverwrite, upsert.Operation)
	require.Subset(t, upsert.Properties, iceberg.Properties{
		"added-data-files": "1", "added-records": "2", "added-delete-files": "1", "added-position-deletes": "2",
		"total-data-files": "2", "total-records": "5", "total-delete-files": "2", "total-position-deletes": "2", "total-equality-deletes": "1",
	})
	data, deletes := tb.Files()
	removal := remove(tb, slices.Concat(data, deletes)...).Snapshot.Summary
	require.Equal(t, table.OpDelete, removal.Operation)
	require.Subset(t, removal.Properties, iceberg.Properties{
		"deleted-data-files": "2", "deleted-records": "5", "removed-delete-files": "2", "removed-position-deletes": "2",
		"removed-equality-deletes": "1", "removed-files-size": upsert.Properties["total-files-size"], "total-files-size": "0",
	})
}

func TestSequenceNumbersSurviveMergingAndAnUpgrade(t *testing.T) {
	def := tabletest.Orders(false)
	def.Properties["format-version"] = "1"
	tb := tabletest.Create(t, laketest.Local(t), def)
	want := map[string]int64{tb.Append(row(0)).Change.Add[0].FilePath(): 0}
	tb.Update(table.NewUpgradeFormatVersionUpdate(2))
	for id := 1; id < 20; id++ {
		c := &commit.Change{Add: tb.Store(iceberg.EntryContentData, row(id))}
		path := c.Add[0].FilePath()
		if want[path] = int64(id); id%3 == 0 {
			want[path] = int64(id - 3)
			c.Seq = map[string]int64{path: want[path]}
		}
		tb.Do(func(*commit.View) *commit.Change { return c })
		for _, view := range []*commit.View{tb.View(), tb.Fresh()} {
			files, err := view.Files(t.Context())
			require.NoError(t, err)
			got := map[string]int64{}
			for _, f := range files {
				got[f.Path] = f.Seq
			}
			require.Equal(t, want, got)
		}
	}
}

// unreliable runs a function in place of the next commit.
type unreliable struct {
	lake.Catalog
	next func(send func()) error
}

func (u *unreliable) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	if next := u.next; next != nil {
		u.next = nil
		return nil, next(func() { _, _ = u.Catalog.Commit(ctx, base, reqs, updates) })
	}
	return u.Catalog.Commit(ctx, base, reqs, updates)
}

func TestCommitLandsOnceWhateverTheAnswer(t *testing.T) {
	lost := errors.New("connection reset")
	for name, fault := range map[string]func(other *tabletest.Table, send func()) error{
		"request lost":   func(*tabletest.Table, func()) error { return lost },
		"reply lost":     func(_ *tabletest.Table, send func()) error { send(); return lost },
		"false conflict": func(_ *tabletest.Table, send func()) error { send(); return fault.ErrConflict },
		"reply lost, snapshot expired": func(other *tabletest.Table, send func()) error {
			send()
			ours := other.Fresh().SnapshotID()
			child := other.Upsert(iceberg.EntryContentPosDeletes, nil).Snapshot.SnapshotID
			other.Upsert(iceberg.EntryContentPosDeletes, nil)
			expire(other, ours, child)
			return lost
		},
	} {
		t.Run(name, func(t *testing.T) {
			other := orders(t)
			other.Append(row(1))
			tb := tabletest.Open(t, &unreliable{Catalog: other.Catalog, next: func(send func()) error { return fault(other, send) }})
			tb.Append(row(2))
			require.Equal(t, []string{row(1), row(2)}, tb.Rows())
			other.Wait()
			missing, _ := tb.Audit()
			require.Empty(t, missing)
		})
	}
}

func TestLosingWriterPlansAgainAndLeavesNothing(t *testing.T) {
	first := orders(t)
	first.Append(row(1), row(2))
	second := tabletest.Open(t, first.Catalog)
	first.Upsert(iceberg.EntryContentPosDeletes, []string{row(1)})
	second.Upsert(iceberg.EntryContentPosDeletes, nil, row(1))
	require.Equal(t, []string{row(2)}, first.Rows())
	second.RequireTidy()
}

func TestRemovingAMissingFileIsAbandoned(t *testing.T) {
	tb := orders(t)
	tb.Append(row(1))
	data, _ := tb.Files()
	remove(tb, data...)
	_, err := tb.Commit(t.Context(), fault.Policy{}, func(context.Context, *commit.View) (*commit.Change, error) {
		return &commit.Change{Remove: data}, nil
	})
	require.ErrorIs(t, err, commit.ErrAbandon)
}

func TestExpiryRemovesAFileWhoseManifestLivesOn(t *testing.T) {
	tb := tabletest.Create(t, laketest.Local(t), tabletest.Orders(true))
	first := tb.Append(`{"id":1,"region":"eu"}`, `{"id":2,"region":"us"}`)
	data, _ := tb.Files()
	second := remove(tb, data[0])
	tb.Append(row(3))
	expire(tb, first.Snapshot.SnapshotID, second.Snapshot.SnapshotID)
	tb.RequireTidy()
}

func TestExpiryOfARolledBackSnapshotSparesWhatOthersNeed(t *testing.T) {
	tb := orders(t)
	tb.Append(row(1))
	middle := tb.Append(row(2))
	data, _ := tb.Files()
	undone := remove(tb, data[1])
	tb.SetRef(table.MainBranch, table.BranchRef, middle.Snapshot.SnapshotID)
	remove(tb, data[1])
	expire(tb, undone.Snapshot.SnapshotID)
	tb.RequireTidy()
}

func TestFilesLingerForQueriesThatAreRunning(t *testing.T) {
	tb := orders(t)
	tb.Grace = time.Hour
	first := tb.Append(row(1))
	query := tb.Fresh()
	data, err := query.Files(t.Context())
	require.NoError(t, err)
	second := remove(tb, data...)
	tb.Append(row(2))
	expire(tb, first.Snapshot.SnapshotID, second.Snapshot.SnapshotID)
	require.Equal(t, []string{data[0].Path}, tb.AwaitingRemoval())
	require.Equal(t, []string{row(1)}, tabletest.Rows(t, query))
	tb.RequireTidy()
}

func TestSurplusSparesWhatIsAskedFor(t *testing.T) {
	for name, c := range map[string]struct {
		key, value string
		want       int
	}{
		"nothing":         {"comment", "", 4},
		"gc off":          {"gc.enabled", "false", 0},
		"gc not on":       {"gc.enabled", "no", 0},
		"least count":     {"history.expire.min-snapshots-to-keep", "5", 2},
		"age":             {"history.expire.max-snapshot-age-ms", "3600000", 0},
		"DLC's optimizer": {"smart-optimizer.written.enable", "enable", 0},
		"hold":            {commit.HoldKey, "1h", 2},
		"lapsed hold":     {commit.HoldKey, "-1h", 4},
	} {
		t.Run(name, func(t *testing.T) {
			tb := orders(t)
			for id := range 8 {
				view := tb.Append(row(id)).View
				if lasts, err := time.ParseDuration(c.value); id == 3 && err == nil {
					c.value = commit.Hold(view, time.Now().Add(lasts))
				}
				if id == 0 {
					tb.SetRef("audit", table.TagRef, view.SnapshotID())
				}
			}
			tb.Update(table.NewSetPropertiesUpdate(iceberg.Properties{c.key: c.value}))
			require.Len(t, commit.Surplus(tb.View(), 3), c.want)
		})
	}
}

func TestSurplusSparesTheHistoryThatAnotherBranchAsksFor(t *testing.T) {
	tb := orders(t)
	var ids []int64
	for id := range 8 {
		ids = append(ids, tb.Append(row(id)).Snapshot.SnapshotID)
	}
	tb.Update(table.NewSetSnapshotRefUpdate("audit", ids[3], table.BranchRef, 0, 0, 3))
	require.ElementsMatch(t, []int64{ids[0], ids[4]}, commit.Surplus(tb.View(), 3))
}

func TestDeletesStillApplyWhenAManifestIsRewrittenAfterItsPartitionColumnIsDropped(t *testing.T) {
	tb := tabletest.Create(t, laketest.Local(t), tabletest.Orders(true))
	tb.Append(row(1), row(2), `{"id":3,"region":"us"}`)
	tb.Upsert(iceberg.EntryContentPosDeletes, nil, row(1))
	spec, fields := iceberg.NewPartitionSpecID(1), tb.View().Schema.Fields()
	tb.Update(table.NewAddPartitionSpecUpdate(&spec, false), table.NewSetDefaultSpecUpdate(1),
		table.NewAddSchemaUpdate(iceberg.NewSchema(1, fields[0], fields[2])), table.NewSetCurrentSchemaUpdate(1))
	data, _ := tb.Files()
	remove(tb, slices.DeleteFunc(data, func(f *datafile.File) bool { return f.Rows != 1 })...)
	require.Equal(t, []string{`{"id":2,"n":null}`}, tb.Rows())
}
