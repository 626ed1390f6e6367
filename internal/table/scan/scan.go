// Package scan reads a table's rows with its deletes applied. Rows reads a whole table, and File one data file.
package scan

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/deletes"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// Batch is a run of rows from one data file.
type Batch struct {
	// Rows holds the columns asked for, in that order. Its Index lists the rows that are not deleted.
	datafile.Rows
	File *datafile.File
	// First is the position in File of the batch's row 0.
	First int64
}

// Rows calls visit with all of a table's rows, oldest file first. Each batch is new, so visit may keep it.
func Rows(ctx context.Context, view *commit.View, columns []iceberg.NestedField, visit func(Batch) error) error {
	return Some(ctx, view, func(string) ([]iceberg.NestedField, bool) { return columns, true }, visit)
}

// Choice says which columns to read of the data file with a path, and whether to read it at all.
type Choice func(path string) (columns []iceberg.NestedField, read bool)

// Some is Rows for the files and columns that are chosen.
func Some(ctx context.Context, view *commit.View, choose Choice, visit func(Batch) error) error {
	files, err := view.Files(ctx)
	if err != nil {
		return err
	}
	data, deleteFiles := Sort(files)
	deleted, err := deletes.Load(ctx, view, deleteFiles, data)
	if err != nil {
		return err
	}
	for _, f := range data {
		columns, read := choose(f.Path)
		if !read {
			continue
		}
		if err := File(ctx, view, f, deleted, columns, visit); err != nil {
			return err
		}
	}
	return nil
}

// Sort tells data files from delete files, and puts each oldest first.
func Sort(files []*datafile.File) (data, deleteFiles []*datafile.File) {
	for _, f := range slices.SortedStableFunc(slices.Values(files), func(a, b *datafile.File) int { return int(a.Seq - b.Seq) }) {
		if f.IsData() {
			data = append(data, f)
		} else {
			deleteFiles = append(deleteFiles, f)
		}
	}
	return data, deleteFiles
}

// File calls visit with the rows of one of the data files that deleted was loaded for.
func File(ctx context.Context, view *commit.View, f *datafile.File, deleted *deletes.Set,
	columns []iceberg.NestedField, visit func(Batch) error,
) error {
	if deleted.RemovesAll(f) {
		return nil
	}
	return datafile.Read(ctx, view.Table, f, deleted.Columns(f, columns), nil, func(batch *vector.Vector, first int64) error {
		live := deleted.Live(f, batch, first)
		batch.Children = batch.Children[:len(columns)]
		return visit(Batch{Rows: datafile.Rows{Batch: batch, Index: live}, File: f, First: first})
	})
}
