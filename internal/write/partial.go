package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// patch says where a partial update finds the columns that it leaves as they were.
type patch struct {
	item
	keep []int
	// base is the version before, if the job holds it. Else stored is the key of the row in the table, or nil if
	// the job has removed that.
	base   version
	stored []byte
	// arrived is the new key of a move of which the table cannot say whether it holds it. A row stored there
	// shows that this is a replay, and that the old key may by now be another row's.
	arrived []byte
	// whole says that the change has every column, and keeps some only because a later change has set them.
	whole bool
}

func (f *folder) patchOn(s *slot, it item, keep []int) *patch {
	p := &patch{item: it, keep: keep, base: s.live}
	if !s.changed && !slices.ContainsFunc(f.clears, func(c clearing) bool { return c.takes(it.change().Shape) && !c.spares(s.key) }) {
		p.stored = s.key
	}
	return p
}

// trace returns the version that has a column's value, or else the patch that wants it from the table.
func (v version) trace(col int) (version, *patch) {
	for v.patch != nil && slices.Contains(v.patch.keep, col) {
		if v.patch.base.chunk == nil {
			return version{}, v.patch
		}
		v = v.patch.base
	}
	return v, nil
}

// want is a row that needs values from the table.
type want struct {
	root    *patch
	columns []int
	// row is its stored row's index among those fetched, or -1.
	row int
}

// complete replaces each surviving partial row by a whole one.
func (t *table) complete(ctx context.Context, st *staged, j *job) error {
	var partial []*slot
	wants := map[*slot]*want{}
	for i := range st.slots {
		s := &st.slots[i]
		if s.live.patch == nil {
			continue
		}
		partial = append(partial, s)
		for _, col := range s.live.patch.keep {
			if _, root := s.live.trace(col); root != nil {
				if wants[s] == nil {
					wants[s] = &want{root: root, row: -1}
				}
				wants[s].columns = append(wants[s].columns, col)
			}
		}
	}
	if len(partial) == 0 {
		return nil
	}
	stored, err := t.fetch(ctx, st, j, wants)
	if err != nil {
		return err
	}
	whole := &chunk{batch: vector.NewBatch(st.view.Schema.Fields())}
	st.chunks = append(st.chunks, whole)
	for _, s := range partial {
		w := wants[s]
		if w != nil && w.row < 0 && w.root.whole {
			// The later change has left no row, so it was failed or is yet to be redone.
			w.root.keep = nil
		} else if w != nil && w.row < 0 {
			j.goesWithout(st, s, w)
			s.live = version{}
			continue
		}
		for col, values := range whole.batch.Children {
			if v, root := s.live.trace(col); root == nil {
				values.AppendRange(v.chunk.batch.Children[col], int(v.row), int(v.row)+1)
			} else {
				values.AppendRange(stored.Column(values.Field.ID), w.row, w.row+1)
			}
		}
		s.live = version{chunk: whole, row: int32(whole.batch.Len())}
		whole.batch.Seal()
	}
	return nil
}

// errTooEarly fails an update so that its input sends it again, behind the changes that it has overtaken.
var errTooEarly = errors.New("an update leaves columns as they were, and its row may still be on its way through the processors")

// goesWithout deals with a partial update of a row that the table does not have.
func (j *job) goesWithout(st *staged, s *slot, w *want) {
	r := st.replayOf(w.root.item)
	early := w.root.gap && !w.root.again
	switch {
	case early && j.table.sink.options.Returns:
		st.deferred = true
		for p := s.live.patch; p != nil; p = p.base.patch {
			p.failed = errTooEarly
		}
	case r != nil && w.root.number() < r.redo.to && !early:
		// An earlier process got further, and a later change has removed the row.
	default:
		st.tainted = true
		remedy := "load the table first, or have the source send whole rows (in PostgreSQL, REPLICA IDENTITY FULL)"
		if early {
			remedy += "; if the update has overtaken its row in the processors, set pipeline.threads: 1"
		}
		err := fmt.Errorf("the update leaves column %q as it was, but the table has no row with its key to take the value from: %s",
			st.view.Schema.Field(w.columns[0]).Name, remedy)
		for p := s.live.patch; p != nil; p = p.base.patch {
			st.refuse(p.item, err)
		}
	}
}

// settle waits for the table's earlier jobs, and returns the table as they leave it.
func (t *table) settle(ctx context.Context, st *staged, j *job) (*commit.View, error) {
	if !j.queued {
		if err := t.drain(ctx); err != nil {
			return nil, err
		}
	}
	view, err := t.load(ctx, true)
	if err == nil && (view == nil || versionOf(view) != versionOf(st.view)) {
		err = fmt.Errorf("%w: the columns of %s have changed", fault.ErrConflict, t.name)
	}
	return view, err
}

func firstKey(p *patch) []byte {
	if p.arrived != nil {
		return p.arrived
	}
	return p.stored
}

// fetch reads the wanted columns of the stored rows.
func (t *table) fetch(ctx context.Context, st *staged, j *job, wants map[*slot]*want) (*vector.Vector, error) {
	if len(wants) == 0 {
		return nil, nil
	}
	view, err := t.settle(ctx, st, j)
	if err == nil {
		err = t.index.Sync(ctx, view, st.layout.Key)
	}
	if err != nil {
		return nil, err
	}
	st.view, st.ledger, st.patched = view, ledger{view: view}, true
	type place struct {
		file     *datafile.File
		position uint32
	}
	positions, waiting, needed := datafile.Positions{}, map[place][]*want{}, map[int]iceberg.NestedField{}
	// A replayed change of key finds the row already under a later key, so each row has three keys to try.
	var keys [][]byte
	var asked []*want
	for s, w := range wants {
		if w.root.stored != nil {
			keys, asked = append(keys, firstKey(w.root), w.root.stored, s.key), append(asked, w)
		}
	}
	places := make([]place, len(keys))
	if err := t.index.Find(keys, func(i int, f *datafile.File, position uint32) { places[i] = place{f, position} }); err != nil {
		return nil, err
	}
	for i, w := range asked {
		found := cmp.Or(places[3*i : 3*i+3]...)
		if found.file == nil {
			continue
		}
		positions.Add(found.file, found.position)
		waiting[found] = append(waiting[found], w)
		for _, col := range w.columns {
			needed[col] = view.Schema.Field(col)
		}
	}
	columns := slices.Collect(maps.Values(needed))
	stored := vector.NewBatch(columns)
	for f, only := range positions {
		err := datafile.Read(ctx, view.Table, f, columns, only, func(batch *vector.Vector, first int64) error {
			it := only.Iterator()
			for it.AdvanceIfNeeded(uint32(first)); it.HasNext() && int64(it.PeekNext()) < first+int64(batch.Len()); {
				position := it.Next()
				for _, w := range waiting[place{f, position}] {
					w.row = stored.Len()
				}
				row := int(int64(position) - first)
				stored.AppendRange(batch, row, row+1)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return stored, nil
}
