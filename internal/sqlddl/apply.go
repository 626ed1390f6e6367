package sqlddl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// Effect is what one or more ALTER TABLE statements did to the rows that the table held.
type Effect struct {
	// Origins gives, for each column whose values were kept, the name that it had before.
	Origins map[string]string `json:"origins"`
	// Filled names the columns whose values the statements set or converted.
	Filled []string `json:"filled,omitempty"`
	// Constants holds, for those of Filled that are new and have one value in every row, its canonical JSON.
	Constants map[string]string `json:"constants,omitempty"`
	// Lossless names the columns that have another type in the lake, and the same numbers or their digits as text.
	Lossless []string `json:"lossless,omitempty"`
	// Rewritten says that rows may have come or gone.
	Rewritten bool `json:"rewritten,omitempty"`
}

// NoEffect returns the effect of leaving a table as it is.
func NoEffect(t *Table) Effect {
	e := Effect{Origins: make(map[string]string, len(t.Columns))}
	for _, c := range t.Columns {
		e.Origins[c.Name] = c.Name
	}
	return e
}

// Then returns the effect of e followed by next, which led to the definition t.
func (e Effect) Then(next Effect, t *Table) Effect {
	both := Effect{Origins: map[string]string{}, Rewritten: e.Rewritten || next.Rewritten}
	for _, c := range t.Columns {
		between, kept := next.Origins[c.Name]
		if origin, ok := e.Origins[between]; kept && ok {
			both.Origins[c.Name] = origin
		}
		if slices.Contains(next.Filled, c.Name) || kept && slices.Contains(e.Filled, between) {
			both.Filled = append(both.Filled, c.Name)
		}
		// What one of the two says of the column's values holds if the other has left them alone.
		switch {
		case !kept || !e.changes(between):
			both.inherit(next, c.Name, c.Name)
		case !next.changes(c.Name):
			both.inherit(e, between, c.Name)
		}
	}
	return both
}

func (e Effect) changes(column string) bool {
	return slices.Contains(e.Filled, column) || slices.Contains(e.Lossless, column)
}

// inherit takes over what another effect knows of a column's values.
func (e *Effect) inherit(other Effect, was, name string) {
	setConstant(&e.Constants, name, other.Constants[was])
	if slices.Contains(other.Lossless, was) {
		e.Lossless = append(e.Lossless, name)
	}
}

// setConstant records a value unless it is empty.
func setConstant(constants *map[string]string, column, value string) {
	if value == "" {
		return
	}
	if *constants == nil {
		*constants = map[string]string{}
	}
	(*constants)[column] = value
}

// newColumn is a column of the table being built.
type newColumn struct {
	Column
	// origin is nil for a new column.
	origin     *Column
	definition *definition
}

// Apply returns the definition after the statement. A clause that is already in effect, as with IF EXISTS
// or a statement that a proxy repeats, changes nothing.
func (a *AlterTable) Apply(old *Table) (*Table, Effect, error) {
	if a.err != nil {
		return nil, Effect{}, a.err
	}
	if a.unsure || a.convert != "" && a.charset != "" && a.charset != a.convert {
		return nil, Effect{}, errUnsureCharset
	}
	t := &Table{Charset: cmp.Or(a.charset, a.convert, old.Charset), Versioned: old.Versioned, Remote: old.Remote}
	if a.engine != "" {
		t.Remote = isRemote(a.engine)
	}
	if a.versioned != nil {
		t.Versioned = *a.versioned
	}
	columns, err := a.arrange(old, t.Charset)
	if err != nil {
		return nil, Effect{}, err
	}
	for _, s := range columns {
		if a.convert != "" && s.hasCharset() {
			if !s.labelsSurvive(a.convert) {
				return nil, Effect{}, fmt.Errorf("servers differ in what a new character set makes of the labels of %s", s.Name)
			}
			s.Column = s.withCharset(t.Charset)
		}
		t.Columns = append(t.Columns, s.Column)
	}
	if err := t.finish(a.newKeys(old, columns)); err != nil {
		return nil, Effect{}, err
	}

	effect := Effect{Origins: map[string]string{}, Rewritten: a.rewrites}
	for i, s := range columns {
		var filled bool
		if s.origin == nil {
			filled = s.definition.fills() || t.Columns[i].NotNull || old.Index(s.Name) >= 0
			setConstant(&effect.Constants, s.Name, a.constant(s.definition, t.Columns[i]))
		} else {
			effect.Origins[s.Name] = s.origin.Name
			generated := s.definition != nil && s.definition.generated
			filled = generated || !keepsValues(*s.origin, t.Columns[i], a.strict)
			if !generated && castsLosslessly(*s.origin, t.Columns[i], a.strict) {
				effect.Lossless = append(effect.Lossless, s.Name)
			}
		}
		if filled {
			effect.Filled = append(effect.Filled, s.Name)
		}
	}
	return t, effect, nil
}

