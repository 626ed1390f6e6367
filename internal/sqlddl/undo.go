package sqlddl

import "slices"

// Undo returns the definition that a table had before a statement which touches it, given the one after. It returns
// nil unless the statement only empties the table, adds columns, or changes indexes that have no part in its key.
func Undo(s Statement, after *Table) *Table {
	if _, ok := s.(Truncate); ok {
		return after
	}
	a, ok := s.(*AlterTable)
	if !ok || a.RenameTo != nil || a.Partner != nil || a.charset != "" || a.convert != "" || a.engine != "" || a.versioned != nil {
		return nil
	}
	changesUnique := a.dropped != nil || slices.ContainsFunc(a.indexes, func(d indexClause) bool { return d.unique })
	if a.primary != nil || a.drops("PRIMARY") || changesUnique && (after.Promoted || after.Key == nil) {
		return nil
	}
	before := *after
	before.Columns = slices.Clone(after.Columns)
	for _, e := range a.edits {
		if e.old != "" || e.definition.ifMissing || before.Index(e.definition.Name) < 0 {
			return nil
		}
		at := before.Index(e.definition.Name)
		before.Columns = slices.Delete(before.Columns, at, at+1)
	}
	isNew := func(column string) bool { return before.Index(column) < 0 }
	added := func(index Index) bool {
		return slices.ContainsFunc(index.Columns, isNew) || slices.ContainsFunc(a.indexes, func(d indexClause) bool {
			return d.Name == index.Name || d.Name == "" && slices.Equal(d.Columns, index.Columns)
		})
	}
	before.Unique = slices.DeleteFunc(slices.Clone(after.Unique), added)
	before.Plain = slices.DeleteFunc(slices.Clone(after.Plain), added)
	if again, _, err := a.Apply(&before); err != nil || !again.Same(after) {
		return nil
	}
	return &before
}
