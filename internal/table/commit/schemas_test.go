package commit_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
)

func setColumns(tb *tabletest.Table, fields ...iceberg.NestedField) {
	tb.Update(table.NewAddSchemaUpdate(iceberg.NewSchema(0, fields...)), table.NewSetCurrentSchemaUpdate(-1))
}

// churn makes 30 schemas that differ in a comment, and a snapshot in each. Only the last few snapshots are kept.
func churn(tb *tabletest.Table) {
	tb.MaxSnapshots = 2
	for i := range 30 {
		fields := tb.View().Schema.Fields()
		fields[0].Doc = fmt.Sprint(i)
		setColumns(tb, fields...)
		tb.Upsert(iceberg.EntryContentEqDeletes, nil)
	}
}

// oldSchemas returns the ids of all but the ten newest.
func oldSchemas(tb *tabletest.Table) (ids []int) {
	schemas := tb.Fresh().Metadata.Schemas()
	for _, s := range schemas[:len(schemas)-10] {
		ids = append(ids, s.ID)
	}
	return ids
}

func TestSchemasExpireWithTheirSnapshots(t *testing.T) {
	tb := orders(t)
	tb.Append(row(1))
	fields := tb.View().Schema.Fields()
	setColumns(tb, fields[:2]...)
	tb.SetRef("audit", table.TagRef, tb.Append(`{"id":2}`).View.SnapshotID())
	churn(tb)
	require.Equal(t, []int{1}, oldSchemas(tb))
	view := tb.Fresh()
	require.Equal(t, []int{31, 3}, []int{view.Schema.ID, view.Metadata.LastColumnID()})
}

func TestACommitThatExpiresSnapshotsCanGoBackToAnUnusedSchema(t *testing.T) {
	tb := orders(t)
	first := tb.Append(row(1)).View.SnapshotID()
	fields := tb.View().Schema.Fields()
	for i := range 12 {
		fields[0].Doc = fmt.Sprint(i)
		setColumns(tb, slices.Clone(fields)...)
	}
	tb.Append(row(2))
	tb.Do(func(*commit.View) *commit.Change {
		return &commit.Change{Updates: []table.Update{table.NewSetCurrentSchemaUpdate(1)}, Expire: []int64{first}}
	})
	require.Equal(t, []int{1}, oldSchemas(tb))
}

func TestTheLastSchemaWithADroppedPartitionColumnStays(t *testing.T) {
	tb := tabletest.Create(t, laketest.Local(t), tabletest.Orders(true))
	tb.Append(row(1), row(2))
	tb.Upsert(iceberg.EntryContentPosDeletes, nil, row(1))
	spec, fields := iceberg.NewPartitionSpecID(1), tb.View().Schema.Fields()
	tb.Update(table.NewAddPartitionSpecUpdate(&spec, false), table.NewSetDefaultSpecUpdate(1))
	setColumns(tb, fields[:2]...)
	setColumns(tb, fields[0])
	churn(tb)
	require.Equal(t, []int{1}, oldSchemas(tb))
	require.Equal(t, []string{`{"id":2}`}, tb.Rows())
	data, _ := tb.Files()
	remove(tb, data...)
}

func TestTheLastSchemaWithADroppedKeyStaysWhileAnySnapshotDeletesByIt(t *testing.T) {
	tb := orders(t)
	tb.Append(row(1), row(2))
	tb.Upsert(iceberg.EntryContentEqDeletes, nil, row(1))
	setColumns(tb, tb.View().Schema.Fields()[1:]...)
	churn(tb)
	require.Equal(t, []int{0}, oldSchemas(tb))
	require.Equal(t, []string{`{"region":"eu","n":null}`}, tb.Rows())

	tagged := tb.View().Snapshot
	tb.SetRef("audit", table.TagRef, tagged.SnapshotID)
	data, deletes := tb.Files()
	remove(tb, append(data, deletes...)...)
	for range 4 {
		tb.Upsert(iceberg.EntryContentEqDeletes, nil)
	}
	require.Equal(t, []string{`{"region":"eu","n":null}`}, tabletest.Rows(t, tb.Fresh().At(tagged)))

	tb.Update(table.NewRemoveSnapshotRefUpdate("audit"))
	expire(tb, tagged.SnapshotID)
	require.Empty(t, oldSchemas(tb))
}

