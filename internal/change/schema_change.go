package change

// SchemaChange is what one DDL statement did to one table. Added and dropped columns and new types are
// found by comparing the shapes.
//
//	CREATE TABLE    Old is nil
//	DROP TABLE      New is nil
//	RENAME TABLE    Old.Table and New.Table differ; a side that is not selected is nil
//	TRUNCATE TABLE  Truncated is set, and New is Old
type SchemaChange struct {
	Old, New *Shape
	// Renamed maps the old names of renamed columns to their new ones.
	Renamed map[string]string
	// Filled names the columns of New that the statement gave values in existing rows, with no row
	// events: one added with a default, one dropped and added again, one whose values were converted.
	Filled []string
	// Constants holds, for those of Filled that are new and have one value in every row, its canonical JSON.
	Constants map[string]string
	// Lossless names the columns of New whose type changed and whose every value is the same number as before, or
	// that number's digits as text.
	Lossless []string
	// Rewritten says that rows came, went or changed in some other way with no row events, as when a
	// partition is dropped or a table with rows is renamed into the selection.
	Rewritten bool
	Truncated bool
}

// Table returns the table's name after the change, or before it if it was dropped.
func (c SchemaChange) Table() Table {
	if c.New == nil {
		return c.Old.Table
	}
	return c.New.Table
}

// Moved reports whether the table was renamed from one selected name to another.
func (c SchemaChange) Moved() bool {
	return c.Old != nil && c.New != nil && c.Old.Table != c.New.Table
}

// Statement is what DDL that came in a message did to one table. Unlike a SchemaChange it comes with no
// definitions, from a source that cannot be read again.
type Statement struct {
	// Renamed maps the old names of renamed columns to their new ones.
	Renamed map[string]string
	// Dropped names dropped columns, and Filled new ones that have a value in existing rows.
	Dropped, Filled []string
	// Constants holds, for those of Filled that have one value in every row, its canonical JSON.
	Constants map[string]string
	// Defined holds the columns of Constants, and those that the statement defines anew.
	Defined []Field
	// Rewritten says that rows came or went with no row events, as when a partition is dropped.
	Rewritten bool
	// MovedTo is the table's new name, if it was renamed.
	MovedTo      Table
	TableDropped bool
}
