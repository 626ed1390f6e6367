package scan

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// Deletes is what some delete files say about some data files.
type Deletes struct {
	view *commit.View
	// Positions holds the deleted positions by data file path. Equality deletes are not among them.
	Positions map[string]*roaring.Bitmap
	equality  map[string]*equalitySet
	mu        sync.Mutex
}

// equalitySet merges the equality deletes of one partition that compare the same columns.
type equalitySet struct {
	ids       []int
	columns   []iceberg.NestedField
	partition datafile.Partition
	// seqs holds, by key, the latest sequence number at which it was deleted.
	seqs   map[string]int64
	latest int64
}

// LoadDeletes reads those of the delete files that may apply to any of the data files.
func LoadDeletes(ctx context.Context, view *commit.View, deletes, data []*datafile.File) (*Deletes, error) {
	const parallel = 8
	d := &Deletes{view: view, Positions: map[string]*roaring.Bitmap{}, equality: map[string]*equalitySet{}}
	byPath, byPartition := map[string]*datafile.File{}, map[string][]*datafile.File{}
	for _, f := range data {
		byPath[f.Path], byPartition[f.Partition.Key] = f, append(byPartition[f.Partition.Key], f)
	}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(parallel)
	for _, f := range deletes {
		targets := byPartition[f.Partition.Key]
		if f.Partition.Global() {
			targets = data
		}
		switch {
		case !slices.ContainsFunc(targets, f.MayApplyTo):
		case f.Content == iceberg.EntryContentPosDeletes:
			g.Go(func() error { return d.loadPositions(ctx, f, byPath) })
		default:
			g.Go(func() error { return d.loadEquality(ctx, f) })
		}
	}
	return d, g.Wait()
}

func (d *Deletes) loadPositions(ctx context.Context, f *datafile.File, data map[string]*datafile.File) error {
	found, err := datafile.ReadPositions(ctx, d.view.Table, f)
	d.mu.Lock()
	defer d.mu.Unlock()
	for path, deleted := range found {
		switch target := data[path]; {
		case target == nil || !f.MayApplyTo(target) || deleted.IsEmpty():
		case d.Positions[path] == nil:
			d.Positions[path] = deleted
		default:
			d.Positions[path].Or(deleted)
		}
	}
	return err
}

func (d *Deletes) loadEquality(ctx context.Context, f *datafile.File) error {
	ids := slices.Sorted(slices.Values(f.EqualityIDs))
	columns, err := Holding(d.view, ids)
	if err != nil {
		return err
	}
	name := fmt.Sprint(ids, f.Partition.Key)
	return datafile.Read(ctx, d.view.Table, f, columns, nil, func(batch *vector.Vector, _ int64) error {
		d.mu.Lock()
		defer d.mu.Unlock()
		set := d.equality[name]
		if set == nil {
			set = &equalitySet{ids: ids, columns: columns, partition: f.Partition, seqs: map[string]int64{}}
			d.equality[name] = set
		}
		set.latest = max(set.latest, f.Seq)
		key, buf := vector.KeyOf(batch, ids), []byte(nil)
		for i := range batch.Len() {
			if buf = key.Append(buf[:0], i); set.seqs[string(buf)] < f.Seq {
				set.seqs[string(buf)] = f.Seq
			}
		}
		return nil
	})
}

// Holding returns the top-level columns that are, or contain, the given fields. One that has been dropped is
// taken from an earlier schema, since equality deletes on it still apply.
func Holding(view *commit.View, ids []int) ([]iceberg.NestedField, error) {
	var columns []iceberg.NestedField
	holds := func(id int) func(iceberg.NestedField) bool {
		return func(c iceberg.NestedField) bool { return c.ID == id || vector.NewVector(c).Column(id) != nil }
	}
	all := view.Schema.Fields()
	for _, id := range ids {
		if !slices.ContainsFunc(all, holds(id)) {
			for _, schema := range slices.Backward(view.Metadata.Schemas()) {
				all = append(all, schema.Fields()...)
			}
		}
		found := slices.IndexFunc(all, holds(id))
		if found < 0 {
			return nil, fault.Refuse("%s has an equality delete on field %d, which none of its schemas has", view.Name, id)
		}
		if !slices.ContainsFunc(columns, holds(id)) {
			columns = append(columns, all[found])
		}
	}
	return columns, nil
}
