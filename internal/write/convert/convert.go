// Package convert is the one place where the writer turns rows into columns. Nothing after it needs a row's text,
// except to report a bad row and to check a doubtful key (fold/oldkey.go).
//
// Start at Table.Convert. It changes nothing: the caller evolves the table and converts again if rows did not fit.
package convert

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/cores"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
	"github.com/dlc-iceberg/dlc-connect/internal/write/badrow"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// chunkRows is how many changes one core converts at a stretch. Each chunk has a vector for every field, so those of
// a table with many times wideFields are as many times longer.
const (
	chunkRows  = 8192
	wideFields = 512
)

// Table is the version of a table that rows are converted for.
type Table struct {
	// View is nil if there is no table, and then nothing to write.
	View     *commit.View
	Layout   schema.Layout
	Settings *config.Settings
	// Aliases gives, for each source table, the field ids of the columns that the table has under other names.
	Aliases map[change.Table]map[string]int
	// Defaults are for the rows that were written before a column was added.
	Defaults schema.Defaults
}

// Convert converts changes on all cores. A change that does not fit the table is among its chunk's bad rows.
func (t *Table) Convert(ctx context.Context, items []part.Item, ignoreUnknown bool) ([]*Chunk, error) {
	runs := slices.Collect(slices.Chunk(items, chunkRows*(1+t.View.Metadata.LastColumnID()/wideFields)))
	chunks := make([]*Chunk, len(runs))
	err := cores.Each(len(runs), func(i int) error {
		chunks[i] = t.newConversion(ignoreUnknown).run(runs[i])
		return ctx.Err()
	})
	return chunks, err
}

// Keys encodes the keys of rows. It stops before the first row whose key cannot be read.
func (t *Table) Keys(shape *change.Shape, rows [][]byte) (keys [][]byte) {
	c := t.newConversion(true)
	for _, row := range rows {
		if c.readOld(&change.Change{Row: row, Shape: shape}) != nil || c.pick(-1, true, nil) != "" {
			break
		}
		keys = append(keys, c.Key(c.appendKey()))
	}
	return keys
}

// conversion makes one chunk.
type conversion struct {
	*Chunk
	layout schema.Layout
	rows   *vector.ChangeConverter
	// olds reads the key alone, from a delete or an update's old row.
	olds   *vector.ChangeConverter
	rowKey vector.Key
	// picks is where each value of the key being encoded comes from.
	picks []pick
	bytes bytesCheck
}

type pick struct {
	values *vector.Vector
	row    int
}

func (t *Table) newConversion(ignoreUnknown bool) *conversion {
	options := vector.Options{
		Zone: t.Settings.Zone, Precisions: t.Settings.Precisions(), Stated: t.Settings.Types(), SourceColumn: t.Settings.SourceColumn,
		IgnoreUnknown: ignoreUnknown, Aliases: t.Aliases, Key: t.Layout.KeyIDs(), Sparse: true, Defaults: t.Defaults,
	}
	for _, field := range t.View.Spec.Fields() {
		options.Dense = append(options.Dense, field.SourceID())
	}
	c := &conversion{Chunk: &Chunk{KeyEnds: []int{0}}, layout: t.Layout}
	c.rows = vector.NewChangeConverter(vector.NewConverter(t.View.Schema.Fields(), options))
	c.Batch = c.rows.Batch
	c.rowKey = vector.KeyOf(c.rows.Batch, t.Layout.KeyIDs())
	c.bytes.schema = t.View.Schema
	key := slices.Clone(t.Layout.Key)
	for i := range key {
		key[i].Required = false
	}
	options.IgnoreUnknown, options.Sparse, options.Defaults = true, false, nil
	c.olds = vector.NewChangeConverter(vector.NewConverter(key, options))
	if t.Layout.Equality {
		c.KeyRows = vector.NewBatch(t.Layout.Key)
	}
	return c
}

