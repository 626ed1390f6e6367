package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/cores"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// chunkRows is how many changes one core converts at a stretch. Each chunk has a vector for every field, so those of
// a table with many times wideFields are as many times longer.
const (
	chunkRows  = 8192
	wideFields = 512
)

// chunk is a run of changes, converted.
type chunk struct {
	batch   *vector.Vector
	entries []entry
	// unchanged holds, by row, the indexes of the columns that keep their stored values.
	unchanged map[int32][]int

	// keys holds the encoded keys one after another, and keyRows, for equality deletes, their values.
	keys    []byte
	keyEnds []int
	keyRows *vector.Vector

	bad     []badRow
	wider   map[int]iceberg.Type
	unknown bool
}

// entry is a change within a chunk. What it lacks is -1.
type entry struct {
	item
	row int32
	// oldKey is set only if the change moves the row to another key.
	key, oldKey int32
}

func (c *chunk) key(i int32) []byte { return c.keys[c.keyEnds[i]:c.keyEnds[i+1]] }

// entryKey returns the key of an entry, or nil if it has none.
func (c *chunk) entryKey(i int) []byte {
	if key := c.entries[i].key; key >= 0 {
		return c.key(key)
	}
	return nil
}

// convert turns the items into chunks, and changes the table's columns until they fit or cannot.
func (t *table) convert(ctx context.Context, st *staged) error {
	adding := t.settings.Changes.Of(config.AddColumn)
	ignore := adding == config.Ignore
	for {
		runs := slices.Collect(slices.Chunk(st.items, chunkRows*(1+st.view.Metadata.LastColumnID()/wideFields)))
		st.chunks = make([]*chunk, len(runs))
		err := cores.Each(len(runs), func(i int) error {
			st.chunks[i] = t.newConversion(st, ignore).run(runs[i])
			return ctx.Err()
		})
		if err != nil {
			return err
		}
		var bad []badRow
		var novel []item
		for _, c := range st.chunks {
			bad = append(bad, c.bad...)
			for i := 0; c.unknown && i < len(c.bad); i++ {
				novel = append(novel, c.bad[i].item)
			}
		}
		if len(bad) == 0 {
			return nil
		}
		if len(novel) > 0 && adding == config.Log && !ignore {
			ignore = true
			t.warnOfUnknown(bad)
			continue
		}
		draft := t.draftOf(st, novel)
		for _, c := range st.chunks {
			draft.Widen(c.wider)
		}
		view, err := t.evolve(ctx, st.view, draft)
		if err != nil {
			return err
		}
		if versionOf(view) == versionOf(st.view) {
			for _, row := range bad {
				st.refuse(row.item, t.withRemedy(row.err, draft))
			}
			return nil
		}
		if st.layout, err = t.layout(view); err != nil {
			return err
		}
		st.view = view
	}
}

func (t *table) warnOfUnknown(bad []badRow) {
	for _, row := range bad {
		if unknown := (*vector.UnknownColumnError)(nil); errors.As(row.err, &unknown) {
			t.sink.warnings.warn(t.name, "add", "Table %s has no column %q, and schema_changes.add_column is log: its values are left out", t.name, unknown.Name)
			return
		}
	}
}

func (t *table) withRemedy(err error, draft *schema.Draft) error {
	var null *vector.NullError
	var unknown *vector.UnknownColumnError
	switch adding := t.settings.Changes.Of(config.AddColumn); {
	case errors.As(err, &null):
		names := strings.Split(null.Column, ".")
		for i, name := range names {
			names[i] = schema.Quote(name)
		}
		return fmt.Errorf("%w: give it one, or run ALTER TABLE %s ALTER COLUMN %s DROP NOT NULL", err, schema.SQLName(t.name), strings.Join(names, "."))
	case !errors.As(err, &unknown):
	case adding == config.Fail:
		return config.Forbidden(config.AddColumn, fmt.Sprintf("the row has the new column %q", unknown.Name))
	case unknown.Name == "" || strings.HasSuffix(unknown.Name, "."):
		return errors.New("the row has a field with an empty name, which a column cannot have: rename or remove it in a processor")
	case adding == config.Apply:
		return fmt.Errorf("column %q cannot be added: %w", unknown.Name, draft.Obstacle())
	}
	return err
}

