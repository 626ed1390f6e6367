package write

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// A table's key may have columns that its source's key lacks, such as those that it is partitioned by. Where the source
// does not send their old values, a change can miss the row that it replaces, which would stay for good. The code here
// makes a bad row of such a change.

// identity is what tells a source's rows apart.
type identity struct {
	// known says that columns is the source's key. Otherwise it is the table's.
	known   bool
	columns []iceberg.NestedField
	// beyond names the columns of the table's key whose old values may not be sent.
	beyond []string
	// inKey says that the table's key has all of columns.
	inKey bool
}

func (t *table) identityIn(st *staged) identity {
	id := identity{inKey: true}
	sourceKey := t.keyFrom(nil)
	for _, name := range sourceKey {
		if f, ok := schema.Find(st.view.Schema, name); ok {
			id.columns = append(id.columns, f)
			id.inKey = id.inKey && slices.Contains(st.layout.KeyIDs(), f.ID)
		}
	}
	id.known = len(sourceKey) > 0 && len(id.columns) == len(sourceKey)
	if !id.known {
		id = identity{columns: st.layout.Key, inKey: true}
	}
	for _, f := range st.layout.Key {
		switch {
		case strings.EqualFold(f.Name, t.settings.SourceColumn):
			if id.known {
				id.columns = append(id.columns, f)
			}
		case !id.known || !slices.ContainsFunc(id.columns, func(c iceberg.NestedField) bool { return c.ID == f.ID }):
			id.beyond = append(id.beyond, f.Name)
		}
	}
	return id
}

// doubt says how far a change may be wrong about the key of the row that it replaces.
func (id identity) doubt(e *entry) (doubt change.Doubt) {
	c := e.change()
	if c.Op == change.Update && c.Before == nil && id.known && (e.Origin == nil || e.Origin.Shape == nil) {
		return change.Unsure
	}
	if c.Op != change.Delete || c.Shape.StandIn == nil {
		return change.Sure
	}
	for _, name := range id.beyond {
		doubt = max(doubt, c.Shape.StandIn(c.Row, name))
	}
	if doubt == change.Unsure && !id.known {
		return change.Sure // Nothing could show it wrong.
	}
	return doubt
}

func (id identity) refusal(c *change.Change) error {
	return fmt.Errorf("the source did not send the old value of key column %s, so the row that this %s replaces is not found: "+
		"have the source send whole old rows (in PostgreSQL, REPLICA IDENTITY FULL), or set identifier_fields to the source's key, "+
		"with allow_partition_moves if the table is partitioned by other columns", strings.Join(id.beyond, " or "), c.Op)
}

// doubted is a row's first changes in a job, all to one key, which are to be checked against the stored rows.
type doubted struct {
	items []item
	key   []byte
	doubt change.Doubt
}

// checkOldKeys refuses the changes that would leave their old row behind.
func (t *table) checkOldKeys(ctx context.Context, f *folder) error {
	st, j := f.staged, f.job
	id := t.identityIn(st)
	if len(id.beyond) == 0 || !id.known && !slices.ContainsFunc(st.shapes, func(s *change.Shape) bool { return s.StandIn != nil }) {
		return nil
	}
	if !id.doubtsAny(st) {
		return nil
	}
	open := t.checkWithinJob(f, id)
	if len(open) == 0 {
		return nil
	}
	view, err := t.settle(ctx, st, j)
	if err != nil {
		return err
	}
	if err := t.dropFound(ctx, view, st, id, open); err != nil || len(open) == 0 {
		return err
	}
	if !id.known {
		for _, d := range open {
			st.refuseMissed(id, d.items...)
		}
		return nil
	}
	// A key that is not stored is no fault in itself: the row may never have been loaded, or be deleted already.
	return eachKey(ctx, view, id.columns, st.layout.Key, func(source, key []byte) {
		if d, ok := open[string(source)]; ok && string(d.key) != string(key) {
			delete(open, string(source))
			st.refuseMissed(id, d.items...)
		}
	})
}

func (id identity) doubtsAny(st *staged) bool {
	for _, c := range st.chunks {
		for i := range c.entries {
			if id.doubt(&c.entries[i]) != change.Sure {
				return true
			}
		}
	}
	return false
}

