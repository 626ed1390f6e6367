package vector

import (
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
)

// A typed row converts exactly as its JSON would. A value whose kind fits its column is copied, and any other is
// printed and takes the general path. A row that is refused is converted again from its JSON, which gives the error.

// ChangeConverter is a Converter that takes typed rows as well as JSON.
type ChangeConverter struct {
	*Converter
	plans map[*change.Shape]*plan
	// last is the plan of the latest typed row.
	last *plan
	json []byte
}

// plan says where the values of one shape's typed rows go.
type plan struct {
	shape *change.Shape
	// targets has a column, or nil, for each field up to the last that cannot be passed over.
	targets []*node
	// unfilled lists the columns that no field fills.
	unfilled []*node
	// names is the bytes that the names would take in a row's JSON.
	names int
	// irregular says that two fields have one column, or that a required column has none.
	irregular bool
}

// NewChangeConverter wraps a converter.
func NewChangeConverter(c *Converter) *ChangeConverter {
	return &ChangeConverter{Converter: c, plans: map[*change.Shape]*plan{}}
}

// AppendChange is Append for a change's Row.
func (c *ChangeConverter) AppendChange(ch *change.Change, absent Absent) (unchanged []int, err error) {
	if !ch.Typed {
		return c.Append(ch.Row, ch.Shape, absent)
	}
	if ch.Shape != c.shape {
		c.useShape(ch.Shape)
	}
	if c.last == nil || c.last.shape != ch.Shape {
		c.last = c.planOf(ch.Shape)
	}
	if absent == AbsentIsNull && !c.isSparse && !c.last.irregular {
		rows, budget := c.Batch.Len(), c.cellBudget
		if c.typedRow(c.last, ch.Row) {
			return c.unchanged, nil
		}
		c.Batch.Cut(rows)
		c.cellBudget = budget
	}
	c.json = typed.PrinterOf(ch.Shape).Append(c.json[:0], ch.Row)
	return c.Append(c.json, ch.Shape, absent)
}

// planOf is called once useShape has pointed the shape's names at their columns.
func (c *ChangeConverter) planOf(shape *change.Shape) *plan {
	if p := c.plans[shape]; p != nil {
		return p
	}
	p := &plan{shape: shape}
	filled := map[*node]bool{c.source: true}
	for _, field := range shape.Fields {
		n := c.root.byName[strings.ToLower(field.Name)]
		p.targets = append(p.targets, n)
		p.names += len(field.Name) + len(`"":,`)
		p.irregular = p.irregular || n != nil && filled[n]
		filled[n] = true
	}
	for c.options.IgnoreUnknown && len(p.targets) > 0 && p.targets[len(p.targets)-1] == nil {
		p.targets = p.targets[:len(p.targets)-1]
	}
	p.unfilled = slices.DeleteFunc(slices.Clone(c.root.children), func(n *node) bool { return filled[n] })
	p.irregular = p.irregular || slices.ContainsFunc(p.unfilled, func(n *node) bool { return n.Field.Required })
	c.plans[shape] = p
	return p
}

// typedRow appends a row, or else reports false and leaves part of it in the batch.
func (c *ChangeConverter) typedRow(p *plan, row typed.Row) bool {
	c.cellBudget += len(row) + p.names
	if c.countCells(c.root) != nil {
		return false
	}
	c.unchanged = c.unchanged[:0]
	if c.source != nil {
		c.source.AppendBytes([]byte(p.shape.Table.String()))
	}
	for i, n := range p.targets {
		if len(row) == 0 {
			return false
		}
		var value typed.Value
		value, row = row.Next()
		if n != nil && n.rewrite == nil && appendTyped(n.Vector, value, c.options.Zone) {
			continue
		}
		if n == nil && (c.options.IgnoreUnknown || value.Kind() <= typed.Unchanged) {
			continue
		}
		c.json = value.AppendJSON(c.json[:0])
		if c.member(c.root, n, []byte(p.shape.Fields[i].Name), c.json) != nil {
			return false
		}
	}
	for _, n := range p.unfilled {
		n.AppendNull()
	}
	c.Batch.Seal()
	return true
}

// appendTyped copies a value that its column takes as it is. For any other it appends nothing and returns false.
func appendTyped(v *Vector, value typed.Value, zone *time.Location) bool {
	var fits bool
	switch kind := value.Kind(); kind {
	case typed.Null, typed.Absent:
		if !v.Field.Required {
			v.AppendNull()
		}
		return !v.Field.Required
	case typed.False, typed.True:
		if v.Kind == Bool {
			v.AppendInt(int64(kind - typed.False))
		}
		return v.Kind == Bool
	case typed.Text, typed.Binary, typed.UUID:
		return appendTypedBytes(v, kind, value.Bytes())
	case typed.Decimal:
		return v.Kind == Decimal && appendUnscaled(v, value.Number(), int(value.Style()))
	case typed.Int:
		n := value.Number()
		if v.Kind == Decimal {
			return appendUnscaled(v, n, 0)
		}
		fits = v.Kind == Long || v.Kind == Int && n == int64(int32(n))
	case typed.Float32:
		// The general path gives every NaN the same bits, so that keys and dictionaries take them for one value.
		fits = v.Kind == Float && !math.IsNaN(float64(math.Float32frombits(uint32(value.Number()))))
	case typed.Float64:
		fits = v.Kind == Double && !math.IsNaN(math.Float64frombits(uint64(value.Number())))
	case typed.Date:
		fits = v.Kind == Date
	case typed.Time:
		fits = v.Kind == Time
	case typed.Timestamp:
		fits = v.Kind == Timestamp || v.Kind == TimestampTz && zone == time.UTC
	case typed.TimestampTz:
		fits = v.Kind == TimestampTz || v.Kind == Timestamp
	}
	if fits {
		v.AppendInt(value.Number())
	}
	return fits
}

func appendTypedBytes(v *Vector, kind typed.Kind, b []byte) bool {
	var fits bool
	switch kind {
	case typed.Text:
		fits = v.Kind == String && utf8.Valid(b)
	case typed.Binary:
		fits = v.Kind == Binary || v.Kind == Fixed && len(b) == v.width
	default:
		fits = v.Kind == UUID
	}
	if fits {
		v.AppendBytes(b)
	}
	return fits
}

// appendUnscaled adds n × 10^-scale to a decimal vector, if that has room for its digits on both sides of the point.
func appendUnscaled(v *Vector, n int64, scale int) bool {
	t := v.decimalType()
	zeros := t.Scale() - scale
	room := t.Precision() - zeros
	if zeros < 0 || room < 0 || room <= fastDigits && (n >= powersOfTen[room] || n <= -powersOfTen[room]) {
		return false
	}
	unscaled := decimal128.FromI64(n)
	if zeros > 0 {
		unscaled = unscaled.IncreaseScaleBy(int32(zeros))
	}
	v.appendDecimal(unscaled)
	return true
}
