package change

import "github.com/apache/iceberg-go"

// Unchanged is the JSON value of a column that an update left as it was and did not send. The writer
// keeps the stored value in its place.
const Unchanged = `"__dlc_unchanged_value__"`

// UnchangedText is the JSON of a real value that has the same text as Unchanged. An escape keeps them apart.
const UnchangedText = `"\u005f_dlc_unchanged_value__"`

// Shape is what a source knows about the rows of one table at one time. It is immutable and shared by
// many changes. The writer caches its work by pointer, so a source makes a new one only when the table changes.
type Shape struct {
	Table Table
	// Fields is nil when the source states no types.
	Fields []Field
	// Key names the primary key's columns. It is nil when they are unknown or there are none.
	Key []string
	// Untyped gives the Rewrite for a column that Fields does not describe, or nil if it needs none.
	Untyped func(ColumnType) Rewrite
	// Partial says that a column missing from an update keeps its stored value and is not null.
	Partial bool
	// Whole says that a row names every column that its table had, so one that it lacks was added later.
	Whole bool
	// StandIn is set where a delete may hold made-up values in the columns that are not the source's key.
	StandIn func(deleted []byte, column string) Doubt
	// Caveat is logged as a warning when columns are created by inference from these rows.
	Caveat string
}

// Doubt says whether a value in a delete may be a placeholder for one that the source did not send.
type Doubt uint8

// A Sure value is real. A Suspect one equals the source's placeholder. For an Unsure one the placeholder is not known.
const (
	Sure Doubt = iota
	Unsure
	Suspect
)

// Field is one column as the source declares it.
type Field struct {
	Name string
	// Type is the column's type in the lake; ids within nested types are ignored. It is nil when the type
	// is to be inferred from the values.
	Type iceberg.Type
	// SourceType is the source's own name for the type, in lower case and without arguments.
	SourceType string
	// Rewrite is nil when the values are canonical already.
	Rewrite Rewrite
}

// ColumnType is the column that an untyped value is bound for.
type ColumnType struct {
	Type iceberg.Type
	// Precision is the n of TIME(n) or TIMESTAMP(n) in `columns`, or -1 when none is stated.
	Precision int
}

// Rewrite turns a JSON value other than null, as a format spells it, into its canonical JSON, which it
// may append to buf. The canonical spellings are:
//
//	boolean, int, long   true, 42
//	float, double        1.5, "NaN", "Infinity", "-Infinity"
//	decimal              "12.30" or 12.30
//	date, time           "2024-02-29", "13:05:00.000001"
//	timestamp            "2024-02-29T13:05:00.000001"
//	timestamptz          "2024-02-29T13:05:00.000001Z"
//	uuid                 "f79c3e09-677c-4bbd-a479-3f349cb785e7"
//	binary, fixed        standard base64
//	list; struct, map    an array; an object
type Rewrite func(buf, value []byte) ([]byte, error)
