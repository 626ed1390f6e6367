// Package deletes is the one reader of a table's delete files. Load gives a Set, which tells which rows of a data file
// are live. ReadPositions tells what each single file deletes, for those who rewrite them.
//
// Callers see deleted positions only as bitmaps. How they are encoded in storage is known to position.go alone.
package deletes

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// parallelReads is how many delete files are read at a time.
const parallelReads = 8

// Set is what some delete files say about some data files. Once loaded it is safe for concurrent use.
type Set struct {
	// Positions holds the deleted positions by the data file's path. Equality deletes are not among them.
	Positions map[string]*roaring.Bitmap
	equality  map[string]*equalitySet
}

// Load reads those of the delete files that may apply to any of the data files.
func Load(ctx context.Context, view *commit.View, files, data []*datafile.File) (*Set, error) {
	equality, err := readEquality(ctx, view, files, data)
	if err != nil {
		return nil, err
	}
	s := &Set{Positions: map[string]*roaring.Bitmap{}, equality: equality}
	return s, ReadPositions(ctx, view, files, data, nil, func(_, target *datafile.File, positions *roaring.Bitmap) {
		if merged := s.Positions[target.Path]; merged != nil {
			merged.Or(positions)
		} else {
			s.Positions[target.Path] = positions
		}
	})
}

// RemovesAll reports whether position deletes leave a data file no row, so that it need not be read.
func (s *Set) RemovesAll(f *datafile.File) bool {
	deleted := s.Positions[f.Path]
	return deleted != nil && int64(deleted.GetCardinality()) == f.Rows && (f.Rows == 0 || int64(deleted.Maximum()) < f.Rows)
}

// Columns returns the given columns, followed by any others of a data file that Live needs.
func (s *Set) Columns(f *datafile.File, columns []iceberg.NestedField) []iceberg.NestedField {
	columns = slices.Clip(columns)
	for _, set := range s.equality {
		for _, c := range set.columns {
			if set.newest.MayApplyTo(f) && !slices.ContainsFunc(columns, func(other iceberg.NestedField) bool { return other.ID == c.ID }) {
				columns = append(columns, c)
			}
		}
	}
	return columns
}

// Live returns the indexes of a batch's rows that are not deleted. The batch starts at position first of f.
func (s *Set) Live(f *datafile.File, batch *vector.Vector, first int64) []int32 {
	live := batch.All()
	if deleted := s.Positions[f.Path]; deleted != nil {
		next := deleted.Iterator()
		next.AdvanceIfNeeded(uint32(first))
		live = slices.DeleteFunc(live, func(i int32) bool {
			if !next.HasNext() || int64(next.PeekNext()) != first+int64(i) {
				return false
			}
			next.Next()
			return true
		})
	}
	for _, set := range s.equality {
		if set.newest.MayApplyTo(f) {
			live = set.filter(live, batch, f.Seq)
		}
	}
	return live
}

// AppliesToAny returns a test of whether a delete file may apply to any of the data files.
func AppliesToAny(data []*datafile.File) func(*datafile.File) bool {
	byPartition := map[string][]*datafile.File{}
	for _, f := range data {
		byPartition[f.Partition.Key] = append(byPartition[f.Partition.Key], f)
	}
	return func(f *datafile.File) bool {
		if f.Partition.Global() {
			return slices.ContainsFunc(data, f.MayApplyTo)
		}
		return slices.ContainsFunc(byPartition[f.Partition.Key], f.MayApplyTo)
	}
}

// equalitySet merges the equality deletes of one partition that compare the same columns.
type equalitySet struct {
	ids     []int
	columns []iceberg.NestedField
	// newest is the file with the highest sequence number. It applies to every data file that any of the others does.
	newest *datafile.File
	// seqs holds, by key, the latest sequence number at which it was deleted.
	seqs map[string]int64
}

// readEquality reads the equality deletes among files that may apply to any of the data files.
func readEquality(ctx context.Context, view *commit.View, files, data []*datafile.File) (map[string]*equalitySet, error) {
	var mu sync.Mutex
	sets := map[string]*equalitySet{}
	read := func(ctx context.Context, f *datafile.File) error {
		ids := slices.Sorted(slices.Values(f.EqualityIDs))
		columns, err := view.ColumnsWith(ids)
		if err != nil {
			return err
		}
		name := fmt.Sprint(ids, f.Partition.Key)
		return datafile.Read(ctx, view.Table, f, columns, nil, func(batch *vector.Vector, _ int64) error {
			mu.Lock()
			defer mu.Unlock()
			if sets[name] == nil {
				sets[name] = &equalitySet{ids: ids, columns: columns, newest: f, seqs: map[string]int64{}}
			}
			sets[name].add(f, batch)
			return nil
		})
	}

	applies := AppliesToAny(data)
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(parallelReads)
	for _, f := range files {
		if f.Content == iceberg.EntryContentEqDeletes && applies(f) {
			g.Go(func() error { return read(ctx, f) })
		}
	}
	return sets, g.Wait()
}

// add takes in a batch of the keys that f deletes.
func (s *equalitySet) add(f *datafile.File, batch *vector.Vector) {
	if f.Seq > s.newest.Seq {
		s.newest = f
	}
	key := vector.KeyOf(batch, s.ids)
	var encoded []byte
	for i := range batch.Len() {
		encoded = key.Append(encoded[:0], i)
		if s.seqs[string(encoded)] < f.Seq {
			s.seqs[string(encoded)] = f.Seq
		}
	}
}

// filter drops from live the rows of a batch whose keys were deleted after the sequence number seq.
func (s *equalitySet) filter(live []int32, batch *vector.Vector, seq int64) []int32 {
	key := vector.KeyOf(batch, s.ids)
	var encoded []byte
	return slices.DeleteFunc(live, func(i int32) bool {
		encoded = key.Append(encoded[:0], int(i))
		return s.seqs[string(encoded)] > seq
	})
}

// ReachedBy returns a test of whether any of the equality deletes among files may apply to a data file.
func ReachedBy(files []*datafile.File) func(data *datafile.File) bool {
	const everyPartition = ""
	newest := map[string]*datafile.File{}
	for _, f := range files {
		key := f.Partition.Key
		if f.Partition.Global() {
			key = everyPartition
		}
		if f.Content == iceberg.EntryContentEqDeletes && (newest[key] == nil || newest[key].Seq < f.Seq) {
			newest[key] = f
		}
	}
	return func(data *datafile.File) bool {
		applies := func(f *datafile.File) bool { return f != nil && f.MayApplyTo(data) }
		return applies(newest[everyPartition]) || applies(newest[data.Partition.Key])
	}
}