func (c *conversion) run(items []part.Item) *Chunk {
	const sample = 128
	c.Entries = make([]Entry, 0, len(items))
	for i, it := range items {
		if i == sample {
			// By rows alone, one long row in the sample would be taken for the rule.
			c.Batch.Reserve(1.15 * min(float64(len(items))/sample, float64(rowBytes(items))/float64(rowBytes(items[:sample])+1)))
			c.keys, c.KeyEnds = slices.Grow(c.keys, len(c.keys)*len(items)/sample), slices.Grow(c.KeyEnds, len(c.KeyEnds)*len(items)/sample)
		}
		rows := c.Batch.Len()
		e, err := c.convert(it)
		if err != nil {
			if c.Batch.Len() > rows {
				c.Batch.Cut(rows)
			}
			delete(c.Unchanged, int32(rows))
			c.Bad = append(c.Bad, badrow.Row{Item: it, Err: err})
			continue
		}
		c.Entries = append(c.Entries, e)
	}
	c.Unknown, c.Wider = c.rows.Unknown, c.rows.Wider
	for id, t := range c.olds.Wider {
		c.Wider[id] = vector.Widest(c.Wider[id], t)
	}
	return c.Chunk
}

func rowBytes(items []part.Item) (n int) {
	for _, it := range items {
		n += len(it.Change().Row)
	}
	return n
}

func (c *conversion) convert(it part.Item) (e Entry, err error) {
	ch := it.Change()
	e = Entry{Item: it, Row: -1, Key: -1, OldKey: -1}
	switch ch.Op {
	case change.Truncate, change.Clear:
		return e, nil
	case change.Delete:
		if err := c.readOld(ch); err != nil {
			return e, err
		}
		if missing := c.pick(-1, true, nil); missing != "" {
			return e, fmt.Errorf("the delete has no value for the key column %q, so the row to delete is unknown: have the source send whole old rows "+
				"(in PostgreSQL, REPLICA IDENTITY FULL), or set identifier_fields to the columns that it does send: %s", missing, excerpt(ch))
		}
		e.Key = c.appendKey()
		return e, nil
	}
	if err := c.bytes.check(it); err != nil {
		return e, err
	}
	e.Row = int32(c.Batch.Len())
	unchanged, err := c.rows.AppendChange(ch, vector.Absent(ch.Shape.Partial && ch.Op == change.Update))
	if null, ok := errors.AsType[*vector.NullError](err); ok && slices.Contains(c.layout.KeyNames(), null.Column) {
		return e, nullKey(null.Column, ch)
	}
	if err != nil {
		return e, err
	}
	if len(unchanged) > 0 {
		if len(c.rowKey) == 0 {
			return e, fmt.Errorf("the source did not send the value of column %q, and an append table has no stored row to take it from: "+
				"have the source send whole rows, or set write_mode: upsert", c.Batch.Children[unchanged[0]].Field.Name)
		}
		if c.Unchanged == nil {
			c.Unchanged = map[int32][]int{}
		}
		c.Unchanged[e.Row] = slices.Clone(unchanged)
	}
	if len(c.rowKey) == 0 {
		return e, nil
	}
	return e, c.keysOf(&e, unchanged)
}

func excerpt(ch *change.Change) string { return jsonscan.Excerpt(typed.AsJSON(*ch).Row) }

func nullKey(name string, ch *change.Change) error {
	return fmt.Errorf("the row has no value for the key column %q: give it one, or choose other identifier_fields: %s", name, excerpt(ch))
}

// keysOf encodes a row's key, and its old key if that differs.
func (c *conversion) keysOf(e *Entry, unchanged []int) error {
	ch := e.Change()
	hasOld := !jsonscan.IsNull(ch.Before)
	if hasOld {
		if err := c.readOld(&change.Change{Row: ch.Before, Shape: ch.Shape, Typed: ch.Typed}); err != nil {
			return fmt.Errorf("the update's old row: %w", err)
		}
	}
	kept := func(v *vector.Vector) bool {
		return hasOld && slices.ContainsFunc(unchanged, func(i int) bool { return c.Batch.Children[i] == v })
	}
	if missing := c.pick(int(e.Row), false, kept); missing != "" {
		return nullKey(missing, ch)
	}
	e.Key = c.appendKey()
	if !hasOld {
		return nil
	}
	c.pick(int(e.Row), true, nil)
	e.OldKey = c.appendKey()
	if string(c.Key(e.OldKey)) == string(c.Key(e.Key)) {
		c.keys, c.KeyEnds = c.keys[:c.KeyEnds[e.OldKey]], c.KeyEnds[:e.OldKey+1]
		if c.KeyRows != nil {
			c.KeyRows.Cut(int(e.OldKey))
		}
		e.OldKey = -1
	}
	return nil
}

