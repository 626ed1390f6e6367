package keyindex

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/cockroachdb/pebble/v2"

	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

// savedVersion covers the state, the database's layout and the encoding of keys. An index saved in another
// version is made anew from its table.
const savedVersion = 2

// worthSaving is the size in bytes from which an index takes longer to make anew than to save.
const worthSaving = 64 << 20

// saved is all of an index but its keys.
type saved struct {
	Version  int         `json:"version"`
	Key      []int       `json:"key"`
	Snapshot int64       `json:"snapshot"`
	LastID   FileID      `json:"last_id"`
	Suspect  int64       `json:"suspect"`
	Files    []savedFile `json:"files"`
	Deletes  []string    `json:"deletes"`
}

type savedFile struct {
	ID      FileID `json:"id"`
	Path    string `json:"path"`
	Rows    int64  `json:"rows"`
	Deleted []byte `json:"deleted,omitempty"`
}

func (x *Index) save(ctx context.Context) (err error) {
	s := saved{Version: savedVersion, Key: x.ids, Snapshot: x.snapshot, LastID: x.lastID, Suspect: x.suspect, Deletes: slices.Collect(maps.Keys(x.deletes))}
	for id, f := range x.files {
		file := savedFile{ID: id, Path: f.Path, Rows: f.Rows}
		if f.deleted != nil {
			if file.Deleted, err = f.deleted.ToBytes(); err != nil {
				return err
			}
		}
		s.Files = append(s.Files, file)
	}
	state, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return x.spill(ctx, state)
}

// restore takes up what was saved for an empty index's table and key, if anything.
func (x *Index) restore() error {
	if x.Pool == nil || !x.Pool.exists() {
		return nil
	}
	db, err := x.Pool.open()
	if err != nil {
		return err
	}
	state, closer, err := db.Get(x.stateKey())
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	defer closer.Close()
	var s saved
	if err := json.Unmarshal(state, &s); err != nil || s.Version != savedVersion || !slices.Equal(s.Key, x.ids) {
		return err
	}
	x.snapshot, x.lastID, x.suspect, x.spilled = s.Snapshot, s.LastID, s.Suspect, true
	for _, path := range s.Deletes {
		x.deletes[path] = true
	}
	for _, file := range s.Files {
		f := &indexedFile{File: &datafile.File{Path: file.Path, Rows: file.Rows}}
		if x.files[file.ID], x.byPath[file.Path] = f, file.ID; file.Deleted != nil {
			f.deleted = roaring.New()
			err = errors.Join(err, f.deleted.UnmarshalBinary(file.Deleted))
		}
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
	size := int64(short*x.places.shortKeys + long*len(x.places.long) + 2*long*x.twins.Len() + x.places.longBytes)
	x.Pool.used.Add(size - x.size)
	x.Pool.indexes.Add(min(size, 1) - min(x.size, 1))
	x.size = size
}

func (x *Index) overBudget() bool {
	x.account()
	return x.size > 0 && x.Pool.over(x.size)
}

// Trim spills the index if the budget asks for that. Call it once a snapshot's keys have been reported.
func (x *Index) Trim(ctx context.Context) {
	if x.overBudget() {
		x.trySave(ctx)
	}
}

// Close saves the index for the next start, unless it is quickly made anew.
func (x *Index) Close(ctx context.Context) {
	if x.account(); x.files != nil && x.unsaved && (x.spilled || x.size >= worthSaving) && ctx.Err() == nil {
		x.trySave(ctx)
	}
	x.reset()
}

func (x *Index) trySave(ctx context.Context) {
	if err := x.save(ctx); err != nil {
		x.Pool.Log.Warn(fmt.Sprintf("A key index could not be saved, and will be read from its table again: %v", err))
		x.reset()
	}
}
