// Package tabletest writes and reads tables for the tests of the table layer and the optimizer.
package tabletest

import (
	"context"
	"path"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// Name is the name of the tables that Create makes.
var Name = lake.Name{Namespace: "shop", Table: "orders"}

// Table is one writer of a table. Rows are JSON objects, and their key is the first column.
type Table struct {
	*commit.Committer
	Catalog lake.Catalog
	t       testing.TB
}

// Orders defines a table with the columns id, region and n, partitioned by region if asked.
func Orders(partitioned bool) lake.Definition {
	types := iceberg.PrimitiveTypes
	def := Define(types.Int64, types.String, types.Int64)
	def.Schema = iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: types.Int64},
		iceberg.NestedField{ID: 2, Name: "region", Type: types.String}, iceberg.NestedField{ID: 3, Name: "n", Type: types.Int64})
	if partitioned {
		def.Spec = PartitionBy(2, iceberg.IdentityTransform{})
	}
	return def
}

// Define defines a table whose columns, named a, b, c and so on, have the given types.
func Define(types ...iceberg.Type) lake.Definition {
	fields := make([]iceberg.NestedField, len(types))
	for i, t := range types {
		fields[i] = iceberg.NestedField{ID: i + 1, Name: string(rune('a' + i)), Type: t}
	}
	return lake.Definition{Schema: iceberg.NewSchema(0, fields...), Spec: *iceberg.UnpartitionedSpec, Properties: iceberg.Properties{"format-version": "2"}}
}

// PartitionBy returns a spec of one field.
func PartitionBy(id int, transform iceberg.Transform) iceberg.PartitionSpec {
	return iceberg.NewPartitionSpec(iceberg.PartitionField{SourceIDs: []int{id}, FieldID: 1000, Name: "part", Transform: transform})
}

// Create makes the table and opens it.
func Create(t testing.TB, catalog lake.Catalog, def lake.Definition) *Table {
	t.Helper()
	_, err := catalog.Create(t.Context(), Name, def)
	require.NoError(t, err)
	return Open(t, catalog)
}

// Open returns a writer that shares nothing with any other, and removes files without grace.
func Open(t testing.TB, catalog lake.Catalog) *Table {
	t.Helper()
	view, err := commit.Load(t.Context(), catalog, Name)
	require.NoError(t, err)
	committer := commit.NewCommitter(context.Background(), catalog, view)
	committer.Grace = 0
	t.Cleanup(committer.Wait)
	return &Table{Committer: committer, Catalog: catalog, t: t}
}

// Fresh loads the table's current version, with nothing cached.
func (tb *Table) Fresh() *commit.View {
	tb.t.Helper()
	view, err := commit.Load(tb.t.Context(), tb.Catalog, Name)
	require.NoError(tb.t, err)
	return view
}

// Do commits the change that plan makes of the current version.
func (tb *Table) Do(plan func(base *commit.View) *commit.Change) commit.Landed {
	tb.t.Helper()
	landed, err := tb.Commit(tb.t.Context(), fault.Policy{Initial: 1}, func(_ context.Context, base *commit.View) (*commit.Change, error) {
		return plan(base), nil
	})
	require.NoError(tb.t, err)
	return landed
}

// Update changes the metadata.
func (tb *Table) Update(updates ...table.Update) {
	tb.t.Helper()
	tb.Do(func(*commit.View) *commit.Change { return &commit.Change{Updates: updates} })
}

// SetRef points a tag or branch at a snapshot. With the main branch, that is a rollback.
func (tb *Table) SetRef(name string, kind table.RefType, snapshot int64) {
	tb.t.Helper()
	tb.Update(table.NewSetSnapshotRefUpdate(name, snapshot, kind, 0, 0, 0))
}

// Batch converts rows.
func Batch(t testing.TB, columns []iceberg.NestedField, rows ...string) datafile.Rows {
	t.Helper()
	converter, shape := vector.NewConverter(columns, vector.Options{}), &change.Shape{}
	for _, row := range rows {
		if _, err := converter.Append([]byte(row), shape, vector.AbsentIsNull); err != nil {
			t.Fatalf("%s: %v", row, err)
		}
	}
	return datafile.Rows{Batch: converter.Batch, Index: converter.Batch.All()}
}

// Store writes the rows' data files or equality delete files, and commits nothing.
func (tb *Table) Store(content iceberg.ManifestEntryContent, rows ...string) []iceberg.DataFile {
	tb.t.Helper()
	view := tb.View()
	columns := view.Schema.Fields()
	groups := datafile.Split(view.Spec, []datafile.Rows{Batch(tb.t, columns, rows...)})
	if content == iceberg.EntryContentEqDeletes {
		columns = columns[:1]
	}
	return tb.store(content, columns, groups)
}