// conversion makes one chunk.
type conversion struct {
	*chunk
	layout schema.Layout
	rows   *vector.Converter
	// olds reads the key alone, from a delete or an update's old row.
	olds   *vector.Converter
	rowKey vector.Key
	// picks is where each value of the key being encoded comes from.
	picks []pick
	bytes bytesCheck
}

type pick struct {
	values *vector.Vector
	row    int
}

func (t *table) newConversion(st *staged, ignoreUnknown bool) *conversion {
	options := vector.Options{
		Zone: t.settings.Zone, Precisions: t.settings.Precisions(), Stated: t.settings.Types(), SourceColumn: t.settings.SourceColumn,
		IgnoreUnknown: ignoreUnknown, Aliases: st.aliases, Key: st.layout.KeyIDs(), Sparse: true,
	}
	for _, field := range st.view.Spec.Fields() {
		options.Dense = append(options.Dense, field.SourceID())
	}
	c := &conversion{chunk: &chunk{keyEnds: []int{0}}, layout: st.layout, rows: vector.NewConverter(st.view.Schema.Fields(), options)}
	c.batch, c.rowKey = c.rows.Batch, vector.KeyOf(c.rows.Batch, st.layout.KeyIDs())
	c.bytes.schema = st.view.Schema
	key := slices.Clone(st.layout.Key)
	for i := range key {
		key[i].Required = false
	}
	options.IgnoreUnknown, options.Sparse = true, false
	c.olds = vector.NewConverter(key, options)
	if st.layout.Equality {
		c.keyRows = vector.NewBatch(st.layout.Key)
	}
	return c
}

func (c *conversion) run(items []item) *chunk {
	const sample = 128
	c.entries = make([]entry, 0, len(items))
	for i, it := range items {
		if i == sample {
			// By rows alone, one long row in the sample would be taken for the rule.
			c.batch.Reserve(1.15 * min(float64(len(items))/sample, float64(rowBytes(items))/float64(rowBytes(items[:sample])+1)))
			c.keys, c.keyEnds = slices.Grow(c.keys, len(c.keys)*len(items)/sample), slices.Grow(c.keyEnds, len(c.keyEnds)*len(items)/sample)
		}
		rows := c.batch.Len()
		e, err := c.convert(it)
		if err != nil {
			if c.batch.Len() > rows {
				c.batch.Cut(rows)
			}
			delete(c.unchanged, int32(rows))
			c.bad = append(c.bad, badRow{it, err})
			continue
		}
		c.entries = append(c.entries, e)
	}
	c.unknown, c.wider = c.rows.Unknown, c.rows.Wider
	for id, t := range c.olds.Wider {
		c.wider[id] = vector.Widest(c.wider[id], t)
	}
	return c.chunk
}

func rowBytes(items []item) (n int) {
	for _, it := range items {
		n += len(it.change().Row)
	}
	return n
}

