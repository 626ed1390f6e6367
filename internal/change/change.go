// Package change is the model that sources and formats produce and the writer consumes.
//
// Start at Change, which is one operation on one row. A Shape describes a table's rows, and a SchemaChange or a
// Statement says what DDL did to them. An Origin numbers a message within its Stream, so that a replay can be skipped.
package change

import "strings"

// Op says what happened to a row.
type Op uint8

// The operations on rows. Insert, Update, Delete and Truncate are those of SQL. The others are:
//
//   - Write is a row that arrived with no operation.
//   - Load is a row that a table held when it was loaded.
//   - Clear removes a source's rows ahead of a fresh load. Unlike Truncate, an append table obeys it.
//   - Alter is DDL that came in a message.
//   - UpdateBefore is an update's old row as a database input sends it. A format turns it into a Replaced Delete.
const (
	Write Op = iota
	Load
	Insert
	Update
	Delete
	Truncate
	Clear
	Alter
	UpdateBefore
)

var opNames = [...]string{"write", "read", "insert", "update", "delete", "truncate", "clear", "alter", "update_before"}

// String returns the operation's spelling in the `operation` metadata key.
func (o Op) String() string { return opNames[o] }

// Table names a source table. Any part may be unknown, and so empty.
type Table struct {
	// Server tells apart tables of one name on several servers, such as the sets of a sharded database.
	Server string
	// Database is the MySQL database, or the PostgreSQL or Oracle schema.
	Database string
	Name     string
}

// Qualified returns database.table, the text that `tables` and `routes` match.
func (t Table) Qualified() string {
	return strings.TrimPrefix(t.Database+"."+t.Name, ".")
}

// String returns the qualified name, after the server's if there is one.
func (t Table) String() string {
	if t.Server == "" {
		return t.Qualified()
	}
	return t.Server + "/" + t.Qualified()
}

// Change is one operation on one row. Its byte slices point into the message it came from.
type Change struct {
	// Row is a JSON object: the new row, or for a Delete the old row or its key. Truncate and Clear have none.
	Row []byte
	// Before is an update's old row, or the part of it that the source sent. It reveals a key change.
	Before []byte
	Shape  *Shape
	// Record is the envelope that held the row, in formats that have one.
	Record []byte
	// Position is set by a database reader on each change from the log, in the source's own terms: a GTID, a binlog's
	// file and offset, or an LSN. A transaction's changes share one string.
	Position string
	// Statement is set for an Alter, which has no Row.
	Statement *Statement
	// Err makes the change a bad row: the record could not be decoded. Only Shape and Record are then set.
	Err error
	Op  Op
	// Typed says that Row and Before are not JSON but typed.Rows, with a value for each of the shape's fields.
	Typed bool
	// KeyKept is set by a database reader that gives Before although the key is as it was.
	KeyKept bool
	// Replaced marks a Delete that is an update's old row. The new row follows under the same number, unless a
	// processor has dropped it.
	Replaced bool
	// Half is set on the two rows that an audit table makes of one update's Record.
	Half Half
}

// Half names an update's old row or its new one.
type Half uint8

// The zero Half is a change that is no half of a record.
const (
	OldHalf Half = iota + 1
	NewHalf
)
