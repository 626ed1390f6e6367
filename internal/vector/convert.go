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
	// Defaults holds, by field id, the canonical JSON for a column that a row of a Whole shape lacks.
	Defaults map[int]string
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
	// buf holds a rewritten value, and padded the current row.
	buf, padded []byte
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
		if constant := options.Defaults[n.Field.ID]; constant != "" && !n.inKey {
			n.constant = []byte(constant)
		}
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
	row = c.pad(row)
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

// pad copies a row to memory that the fast path may read past the row's end. A long row is not worth copying, and the
// values at its end take the general path.
func (c *Converter) pad(row []byte) []byte {
	const longRow = 64 << 10
	if len(row) > longRow {
		return slices.Clip(row)
	}
	if len(c.padded) < len(row)+fastReach {
		c.padded = make([]byte, 2*len(row)+fastReach)
	}
	return c.padded[:copy(c.padded, row)]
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
	end, err := c.object(c.root, row, 0, absent)
	if end >= 0 && jsonscan.Space(row, end) < len(row) {
		err = jsonscan.SyntaxError(row, end, "the end of the row")
	}
	if err != nil {
		c.Batch.Cut(rows)
	}
	return err
}

// object reads the object that opens at b[i] into the struct n. It returns the index after the object, or -1 with a
// syntax error. It goes on past a value that does not fit, so that one pass finds every way in which the table must
// change, and returns the first such error.
func (c *Converter) object(n *node, b []byte, i int, absent Absent) (int, error) {
	var refusal error
	row, expect := n.Len(), &n.first
	missing := len(n.children)
	i = jsonscan.Space(b, i+1)
	for more := i >= len(b) || b[i] != '}'; more; {
		member, count, end := fastMembers(*expect, b, i, row, c.options.Zone)
		missing -= count
		if count == 0 {
			var err error
			member, end, err = c.anyMember(n, *expect, b, i)
			if end < 0 {
				return -1, err
			}
			if refusal == nil {
				refusal = err
			}
			*expect = cmp.Or(member, *expect)
		}
		if member != nil {
			expect = &member.next
		}
		i = jsonscan.Space(b, end)
		if i >= len(b) || (b[i] != ',' && b[i] != '}') {
			return -1, jsonscan.SyntaxError(b, i, "a comma or }")
		}
		more = b[i] == ','
		if more {
			i = jsonscan.Space(b, i+1)
		}
	}
	if refusal == nil && missing > 0 {
		refusal = c.fillAbsent(n, row, absent)
	}
	if refusal == nil {
		n.Seal()
	}
	return i + 1, refusal
}

// anyMember reads the member at b[i], which may not be the expected one, into the struct n. It returns the member's
// node, or nil if it has none, and the index after it, or -1 with a syntax error.
func (c *Converter) anyMember(n, expected *node, b []byte, i int) (member *node, end int, err error) {
	var name []byte
	if expected != nil && bytes.HasPrefix(b[i:], expected.token.text) {
		member, i = expected, jsonscan.Space(b, i+len(expected.token.text))
	} else {
		member, name, i, err = n.find(b, i)
		if err != nil {
			return nil, -1, err
		}
	}
	if member != nil && member.takesAsIs(n.Len()) {
		if member.opensAt(b, i) {
			end, err = c.container(member, b, i)
			return member, end, err
		}
		if end := appendFast(member.Vector, b, i, c.options.Zone); end >= 0 {
			return member, end, nil
		}
	}
	end, err = jsonscan.End(b, i)
	if err != nil {
		return nil, -1, err
	}
	return member, end, c.member(n, member, name, b[i:end])
}

// fillAbsent deals with the fields of the struct n to which a row has given no value.
func (c *Converter) fillAbsent(n *node, row int, absent Absent) error {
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
		case child.constant != nil && c.shape.Whole:
			if err := c.appendDefault(child); err != nil {
				return err
			}
		case child.Field.Required:
			return child.nullError()
		default:
			child.AppendNull()
		}
	}
	return nil
}

// appendDefault gives a column its constant. That is canonical, so neither a source's rewrite nor doubt about its type applies.
func (c *Converter) appendDefault(n *node) error {
	doubted := n.mayBeText
	n.mayBeText = false
	err := c.value(n, n.constant)
	n.mayBeText = doubted
	return err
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
