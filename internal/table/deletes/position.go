package deletes

import (
	"context"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

// Cache keeps what position delete files hold from one call of ReadPositions to the next, at about two bytes a position.
// It forgets the files that a call does not name. The zero value is empty. It is not safe for concurrent use.
type Cache struct {
	// files holds positions by the delete file's path, and then by the data file's.
	files map[string]map[string]*roaring.Bitmap
}

// ReadPositions reads the position deletes among files. It calls visit, one call at a time, with each delete file,
// each of the data files that it applies to, and the positions that it deletes there. The cache may be nil. If it is
// not, it shares the bitmaps, which must then not be changed.
//
// This is the one place that decodes deleted positions and matches them to data files. Another encoding, such as the
// deletion vectors of format version 3, is read here and written in StorePositions.
func ReadPositions(ctx context.Context, view *commit.View, files, data []*datafile.File, cache *Cache,
	visit func(from, target *datafile.File, positions *roaring.Bitmap),
) error {
	byPath := make(map[string]*datafile.File, len(data))
	for _, f := range data {
		byPath[f.Path] = f
	}
	var known map[string]map[string]*roaring.Bitmap
	if cache != nil {
		known = cache.files
		cache.files = make(map[string]map[string]*roaring.Bitmap, len(known))
	}
	var mu sync.Mutex
	deliver := func(f *datafile.File, found map[string]*roaring.Bitmap) {
		mu.Lock()
		defer mu.Unlock()
		if cache != nil {
			cache.files[f.Path] = found
		}
		for path, positions := range found {
			if target := byPath[path]; target != nil && f.MayApplyTo(target) && !positions.IsEmpty() {
				visit(f, target, positions)
			}
		}
	}

	applies := AppliesToAny(data)
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(parallelReads)
	for _, f := range files {
		if found, ok := known[f.Path]; ok {
			deliver(f, found)
		} else if f.Content == iceberg.EntryContentPosDeletes && applies(f) {
			g.Go(func() error {
				found, err := datafile.ReadPositions(ctx, view.Table, f)
				if err == nil {
					deliver(f, found)
				}
				return err
			})
		}
	}
	return g.Wait()
}

// StorePositions writes delete files for the positions, one for each partition, and commits nothing.
func StorePositions(ctx context.Context, view *commit.View, positions datafile.Positions) ([]iceberg.DataFile, error) {
	maker, err := datafile.NewMaker(view.Metadata, iceberg.EntryContentPosDeletes, datafile.PositionColumns)
	if err != nil {
		return nil, err
	}
	files, err := maker.Store(ctx, view.Store, fault.Policy{}, positions.Groups())
	if err != nil {
		return nil, err // Some of the files may be nil.
	}
	return files, nil
}