func (tb *Table) store(content iceberg.ManifestEntryContent, columns []iceberg.NestedField, groups []*datafile.Group) []iceberg.DataFile {
	tb.t.Helper()
	maker, err := datafile.NewMaker(tb.View().Metadata, content, columns)
	require.NoError(tb.t, err)
	files, err := maker.Store(tb.t.Context(), tb.View().Store, fault.Policy{}, groups)
	require.NoError(tb.t, err)
	return files
}

// Append commits rows.
func (tb *Table) Append(rows ...string) commit.Landed {
	tb.t.Helper()
	files := tb.Store(iceberg.EntryContentData, rows...)
	return tb.Do(func(*commit.View) *commit.Change { return &commit.Change{Add: files} })
}

// Upsert commits rows in place of those with their keys, and deletes those with the keys of the deleted rows.
func (tb *Table) Upsert(encoding iceberg.ManifestEntryContent, rows []string, deleted ...string) commit.Landed {
	tb.t.Helper()
	files, outdated := tb.Store(iceberg.EntryContentData, rows...), slices.Concat(rows, deleted)
	return tb.Do(func(base *commit.View) *commit.Change {
		var deletes []iceberg.DataFile
		if encoding == iceberg.EntryContentEqDeletes {
			deletes = tb.Store(encoding, outdated...)
		} else {
			deletes = tb.store(encoding, datafile.PositionColumns, tb.find(base, outdated).Groups())
		}
		c := &commit.Change{Add: slices.Concat(files, deletes), Summary: iceberg.Properties{"test": "upsert"}}
		for _, f := range deletes {
			c.Scratch = append(c.Scratch, f.FilePath())
		}
		return c
	})
}

func (tb *Table) find(base *commit.View, rows []string) datafile.Positions {
	columns, keys, found := base.Schema.Fields(), map[string]bool{}, datafile.Positions{}
	wanted := Batch(tb.t, columns, rows...).Batch.Children[0]
	for i := range wanted.Len() {
		keys[string(wanted.AppendKey(nil, i))] = true
	}
	require.NoError(tb.t, scan.Rows(tb.t.Context(), base, columns[:1], func(b scan.Batch) error {
		for _, i := range b.Index {
			if keys[string(b.Batch.Children[0].AppendKey(nil, int(i)))] {
				found.Add(b.File, uint32(b.First)+uint32(i))
			}
		}
		return nil
	}))
	return found
}

// Rows returns the table's rows, file by file.
func (tb *Table) Rows() []string { return Rows(tb.t, tb.Fresh()) }

// Rows returns a snapshot's rows, file by file.
func Rows(t testing.TB, view *commit.View) (rows []string) {
	t.Helper()
	require.NoError(t, scan.Rows(t.Context(), view, view.Schema.Fields(), func(b scan.Batch) error {
		for _, i := range b.Index {
			rows = append(rows, string(b.Batch.AppendJSON(nil, int(i))))
		}
		return nil
	}))
	return rows
}

// Files returns the live data files and delete files, oldest first.
func (tb *Table) Files() (data, deletes []*datafile.File) {
	tb.t.Helper()
	files, err := tb.Fresh().Files(tb.t.Context())
	require.NoError(tb.t, err)
	return scan.Sort(files)
}

// Audit compares storage with what the table's snapshots name, and returns the names of the files that are
// missing and of those that are not needed.
func (tb *Table) Audit() (missing, unneeded []string) {
	tb.t.Helper()
	tb.Wait()
	ctx, view := tb.t.Context(), tb.Fresh()
	needed := map[string]bool{view.MetadataLocation: true}
	for entry := range view.Metadata.PreviousFiles() {
		needed[entry.MetadataFile] = true
	}
	for _, s := range view.Metadata.Snapshots() {
		view, needed[s.ManifestList] = view.At(&s), true
		manifests, err := view.Manifests(ctx)
		require.NoError(tb.t, err)
		for _, m := range manifests {
			needed[m.FilePath()] = true
		}
		files, err := view.Files(ctx)
		require.NoError(tb.t, err)
		for _, f := range files {
			needed[f.Path] = true
		}
	}
	require.NoError(tb.t, view.Store.List(ctx, view.Metadata.Location(), func(o lake.Object) error {
		if !needed[o.URI] {
			unneeded = append(unneeded, path.Base(o.URI))
		}
		delete(needed, o.URI)
		return nil
	}))
	for uri := range needed {
		missing = append(missing, path.Base(uri))
	}
	return missing, unneeded
}

// RequireTidy requires that storage holds exactly the files that the table's snapshots name.
func (tb *Table) RequireTidy() {
	tb.t.Helper()
	missing, unneeded := tb.Audit()
	require.Empty(tb.t, missing, "missing files")
	require.Empty(tb.t, unneeded, "files that nothing needs")
}
