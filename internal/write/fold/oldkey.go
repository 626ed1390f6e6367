package fold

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
	"github.com/dlc-iceberg/dlc-connect/internal/write/convert"
	"github.com/dlc-iceberg/dlc-connect/internal/write/order"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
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

func identityIn(in *Input) identity {
	id := identity{inKey: true}
	for _, name := range in.SourceKey {
		if f, ok := schema.Find(in.View.Schema, name); ok {
			id.columns = append(id.columns, f)
			id.inKey = id.inKey && slices.Contains(in.Layout.KeyIDs(), f.ID)
		}
	}
	id.known = len(in.SourceKey) > 0 && len(id.columns) == len(in.SourceKey)
	if !id.known {
		id = identity{columns: in.Layout.Key, inKey: true}
	}
	for _, f := range in.Layout.Key {
		switch {
		case strings.EqualFold(f.Name, in.Settings.SourceColumn):
			if id.known {
				id.columns = append(id.columns, f)
			}
		case !id.known || !slices.ContainsFunc(id.columns, func(c iceberg.NestedField) bool { return c.ID == f.ID }):
			id.beyond = append(id.beyond, f.Name)
		}
	}
	return id
}

// doubt says how likely a change is to be wrong about the key of the row that it replaces.
func (id identity) doubt(e *convert.Entry) (doubt change.Doubt) {
	c := e.Change()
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

// keyCheck looks for the changes of one job that would miss the row that they replace.
type keyCheck struct {
	*folder
	identity
}

// doubted is a row's first changes in a job, all to one key, which are to be checked against the stored rows.
type doubted struct {
	items []part.Item
	key   []byte
	doubt change.Doubt
}

// checkOldKeys refuses the changes that would leave their old row behind.
func checkOldKeys(ctx context.Context, f *folder) error {
	k := keyCheck{f, identityIn(f.Input)}
	if len(k.beyond) == 0 || !k.known && !slices.ContainsFunc(k.Shapes, func(s *change.Shape) bool { return s.StandIn != nil }) {
		return nil
	}
	if !k.doubtsAny() {
		return nil
	}
	open := k.checkWithinJob()
	if len(open) == 0 {
		return nil
	}
	view, err := k.Drained(ctx)
	if err != nil {
		return err
	}
	if err := k.dropFound(ctx, view, open); err != nil || len(open) == 0 {
		return err
	}
	if !k.known {
		for _, d := range open {
			k.refuseMissed(d.items...)
		}
		return nil
	}
	// A key that is not stored is no fault in itself: the row may never have been loaded, or be deleted already.
	return eachKey(ctx, view, k.columns, k.Layout.Key, func(source, key []byte) {
		if d, ok := open[string(source)]; ok && string(d.key) != string(key) {
			delete(open, string(source))
			k.refuseMissed(d.items...)
		}
	})
}

func (k keyCheck) doubtsAny() bool {
	for _, c := range k.Chunks {
		for i := range c.Entries {
			if k.doubt(&c.Entries[i]) != change.Sure {
				return true
			}
		}
	}
	return false
}

// checkWithinJob follows each source row through the job. It returns, by identity, the doubtful changes that are the
// first to their row.
func (k keyCheck) checkWithinJob() map[string]doubted {
	options := vector.Options{
		Zone: k.Settings.Zone, Precisions: k.Settings.Precisions(), SourceColumn: k.Settings.SourceColumn,
		Aliases: k.Aliases, IgnoreUnknown: true,
	}
	rows := vector.NewChangeConverter(vector.NewConverter(k.columns, options))
	open := map[string]doubted{}
	// keys holds the key under which each row now stands, or nil once it is deleted.
	keys := map[string][]byte{}
	truncated := false
	latest := map[string]order.Order{}
	for _, c := range k.Chunks {
		for i := range c.Entries {
			e := &c.Entries[i]
			if k.Dedup.IsReplay(e.Item) || k.comesLate(c, e, latest) {
				continue
			}
			if e.Key < 0 {
				// A truncate that is repeated leaves rows.
				clear(keys)
				truncated = truncated || !e.Order.Durable() || !k.durable.repeats(e.Item)
				continue
			}
			rows.Batch.Cut(0)
			if _, err := rows.AppendChange(e.Change(), vector.AbsentIsNull); err != nil {
				continue // A processor has taken the source's key out of this row.
			}
			source, key := string(vector.Key(rows.Batch.Children).Append(nil, 0)), c.Key(e.Key)
			old, seen := keys[source]
			switch doubt := k.doubt(e); {
			case doubt == change.Sure:
			case !seen && !truncated:
				open[source] = doubted{[]part.Item{e.Item}, key, doubt}
			case old != nil && string(old) != string(key):
				k.refuseMissed(e.Item)
				continue
			case old != nil && string(open[source].key) == string(key):
				first := open[source]
				first.items = append(first.items, e.Item)
				open[source] = first
			}
			if e.Row < 0 {
				key = nil
			}
			keys[source] = key
		}
	}
	return open
}

// comesLate reports whether a change has been overtaken, or is a delete that has been carried out before. Either
// leaves no row behind. latest collects the orders of the job's own changes, by key.
func (k keyCheck) comesLate(c *convert.Chunk, e *convert.Entry, latest map[string]order.Order) bool {
	o := e.ExactOrder()
	if o.Domain == nil {
		return false
	}
	if overtaken := o.Before(k.truncated(e)); overtaken || e.Key < 0 {
		return overtaken
	}
	key := c.Key(e.Key)
	last, ok := latest[string(key)]
	switch {
	case ok:
	case o.Durable():
		last = k.durable.lastOf(key, e.Item)
	default:
		last = k.Window.Get(key).Order
	}
	// Equal values of `order_by` do not show that two changes are one.
	if o.Before(last) || !ok && e.Row < 0 && e.OrderBy == "" && last.Domain == o.Domain && last.Compare(o) == 0 {
		return true
	}
	latest[string(key)] = o
	return false
}

// dropFound takes the changes whose key is stored out of open.
func (k keyCheck) dropFound(ctx context.Context, view *commit.View, open map[string]doubted) error {
	if err := k.Index.Sync(ctx, view, k.Layout.Key); err != nil {
		return err
	}
	sources := slices.Collect(maps.Keys(open))
	keys := make([][]byte, len(sources))
	for i, source := range sources {
		keys[i] = open[source].key
	}
	found := make([]bool, len(keys))
	err := k.Index.Find(keys, func(i int, _ *datafile.File, _ uint32) { found[i] = true })
	for i, source := range sources {
		// A stand-in alone may be the key of another row.
		if found[i] && (k.inKey || open[source].doubt != change.Suspect) {
			delete(open, source)
		}
	}
	return err
}

func (k keyCheck) refuseMissed(items ...part.Item) {
	for _, it := range items {
		// In a replay, a delete has found its row before.
		if it.Change().Op != change.Delete || !k.Dedup.Passed(it) {
			k.Bad.Taint(it, k.refusal(it.Change()))
		}
	}
}

// eachKey calls f with two keys of each stored row.
func eachKey(ctx context.Context, view *commit.View, first, second []iceberg.NestedField, f func(first, second []byte)) error {
	firstIDs, secondIDs := schema.Layout{Key: first}.KeyIDs(), schema.Layout{Key: second}.KeyIDs()
	others := slices.DeleteFunc(slices.Clone(second), func(f iceberg.NestedField) bool { return slices.Contains(firstIDs, f.ID) })
	columns := slices.Concat(first, others)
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
