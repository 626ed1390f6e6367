package keyindex

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/deletes"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// maxStalePerRow bounds an index on disk, from which stale places are never dropped. It is made anew once it may hold
// this many of them for each row of the table.
const maxStalePerRow = 8

// Sync makes the index describe a view, by the given key columns. It reads only the files that are new to it,
// unless rows may have come back to life.
func (x *Index) Sync(ctx context.Context, view *commit.View, key []iceberg.NestedField) error {
	ids := make([]int, len(key))
	for i, f := range key {
		ids[i] = f.ID
	}
	if x.Describes(view, ids) {
		return nil
	}
	files, err := view.Files(ctx)
	if err != nil {
		return err
	}
	data, deleteFiles := scan.Sort(files)
	begin := func() {
		x.reset()
		x.table, x.ids = keyspaceOf(view), ids
		x.files = dataFiles{byID: map[FileID]*indexedFile{}, byPath: map[string]FileID{}}
		x.deletes = map[string]bool{}
	}
	if !x.isOf(view, ids) {
		begin()
		if err := x.restore(); err != nil {
			x.Pool.Log.Warn(fmt.Sprintf("The saved key index of %s cannot be read, and is made anew: %v", view.Name, err))
			begin()
		}
	}
	var rows int64
	for _, f := range data {
		rows += f.Rows
	}
	if x.mayRevive(view, deleteFiles) || x.spilled && x.stale > maxStalePerRow*rows {
		begin()
	}
	unsaved := x.unsaved || x.snapshot != view.SnapshotID()
	x.unsaved = false
	err = x.absorb(ctx, view, key, data, deleteFiles)
	x.snapshot = view.SnapshotID()
	// A spill in the middle of absorb sets unsaved again. It has left the disk with no state to start from, so one is saved now.
	if err == nil && x.unsaved {
		err = x.save(ctx)
	} else {
		x.unsaved = unsaved
	}
	if err != nil {
		x.reset()
		return err
	}
	if !x.spilled && x.stale > int64(x.places.Len()) {
		x.dropStale()
	}
	return nil
}

// dropStale drops the places of rows that are gone.
func (x *Index) dropStale() {
	gone := func(p place) bool { return x.files.live(p) == nil }
	x.places.DeleteFunc(gone)
	duplicates := x.duplicates
	x.duplicates = Map[[]place]{}
	x.stale = 0
	for key, places := range duplicates.All() {
		for _, p := range slices.DeleteFunc(places, gone) {
			x.add(key, p)
		}
	}
}

// mayRevive reports whether rows that the index takes for deleted may be live again. That is so if a delete file has
// left the table, unless we or a compaction removed it, which first apply its deletes or write them again.
func (x *Index) mayRevive(view *commit.View, deleteFiles []*datafile.File) bool {
	kept := 0
	for _, f := range deleteFiles {
		if x.deletes[f.Path] {
			kept++
		}
	}
	if kept == len(x.deletes) {
		return false
	}
	later, unbroken := view.Since(x.snapshot)
	return !unbroken || slices.ContainsFunc(later, func(s *table.Snapshot) bool {
		return s.Summary == nil || !commit.Ours(s) && s.Summary.Operation != table.OpReplace && s.Summary.Operation != table.OpAppend
	})
}

// absorb brings the index to a view, by comparing the view's files with those that it knows:
//  1. Data files that are gone are forgotten.
//  2. New position deletes are marked on the data files that stay.
//  3. New data files are read.
func (x *Index) absorb(ctx context.Context, view *commit.View, key []iceberg.NestedField, data, deleteFiles []*datafile.File) error {
	var added []*datafile.File
	known := x.deletes
	x.deletes = make(map[string]bool, len(deleteFiles))
	for _, f := range deleteFiles {
		x.deletes[f.Path] = true
		if !known[f.Path] {
			added = append(added, f)
		}
	}
	// Only a file's own values show which of its rows an equality delete takes, so such a file is read again.
	var old, unread []*datafile.File
	stays := make(map[string]bool, len(data))
	reached := deletes.ReachedBy(added)
	for _, f := range data {
		if indexed := x.files.at(f.Path); indexed != nil && !reached(f) {
			indexed.File = f // A restored index knows only the path and the number of rows.
			stays[f.Path] = true
			old = append(old, f)
		} else {
			unread = append(unread, f)
		}
	}
	for path, id := range x.files.byPath {
		if !stays[path] {
			x.stale += x.files.byID[id].Rows
			delete(x.files.byID, id)
			delete(x.files.byPath, path)
		}
	}
	x.runs.dropUnless(&x.files)
	marks, err := deletes.Load(ctx, view, added, old)
	if err != nil {
		return err
	}
	for path, positions := range marks.Positions {
		f := x.files.at(path)
		x.stale += int64(positions.GetCardinality())
		if f.deleted != nil {
			positions.Or(f.deleted)
		}
		f.deleted = positions
	}
	return x.read(ctx, view, key, unread, deleteFiles)
}

// read adds the keys of the live rows of some data files.
func (x *Index) read(ctx context.Context, view *commit.View, key []iceberg.NestedField, data, deleteFiles []*datafile.File) error {
	applied, err := deletes.Load(ctx, view, deleteFiles, data)
	if err != nil {
		return err
	}
	ids := make([]FileID, len(data))
	for i, f := range data {
		ids[i] = x.files.add(f)
	}
	var mu sync.Mutex
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(2 * runtime.GOMAXPROCS(0))
	for i, f := range data {
		g.Go(func() error {
			return scan.File(ctx, view, f, applied, key, func(b scan.Batch) error {
				rows := b.Batch.Len()
				encoded, keys := make([]byte, 0, 8*rows), make([][]byte, rows)
				for row := range keys {
					start := len(encoded)
					encoded = vector.Key(b.Batch.Children).Append(encoded, row)
					keys[row] = encoded[start:]
				}
				mu.Lock()
				defer mu.Unlock()
				if err := x.addRows(keys, b.Index, place{ids[i], uint32(b.First)}); err != nil {
					return err
				}
				if x.overBudget() {
					return x.spill(ctx, nil)
				}
				return nil
			})
		})
	}
	return g.Wait()
}