// server is a catalog that applies updates itself, and answers a removal of schemas with fault.
type server struct {
	lake.Catalog
	fault    error
	applies  bool
	removals [][]table.Update
	// required holds the last removal's requirements.
	required []table.Requirement
}

func served(t *lake.Table, err error) (*lake.Table, error) {
	if err == nil {
		t.ServerWritten = true
	}
	return t, err
}

func (s *server) Load(ctx context.Context, name lake.Name) (*lake.Table, error) {
	return served(s.Catalog.Load(ctx, name))
}

func (s *server) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (t *lake.Table, err error) {
	if !slices.ContainsFunc(updates, func(u table.Update) bool { return u.Action() == table.UpdateRemoveSchemas }) {
		return served(s.Catalog.Commit(ctx, base, reqs, updates))
	}
	s.removals, s.required = append(s.removals, updates), reqs
	if s.applies {
		t, err = s.Catalog.Commit(ctx, base, reqs, updates)
	}
	return served(t, errors.Join(err, s.fault))
}

func TestAServerIsAskedToRemoveSchemasApartFromRows(t *testing.T) {
	for name, test := range map[string]struct {
		server
		asked, left int
	}{
		"it does":           {server{applies: true}, 4, 2},
		"it refuses":        {server{fault: fault.Refuse("no such update")}, 4, 22},
		"it fails":          {server{fault: errors.New("HTTP 500")}, 4, 22},
		"its reply is lost": {server{fault: errors.New("connection reset"), applies: true}, 3, 5},
	} {
		t.Run(name, func(t *testing.T) {
			test.Catalog = laketest.Local(t)
			tb := tabletest.Create(t, &test.server, tabletest.Orders(false))
			tb.Append(row(1))
			setColumns(tb, tb.View().Schema.Fields()[:2]...)
			churn(tb)
			for range 10 {
				tb.Upsert(iceberg.EntryContentEqDeletes, nil)
			}
			require.Len(t, oldSchemas(tb), test.left)
			require.Len(t, test.removals, test.asked, "at most one for each five idle schemas")
			for _, updates := range test.removals {
				require.Len(t, updates, 1)
			}
			require.Equal(t, []string{`{"id":1,"region":"eu"}`}, tb.Rows())
		})
	}
}

func TestARemovalOfSchemasPinsOtherBranches(t *testing.T) {
	catalog := &server{Catalog: laketest.Local(t), applies: true}
	tb := tabletest.Create(t, catalog, tabletest.Orders(false))
	first := tb.Append(row(1)).View.SnapshotID()
	tb.SetRef("staging", table.BranchRef, first)
	churn(tb)
	require.Contains(t, catalog.required, table.AssertRefSnapshotID("staging", &first))
}

// unpinned is a catalog that, like a REST server, applies updates to the table as it is now, and refuses those that do not fit.
type unpinned struct{ lake.Catalog }

func (u unpinned) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	now, err := u.Load(ctx, base.Name)
	if err != nil {
		return nil, err
	}
	if _, err := table.UpdateTableMetadata(now.Metadata, updates, now.MetadataLocation); err != nil {
		return nil, fault.Refuse("HTTP 400: %v", err)
	}
	return u.Catalog.Commit(ctx, now, reqs, updates)
}

func TestGoingBackToASchemaThatAnotherProcessRemovedAddsItAgain(t *testing.T) {
	catalog := laketest.Local(t)
	tb := tabletest.Create(t, unpinned{catalog}, tabletest.Orders(false))
	fields := tb.View().Schema.Fields()
	setColumns(tb, fields[:2]...)
	_, err := catalog.Commit(t.Context(), tb.View().Table, nil, []table.Update{table.NewRemoveSchemasUpdate([]int{0})})
	require.NoError(t, err)

	landed, err := tb.Commit(t.Context(), fault.Policy{}, func(_ context.Context, base *commit.View) (*commit.Change, error) {
		return schema.Replace(base.Metadata, fields, nil), nil
	})
	require.NoError(t, err)
	require.Equal(t, 2, landed.View.Schema.ID)
	require.Equal(t, fields, landed.View.Schema.Fields())
}
