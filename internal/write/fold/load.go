package fold

import (
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
	"github.com/dlc-iceberg/dlc-connect/internal/write/convert"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyset"
)

// A job that holds only loaded rows, each with a key of its own, has nothing to fold. Its slots are made only if its
// commit turns out to need them.

// unfolded is rows of such a job that stand one after another in a data file.
type unfolded struct {
	chunk *convert.Chunk
	// rows are also the indexes of their keys.
	rows  []int32
	group int32
	first uint32
}

// takeAsLoad makes the result of a job that has nothing to fold, or else reports false.
func (f *folder) takeAsLoad() bool {
	// A job that is staged again may not look at the domains, which belong to the batch that is being submitted.
	if f.Queued || f.durable != nil || len(f.truncates) > 0 {
		return false
	}
	for i, p := range f.Parts {
		if d := p.Order.Domain; d != nil && (i == 0 || d != f.Parts[i-1].Order.Domain) && !d.OnlyLoads() {
			return false
		}
	}
	count := 0
	for _, c := range f.Chunks {
		if !f.isPlainLoad(c) {
			return false
		}
		count += len(c.Entries)
	}
	keys, distinct := keyset.Of(count, func(yield func([]byte) bool) {
		for _, c := range f.Chunks {
			for i := range c.Entries {
				if !yield(c.Key(int32(i))) {
					return
				}
			}
		}
	})
	if distinct {
		f.loadKeys, f.Counts[change.Load] = keys, count
		f.placeLoad()
	}
	return distinct
}

// isPlainLoad reports whether each of a chunk's changes is a whole loaded row, with one key, that nothing has overtaken.
func (f *folder) isPlainLoad(c *convert.Chunk) bool {
	if len(c.Unchanged) > 0 || len(c.KeyEnds)-1 != len(c.Entries) {
		return false
	}
	for i := range c.Entries {
		if e := &c.Entries[i]; e.Change().Op != change.Load || f.Dedup.IsReplay(e.Item) || f.Window.Knows(c.Key(e.Key)) {
			return false
		}
	}
	return true
}

func (f *folder) placeLoad() {
	all := make([]datafile.Rows, len(f.Chunks))
	chunks := make(map[*vector.Vector]*convert.Chunk, len(f.Chunks))
	for i, c := range f.Chunks {
		all[i], chunks[c.Batch] = datafile.Rows{Batch: c.Batch, Index: c.Batch.All()}, c
	}
	f.Groups = datafile.Split(f.View.Spec, all)
	for g, group := range f.Groups {
		var position uint32
		for _, rows := range group.Rows {
			f.unfolded = append(f.unfolded, unfolded{chunks[rows.Batch], rows.Index, int32(g), position})
			position += uint32(len(rows.Index))
		}
	}
}

// Slots has an entry for each key of an upsert table that the job names. Only the goroutine that commits may call it.
func (r *Result) Slots() []Slot {
	if r.unfolded == nil {
		return r.slots
	}
	r.slots = make([]Slot, 0, r.Counts[change.Load])
	for _, u := range r.unfolded {
		for i, row := range u.rows {
			r.slots = append(r.slots, Slot{
				Key: u.chunk.Key(row), Chunk: u.chunk, KeyRow: row, Changed: true, Loaded: true,
				Live: version{Chunk: u.chunk, row: row}, Group: u.group, Position: u.first + uint32(i),
			})
		}
	}
	r.unfolded = nil
	return r.slots
}

// LoadKeys returns the job's keys if all its changes are rows of a load, and else nil.
func (r *Result) LoadKeys() *keyset.Set {
	if r.loadKeys == nil && !slices.ContainsFunc(r.slots, func(s Slot) bool { return !s.Loaded }) {
		r.loadKeys, _ = keyset.Of(len(r.slots), func(yield func([]byte) bool) {
			for i := range r.slots {
				if !yield(r.slots[i].Key) {
					return
				}
			}
		})
	}
	return r.loadKeys
}
