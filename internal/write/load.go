package write

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
	"github.com/dlc-iceberg/dlc-connect/internal/write/fold"
)

var seed = maphash.MakeSeed()

// maxLoadedHashes bounds the memory of a load whose keys are not small integers.
const maxLoadedHashes = 8 << 20

// loadedKeys covers all of a table's keys as of a snapshot, from when it was empty and for as long as it gets only
// rows of a load. A row whose key it lacks can be appended with no look-up and no delete. Two keys may be taken for
// one, which only costs that look-up or delete.
type loadedKeys struct {
	snapshot int64
	// integers holds the keys that are one small integer, in about a bit each.
	integers roaring.Bitmap
	hashes   map[uint64]struct{}
}

func (l *loadedKeys) has(key []byte) bool {
	if n, ok := vector.SmallKey(key); ok {
		return l.integers.Contains(n)
	}
	_, ok := l.hashes[maphash.Bytes(seed, key)]
	return ok
}

func (l *loadedKeys) add(key []byte) {
	if n, ok := vector.SmallKey(key); ok {
		l.integers.Add(n)
	} else {
		l.hashes[maphash.Bytes(seed, key)] = struct{}{}
	}
}

// checkLoad finds out whether the table is still in the append phase of append_then_upsert.
func (d *deleteWriter) checkLoad(ctx context.Context, a *attempt) error {
	if d.table.settings.Mode != config.AppendThenUpsert {
		return nil
	}
	manifests, err := a.base.Manifests(ctx)
	if err == nil && !slices.ContainsFunc(manifests, holdsData) {
		d.loaded = &loadedKeys{snapshot: a.base.SnapshotID(), hashes: map[uint64]struct{}{}}
	}
	a.loading = d.loaded != nil && a.base.OnlyRewrittenSince(d.loaded.snapshot)
	return err
}

func (d *deleteWriter) appends(a *attempt, s *fold.Slot) bool {
	return a.loading && s.Loaded && !d.loaded.has(s.Key)
}

// onlyAppends reports whether no row of an attempt can have a stored row to replace.
func (d *deleteWriter) onlyAppends(a *attempt) bool {
	for _, j := range a.jobs {
		for i := range j.staged.Slots {
			if !d.appends(a, &j.staged.Slots[i]) {
				return false
			}
		}
	}
	return true
}

// noteLoad takes in a commit's keys, or ends the append phase.
func (d *deleteWriter) noteLoad(a *attempt, snapshot int64) {
	if !a.loading || d.loaded == nil {
		d.loaded = nil
		return
	}
	d.loaded.snapshot = snapshot
	for _, j := range a.jobs {
		for i := range j.staged.Slots {
			s := &j.staged.Slots[i]
			if !s.Loaded || len(d.loaded.hashes) == maxLoadedHashes {
				d.loaded = nil
				return
			}
			d.loaded.add(s.Key)
		}
	}
}
