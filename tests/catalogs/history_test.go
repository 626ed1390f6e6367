package catalogs

import (
	"context"
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

func newCommitter(t *testing.T, s site) *commit.Committer {
	cat := s.open(t)
	c := commit.NewCommitter(context.WithoutCancel(t.Context()), cat, commit.NewView(create(t, cat, s.newName())))
	t.Cleanup(c.Wait)
	return c
}

func land(t *testing.T, c *commit.Committer, plan func(base *commit.View) *commit.Change) *commit.View {
	t.Helper()
	landed, err := c.Commit(t.Context(), fault.Policy{}, func(_ context.Context, base *commit.View) (*commit.Change, error) { return plan(base), nil })
	require.NoError(t, err)
	return landed.View
}

func emptySnapshot(*commit.View) *commit.Change {
	return &commit.Change{Summary: iceberg.Properties{"test": "no files"}}
}

func testEarlierColumns(t *testing.T, s site) {
	c := newCommitter(t, s)
	text := func(id int, name string) iceberg.NestedField {
		return iceberg.NestedField{ID: id, Name: name, Type: iceberg.PrimitiveTypes.String}
	}
	for _, fields := range [][]iceberg.NestedField{
		{idField, text(2, "note"), text(3, "newest")},
		{idField, text(2, "note")},
		{idField, text(2, "remark")},
		{idField, text(2, "note")},
		{idField},
	} {
		view := land(t, c, func(base *commit.View) *commit.Change { return schema.Replace(base.Metadata, fields, []int{1}) })
		require.Equal(t, fields, view.Schema.Fields())
		require.Equal(t, 3, view.Metadata.LastColumnID())
	}
}

func testExpiry(t *testing.T, s site) {
	c, other := newCommitter(t, s), s.open(t)
	var ids []int64
	for range 4 {
		ids = append(ids, land(t, c, emptySnapshot).SnapshotID())
	}
	if s.hidesHistory {
		c.MaxSnapshots = 1
		require.False(t, land(t, c, emptySnapshot).GCEnabled(), "the catalog's own history needs the files")
		return
	}
	_, err := other.Commit(t.Context(), load(t, other, c.View().Name), nil,
		[]table.Update{table.NewSetSnapshotRefUpdate("audit", ids[0], table.TagRef, 0, 0, 0)})
	require.NoError(t, err)

	c.MaxSnapshots = 1
	newest := land(t, c, emptySnapshot).SnapshotID()
	var kept []int64
	for _, s := range load(t, other, c.View().Name).Metadata.Snapshots() {
		kept = append(kept, s.SnapshotID)
	}
	require.ElementsMatch(t, []int64{ids[0], ids[3], newest}, kept)
}

// schemasAfterChurn changes a table's columns 16 times while its snapshots expire, and returns how many schemas it then has.
func schemasAfterChurn(t *testing.T, s site) int {
	c := newCommitter(t, s)
	c.MaxSnapshots = 1
	for n := range 16 {
		fields := []iceberg.NestedField{idField, {ID: 2, Name: fmt.Sprint("note", n), Type: iceberg.PrimitiveTypes.String}}
		land(t, c, func(base *commit.View) *commit.Change { return schema.Replace(base.Metadata, fields, []int{1}) })
		land(t, c, emptySnapshot)
	}
	meta := load(t, s.open(t), c.View().Name).Metadata
	require.Equal(t, "note15", meta.CurrentSchema().Field(1).Name)
	require.EqualValues(t, 16, meta.LastSequenceNumber())
	return len(meta.Schemas())
}
