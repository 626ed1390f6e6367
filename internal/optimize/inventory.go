package optimize

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

// inventory is one snapshot's files and what its position deletes say. It is for one goroutine.
type inventory struct {
	view *commit.View
	// data holds the data files by path.
	data       map[string]*dataFile
	partitions []*partition
	// equality holds the equality delete files, oldest first.
	equality []*datafile.File
}

type partition struct {
	datafile.Partition
	data    []*dataFile
	deletes []*deleteFile
}

type dataFile struct {
	*datafile.File
	parts []*roaring.Bitmap
	all   *roaring.Bitmap
}

// deleted returns the positions that position deletes remove. It must not be changed.
func (f *dataFile) deleted() *roaring.Bitmap {
	if f.all == nil {
		f.all = roaring.FastOr(f.parts...)
		f.all.RemoveRange(uint64(f.Rows), 1<<32)
	}
	return f.all
}

// stillLacks reports whether rows that were deleted in an earlier snapshot still are, as they may not be after a rollback.
func (f *dataFile) stillLacks(deleted *roaring.Bitmap) bool {
	return f.deleted().AndCardinality(deleted) == deleted.GetCardinality()
}

func (f *dataFile) dead() int64 { return int64(f.deleted().GetCardinality()) }
func (f *dataFile) live() int64 { return f.Rows - f.dead() }

// liveBytes estimates the size of the file once it is rewritten.
func (f *dataFile) liveBytes() int64 {
	return int64(float64(f.Size) * float64(f.live()) / float64(max(f.Rows, 1)))
}

// deleteFile is a position delete file.
type deleteFile struct {
	*datafile.File
	// targets holds its positions in the live data files to which it applies.
	targets map[*dataFile]*roaring.Bitmap
}

func (f *deleteFile) live() (n int64) {
	for _, positions := range f.targets {
		n += int64(positions.GetCardinality())
	}
	return n
}

// positionCache holds the contents of the live position delete files by path, at about two bytes a position.
type positionCache map[string]map[string]*roaring.Bitmap

// take reads the delete files that are new to the cache, and forgets those that the view lacks.
func (cache *positionCache) take(ctx context.Context, view *commit.View) (*inventory, error) {
	files, err := view.Files(ctx)
	if err == nil {
		err = cache.load(ctx, view, files)
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(files, func(a, b *datafile.File) int { return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.Path, b.Path)) })
	inv, byKey := &inventory{view: view, data: map[string]*dataFile{}}, map[string]*partition{}
	for _, f := range files {
		p := byKey[f.Partition.Key]
		if p == nil {
			p = &partition{Partition: f.Partition}
			byKey[p.Key], inv.partitions = p, append(inv.partitions, p)
		}
		switch f.Content {
		case iceberg.EntryContentData:
			inv.data[f.Path] = &dataFile{File: f}
			p.data = append(p.data, inv.data[f.Path])
		case iceberg.EntryContentPosDeletes:
			p.deletes = append(p.deletes, &deleteFile{File: f, targets: map[*dataFile]*roaring.Bitmap{}})
		default:
			inv.equality = append(inv.equality, f)
		}
	}
	for _, p := range inv.partitions {
		for _, f := range p.deletes {
			for path, positions := range (*cache)[f.Path] {
				if target := inv.data[path]; target != nil && f.MayApplyTo(target.File) {
					f.targets[target], target.parts = positions, append(target.parts, positions)
				}
			}
		}
	}
	return inv, nil
}

func (cache *positionCache) load(ctx context.Context, view *commit.View, files []*datafile.File) error {
	const parallel = 4
	kept, read := positionCache{}, make([]map[string]*roaring.Bitmap, len(files))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(parallel)
	for i, f := range files {
		if read[i] = (*cache)[f.Path]; f.Content == iceberg.EntryContentPosDeletes && read[i] == nil {
			g.Go(func() error {
				return safely(func() (err error) {
					read[i], err = datafile.ReadPositions(ctx, view.Table, f)
					return err
				})
			})
		}
	}
	if err := g.Wait(); err != nil {
		return err
	}
	for i, f := range files {
		if read[i] != nil {
			kept[f.Path] = read[i]
		}
	}
	*cache = kept
	return nil
}

// reachedBy returns the data files to which any of the equality delete files may apply.
func (inv *inventory) reachedBy(deletes []*datafile.File) []*dataFile {
	newest := map[string]*datafile.File{}
	const global = ""
	for _, f := range deletes {
		key := f.Partition.Key
		if f.Partition.Global() {
			key = global
		}
		if newest[key] == nil || newest[key].Seq < f.Seq {
			newest[key] = f
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Values(inv.data)), func(f *dataFile) bool {
		applies := func(d *datafile.File) bool { return d != nil && d.MayApplyTo(f.File) }
		return !applies(newest[global]) && !applies(newest[f.Partition.Key])
	})
}

// equalityUpTo returns the equality delete files whose sequence number is at most seq.
func (inv *inventory) equalityUpTo(seq int64) []*datafile.File {
	return slices.DeleteFunc(slices.Clone(inv.equality), func(f *datafile.File) bool { return f.Seq > seq })
}
