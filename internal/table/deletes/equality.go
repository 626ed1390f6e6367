package deletes

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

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
