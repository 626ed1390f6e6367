package sqlddl

import "strings"

// Outline is what an ALTER TABLE says of a table's rows, for a reader that has no definition to apply it to.
type Outline struct {
	// Renamed maps the old names of renamed columns to their new ones.
	Renamed map[string]string
	Dropped []string
	// Filled names the new columns that have a value in existing rows.
	Filled []string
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
		case e.old != "" && !strings.EqualFold(e.old, d.Name):
			o.Renamed[e.old] = d.Name
		}
	}
	return o, a.err
}