func (c *conversion) readOld(old *change.Change) error {
	c.olds.Batch.Cut(0)
	_, err := c.olds.AppendChange(old, vector.AbsentIsNull)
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
		c.keys = p.values.AppendKey(c.keys, p.row)
		if c.KeyRows != nil {
			c.KeyRows.Children[i].AppendRange(p.values, p.row, p.row+1)
		}
	}
	if c.KeyRows != nil {
		c.KeyRows.Seal()
	}
	c.KeyEnds = append(c.KeyEnds, len(c.keys))
	return int32(len(c.KeyEnds) - 2)
}

// Chunk is a run of changes in columns. Batch has a row for each change but deletes, truncates and bad rows.
type Chunk struct {
	Batch   *vector.Vector
	Entries []Entry
	// Unchanged holds, by row, the indexes of the columns that keep their stored values.
	Unchanged map[int32][]int

	// keys holds the encoded keys one after another, and KeyRows, for equality deletes, their values.
	keys    []byte
	KeyEnds []int
	KeyRows *vector.Vector

	Bad []badrow.Row
	// Wider holds, by field id, the types that would take the values which did not fit.
	Wider map[int]iceberg.Type
	// Unknown says that some bad row has a column that the table lacks.
	Unknown bool
}

// Entry locates a change's row and keys within its chunk. Each is -1 if the change has none.
type Entry struct {
	part.Item
	Row int32
	// OldKey is set only if the change moves the row to another key.
	Key, OldKey int32
}

// Key returns the encoded key that an entry's Key or OldKey refers to.
func (c *Chunk) Key(i int32) []byte { return c.keys[c.KeyEnds[i]:c.KeyEnds[i+1]] }

// EntryKey returns the key of an entry, or nil if it has none.
func (c *Chunk) EntryKey(i int) []byte {
	if key := c.Entries[i].Key; key >= 0 {
		return c.Key(key)
	}
	return nil
}

// IsMove reports whether a change is a partial update that also changes its row's key.
func (c *Chunk) IsMove(e *Entry) bool { return e.OldKey >= 0 && c.Unchanged[e.Row] != nil }

// HasMove reports whether any of the chunk's changes is a move.
func (c *Chunk) HasMove() bool {
	return len(c.Unchanged) > 0 && slices.ContainsFunc(c.Entries, func(e Entry) bool { return c.IsMove(&e) })
}

// bytesCheck refuses the bytes that a processor gives for a string column. They reach the converter as base64,
// which it cannot tell from text.
type bytesCheck struct {
	schema *iceberg.Schema
	// part is the last one that was looked at, and err what was found.
	part *part.Part
	err  error
}

func (c *bytesCheck) check(it part.Item) error {
	// A source that describes its values has said what their base64 means.
	if shape := it.Change().Shape; it.Hints == nil || shape.Fields != nil || shape.Untyped != nil {
		return nil
	}
	if it.Part != c.part {
		c.part, c.err = it.Part, nil
		it.Hints(c.look)
	}
	return c.err
}

func (c *bytesCheck) look(name string, t iceberg.Type) {
	if vector.KindOf(t) != vector.Binary {
		return
	}
	if field, _ := schema.Find(c.schema, name); vector.KindOf(field.Type) == vector.String {
		c.err = fmt.Errorf(`column %q is a string, and a processor has given it bytes: add .string() to the mapping for their text, or .encode("base64")`, field.Name)
	}
}
