package change

import "errors"

// Alteration is a schema change that has the number Seq in a stream.
type Alteration struct {
	SchemaChange
	Stream *Stream
	Seq    uint64
	// CanReload says that the table can be read again.
	CanReload bool
	// Lost says that the table had lost rows before, which an append table would still hold.
	Lost bool
}

// LoadStart is what an output is told as a load of a table begins.
type LoadStart struct {
	// Resume keeps the rows of earlier attempts.
	Resume bool
	// Synced says that this is not the table's first load, nor another attempt at that.
	Synced bool
	// Lost says that the source has lost rows which an append table would still hold.
	Lost bool
}

// Staleness is the reason why a schema change has left a target's rows unlike its source's. It is empty if they
// are still alike. The DDL planner reports it, and the table's sync decides whether to reload.
type Staleness string

// The reasons, in words that suit a log.
const (
	TableRenamed   Staleness = "the table was renamed, and its rows are not stored under the new name"
	RowsRewritten  Staleness = "a statement changed rows without logging them"
	ColumnFilled   Staleness = "a statement gave a column values in existing rows"
	ColumnReused   Staleness = "a new column holds the values of a dropped one"
	ColumnReplaced Staleness = "a column was replaced to change its type"
	KeyChanged     Staleness = "the key changed"
	// StaleBefore is reported in a replay, since a target records only that its rows became stale, and not why.
	StaleBefore Staleness = "a schema change that is being replayed left the rows stale"

	// These are what others have done to a target.
	RolledBack  Staleness = "the target was rolled back"
	RowsRemoved Staleness = "another engine has deleted or overwritten rows of the target"
)

// ErrNoReload stops a pipeline whose table would have to be read again.
var ErrNoReload = errors.New("the schema change needs the rows to be read again, which `snapshot: false` forbids: " +
	"set `snapshot: true`, or exclude the table")
