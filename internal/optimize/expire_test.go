package optimize

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
)

func TestRetention(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(tb *tabletest.Table, ids []int64)
		later   time.Duration
		// want lists the commits, of eight, whose snapshots expire.
		want []int
	}{
		"by count": {want: []int{0, 1, 2, 3}},
		"by age":   {later: 2 * time.Hour, want: []int{0, 1, 2, 3, 4, 5}},
		"tag":      {prepare: func(tb *tabletest.Table, ids []int64) { tb.SetRef("audit", table.TagRef, ids[1]) }, want: []int{0, 2, 3}},
		"branch": {
			prepare: func(tb *tabletest.Table, ids []int64) { tb.SetRef("audit", table.BranchRef, ids[2]) },
			later:   2 * time.Hour, want: []int{0, 3, 4, 5},
		},
		"the branch's own count": {
			prepare: func(tb *tabletest.Table, ids []int64) {
				tb.Update(table.NewSetSnapshotRefUpdate(table.MainBranch, ids[7], table.BranchRef, 0, 0, 7))
			},
			want: []int{0},
		},
		"the table's own age": {prepare: func(tb *tabletest.Table, _ []int64) { setProperty(tb, "history.expire.max-snapshot-age-ms", "600000") }},
		"gc off":              {prepare: func(tb *tabletest.Table, _ []int64) { setProperty(tb, "gc.enabled", "false") }, later: day},
		"on no branch, young": {prepare: func(tb *tabletest.Table, ids []int64) { tb.SetRef(table.MainBranch, table.BranchRef, ids[2]) }},
		"on no branch, old": {
			prepare: func(tb *tabletest.Table, ids []int64) { tb.SetRef(table.MainBranch, table.BranchRef, ids[2]) },
			later:   2 * time.Hour, want: []int{0, 3, 4, 5, 6, 7},
		},
	} {
		t.Run(name, func(t *testing.T) {
			tb := newTable(t, false)
			var ids []int64
			for id := range 8 {
				ids = append(ids, tb.Append(order(id, 0)).Snapshot.SnapshotID)
			}
			if c.prepare != nil {
				c.prepare(tb, ids)
			}
			var got []int
			for _, id := range (commit.Retention{MaxAge: time.Hour, MinCount: 2, MaxCount: 4}).Expired(tb.View(), time.Now().Add(c.later)) {
				got = append(got, slices.Index(ids, id))
			}
			require.Equal(t, c.want, got)
		})
	}
}

func TestExpiryRemovesFilesButNotThoseOfATag(t *testing.T) {
	tb, c := newTable(t, false), Defaults()
	c.Snapshots.MinCount, c.Snapshots.MaxCount = 1, 1
	tb.SetRef("audit", table.TagRef, tb.Append(orders(0, 10, 1, 0)...).Snapshot.SnapshotID)
	tb.Upsert(position, orders(0, 10, 1, 1))
	run(t, tb, c, Full)
	tb.Upsert(position, orders(0, 10, 1, 2))
	run(t, tb, c, Full)
	tb.Append(order(10, 2))
	run(t, tb, c, Steady)
	tb.RequireTidy()
	view := tb.Fresh()
	require.Len(t, view.Metadata.Snapshots(), 2)
	require.Equal(t, orders(0, 10, 1, 0), tabletest.Rows(t, view.At(view.Metadata.SnapshotByName("audit"))))
	require.Equal(t, orders(0, 11, 1, 2), tb.Rows())
}

func TestACompactionThatWasCutOffFromTheBranchExpires(t *testing.T) {
	tb := newTable(t, false)
	first := tb.Append(order(1, 0)).Snapshot.SnapshotID
	second := tb.Append(order(2, 0)).Snapshot.SnapshotID
	run(t, tb, Defaults(), Full)
	compaction := tb.View().SnapshotID()
	next := tb.Append(order(3, 0)).Snapshot.SnapshotID
	tb.Append(order(4, 0))
	tb.Do(func(*commit.View) *commit.Change { return &commit.Change{Expire: []int64{first, next}} })
	expired := Defaults().Snapshots.Expired(tb.View(), time.Now())
	require.Equal(t, []int64{compaction}, expired, "and not %d, which may be staged", second)
	setProperty(tb, "history.expire.max-snapshot-age-ms", "86400000")
	require.Empty(t, Defaults().Snapshots.Expired(tb.View(), time.Now()))
}

// serverSide applies a commit to the table as it is now, as a REST catalog does if the requirements hold.
type serverSide struct{ lake.Catalog }

func (c serverSide) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	now, err := c.Load(ctx, base.Name)
	if err != nil {
		return nil, err
	}
	return c.Catalog.Commit(ctx, now, reqs, updates)
}

func TestExpirySparesASnapshotThatWasTaggedDuringTheVisit(t *testing.T) {
	tb, c := tabletest.Create(t, serverSide{laketest.Local(t)}, tabletest.Orders(false)), Defaults()
	c.Snapshots.MinCount, c.Snapshots.MaxCount = 1, 1
	tagged := tb.Append(order(0, 0)).Snapshot.SnapshotID
	tb.Append(order(1, 0))
	tb.Append(order(2, 0))
	tabletest.Open(t, tb.Catalog).SetRef("audit", table.TagRef, tagged)

	p := &pass{config: c, committer: tb.Committer}
	require.NoError(t, expireSnapshots(t.Context(), p))
	require.NotNil(t, tb.Fresh().Metadata.SnapshotByID(tagged))
	require.EqualValues(t, 1, p.work.SnapshotsExpired)
}