// arrange orders the columns as the server does: old names refer to the table as it was, and FIRST and
// AFTER are then followed in the statement's order, with the new names.
func (a *AlterTable) arrange(old *Table, charset string) ([]newColumn, error) {
	var columns []newColumn
	for i := range old.Columns {
		s := newColumn{Column: old.Columns[i], origin: &old.Columns[i]}
		if at := slices.IndexFunc(a.edits, func(e edit) bool { return strings.EqualFold(e.old, s.Name) }); at >= 0 {
			switch e := a.edits[at]; {
			case e.definition != nil:
				s.Column, s.definition = e.definition.resolve(charset), e.definition
			case e.rename != "":
				s.Name = e.rename
			default:
				continue
			}
		}
		columns = append(columns, s)
	}

	find := func(name string) int {
		return slices.IndexFunc(columns, func(s newColumn) bool { return strings.EqualFold(s.Name, name) })
	}
	for _, e := range a.edits {
		d := e.definition
		if d == nil {
			continue
		}
		if e.old == "" && find(d.Name) < 0 {
			columns = append(columns, newColumn{Column: d.resolve(charset), definition: d})
		}
		at := find(d.Name)
		if at < 0 || columns[at].definition != d || !d.first && d.after == "" {
			continue
		}
		moved := columns[at]
		columns = slices.Delete(columns, at, at+1)
		to := find(d.after) + 1
		if to == 0 && !d.first {
			return nil, fmt.Errorf("column %s does not exist", d.after)
		}
		columns = slices.Insert(columns, to, moved)
	}
	return columns, nil
}

// keepsValues reports whether redefining a column is sure to leave every value as it was. In a strict
// session, a value that does not fit makes the statement fail and so never reach the log.
func keepsValues(from, to Column, strict bool) bool {
	if fillsNulls(from, to, strict) {
		return false
	}
	fits := strict || to.Size >= from.Size
	switch {
	case from.IntegerBytes() > 0 && to.IntegerBytes() > 0:
		return strict || to.Unsigned == from.Unsigned && to.IntegerBytes() >= from.IntegerBytes() ||
			from.Unsigned && to.IntegerBytes() > from.IntegerBytes()
	case from.IsText() && to.IsText():
		trims := to.Type == "char" && from.Type != "char"
		return fits && !trims && (strict || to.Charset == from.Charset || to.Charset == "utf8mb4")
	case from.IsBytes() && to.IsBytes():
		return fits && (to.Type != "binary" || from.Type == "binary" && to.Size == from.Size)
	case from.Type == "float" && to.Type == "double":
		return to.Size == 0
	case from.Type != to.Type, to.Unsigned && !from.Unsigned && !strict:
		return false
	case to.Type == "decimal" && to.Scale != from.Scale && to.LakeType().Equals(types.String):
		return false // The lake holds its digits.
	case !from.labelsSurvive(to.Charset):
		return false
	case to.Type == "enum":
		return !slices.ContainsFunc(from.Labels, func(label string) bool {
			return !slices.ContainsFunc(to.Labels, func(l string) bool { return sameLabel(l, label) })
		})
	case to.Type == "set":
		return slices.EqualFunc(from.Labels, to.Labels[:min(len(from.Labels), len(to.Labels))], sameLabel)
	case to.Type == "float", to.Type == "double":
		return to.Size == 0 || to.Size >= from.Size && to.Scale == from.Scale && from.Size > 0
	}
	return to.Scale >= from.Scale && to.Size-to.Scale >= from.Size-from.Scale
}

// fillsNulls reports whether redefining a column may give values to rows that had none.
func fillsNulls(from, to Column, strict bool) bool {
	return to.Serial && !from.Serial || to.NotNull && !from.NotNull && (!strict || to.Type == "timestamp")
}

// labelsSurvive reports whether an ENUM's or a SET's labels are the same bytes in another character set. Some
// servers keep the bytes and not the characters.
func (c Column) labelsSurvive(charset string) bool {
	if c.Labels == nil || c.Charset == charset || c.Charset == "utf8mb3" && charset == "utf8mb4" {
		return true
	}
	unlike := []string{"binary", "ucs2", "utf16", "utf16le", "utf32"}
	ascii := isASCII(strings.Join(c.Labels, ""))
	// A label that SHOW CREATE TABLE cannot print looks like this.
	hidden := slices.ContainsFunc(c.Labels, func(label string) bool { return label == "" || strings.Contains(label, "?") })
	return ascii && !hidden && !slices.Contains(unlike, c.Charset) && !slices.Contains(unlike, charset)
}

// Outline is what an ALTER TABLE says of a table's rows, for a reader that has no definition to apply it to.
type Outline struct {
	// Renamed maps the old names of renamed columns to their new ones.
	Renamed map[string]string
	Dropped []string
	// Filled names the new columns that have a value in existing rows.
	Filled []string
	// Constants holds, for those of Filled that have one value in every row, its canonical JSON.
	Constants map[string]string
	// Defined holds the columns of Constants, and those that the statement defines anew.
	Defined []change.Field
	// Rewritten says that rows may have come or gone.
	Rewritten bool
}

// Outline returns what can be told from the statement alone.
func (a *AlterTable) Outline() (Outline, error) {
	o := Outline{Renamed: map[string]string{}, Rewritten: a.rewrites}
	for _, e := range a.edits {
		switch d := e.definition; {
		case d == nil && e.rename == "":
			o.Dropped = append(o.Dropped, e.old)
		case d == nil:
			o.Renamed[e.old] = e.rename
		case e.old == "" && d.fills():
			o.Filled = append(o.Filled, d.Name)
			if value := a.constant(d, d.resolve("")); value != "" && !d.ifMissing {
				setConstant(&o.Constants, d.Name, value)
				o.Defined = append(o.Defined, d.resolve("").Field())
			}
		case e.old != "":
			o.Defined = append(o.Defined, d.resolve("").Field())
			if !strings.EqualFold(e.old, d.Name) {
				o.Renamed[e.old] = d.Name
			}
		}
	}
	return o, a.err
}
