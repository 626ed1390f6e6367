package optimize

import (
	"cmp"
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/deletes"
)

// inventory is one snapshot's files and what its position deletes say. It is for one goroutine.
type inventory struct {
	view *commit.View
	// data and deletes hold the data files and the position delete files by path.
	data       map[string]*dataFile
	deletes    map[string]*deleteFile
	partitions []*partition
	// dataFiles and equality list the data files and the equality delete files, oldest first.
	dataFiles, equality []*datafile.File
}

// partition lists the files of one partition, oldest first.
type partition struct {
	data    []*dataFile
	deletes []*deleteFile
}

type dataFile struct {
	*datafile.File
	// parts holds what each delete file removes from it, and all their union once that has been asked for.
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

// stillDeletes reports whether rows that were deleted in an earlier snapshot still are. After a rollback they may not be.
func (f *dataFile) stillDeletes(deleted *roaring.Bitmap) bool {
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

// takeInventory lists a view's files and reads its position deletes. The cache may be nil.
func takeInventory(ctx context.Context, view *commit.View, cache *deletes.Cache) (*inventory, error) {
	files, err := view.Files(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(files, func(a, b *datafile.File) int { return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.Path, b.Path)) })
	inv := &inventory{view: view, data: map[string]*dataFile{}, deletes: map[string]*deleteFile{}}
	byKey := map[string]*partition{}
	for _, f := range files {
		p := byKey[f.Partition.Key]
		if p == nil {
			p = &partition{}
			byKey[f.Partition.Key] = p
			inv.partitions = append(inv.partitions, p)
		}
		switch f.Content {
		case iceberg.EntryContentData:
			inv.dataFiles = append(inv.dataFiles, f)
			inv.data[f.Path] = &dataFile{File: f}
			p.data = append(p.data, inv.data[f.Path])
		case iceberg.EntryContentPosDeletes:
			inv.deletes[f.Path] = &deleteFile{File: f, targets: map[*dataFile]*roaring.Bitmap{}}
			p.deletes = append(p.deletes, inv.deletes[f.Path])
		default:
			inv.equality = append(inv.equality, f)
		}
	}
	return inv, deletes.ReadPositions(ctx, view, files, inv.dataFiles, cache, func(from, to *datafile.File, positions *roaring.Bitmap) {
		target := inv.data[to.Path]
		target.parts = append(target.parts, positions)
		inv.deletes[from.Path].targets[target] = positions
	})
}

// reachedBy returns the data files to which any of the equality delete files may apply.
func (inv *inventory) reachedBy(equality []*datafile.File) []*datafile.File {
	reached := deletes.ReachedBy(equality)
	return slices.DeleteFunc(slices.Clone(inv.dataFiles), func(f *datafile.File) bool { return !reached(f) })
}

// spentPositions returns the position delete files that apply to nothing once some data files are removed.
func (inv *inventory) spentPositions(removed map[*dataFile]bool) (spent []*datafile.File) {
	for _, f := range inv.deletes {
		needed := false
		for target := range f.targets {
			needed = needed || !removed[target]
		}
		if !needed {
			spent = append(spent, f.File)
		}
	}
	return spent
}

// spentEquality returns the equality delete files that are older than all the data files in their reach.
func (inv *inventory) spentEquality() []*datafile.File {
	var oldest []*datafile.File
	for _, part := range inv.partitions {
		if len(part.data) > 0 {
			oldest = append(oldest, part.data[0].File)
		}
	}
	return slices.DeleteFunc(slices.Clone(inv.equality), deletes.AppliesToAny(oldest))
}
