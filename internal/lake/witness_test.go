package lake_test

import (
	"context"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// careless is a catalog of one table that applies each commit to its base, whatever has come since.
type careless struct {
	lake.Catalog
	now *lake.Table
}

func (c *careless) Load(context.Context, lake.Name) (*lake.Table, error) { return c.now, nil }

func (c *careless) Commit(_ context.Context, base *lake.Table, _ []table.Requirement, updates []table.Update) (*lake.Table, error) {
	meta, err := table.UpdateTableMetadata(base.Metadata, updates, "")
	c.now = &lake.Table{Metadata: meta}
	return c.now, err
}

func newTable(t *testing.T) *lake.Table {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})
	meta, err := table.NewMetadata(schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, "/orders", nil)
	require.NoError(t, err)
	return &lake.Table{Metadata: meta}
}

func head(id int64) table.Update {
	return table.NewSetSnapshotRefUpdate(table.MainBranch, id, table.BranchRef, 0, 0, 0)
}

func snapshot(id, sequence int64) []table.Update {
	added := &table.Snapshot{SnapshotID: id, SequenceNumber: sequence, TimestampMs: time.Now().UnixMilli(), ManifestList: "list.avro"}
	return []table.Update{table.NewAddSnapshotUpdate(added), head(id)}
}

func TestAWitnessTellsALostCommitFromOtherChanges(t *testing.T) {
	expireOurs := table.NewRemoveSnapshotsUpdate([]int64{2}, false)
	for name, c := range map[string]struct {
		// stale applies the updates to the version before our commit.
		stale      bool
		updates    []table.Update
		lost       bool
		resettable bool
	}{
		"another commit":           {updates: snapshot(3, 3)},
		"an expiry":                {updates: append(snapshot(3, 3), expireOurs)},
		"a rollback and an expiry": {updates: []table.Update{head(1), expireOurs}},
		"a late change":            {stale: true, lost: true},
		"a branch that is reset":   {stale: true, resettable: true},
		"an overlapping commit":    {stale: true, updates: snapshot(3, 2), lost: true},
	} {
		t.Run(name, func(t *testing.T) {
			cat := &careless{}
			witness := lake.Witness{Catalog: cat}
			before, err := cat.Commit(t.Context(), newTable(t), nil, snapshot(1, 1))
			require.NoError(t, err)
			base, err := witness.Commit(t.Context(), before, nil, snapshot(2, 2))
			require.NoError(t, err)
			if c.stale {
				base = before
			}
			_, err = cat.Commit(t.Context(), base, nil, c.updates)
			require.NoError(t, err)
			cat.now.Resettable = c.resettable
			_, err = witness.Load(t.Context(), lake.Name{})
			require.Equal(t, c.lost, fault.IsRefusal(err), "%v", err)

			cat.now = newTable(t)
			_, err = witness.Load(t.Context(), lake.Name{})
			require.NoError(t, err, "a new table of the same name starts afresh")
		})
	}
}
