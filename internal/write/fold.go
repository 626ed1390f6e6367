package write

import (
	"context"
	"maps"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/keyindex"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// slot is what a job does to one key.
type slot struct {
	key []byte
	// chunk and keyRow locate the key's values.
	chunk  *chunk
	keyRow int32
	// changed says that the stored row, if there is one, goes. It is false if every change came too late.
	changed bool
	// loaded says that every change was a row of an initial load.
	loaded bool
	// replayed says that the memo has taken in a change that the table holds, and recalled that it is the stored one.
	replayed, recalled bool
	// live is the row that takes its place.
	live  version
	shape *change.Shape
	memo  memo
	// group and position say where the row is written.
	group    int32
	position uint32
}

// version is a row of a chunk. The zero value stands for no row.
type version struct {
	chunk *chunk
	row   int32
	// patch is set if some columns come from an earlier version.
	patch *patch
}

// folder reduces a job's changes to at most one row for each key.
type folder struct {
	*staged
	job   *job
	byKey *keyindex.Map[int32]
	// deleted, in a job that has partial updates, says where to find the row that each key's last delete removed.
	// Debezium sends a change of key as a delete and then an update that takes values from that row.
	deleted map[*slot]vacated
	// stored is nil if the job has nothing to do with stored orders.
	stored *recaller
}

// vacated is a row that has left its key.
type vacated struct {
	patch
	memo memo
}

func (t *table) fold(ctx context.Context, st *staged, j *job) (err error) {
	keys, sample := 0, []byte(nil)
	for _, c := range st.chunks {
		if keys += len(c.keyEnds) - 1; len(c.keyEnds) > 1 {
			sample = c.key(0)
		}
	}
	// Slots are pointed to, so they must never move.
	st.slots = make([]slot, 0, keys)
	f := &folder{staged: st, job: j, byKey: keyindex.NewMap[int32](keys, sample)}
	if slices.ContainsFunc(st.chunks, func(c *chunk) bool { return len(c.unchanged) > 0 }) {
		f.deleted = map[*slot]vacated{}
	}
	f.stored = f.newRecaller(ctx)
	if err := t.checkOldKeys(ctx, f); err != nil {
		return err
	}
	f.applyAll()
	if f.stored != nil {
		if st.lasting, err = f.stored.finish(); err != nil {
			return err
		}
	}
	if err := t.complete(ctx, st, j); err != nil {
		return err
	}
	st.place()
	return nil
}

func (f *folder) applyAll() {
	if slices.ContainsFunc(f.chunks, (*chunk).hasMove) {
		for c, e := range sortedEntries(f.chunks) {
			f.apply(c, e)
		}
		return
	}
	for _, c := range f.chunks {
		if !f.job.queued {
			f.job.table.memory.keys.Warm(len(c.entries), c.entryKey)
		}
		for i := range f.byKey.Warmed(len(c.entries), c.entryKey) {
			f.apply(c, &c.entries[i])
		}
	}
}

// slotsOf returns the slots of a change's key and of its old key, which may be one.
func (f *folder) slotsOf(c *chunk, e *entry) (s, from *slot) {
	s = f.slot(c, e, e.key)
	if e.oldKey < 0 {
		return s, s
	}
	return s, f.slot(c, e, e.oldKey)
}

func (f *folder) slot(c *chunk, e *entry, keyRow int32) *slot {
	key := c.key(keyRow)
	i, ok := f.byKey.Get(key)
	if !ok {
		i = int32(len(f.slots))
		f.byKey.Set(key, i)
		f.slots = append(f.slots, slot{key: key, chunk: c, keyRow: keyRow, loaded: true, memo: f.job.recall(key)})
	}
	s := &f.slots[i]
	if e.order.lasts() && !s.recalled {
		f.stored.recall(s, e.item)
	}
	return s
}

func (f *folder) apply(c *chunk, e *entry) {
	ch, o := e.change(), e.ordinal()
	held := f.holds(e.item)
	switch {
	case ch.Replaced:
	case held:
		f.skipped++
	default:
		f.counts[ch.Op]++
	}
	switch {
	case o.before(f.truncated(e)), held && o.lasts():
	case held:
		f.recollect(c, e, o)
	case e.key < 0:
		f.truncate(e.item, o)
	default:
		f.change(c, e, o)
	}
}

// truncated returns the order of the last truncate in a change's domain.
func (f *folder) truncated(e *entry) order {
	switch {
	case e.order.lasts():
		return f.stored.truncated(e.item)
	case len(f.truncates) == 0:
		return order{}
	}
	return f.truncates[cutoff{e.order.domain, f.job.table.sourceOf(e.change().Shape)}]
}

// change applies a change to a row.
func (f *folder) change(c *chunk, e *entry, o order) {
	s, from := f.slotsOf(c, e)
	if e.OrderBy != "" {
		f.stored.pairUp(s, e.item)
	}
	switch {
	case e.row < 0:
		if f.deleted != nil && !s.gone() {
			f.deleted[s] = vacated{*f.patchOn(s, e.item, nil), s.memo}
		}
		s.remove(o)
		return
	case s.memo.departure != nil && s.overtaken(c, e):
		f.refuseOutOfOrder(e)
		return
	case c.isMove(e):
		f.move(c, e, from, s)
		return
	case from != s:
		from.remove(o)
	}
	if o.before(s.memo.order) {
		f.fillIn(s, c, e, o)
		return
	}
	v := version{chunk: c, row: e.row}
	var older map[int]order
	if keep := c.unchanged[e.row]; keep != nil {
		v.patch, older = f.patchOn(s, e.item, keep), f.olderOf(c, e, from, s)
	}
	s.put(v, e.change(), o, older)
}

// olderOf returns the orders of the values that a change leaves as they were. Those that a move brings are as new
// to their key as the move.
func (f *folder) olderOf(c *chunk, e *entry, from, s *slot) map[int]order {
	keep := c.unchanged[e.row]
	switch {
	case keep == nil || e.order.domain == nil:
		return nil
	case from != s:
		return memo{order: e.ordinal()}.olderAfter(c, keep)
	}
	return s.memo.olderAfter(c, keep)
}

// gone reports whether the job has removed the key's row.
func (s *slot) gone() bool { return s.changed && s.live.chunk == nil }

func (s *slot) put(v version, ch *change.Change, o order, older map[int]order) {
	s.live, s.shape = v, ch.Shape
	s.memo.order, s.memo.older = o, older
	s.changed, s.loaded = true, s.loaded && ch.Op == change.Load
}

func (s *slot) remove(o order) {
	if !o.before(s.memo.order) {
		s.live, s.memo, s.changed, s.loaded = version{}, s.memo.after(o, nil), true, false
	}
}

// fillIn lets a change that comes late supply the columns that the later ones left as they were.
func (f *folder) fillIn(s *slot, c *chunk, e *entry, o order) {
	if len(s.memo.older) == 0 {
		return
	}
	if older, keep := s.memo.filledBy(c, e, o); len(keep) < len(c.batch.Children) {
		p := f.patchOn(s, e.item, keep)
		p.whole = c.unchanged[e.row] == nil
		s.live, s.shape, s.memo.older, s.changed, s.loaded = version{c, e.row, p}, e.change().Shape, older, true, false
	}
}

func (f *folder) truncate(it item, o order) {
	clear := f.clearingAt(it, o)
	f.clears = append(f.clears, clear)
	for i := range f.slots {
		s := &f.slots[i]
		if clear.only != nil && s.memo.domain != o.domain {
			continue
		}
		if s.live.chunk != nil && clear.takes(s.shape) && !o.before(s.memo.order) {
			s.live, s.memo.older = version{}, nil
		}
	}
	if f.stored != nil {
		f.stored.truncate(it)
	}
	f.cut(it, o)
}

// clearingAt works out which of the stored rows a truncate removes.
func (f *folder) clearingAt(it item, o order) clearing {
	var newer *keyindex.Map[struct{}]
	switch {
	case !o.lasts():
		newer = f.job.newerThan(o)
	case f.stored.repeats(it):
		// The rows of other partitions have come since it first ran. Its own message may have put rows back.
		clear := f.job.table.clearingFor(it, nil)
		clear.only = f.stored.keysWhere(it, func(m storedMemo) bool { return m.domain != nil && !o.before(m.order) })
		return clear
	default:
		newer = f.stored.keysWhere(it, func(m storedMemo) bool { return f.stored.binds(m, it) && o.before(m.order) })
	}
	for i := range f.slots {
		if s := &f.slots[i]; s.replayed && o.before(s.memo.order) {
			newer.Set(s.key, struct{}{})
		}
	}
	return f.job.table.clearingFor(it, newer)
}

// cut notes a stream's truncate, so that the changes before it that are still to come are passed over.
func (f *folder) cut(it item, o order) {
	if o.domain == nil || o.lasts() {
		return
	}
	truncates := map[cutoff]order{}
	maps.Copy(truncates, f.truncates)
	truncates[cutoff{o.domain, f.job.table.sourceOf(it.change().Shape)}] = o
	f.truncates = truncates
}

// place sorts the surviving rows into partitions, and notes where each will be.
func (st *staged) place() {
	owners := make(map[*vector.Vector][]*slot, len(st.chunks))
	for _, c := range st.chunks {
		owners[c.batch] = make([]*slot, c.batch.Len())
	}
	var last *chunk
	var byRow []*slot
	for i := range st.slots {
		if s := &st.slots[i]; s.live.chunk != nil {
			if s.live.chunk != last {
				last, byRow = s.live.chunk, owners[s.live.chunk.batch]
			}
			byRow[s.live.row] = s
		}
	}
	rows := make([]datafile.Rows, len(st.chunks))
	for i, c := range st.chunks {
		byRow := owners[c.batch]
		rows[i] = datafile.Rows{Batch: c.batch, Index: slices.DeleteFunc(c.batch.All(), func(row int32) bool { return byRow[row] == nil })}
	}
	st.groups = datafile.Split(st.view.Spec, rows)
	for g, group := range st.groups {
		var position uint32
		for _, rows := range group.Rows {
			byRow := owners[rows.Batch]
			for _, row := range rows.Index {
				byRow[row].group, byRow[row].position = int32(g), position
				position++
			}
		}
	}
}
