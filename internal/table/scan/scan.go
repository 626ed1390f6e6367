// Package scan reads a table's rows with its deletes applied.
package scan

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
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
	files, err := view.Files(ctx)
	if err != nil {
		return err
	}
	data, deletes := Sort(files)
	d, err := LoadDeletes(ctx, view, deletes, data)
	if err != nil {
		return err
	}
	for _, f := range data {
		if err := d.Read(ctx, f, columns, visit); err != nil {
			return err
		}
	}
	return nil
}

// Sort tells data files from delete files, and puts each oldest first.
func Sort(files []*datafile.File) (data, deletes []*datafile.File) {
	for _, f := range slices.SortedStableFunc(slices.Values(files), func(a, b *datafile.File) int { return int(a.Seq - b.Seq) }) {
		if f.IsData() {
			data = append(data, f)
		} else {
			deletes = append(deletes, f)
		}
	}
	return data, deletes
}

// Read calls visit with the rows of one of the data files that d was loaded for. It is safe for concurrent use.
func (d *Deletes) Read(ctx context.Context, f *datafile.File, columns []iceberg.NestedField, visit func(Batch) error) error {
	deleted := d.Positions[f.Path]
	if deleted != nil && int64(deleted.GetCardinality()) == f.Rows && int64(deleted.Maximum()) < f.Rows {
		return nil
	}
	var sets []*equalitySet
	read := slices.Clip(columns)
	for _, set := range d.equality {
		if set.latest <= f.Seq || (!set.partition.Global() && set.partition.Key != f.Partition.Key) {
			continue
		}
		sets = append(sets, set)
		for _, c := range set.columns {
			if !slices.ContainsFunc(read, func(other iceberg.NestedField) bool { return other.ID == c.ID }) {
				read = append(read, c)
			}
		}
	}
	return datafile.Read(ctx, d.view.Table, f, read, nil, func(batch *vector.Vector, first int64) error {
		live := batch.All()
		if deleted != nil {
			live = slices.DeleteFunc(live, func(i int32) bool { return deleted.Contains(uint32(first) + uint32(i)) })
		}
		for _, set := range sets {
			key, buf := vector.KeyOf(batch, set.ids), []byte(nil)
			live = slices.DeleteFunc(live, func(i int32) bool {
				buf = key.Append(buf[:0], int(i))
				return set.seqs[string(buf)] > f.Seq
			})
		}
		batch.Children = batch.Children[:len(columns)]
		return visit(Batch{Rows: datafile.Rows{Batch: batch, Index: live}, File: f, First: first})
	})
}
