// Package keyindex finds the file and position of the row that has a key. An index describes one snapshot
// and holds nothing that the table does not, so it can be thrown away at any time. Its latest keys are in
// memory, and those that the budget has no room for are on disk.
package keyindex

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/deletes"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// An index on disk is not weeded. It is made anew once the table's rows have been rewritten or deleted by others this many times over.
const outdatedRounds = 8

// FileID is an index's number for a data file. It is never used twice.
type FileID uint32

// final, in a place's file, says that the places on disk for its key are out of date.
const final FileID = 1 << 31

type place struct {
	file     FileID
	position uint32
}

type indexedFile struct {
	*datafile.File
	// deleted holds the positions that another writer has deleted since the file was read.
	deleted *roaring.Bitmap
}

// Index is not safe for concurrent use. The zero value is ready for Sync.
type Index struct {
	// Pool is nil for an index that is held in memory whatever its size.
	Pool *Pool

	table    uuid.UUID
	ids      []int
	snapshot int64

	// places may name rows that have gone since. They are weeded out once there may be as many as there are keys.
	places  Map[place]
	suspect int64
	// twins holds the further rows of a key that another writer has stored more than once.
	twins Map[[]place]

	files   map[FileID]*indexedFile
	byPath  map[string]FileID
	deletes map[string]bool
	lastID  FileID

	// spilled says that more keys are on disk, and unsaved that those alone do not describe the snapshot.
	spilled, unsaved bool
	// distrusted says that what is saved has failed to be read, and is not to be taken up again.
	distrusted bool
	size       int64
}

func (x *Index) reset() {
	*x = Index{Pool: x.Pool, size: x.size, distrusted: x.distrusted}
	x.account()
}

// Len returns the number of keys in memory.
func (x *Index) Len() int { return x.places.Len() }

// Describes reports whether the index is that of a view, by the key columns with the given ids.
func (x *Index) Describes(view *commit.View, ids []int) bool {
	return x.isOf(view, ids) && x.snapshot == view.SnapshotID()
}

func (x *Index) isOf(view *commit.View, ids []int) bool {
	return x.files != nil && x.table == identify(view) && slices.Equal(x.ids, ids)
}

// identify tells tables apart on disk. A renamed table keeps its UUID, and may have an index under each name, whose file ids differ.
func identify(view *commit.View) uuid.UUID {
	return uuid.NewSHA1(view.Metadata.TableUUID(), []byte(view.Name.String()))
}

func (x *Index) live(p place) *indexedFile {
	f := x.files[p.file&^final]
	if f == nil || f.deleted != nil && f.deleted.Contains(p.position) {
		return nil
	}
	return f
}

// Find calls visit with each row that has one of the keys, and that key's index.
func (x *Index) Find(keys [][]byte, visit func(i int, f *datafile.File, position uint32)) error {
	found := func(i int, p place) {
		if f := x.live(p); f != nil {
			visit(i, f.File, p.position)
		}
	}
	var onDisk []int
	for i := range x.places.Warmed(len(keys), func(i int) []byte { return keys[i] }) {
		first, ok := x.places.Get(keys[i])
		if ok {
			found(i, first)
		}
		twins, _ := x.twins.Get(keys[i])
		for _, p := range twins {
			found(i, p)
		}
		if x.spilled && first.file&final == 0 {
			onDisk = append(onDisk, i)
		}
	}
	if len(onDisk) == 0 {
		return nil
	}
	err := x.findOnDisk(keys, onDisk, found)
	if err != nil {
		x.distrusted = true
		x.reset()
	}
	return err
}

// Advance moves the index on to the next snapshot, which added the given files, and returns their ids by path.
// The caller then reports each key that the snapshot changed, through Record.
func (x *Index) Advance(snapshot int64, added []*datafile.File) map[string]FileID {
	x.snapshot, x.unsaved = snapshot, true
	ids := make(map[string]FileID, len(added))
	for _, f := range added {
		if f.IsData() {
			ids[f.Path] = x.register(f)
		} else {
			x.deletes[f.Path] = true
		}
	}
	return ids
}

// A Placement names the one row that a key has. A File of 0 says that it has none.
type Placement struct {
	Key      []byte
	File     FileID
	Position uint32
}

// Record takes in where some keys' rows now are.
func (x *Index) Record(all []Placement) {
	for i := range x.places.Warmed(len(all), func(i int) []byte { return all[i].Key }) {
		if p := all[i]; p.File != 0 || x.spilled {
			x.places.Set(p.Key, place{p.File | final, p.Position})
		} else {
			x.places.Delete(p.Key)
		}
		x.twins.Delete(all[i].Key)
	}
}

func (x *Index) register(f *datafile.File) FileID {
	x.lastID++
	x.files[x.lastID], x.byPath[f.Path] = &indexedFile{File: f}, x.lastID
	return x.lastID
}

