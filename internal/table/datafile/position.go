package datafile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// PositionColumns are the columns of a position delete file: the data file's path and the row's position.
var PositionColumns = iceberg.PositionalDeleteSchema.Fields()

// Positions holds the rows to delete from each data file.
type Positions map[*File]*roaring.Bitmap

// Add marks one row.
func (p Positions) Add(f *File, position uint32) {
	if p[f] == nil {
		p[f] = roaring.New()
	}
	p[f].Add(position)
}

// Groups returns the rows of one position delete file for each partition, in the order that Iceberg demands.
func (p Positions) Groups() []*Group {
	var groups []*Group
	files := slices.SortedFunc(maps.Keys(p), func(a, b *File) int {
		return cmp.Or(cmp.Compare(a.Partition.Key, b.Partition.Key), cmp.Compare(a.Path, b.Path))
	})
	for _, f := range files {
		if p[f].IsEmpty() {
			continue
		}
		if len(groups) == 0 || groups[len(groups)-1].Partition.Key != f.Partition.Key {
			groups = append(groups, &Group{Partition: f.Partition})
		}
		group := groups[len(groups)-1]
		group.Rows = append(group.Rows, positionRows(f.Path, p[f]))
	}
	return groups
}

func positionRows(path string, positions *roaring.Bitmap) Rows {
	batch := vector.NewBatch(PositionColumns)
	batch.Children[0].AppendBytes([]byte(path))
	positions.Iterate(func(position uint32) bool {
		batch.Children[1].AppendInt(int64(position))
		batch.Seal()
		return true
	})
	return Rows{Batch: batch, Index: batch.All(), onePath: true}
}

// ReadPositions returns what a position delete file holds, by the path of the data file.
func ReadPositions(ctx context.Context, t *lake.Table, f *File) (map[string]*roaring.Bitmap, error) {
	found := map[string]*roaring.Bitmap{}
	return found, withFile(ctx, t, f, func(raw *file.Reader) error {
		for group := range raw.NumRowGroups() {
			if err := readPositions(raw.RowGroup(group), raw.MetaData().Schema, found); err != nil {
				return fmt.Errorf("read %s: %w", f.Path, err)
			}
		}
		return nil
	})
}

// readPositions goes beneath Arrow, which would copy the path for each row.
func readPositions(group *file.RowGroupReader, columns *schema.Schema, found map[string]*roaring.Bitmap) error {
	first, err := group.Column(columns.ColumnIndexByName(PositionColumns[0].Name))
	if err != nil {
		return err
	}
	defer first.Close()
	second, err := group.Column(columns.ColumnIndexByName(PositionColumns[1].Name))
	if err != nil {
		return err
	}
	defer second.Close()
	pathReader, isText := first.(*file.ByteArrayColumnChunkReader)
	positionReader, isLong := second.(*file.Int64ColumnChunkReader)
	if !isText || !isLong {
		return errors.New("its columns are not those of position deletes")
	}
	size := min(group.NumRows(), blockRows)
	paths, positions, levels := make([]parquet.ByteArray, size), make([]int64, size), make([]int16, size)
	var path string
	var deleted *roaring.Bitmap
	for left := group.NumRows(); left > 0; {
		rows, pathCount, err := pathReader.ReadBatchInPage(size, paths, levels, nil)
		if err != nil {
			return err
		}
		_, count, err := positionReader.ReadBatch(rows, positions, levels, nil)
		if err != nil || rows == 0 || int64(count) != rows || pathCount != count {
			return errors.Join(io.ErrUnexpectedEOF, err, pathReader.Err(), positionReader.Err())
		}
		for i, position := range positions[:count] {
			if deleted == nil || string(paths[i]) != path {
				path = string(paths[i])
				found[path] = cmp.Or(found[path], roaring.New())
				deleted = found[path]
			}
			if uint64(position) <= math.MaxUint32 {
				deleted.Add(uint32(position))
			}
		}
		left -= rows
	}
	return nil
}