// checkWithinJob follows each source row through the job. It returns, by identity, the doubtful changes that are the
// first to their row.
func (t *table) checkWithinJob(f *folder, id identity) map[string]doubted {
	st := f.staged
	options := vector.Options{
		Zone: t.settings.Zone, Precisions: t.settings.Precisions(), SourceColumn: t.settings.SourceColumn,
		Aliases: st.aliases, IgnoreUnknown: true,
	}
	rows := vector.NewConverter(id.columns, options)
	open := map[string]doubted{}
	// keys holds the key under which each row now stands, or nil once it is deleted.
	keys := map[string][]byte{}
	truncated := false
	latest := map[string]order{}
	for _, c := range st.chunks {
		for i := range c.entries {
			e := &c.entries[i]
			if st.holds(e.item) || f.comesLate(c, e, latest) {
				continue
			}
			if e.key < 0 {
				// A truncate that is repeated leaves rows.
				clear(keys)
				truncated = truncated || !e.order.lasts() || !f.stored.repeats(e.item)
				continue
			}
			rows.Batch.Cut(0)
			if _, err := rows.Append(e.change().Row, e.change().Shape, vector.AbsentIsNull); err != nil {
				continue // A processor has taken the source's key out of this row.
			}
			source, key := string(vector.Key(rows.Batch.Children).Append(nil, 0)), c.key(e.key)
			old, seen := keys[source]
			switch doubt := id.doubt(e); {
			case doubt == change.Sure:
			case !seen && !truncated:
				open[source] = doubted{[]item{e.item}, key, doubt}
			case old != nil && string(old) != string(key):
				st.refuseMissed(id, e.item)
				continue
			case old != nil && string(open[source].key) == string(key):
				first := open[source]
				first.items = append(first.items, e.item)
				open[source] = first
			}
			if e.row < 0 {
				key = nil
			}
			keys[source] = key
		}
	}
	return open
}

// comesLate reports whether a change has been overtaken, or is a delete that has been carried out before. Either
// leaves no row behind. latest collects the orders of the job's own changes, by key.
func (f *folder) comesLate(c *chunk, e *entry, latest map[string]order) bool {
	o := e.ordinal()
	if o.domain == nil {
		return false
	}
	if overtaken := o.before(f.truncated(e)); overtaken || e.key < 0 {
		return overtaken
	}
	key := c.key(e.key)
	last, ok := latest[string(key)]
	switch {
	case ok:
	case o.lasts():
		last = f.stored.lastOf(key, e.item)
	default:
		last = f.job.recall(key).order
	}
	// Equal values of `order_by` do not show that two changes are one.
	if o.before(last) || !ok && e.row < 0 && e.OrderBy == "" && last.domain == o.domain && last.compare(o) == 0 {
		return true
	}
	latest[string(key)] = o
	return false
}

// dropFound takes the changes whose key is stored out of open.
func (t *table) dropFound(ctx context.Context, view *commit.View, st *staged, id identity, open map[string]doubted) error {
	if err := t.index.Sync(ctx, view, st.layout.Key); err != nil {
		return err
	}
	sources := slices.Collect(maps.Keys(open))
	keys := make([][]byte, len(sources))
	for i, source := range sources {
		keys[i] = open[source].key
	}
	found := make([]bool, len(keys))
	err := t.index.Find(keys, func(i int, _ *datafile.File, _ uint32) { found[i] = true })
	for i, source := range sources {
		// A stand-in alone may be the key of another row.
		if found[i] && (id.inKey || open[source].doubt != change.Suspect) {
			delete(open, source)
		}
	}
	return err
}

func (st *staged) refuseMissed(id identity, items ...item) {
	for _, it := range items {
		if stream := it.stream(); stream != nil && it.change().Op == change.Delete {
			// In a replay, the delete has found its row before.
			if h, _ := st.ledger.of(stream); h != nil && it.number() < h.End {
				continue
			}
		}
		st.tainted = true
		st.refuse(it, id.refusal(it.change()))
	}
}

// eachKey calls f with two keys of each stored row.
func eachKey(ctx context.Context, view *commit.View, first, second []iceberg.NestedField, f func(first, second []byte)) error {
	columns := slices.Clone(first)
	var firstIDs, secondIDs []int
	for _, field := range first {
		firstIDs = append(firstIDs, field.ID)
	}
	for _, field := range second {
		secondIDs = append(secondIDs, field.ID)
		if !slices.Contains(firstIDs, field.ID) {
			columns = append(columns, field)
		}
	}
	return scan.Rows(ctx, view, columns, func(b scan.Batch) error {
		firstKey, secondKey := vector.KeyOf(b.Batch, firstIDs), vector.KeyOf(b.Batch, secondIDs)
		var one, other []byte
		for _, row := range b.Index {
			one, other = firstKey.Append(one[:0], int(row)), secondKey.Append(other[:0], int(row))
			f(one, other)
		}
		return nil
	})
}
