package keyindex

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

// FileID is an index's number for a data file. It is never used twice.
type FileID uint32

// final is a flag in a place's file. It says that the place supersedes whatever the disk holds for its key.
const final FileID = 1 << 31

// place is where a row is stored.
type place struct {
	file     FileID
	position uint32
}

type indexedFile struct {
	*datafile.File
	// deleted holds the positions that another writer has deleted since the file was read.
	deleted *roaring.Bitmap
}

// dataFiles holds the data files that an index has read. Rows are never looked for to be dropped from an index.
// A place just stops being live, when its file is removed here or its position is marked as deleted.
type dataFiles struct {
	byID   map[FileID]*indexedFile
	byPath map[string]FileID
	lastID FileID
}

func (d *dataFiles) add(f *datafile.File) FileID {
	d.lastID++
	d.byID[d.lastID] = &indexedFile{File: f}
	d.byPath[f.Path] = d.lastID
	return d.lastID
}

// at returns the file with a path, or nil.
func (d *dataFiles) at(path string) *indexedFile { return d.byID[d.byPath[path]] }

// live returns a place's file, or nil if its row is gone.
func (d *dataFiles) live(p place) *indexedFile {
	f := d.byID[p.file&^final]
	if f == nil || f.deleted != nil && f.deleted.Contains(p.position) {
		return nil
	}
	return f
}

// Index maps the keys of one table to their rows. It holds that:
//  1. It describes exactly one snapshot, and knows nothing that the table does not. So after any error it is emptied,
//     and the next Sync reads the table again.
//  2. A key's row is in a run. Or else its rows are the live ones among its places in the map and, unless the first of
//     those is final, on disk.
//  3. What is on disk either describes one snapshot, which its saved state names, or has no saved state.
//
// It is not safe for concurrent use. The zero value is ready for Sync.
type Index struct {
	// Pool is nil for an index that is held in memory whatever its size.
	Pool *Pool

	table keyspace
	// ids are the field ids of the key's columns.
	ids      []int
	snapshot int64

	runs   runs
	places Map[place]
	// duplicates holds the further rows of a key that another writer has stored more than once.
	duplicates Map[[]place]
	// stale is an upper bound on the places whose rows are gone.
	stale int64

	files dataFiles
	// deletes holds the paths of the delete files that have been applied.
	deletes map[string]bool

	// spilled says that more keys are on disk, and unsaved that those alone do not describe the snapshot.
	spilled, unsaved bool
	// damaged says that what is on disk has failed to be read, and is not to be restored.
	damaged bool
	// size is the memory, in bytes, that the pool has on record for the index.
	size int64
	// runsSize is the same for its runs, which are counted apart since they cannot spill.
	runsSize int64
}

func (x *Index) reset() {
	*x = Index{Pool: x.Pool, size: x.size, runsSize: x.runsSize, damaged: x.damaged}
	x.account()
}

// Len returns the number of keys in the map.
func (x *Index) Len() int { return x.places.Len() }

// Describes reports whether the index is that of a view, by the key columns with the given ids.
func (x *Index) Describes(view *commit.View, ids []int) bool {
	return x.isOf(view, ids) && x.snapshot == view.SnapshotID()
}

func (x *Index) isOf(view *commit.View, ids []int) bool {
	return x.files.byID != nil && x.table == keyspaceOf(view) && slices.Equal(x.ids, ids)
}

// Find calls visit with each row that has one of the keys, and that key's index.
func (x *Index) Find(keys [][]byte, visit func(i int, f *datafile.File, position uint32)) error {
	found := func(i int, p place) {
		if f := x.files.live(p); f != nil {
			visit(i, f.File, p.position)
		}
	}
	var onDisk []int
	for i := range x.places.Warmed(len(keys), func(i int) []byte { return keys[i] }) {
		if r, key := x.runs.find(keys[i]); r != nil {
			found(i, r.place(key))
			continue
		}
		complete := x.inMemory(keys[i], func(p place) { found(i, p) })
		if !complete {
			onDisk = append(onDisk, i)
		}
	}
	if len(onDisk) == 0 {
		return nil
	}
	err := x.Pool.findPlaces(x.table, keys, onDisk, found)
	if err != nil {
		x.damaged = true
		x.reset()
	}
	return err
}

// inMemory visits the places that the maps have for a key, and reports whether the disk can have no others.
func (x *Index) inMemory(key []byte, visit func(place)) (complete bool) {
	first, ok := x.places.Get(key)
	if ok {
		visit(first)
	}
	duplicates, _ := x.duplicates.Get(key)
	for _, p := range duplicates {
		visit(p)
	}
	return !x.spilled || first.file&final != 0
}

// Advance moves the index on to the next snapshot, which added the given files, and returns their ids by path.
// The caller then reports each key that the snapshot changed, through Record.
func (x *Index) Advance(snapshot int64, added []*datafile.File) map[string]FileID {
	x.snapshot = snapshot
	x.unsaved = true
	ids := make(map[string]FileID, len(added))
	for _, f := range added {
		if f.IsData() {
			ids[f.Path] = x.files.add(f)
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

// Record takes in where some keys' rows now are. If there are keys on disk, a deleted key stays as a tombstone.
func (x *Index) Record(all []Placement) {
	for i := range x.places.Warmed(len(all), func(i int) []byte { return all[i].Key }) {
		if r, key := x.runs.find(all[i].Key); r != nil {
			r.gone.Add(key)
		}
		if p := all[i]; p.File != 0 || x.spilled {
			x.places.Set(p.Key, place{p.File | final, p.Position})
		} else {
			x.places.Delete(p.Key)
		}
		x.duplicates.Delete(all[i].Key)
	}
}

// add takes in a row that was read from a file. Any other live rows of its key stay.
func (x *Index) add(key []byte, p place) {
	if r, n := x.runs.find(key); r != nil {
		// The key has a second row, which a run cannot tell of.
		r.gone.Add(n)
		x.add(key, r.place(n))
	}
	if first, ok := x.places.Get(key); !ok || x.files.live(first) == nil {
		x.places.Set(key, place{p.file | first.file&final, p.position})
		return
	}
	duplicates, _ := x.duplicates.Get(key)
	x.duplicates.Set(key, append(duplicates, p))
}

// Trim spills the index if the budget asks for that. Call it once a snapshot's keys have been reported.
func (x *Index) Trim(ctx context.Context) {
	if x.overBudget() {
		x.trySave(ctx)
	}
}

// Close saves the index for the next start, unless it is quickly made anew.
func (x *Index) Close(ctx context.Context) {
	x.account()
	if x.files.byID != nil && x.unsaved && (x.spilled || x.size >= worthSaving || x.runs.rows >= rowsWorthSaving) && ctx.Err() == nil {
		x.trySave(ctx)
	}
	x.reset()
}
