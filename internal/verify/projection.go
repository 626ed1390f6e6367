package verify

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// projection is the columns that are compared. The source's rows are converted to them as the output would
// convert them, so both sides are values of the same types. It is not safe for concurrent use.
type projection struct {
	stored  *Stored
	columns []iceberg.NestedField
	// key holds positions in columns.
	key  []int
	seed maphash.Seed
	// leftOut names the columns of either side that are not compared.
	leftOut []string

	keyBuf, hashBuf []byte
}

// newProjection leaves out the columns that only the lake has, as it keeps those that the source drops.
func newProjection(stored *Stored, sources []Source, ignore []string) (v *projection, problems []string) {
	v = &projection{stored: stored, seed: maphash.MakeSeed()}
	wanted := map[int]bool{}
	for _, s := range sources {
		for _, field := range s.Shape.Fields {
			id, found := stored.columnOf(s.Shape.Table, field.Name)
			problem := fmt.Sprintf("the table lacks the column %q", field.Name)
			switch {
			case config.HasName(ignore, field.Name) || found && id == 0:
				v.leaveOut(field.Name)
			case found:
				wanted[id] = true
			case !slices.Contains(problems, problem):
				problems = append(problems, problem)
			}
		}
		for _, name := range s.Unread {
			v.leaveOut(name)
			problem := fmt.Sprintf("the column %q is not synced, since the source's log lacks it; --ignore accepts that", name)
			if !config.HasName(ignore, name) && !slices.Contains(problems, problem) {
				problems = append(problems, problem)
			}
		}
	}
	for _, field := range stored.Columns {
		if config.HasName(ignore, field.Name) || !wanted[field.ID] && !v.isSourceColumn(field) {
			v.leaveOut(field.Name)
			continue
		}
		if config.HasName(stored.Key, field.Name) {
			v.key = append(v.key, len(v.columns))
		}
		v.columns = append(v.columns, field)
	}
	if len(v.key) < len(stored.Key) {
		v.key = nil
	}
	return v, problems
}

// clone returns a projection for another goroutine, which gives the same keys and hashes.
func (v *projection) clone() *projection {
	twin := *v
	twin.keyBuf, twin.hashBuf = nil, nil
	return &twin
}

func (v *projection) leaveOut(column string) {
	if !config.HasName(v.leftOut, column) {
		v.leftOut = append(v.leftOut, column)
	}
}

// columnOf returns the field id of a source's column, which is 0 for one that the pipeline leaves out.
func (s *Stored) columnOf(table change.Table, name string) (id int, found bool) {
	if id, ok := s.Convert.Aliases[table][name]; ok {
		return id, true
	}
	i := slices.IndexFunc(s.Columns, func(f iceberg.NestedField) bool { return strings.EqualFold(f.Name, name) })
	if i < 0 {
		return 0, false
	}
	return s.Columns[i].ID, true
}

// row is one row of either side. It is valid only while it is visited.
type row struct {
	*projection
	batch *vector.Vector
	index int
	// refusal, unless nil, says why the table cannot hold this row of the source. It then has only its key's columns,
	// so it equals no row of the lake.
	refusal error
}

// key identifies the row: by a JSON object of the key's columns or, if there are none, by its hash.
func (r row) key() []byte {
	if r.projection.key == nil {
		return binary.BigEndian.AppendUint64(r.keyBuf[:0], r.hash())
	}
	r.keyBuf = append(r.keyBuf[:0], '{')
	for _, c := range r.projection.key {
		r.keyBuf = append(jsonscan.Quote(r.keyBuf, r.columns[c].Name), ':')
		r.keyBuf = append(r.batch.Children[c].AppendJSON(r.keyBuf, r.index), ',')
	}
	r.keyBuf[len(r.keyBuf)-1] = '}'
	return r.keyBuf
}

func (r row) hash() uint64 {
	r.hashBuf = vector.Key(r.batch.Children).Append(r.hashBuf[:0], r.index)
	return maphash.Bytes(r.seed, r.hashBuf)
}

func (r row) json() []byte { return r.batch.AppendJSON(nil, r.index) }

// sourceRows returns a visitor of a source's JSON rows. It passes to refuse those that the table cannot hold,
// and visits these too if it can hold their keys.
func (v *projection) sourceRows(s Source, visit func(row) error, refuse func(error)) func([]byte) error {
	options := v.stored.Convert
	options.IgnoreUnknown = true
	converter := vector.NewConverter(v.columns, options)
	keyOnly := v.keyOnly()
	keyConverter := vector.NewConverter(keyOnly.columns, options)
	return func(text []byte) error {
		converter.Batch.Cut(0)
		_, refusal := converter.Append(text, s.Shape, vector.AbsentIsNull)
		if refusal == nil {
			return visit(row{projection: v, batch: converter.Batch})
		}
		refuse(fmt.Errorf("%s %s: %w", s.Shape.Table.Qualified(), excerpt(project(text, s.Shape.Key), 0, 200), refusal))
		if v.key == nil {
			return nil
		}
		keyConverter.Batch.Cut(0)
		if _, err := keyConverter.Append(text, s.Shape, vector.AbsentIsNull); err == nil {
			return visit(row{projection: keyOnly, batch: keyConverter.Batch, refusal: refusal})
		}
		return nil
	}
}

// keyOnly returns the projection of the key's columns, which gives the same keys.
func (v *projection) keyOnly() *projection {
	narrow := &projection{stored: v.stored, seed: v.seed}
	for i, c := range v.key {
		narrow.columns = append(narrow.columns, v.columns[c])
		narrow.key = append(narrow.key, i)
	}
	return narrow
}

func (v *projection) lakeRows(ctx context.Context, visit func(row) error) error {
	all := func(string) ([]iceberg.NestedField, bool) { return v.columns, true }
	return v.stored.Scan(ctx, all, func(b scan.Batch) error {
		for _, i := range b.Index {
			if err := visit(row{projection: v, batch: b.Batch, index: int(i)}); err != nil {
				return err
			}
		}
		return nil
	})
}

// canLookUp reports whether the projection's keys hold a source's own key, spelled as the source spells it.
func (v *projection) canLookUp(shape *change.Shape) bool {
	usable := 0
	for _, field := range shape.Fields {
		if slices.Contains(shape.Key, field.Name) && slices.ContainsFunc(v.key, func(c int) bool { return v.spellsAlike(shape, field, v.columns[c]) }) {
			usable++
		}
	}
	return usable > 0 && usable == len(shape.Key)
}

// spellsAlike reports whether a source's field is stored in the column, under its own name and as the same kind of value.
func (v *projection) spellsAlike(shape *change.Shape, field change.Field, column iceberg.NestedField) bool {
	_, aliased := v.stored.Convert.Aliases[shape.Table][field.Name]
	return !aliased && strings.EqualFold(column.Name, field.Name) && vector.KindOf(column.Type) == vector.KindOf(field.Type)
}

// project returns the members of a JSON object that have the given names, under those names. With no
// names it returns them all.
func project(object []byte, names []string) []byte {
	if len(names) == 0 {
		return object
	}
	kept := map[string]json.RawMessage{}
	// The objects are our own, and so well formed.
	_ = jsonscan.Members(object, func(name, value []byte) error {
		for _, wanted := range names {
			if strings.EqualFold(wanted, string(name)) {
				kept[wanted] = value
			}
		}
		return nil
	})
	text, _ := json.Marshal(kept)
	return text
}
