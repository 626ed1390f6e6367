package keyindex

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

// savedVersion covers the state, the database's layout and the encoding of keys. Version 2 is the same without runs.
// An index saved in any other version is made anew from its table.
const savedVersion, oldestVersion = 3, 2

// worthSaving is the size in bytes from which an index takes longer to make anew than to save.
// rowsWorthSaving is the same for the rows in runs.
const worthSaving, rowsWorthSaving = 64 << 20, 8 << 20

// saved is all of an index but the keys of its map.
type saved struct {
	Version  int         `json:"version"`
	Key      []int       `json:"key"`
	Snapshot int64       `json:"snapshot"`
	LastID   FileID      `json:"last_id"`
	Stale    int64       `json:"suspect"`
	Files    []savedFile `json:"files"`
	Deletes  []string    `json:"deletes"`
	Runs     []savedRun  `json:"runs,omitempty"`
}

type savedFile struct {
	ID      FileID `json:"id"`
	Path    string `json:"path"`
	Rows    int64  `json:"rows"`
	Deleted []byte `json:"deleted,omitempty"`
}

type savedRun struct {
	File     FileID `json:"file"`
	Position uint32 `json:"position"`
	Keys     []byte `json:"keys"`
	Gone     []byte `json:"gone"`
}

// save spills the keys in memory, together with the state that lets the next start restore the index.
func (x *Index) save(ctx context.Context) (err error) {
	s := saved{
		Version: savedVersion, Key: x.ids, Snapshot: x.snapshot,
		LastID: x.files.lastID, Stale: x.stale, Deletes: slices.Collect(maps.Keys(x.deletes)),
	}
	for id, f := range x.files.byID {
		file := savedFile{ID: id, Path: f.Path, Rows: f.Rows}
		if f.deleted != nil {
			file.Deleted, err = f.deleted.ToBytes()
			if err != nil {
				return err
			}
		}
		s.Files = append(s.Files, file)
	}
	for _, r := range x.runs.sorted {
		keys, keysErr := r.keys.ToBytes()
		gone, goneErr := r.gone.ToBytes()
		if err := errors.Join(keysErr, goneErr); err != nil {
			return err
		}
		s.Runs = append(s.Runs, savedRun{r.start.file, r.start.position, keys, gone})
	}
	state, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return x.spill(ctx, state)
}

// restore takes up what was saved for an empty index's table and key, if anything.
func (x *Index) restore() error {
	if x.damaged || x.Pool == nil || !x.Pool.exists() {
		return nil
	}
	state, err := x.Pool.get(x.table.stateKey())
	if err != nil || state == nil {
		return err
	}
	var s saved
	if err := json.Unmarshal(state, &s); err != nil || s.Version < oldestVersion || s.Version > savedVersion || !slices.Equal(s.Key, x.ids) {
		return err
	}
	x.snapshot, x.files.lastID, x.stale = s.Snapshot, s.LastID, s.Stale
	x.spilled = true
	for _, path := range s.Deletes {
		x.deletes[path] = true
	}
	for _, file := range s.Files {
		f := &indexedFile{File: &datafile.File{Path: file.Path, Rows: file.Rows}}
		x.files.byID[file.ID] = f
		x.files.byPath[file.Path] = file.ID
		if file.Deleted != nil {
			f.deleted = roaring.New()
			err = errors.Join(err, f.deleted.UnmarshalBinary(file.Deleted))
		}
	}
	for _, stored := range s.Runs {
		r := run{start: place{stored.File, stored.Position}, keys: roaring.New(), gone: roaring.New()}
		err = errors.Join(err, r.keys.UnmarshalBinary(stored.Keys), r.gone.UnmarshalBinary(stored.Gone))
		if err != nil {
			return err
		}
		r.first, r.last = r.keys.Minimum(), r.keys.Maximum()
		x.runs.insert(r)
	}
	return err
}

// account brings the pool's count of memory up to date.
func (x *Index) account() {
	// What an entry takes, on average.
	const short, long = 40, 56
	if x.Pool == nil {
		return
	}
	size := int64(short*x.places.shortKeys + long*len(x.places.long) + 2*long*x.duplicates.Len() + x.places.longBytes)
	x.Pool.used.Add(size - x.size)
	x.Pool.indexes.Add(min(size, 1) - min(x.size, 1))
	x.size = size
	x.Pool.usedByRuns.Add(x.runs.size - x.runsSize)
	x.runsSize = x.runs.size
}

func (x *Index) overBudget() bool {
	x.account()
	return x.size > 0 && x.Pool.over(x.size)
}

func (x *Index) trySave(ctx context.Context) {
	if err := x.save(ctx); err != nil {
		x.Pool.Log.Warn(fmt.Sprintf("A key index could not be saved, and will be read from its table again: %v", err))
		x.reset()
	}
}

// spill moves the keys in memory to the database, in one atomic step with the state that they complete. With no
// state, the database describes no snapshot until the next spill.
func (x *Index) spill(ctx context.Context, state []byte) error {
	err := x.Pool.ingest(ctx, x.table, !x.spilled, func(w *spillWriter) {
		x.writePlaces(w)
		// In a file with the last keys, the state would make that file span all the keys still to come.
		w.endFile()
		w.write(x.table.stateKey(), state, true)
	})
	if err != nil {
		return err
	}
	x.places, x.duplicates = Map[place]{}, Map[[]place]{}
	x.spilled = true
	x.unsaved = state == nil
	x.account()
	return nil
}

// writePlaces writes the keys in memory in the database's order. It empties the map of short keys as it goes.
func (x *Index) writePlaces(w *spillWriter) {
	var name, value []byte
	encode := func(p place) {
		if x.files.live(p) != nil {
			value = binary.AppendUvarint(binary.AppendUvarint(value, uint64(p.file&^final)), uint64(p.position))
		}
	}
	write := func(key []byte, first place) {
		value = value[:0]
		encode(first)
		duplicates, _ := x.duplicates.Get(key)
		for _, p := range duplicates {
			encode(p)
		}
		// A key with no live row needs a tombstone only if it supersedes something on disk.
		supersedes := x.spilled && first.file&final != 0
		if len(value) > 0 || supersedes {
			name = x.table.rowKey(name[:0], key)
			w.write(name, value, supersedes || !x.spilled)
		}
	}
	var key []byte
	for _, e := range x.places.takeShort() {
		key = e.key.append(key[:0])
		write(key, e.value)
	}
	for _, k := range slices.Sorted(maps.Keys(x.places.long)) {
		write([]byte(k), x.places.long[k])
	}
}
