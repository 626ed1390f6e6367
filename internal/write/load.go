package write

import (
	"context"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyset"
)

// maxLoadedBytes bounds the memory of the loaded keys of all a sink's tables. It holds some ten million of those that are hashed.
const maxLoadedBytes = 160 << 20

// loadedKeys covers all of a table's keys as of a snapshot, from when it was empty and for as long as it gets only
// rows of a load. A job whose keys are all new to it can be appended with no look-up and no delete. It may hold keys
// that were never committed, which only costs that look-up or delete.
type loadedKeys struct {
	snapshot int64
	keys     keyset.Set
	// entered holds the jobs whose keys have been added for a commit that has yet to land, and whether those were new.
	entered map[*staged]bool
}

// enter adds the keys of a job, unless an earlier attempt has.
func (l *loadedKeys) enter(st *staged) {
	if _, done := l.entered[st]; done || st.LoadKeys() == nil {
		return
	}
	allNew := l.keys.Add(st.LoadKeys())
	if !allNew {
		// A job that has been staged again is entered after those behind it, and may now have one of their keys.
		for other := range l.entered {
			l.entered[other] = false
		}
	}
	l.entered[st] = allNew
}

// checkLoad finds out whether the table is still in the append phase of append_then_upsert.
func (d *deleteWriter) checkLoad(ctx context.Context, a *attempt) error {
	if d.table.settings.Mode != config.AppendThenUpsert {
		return nil
	}
	manifests, err := a.base.Manifests(ctx)
	if err == nil && !slices.ContainsFunc(manifests, holdsData) {
		d.loaded = &loadedKeys{snapshot: a.base.SnapshotID(), entered: map[*staged]bool{}}
	}
	a.loading = d.loaded != nil && a.base.OnlyRewrittenSince(d.loaded.snapshot)
	for i := 0; a.loading && i < len(a.jobs); i++ {
		d.loaded.enter(a.jobs[i].staged)
	}
	return err
}

// appends reports whether no row of a job can have a stored row to replace.
func (d *deleteWriter) appends(a *attempt, j *job) bool {
	return a.loading && d.loaded.entered[j.staged]
}

// onlyAppends reports whether no row of an attempt can replace another, stored or not.
func (d *deleteWriter) onlyAppends(a *attempt) bool {
	return !slices.ContainsFunc(a.jobs, func(j *job) bool { return !d.appends(a, j) })
}

// noteLoad takes in a commit, or ends the append phase.
func (d *deleteWriter) noteLoad(a *attempt, snapshot int64) {
	defer d.accountForLoad()
	if !a.loading || d.loaded == nil || d.accountForLoad() > maxLoadedBytes {
		d.loaded = nil
		return
	}
	d.loaded.snapshot = snapshot
	for _, j := range a.jobs {
		if _, entered := d.loaded.entered[j.staged]; !entered {
			d.loaded = nil
			return
		}
	}
	// Whatever else was entered has been given up, or is judged anew.
	clear(d.loaded.entered)
}

// accountForLoad brings the sink's count of the memory of loaded keys up to date, and returns it. A table that no
// change reaches keeps its keys, so a limit for each table alone would bound nothing.
func (d *deleteWriter) accountForLoad() int64 {
	var size int64
	if d.loaded != nil {
		size = int64(d.loaded.keys.Size())
	}
	total := d.table.sink.loadedBytes.Add(size - d.loadedBytes)
	d.loadedBytes = size
	return total
}
