package optimize

import (
	"cmp"
	"context"
	"slices"
	"time"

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

// Health describes how well a table reads.
type Health struct {
	DataFiles int `json:"data_files"`
	// SmallFiles counts the data files below half the target size that share their partition with another such.
	SmallFiles  int   `json:"small_files"`
	DeleteFiles int   `json:"delete_files"`
	Bytes       int64 `json:"bytes"`
	// Rows counts the rows in data files, of which position deletes remove DeletedRows.
	Rows         int64   `json:"rows"`
	DeletedRows  int64   `json:"deleted_rows"`
	DeletedShare float64 `json:"deleted_share"`
	// EqualityDeletes counts keys, each of which may or may not remove a row.
	EqualityDeletes int64 `json:"equality_deletes"`
	Manifests       int   `json:"manifests"`
	Snapshots       int   `json:"snapshots"`
	// LastOptimized is by any engine, as far as the table's history shows.
	LastOptimized time.Time `json:"last_optimized,omitzero"`
	// DLCOptimizer says that DLC's own optimizer is on.
	DLCOptimizer bool `json:"dlc_optimizer"`
}

// Examine reads a table's manifests and position deletes.
func Examine(ctx context.Context, c Config, view *commit.View) (Health, error) {
	inv, err := takeInventory(ctx, view, nil)
	if err != nil {
		return Health{}, err
	}
	manifests, err := view.Manifests(ctx)
	h := Health{
		DataFiles: len(inv.data), DeleteFiles: len(inv.deletes) + len(inv.equality),
		Manifests: len(manifests), Snapshots: len(view.Metadata.Snapshots()),
		LastOptimized: lastOptimized(view), DLCOptimizer: view.OptimizedByDLC(),
	}
	policy := newPolicy(c, view, Steady)
	for _, part := range inv.partitions {
		small := 0
		for _, f := range part.data {
			h.Bytes += f.Size
			h.Rows += f.Rows
			h.DeletedRows += f.dead()
			if policy.small(f.Size) {
				small++
			}
		}
		if small > 1 {
			h.SmallFiles += small
		}
		h.Bytes += sum(part.deletes, func(f *deleteFile) int64 { return f.Size })
	}
	for _, f := range inv.equality {
		h.EqualityDeletes += f.Rows
		h.Bytes += f.Size
	}
	h.DeletedShare = float64(h.DeletedRows) / float64(max(h.Rows, 1))
	return h, err
}

func lastOptimized(view *commit.View) time.Time {
	last, _ := time.Parse(time.RFC3339, view.Properties[lastKey])
	history, _ := view.Since(0)
	i := slices.IndexFunc(history, commit.IsRewrite)
	if i >= 0 && history[i].TimestampMs > last.UnixMilli() {
		last = time.UnixMilli(history[i].TimestampMs).UTC().Truncate(time.Second)
	}
	return last
}
