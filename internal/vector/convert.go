package vector

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// Options says how a Converter reads rows.
type Options struct {
	// Zone is the zone of timestamps that state none. The default is UTC.
	Zone *time.Location
	// Precisions holds the n of TIME(n) and TIMESTAMP(n) by lower-case column name.
	Precisions map[string]int
	// Stated, if set, holds the types in `columns` by lower-case name. Setting it also turns on a check: a numeric column
	// that neither `columns` nor the source declares refuses strings such as "007", which would change as numbers.
	Stated map[string]iceberg.Type
	// Key holds the field ids of the key's columns.
	Key []int
	// Sparse lets the batch have sparse vectors, though not for the key or the fields whose ids are in Dense.
	Sparse bool
	Dense  []int
	// SourceColumn, if set, is filled with the name of each row's source table.
	SourceColumn string
	// IgnoreUnknown passes over members that have no column, as when only a key is wanted.
	IgnoreUnknown bool
	// Aliases gives, by source table, the field ids of members that are not matched by name. One whose field is
	// not among the columns is passed over.
	Aliases map[change.Table]map[string]int
}

// Absent says what a column that a row leaves out stands for.
type Absent bool

// The meanings of an absent column.
const (
	AbsentIsNull      Absent = false
	AbsentIsUnchanged Absent = true
)

// UnknownColumnError says that a row has a value for which the table has no column.
type UnknownColumnError struct{ Name string }

func (e *UnknownColumnError) Error() string {
	return fmt.Sprintf("column %q is not in the table; add it with ALTER TABLE ... ADD COLUMN, or remove it from the rows", e.Name)
}

// Converter scans JSON rows straight into a batch. It is not safe for concurrent use.
type Converter struct {
	Batch *Vector
	// Wider holds, by field id, the wider types that the rows refused so far would fit.
	Wider map[int]iceberg.Type
	// Unknown is set once a row has been refused for a column that the table lacks.
	Unknown bool

	options   Options
	root      *node
	source    *node
	shape     *change.Shape
	shapes    map[*change.Shape][]columnFormat
	aliases   map[string]int
	unchanged []int
	buf       []byte
	// cellBudget is how many more cells the batch may have before it is made sparse. Once it is sparse, it is how many
	// more the current row may have.
	cellBudget int
	isSparse   bool
}

// NewConverter returns a converter with an empty batch of the given columns.
func NewConverter(columns []iceberg.NestedField, options Options) *Converter {
	if options.Zone == nil {
		options.Zone = time.UTC
	}
	c := &Converter{
		Batch: NewBatch(columns), Wider: map[int]iceberg.Type{},
		options: options, shapes: map[*change.Shape][]columnFormat{}, cellBudget: initialCellBudget,
	}
	c.root = newNode(c.Batch, 0, "")
	for _, n := range c.root.children {
		n.inKey = slices.Contains(options.Key, n.Field.ID)
		if precision, stated := options.Precisions[strings.ToLower(n.Field.Name)]; stated {
			n.precision = precision
		}
	}
	if options.SourceColumn != "" {
		c.source = c.root.byName[strings.ToLower(options.SourceColumn)]
	}
	return c
}

// Append converts one row. On an error the batch is left as it was. It returns the indexes of the columns
// that are to keep their stored value, which hold null for now; the slice is valid until the next call.
func (c *Converter) Append(row []byte, shape *change.Shape, absent Absent) (unchanged []int, err error) {
	if shape != c.shape {
		c.useShape(shape)
	}
	if len(row) == 0 || row[0] != '{' {
		return nil, fmt.Errorf("a row must be a JSON object, and this is not: %s", jsonscan.Excerpt(row))
	}
	err = c.row(row, absent)
	if err != nil && c.cellBudget < 0 && c.options.Sparse && !c.isSparse {
		c.makeSparse()
		err = c.row(row, absent)
	}
	if err != nil {
		return nil, err
	}
	return c.unchanged, nil
}

func (c *Converter) row(row []byte, absent Absent) error {
	if c.isSparse {
		c.cellBudget = MaxRowNulls
	}
	c.cellBudget += len(row)
	if err := c.countCells(c.root); err != nil {
		return err
	}
	c.unchanged = c.unchanged[:0]
	rows := c.Batch.Len()
	if c.source != nil {
		c.source.AppendBytes([]byte(c.shape.Table.String()))
	}
	err := c.object(c.root, row, absent)
	if err != nil {
		c.Batch.Cut(rows)
	}
	return err
}