func (x *Index) forget(path string) {
	x.suspect += x.files[x.byPath[path]].Rows
	delete(x.files, x.byPath[path])
	delete(x.byPath, path)
}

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
		x.table, x.ids, x.files, x.byPath, x.deletes = identify(view), ids, map[FileID]*indexedFile{}, map[string]FileID{}, map[string]bool{}
	}
	if !x.isOf(view, ids) {
		if begin(); !x.distrusted {
			if err := x.restore(); err != nil {
				x.Pool.Log.Warn(fmt.Sprintf("The saved key index of %s cannot be read, and is made anew: %v", view.Name, err))
				begin()
			}
		}
	}
	if x.mayRevive(view, deleteFiles) || x.spilled && x.suspect > outdatedRounds*totalRows(data) {
		begin()
	}
	midway := x.unsaved
	x.unsaved = false
	err = x.absorb(ctx, view, key, data, deleteFiles)
	// A spill in the course of that has left nothing to start again from.
	torn := x.unsaved
	x.unsaved, x.snapshot = midway || x.snapshot != view.SnapshotID(), view.SnapshotID()
	if err == nil && torn {
		err = x.save(ctx)
	}
	if err != nil {
		x.reset()
		return err
	}
	if !x.spilled && x.suspect > int64(x.Len()) {
		x.weed()
	}
	return nil
}

// weed drops the places of rows that have gone.
func (x *Index) weed() {
	gone := func(p place) bool { return x.live(p) == nil }
	x.places.DeleteFunc(gone)
	twins := x.twins
	x.suspect, x.twins = 0, Map[[]place]{}
	for key, places := range twins.All() {
		for _, p := range slices.DeleteFunc(places, gone) {
			x.add(key, p)
		}
	}
}

func totalRows(data []*datafile.File) (n int64) {
	for _, f := range data {
		n += f.Rows
	}
	return n
}

// mayRevive reports whether a delete that the index has applied may no longer hold. Delete files that we or a
// rewrite drop have been applied or restated.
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

func (x *Index) absorb(ctx context.Context, view *commit.View, key []iceberg.NestedField, data, deleteFiles []*datafile.File) error {
	var positional, equality []*datafile.File
	known := x.deletes
	x.deletes = make(map[string]bool, len(deleteFiles))
	for _, f := range deleteFiles {
		switch x.deletes[f.Path] = true; {
		case known[f.Path]:
		case f.Content == iceberg.EntryContentPosDeletes:
			positional = append(positional, f)
		default:
			equality = append(equality, f)
		}
	}
	// Only a file's own values show which of its rows an equality delete takes, so such a file is read again.
	var old, unread []*datafile.File
	stays := make(map[string]bool, len(data))
	reached := deletes.ReachedBy(equality)
	for _, f := range data {
		_, read := x.byPath[f.Path]
		if read && !reached(f) {
			old, stays[f.Path], x.files[x.byPath[f.Path]].File = append(old, f), true, f
		} else {
			unread = append(unread, f)
		}
	}
	for path := range x.byPath {
		if !stays[path] {
			x.forget(path)
		}
	}
	marks, err := deletes.Load(ctx, view, positional, old)
	if err != nil {
		return err
	}
	for path, positions := range marks.Positions {
		f := x.files[x.byPath[path]]
		if x.suspect += int64(positions.GetCardinality()); f.deleted != nil {
			positions.Or(f.deleted)
		}
		f.deleted = positions
	}
	return x.read(ctx, view, key, unread, deleteFiles)
}

func (x *Index) read(ctx context.Context, view *commit.View, key []iceberg.NestedField, data, deleteFiles []*datafile.File) error {
	applied, err := deletes.Load(ctx, view, deleteFiles, data)
	if err != nil {
		return err
	}
	ids := make([]FileID, len(data))
	for i, f := range data {
		ids[i] = x.register(f)
	}
	var mu sync.Mutex
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(2 * runtime.GOMAXPROCS(0))
	for i, f := range data {
		g.Go(func() error {
			return scan.File(ctx, view, f, applied, key, func(b scan.Batch) error {
				encoded, keys := make([]byte, 0, 8*len(b.Index)), make([][]byte, len(b.Index))
				for n, row := range b.Index {
					start := len(encoded)
					encoded = vector.Key(b.Batch.Children).Append(encoded, int(row))
					keys[n] = encoded[start:]
				}
				mu.Lock()
				defer mu.Unlock()
				for n := range x.places.Warmed(len(keys), func(n int) []byte { return keys[n] }) {
					x.add(keys[n], place{ids[i], uint32(b.First) + uint32(b.Index[n])})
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

func (x *Index) add(key []byte, p place) {
	if first, ok := x.places.Get(key); !ok || x.live(first) == nil {
		x.places.Set(key, place{p.file | first.file&final, p.position})
		return
	}
	twins, _ := x.twins.Get(key)
	x.twins.Set(key, append(twins, p))
}