func (c *conversion) convert(it item) (e entry, err error) {
	ch := it.change()
	e = entry{item: it, row: -1, key: -1, oldKey: -1}
	switch ch.Op {
	case change.Truncate, change.Clear:
		return e, nil
	case change.Delete:
		if err := c.readOld(ch.Row, ch.Shape); err != nil {
			return e, err
		}
		if missing := c.pick(-1, true, nil); missing != "" {
			return e, fmt.Errorf("the delete has no value for the key column %q, so the row to delete is unknown: have the source send whole old rows "+
				"(in PostgreSQL, REPLICA IDENTITY FULL), or set identifier_fields to the columns that it does send: %s", missing, jsonscan.Excerpt(ch.Row))
		}
		e.key = c.appendKey()
		return e, nil
	}
	if err := c.bytes.check(it); err != nil {
		return e, err
	}
	e.row = int32(c.batch.Len())
	unchanged, err := c.rows.Append(ch.Row, ch.Shape, vector.Absent(ch.Shape.Partial && ch.Op == change.Update))
	if null := (*vector.NullError)(nil); err != nil && errors.As(err, &null) && slices.Contains(c.layout.KeyNames(), null.Column) {
		return e, nullKey(null.Column, ch)
	}
	if err != nil {
		return e, err
	}
	if len(unchanged) > 0 {
		if len(c.rowKey) == 0 {
			return e, fmt.Errorf("the source did not send the value of column %q, and an append table has no stored row to take it from: "+
				"have the source send whole rows, or set write_mode: upsert", c.batch.Children[unchanged[0]].Field.Name)
		}
		if c.unchanged == nil {
			c.unchanged = map[int32][]int{}
		}
		c.unchanged[e.row] = slices.Clone(unchanged)
	}
	if len(c.rowKey) == 0 {
		return e, nil
	}
	return e, c.keysOf(&e, unchanged)
}

func nullKey(name string, ch *change.Change) error {
	return fmt.Errorf("the row has no value for the key column %q: give it one, or choose other identifier_fields: %s", name, jsonscan.Excerpt(ch.Row))
}

// keysOf encodes a row's key, and its old key if that differs.
func (c *conversion) keysOf(e *entry, unchanged []int) error {
	ch := e.change()
	hasOld := !jsonscan.IsNull(ch.Before)
	if hasOld {
		if err := c.readOld(ch.Before, ch.Shape); err != nil {
			return fmt.Errorf("the update's old row: %w", err)
		}
	}
	kept := func(v *vector.Vector) bool {
		return hasOld && slices.ContainsFunc(unchanged, func(i int) bool { return c.batch.Children[i] == v })
	}
	if missing := c.pick(int(e.row), false, kept); missing != "" {
		return nullKey(missing, ch)
	}
	if e.key = c.appendKey(); !hasOld {
		return nil
	}
	c.pick(int(e.row), true, nil)
	if e.oldKey = c.appendKey(); string(c.key(e.oldKey)) == string(c.key(e.key)) {
		c.keys, c.keyEnds = c.keys[:c.keyEnds[e.oldKey]], c.keyEnds[:e.oldKey+1]
		if c.keyRows != nil {
			c.keyRows.Cut(int(e.oldKey))
		}
		e.oldKey = -1
	}
	return nil
}

func (c *conversion) readOld(row []byte, shape *change.Shape) error {
	c.olds.Batch.Cut(0)
	_, err := c.olds.Append(row, shape, vector.AbsentIsNull)
	return err
}

// pick chooses each of a key's values from a row, or from the old row that was read last. With old it prefers
// the old row, and else takes from it only the columns that are kept. It returns a column that has no value, if any.
func (c *conversion) pick(row int, old bool, kept func(*vector.Vector) bool) (missing string) {
	c.picks = c.picks[:0]
	for i, v := range c.rowKey {
		p, before := pick{v, row}, c.olds.Batch.Children[i]
		if row < 0 || old && !before.IsNull(0) || !old && v.IsNull(row) && kept(v) {
			p = pick{before, 0}
		}
		if p.values.IsNull(p.row) {
			return v.Field.Name
		}
		c.picks = append(c.picks, p)
	}
	return ""
}

func (c *conversion) appendKey() int32 {
	for i, p := range c.picks {
		if c.keys = p.values.AppendKey(c.keys, p.row); c.keyRows != nil {
			c.keyRows.Children[i].AppendRange(p.values, p.row, p.row+1)
		}
	}
	if c.keyRows != nil {
		c.keyRows.Seal()
	}
	c.keyEnds = append(c.keyEnds, len(c.keys))
	return int32(len(c.keyEnds) - 2)
}
