package vector

import (
	"bytes"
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
	// Stated, if set, holds the types in `columns` by lower-case name. Text that would change as a number is then
	// refused by the columns that neither it nor the source says are numbers.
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
	shapes    map[*change.Shape][]reading
	aliases   map[string]int
	unchanged []int
	buf       []byte
	// spareCells is how many more cells the batch may have as it is, or once it is thinned, the row.
	spareCells int
	thinned    bool
}

// NewConverter returns a converter with an empty batch of the given columns.
func NewConverter(columns []iceberg.NestedField, options Options) *Converter {
	if options.Zone == nil {
		options.Zone = time.UTC
	}
	c := &Converter{
		Batch: NewBatch(columns), Wider: map[int]iceberg.Type{},
		options: options, shapes: map[*change.Shape][]reading{}, spareCells: spareCells,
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
		c.adopt(shape)
	}
	if len(row) == 0 || row[0] != '{' {
		return nil, fmt.Errorf("a row must be a JSON object, and this is not: %s", jsonscan.Excerpt(row))
	}
	if err = c.row(row, absent); err != nil && c.spareCells < 0 && c.options.Sparse && !c.thinned {
		c.thin()
		err = c.row(row, absent)
	}
	if err != nil {
		return nil, err
	}
	return c.unchanged, nil
}

func (c *Converter) row(row []byte, absent Absent) error {
	if c.thinned {
		c.spareCells = MaxRowNulls
	}
	c.spareCells += len(row)
	if err := c.spend(c.root); err != nil {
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
		} else if member, name, i, err = n.find(b, i); err != nil {
			return err
		}
		if member != nil {
			if *expect != member {
				*expect = member
			}
			if expect = &member.next; member.rewrite == nil && member.sparse == nil && member.Len() == row {
				if end := member.quick(b, i, c.options.Zone); end >= 0 {
					if i, more = end, b[end] == ','; more {
						i = jsonscan.Space(b, i+1)
					}
					continue
				}
			}
		}
		end, plain := -1, false
		if i < len(b) && b[i] == '"' {
			end, plain = jsonscan.StringEnd(b, i)
		}
		if end < 0 {
			if end, err = jsonscan.End(b, i); err != nil {
				return err
			}
		}
		if err = c.member(n, member, name, b[i:end], plain); err != nil && refusal == nil {
			refusal = err
		}
		if i = jsonscan.Space(b, end); i >= len(b) || (b[i] != ',' && b[i] != '}') {
			return jsonscan.SyntaxError(b, i, "a comma or }")
		}
		if more = b[i] == ','; more {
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
			c.keep(child)
		case child.Field.Required:
			return child.nullError()
		default:
			child.AppendNull()
		}
	}
	n.Seal()
	return nil
}

func (c *Converter) member(parent, n *node, name, value []byte, plain bool) error {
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
	if plain && n.Kind == String && n.rewrite == nil && (value[1] != '_' || string(value) != change.Unchanged) {
		n.AppendBytes(value[1 : len(value)-1])
		return nil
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
		c.keep(n)
		return nil
	}
	return c.value(n, value)
}

func (c *Converter) keep(n *node) {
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
		if err = n.appendPrimitive(value, c.options.Zone); err == nil && n.Kind < UUID {
			err = c.doubt(n, value)
		}
		if err != nil {
			c.noteWider(n, err)
			err = n.valueError(value, err)
		}
	}
	if err == nil && n.Field.Required && n.IsNull(n.Len()-1) {
		return n.nullError()
	}
	return err
}

func (c *Converter) noteWider(n *node, err error) {
	if narrow := (*tooNarrow)(nil); errors.As(err, &narrow) {
		c.Wider[n.Field.ID] = Widest(c.Wider[n.Field.ID], narrow.wider)
	}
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