// object reads all of b into the struct n. It goes on past a value that does not fit, so that one pass
// finds every way in which the table must change, and returns the first such error.
func (c *Converter) object(n *node, b []byte, absent Absent) error {
	var refusal error
	row, expect := n.Len(), &n.first
	i := jsonscan.Space(b, 1)
	for more := i >= len(b) || b[i] != '}'; more; {
		member := *expect
		var name []byte
		var err error
		if member != nil && bytes.HasPrefix(b[i:], member.token) {
			i = jsonscan.Space(b, i+len(member.token))
		} else {
			member, name, i, err = n.find(b, i)
			if err != nil {
				return err
			}
			*expect = cmp.Or(member, *expect)
		}
		end := -1
		if member != nil {
			expect = &member.next
			if member.rewrite == nil && member.sparse == nil && member.Len() == row {
				end = appendFast(member.Vector, b, i, c.options.Zone)
			}
		}
		if end < 0 {
			end, err = jsonscan.End(b, i)
			if err != nil {
				return err
			}
			refusal = cmp.Or(refusal, c.member(n, member, name, b[i:end]))
		}
		i = jsonscan.Space(b, end)
		if i >= len(b) || (b[i] != ',' && b[i] != '}') {
			return jsonscan.SyntaxError(b, i, "a comma or }")
		}
		more = b[i] == ','
		if more {
			i = jsonscan.Space(b, i+1)
		}
	}
	if jsonscan.Space(b, i+1) < len(b) {
		return jsonscan.SyntaxError(b, i+1, "the end of the row")
	}
	if refusal != nil {
		return refusal
	}
	missing := n.padded
	if absent == AbsentIsUnchanged {
		missing = n.children
	}
	for _, child := range missing {
		switch {
		case child.has(row):
		case absent == AbsentIsUnchanged && child.sparse != nil:
			c.unchanged = append(c.unchanged, child.index)
		case absent == AbsentIsUnchanged:
			c.markUnchanged(child)
		case child.Field.Required:
			return child.nullError()
		default:
			child.AppendNull()
		}
	}
	n.Seal()
	return nil
}

// member converts one member by the general path. Its node is nil if the table has no such column.
func (c *Converter) member(parent, n *node, name, value []byte) error {
	switch {
	case n == nil:
		_, aliased := c.aliases[string(name)]
		if value[0] == 'n' || ((c.options.IgnoreUnknown || aliased) && parent == c.root) || string(value) == change.Unchanged {
			return nil
		}
		c.Unknown = true
		return &UnknownColumnError{Name: strings.TrimPrefix(parent.path+"."+string(name), ".")}
	case n.has(parent.Len()):
		if n == c.source {
			return fmt.Errorf("column %q is the `source_column`, but the row has a column of that name; choose another name", n.path)
		}
		return fmt.Errorf("column %q appears twice in the row, perhaps in another letter case; rename or remove one", n.path)
	case n.sparse != nil:
		n.sparse.positions = append(n.sparse.positions, int32(parent.Len()))
	}
	if n.rewrite != nil && value[0] != 'n' && string(value) != change.Unchanged {
		canonical, err := n.rewrite(c.buf[:0], value)
		if err != nil {
			return n.valueError(value, err)
		}
		if cap(c.buf) < len(canonical) {
			c.buf = make([]byte, 0, 2*len(canonical))
		}
		value = canonical
	}
	if parent == c.root && string(value) == change.Unchanged {
		c.markUnchanged(n)
		return nil
	}
	return c.value(n, value)
}

func (c *Converter) markUnchanged(n *node) {
	n.AppendNull()
	c.unchanged = append(c.unchanged, n.index)
}

func (c *Converter) value(n *node, value []byte) error {
	var err error
	switch {
	case value[0] == 'n':
		n.AppendNull()
	case n.Kind >= Struct:
		err = c.nested(n, value)
	default:
		err = appendPrimitive(n.Vector, value, c.options.Zone)
		if err == nil && n.Kind < UUID {
			err = c.checkAmbiguity(n, value)
		}
		if narrow, ok := errors.AsType[*tooNarrow](err); ok {
			c.Wider[n.Field.ID] = Widest(c.Wider[n.Field.ID], narrow.wider)
		}
		if err != nil {
			err = n.valueError(value, err)
		}
	}
	if err == nil && n.Field.Required && n.IsNull(n.Len()-1) {
		return n.nullError()
	}
	return err
}

// Widest returns whichever of two types can be changed into from the other, or a if neither can. A nil a gives b.
func Widest(a, b iceberg.Type) iceberg.Type {
	from, to := KindOf(a), KindOf(b)
	if a == nil || (from == Int && to == Long) || (from == Float && to == Double) {
		return b
	}
	x, aIsDecimal := a.(iceberg.DecimalType)
	y, bIsDecimal := b.(iceberg.DecimalType)
	if aIsDecimal && bIsDecimal && x.Scale() == y.Scale() && y.Precision() > x.Precision() {
		return b
	}
	return a
}
