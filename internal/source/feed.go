package source

import (
	"context"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
)

// Feed takes what a reader reads. It is safe for concurrent use. Calls that take a context may block for
// as long as the output does, and after any error from one the reader returns that error.
//
// Delivery is exactly once if the reader holds to this:
//
//  1. Outside a table's load, a run from a given state makes the same Emit and Alter calls for that
//     table, in the same order, every time. The feed numbers them, and known numbers are skipped.
//  2. An upsert table may be sent a change that its loaded rows already reflect, so long as every later
//     change to that key follows it.
//  3. An append table, as any table with no key is, must be sent each row once: either by the load or by
//     the log. Its interrupted load is begun again, never resumed.
//  4. A load is resumed only if the log is read from a position no later than its first attempt began,
//     so the reader saves that position before it emits a row.
type Feed interface {
	// Announce precedes a table's other calls in each run. It creates the target if that is missing.
	// Later shapes of the table arrive through Alter.
	Announce(ctx context.Context, shape *change.Shape) (Handling, error)
	// Emit sends a Load, Insert, Update or Delete, and copies its bytes. Row is a typed.Row if the change is
	// Typed, and otherwise canonical JSON.
	//
	// An old row, which is a Delete's Row or an Update's Before, holds every column that the log has of it,
	// since processors judge it as they judged the row when it was new. Before is set on an update that changes
	// a column of Handling.Identity, and Row then holds no change.Unchanged. With Handling.OldRows it is also set,
	// with KeyKept, on every other update whose whole old row is in the log.
	Emit(ctx context.Context, c change.Change) error
	// EmitLoad is Emit for a block that holds so many Load rows. It keeps the block, which is best at about 1 MiB.
	EmitLoad(ctx context.Context, shape *change.Shape, block typed.Block, rows int) error
	// Alter waits until the table's earlier changes are stored, and then has the output follow the schema
	// change. It may be called within a transaction, but not during another call for the same table.
	Alter(ctx context.Context, c change.SchemaChange) (Handling, error)
	// Drain waits until the table's earlier changes are stored. It may be called within a transaction.
	Drain(ctx context.Context, table change.Table) error

	// BeginLoad precedes a table's Load rows. Unless the load is resumed, it first removes the rows that
	// this pipeline has stored from the table before.
	BeginLoad(ctx context.Context, load Load) error
	// EndLoad follows the last Load row, and precedes the checkpoint that records the load as complete.
	EndLoad(table change.Table)

	// Checkpoint marks the end of a transaction or a chunk: a run from its state would miss nothing that
	// has yet to be emitted. It is cheap and does not block. Most checkpoints are never saved.
	Checkpoint(c Checkpoint)
	// Save is Checkpoint, but returns only once the checkpoint is durable.
	Save(ctx context.Context, c Checkpoint) error
	// Lag reports how far behind the server the reader is: zero when it has read the whole log. It is
	// called about once a second while the log is read, also an idle one. A longer silence counts as lag.
	Lag(behind time.Duration)
}

// Handling is what becomes of a source table.
type Handling struct {
	// Skip says that a route leaves the table out. It need not be read, and its rows are dropped.
	Skip bool
	// Append says that every row sent becomes a new row.
	Append bool
	// Once says that the table has several targets, and that one of them appends or has another key. Each row must
	// then be sent once, as to an append table.
	Once bool
	// Key names the source columns that identify a row in the lake. It may differ from the source's key.
	Key []string
	// Audit says that an output keeps each change as a row, so a change of the source's own key matters too.
	Audit bool
	// OldRows says that updates are wanted with their old rows: an audit table stores them, or a processor may
	// let the old row pass and not the new one.
	OldRows bool
	// WholeRows says that a processor may compute on any value, so change.Unchanged is sent only for one that is lost.
	WholeRows bool
	// KeepsOldRows says that an audit table stores them.
	KeepsOldRows bool
	// Reload says that the stored rows no longer match the source's: a schema change altered them, the
	// target was dropped or is another table now, or the table was left out for a time. The reader loads
	// the table afresh, under its new name if it has one, and remembers that it must in its state.
	Reload bool
}

// TakesOnce reports whether a row that is sent twice could be stored twice.
func (t Handling) TakesOnce() bool { return t.Append || t.Once }

// Identity names the columns whose change makes an update the end of one row and the start of another.
func (t Handling) Identity(shape *change.Shape) []string {
	if t.Append && t.Audit {
		return shape.Key
	}
	return t.Key
}

// Load describes a reading of the rows that a table holds.
type Load struct {
	Shape *change.Shape
	// Resume keeps the rows of earlier attempts. Rows may be sent again. It is for upsert tables only.
	Resume bool
	// Rows estimates how many rows are left to read, for the log. Zero means unknown.
	Rows int64
}

// Checkpoint is a point that a reader can run from. Its functions are called later, on another goroutine.
type Checkpoint struct {
	// State serialises the point as JSON that carries the reader's own version number. It must read only
	// values that no longer change.
	State func() ([]byte, error)
	// Durable, which may be nil, is called once no run will start before this point. It must not block.
	Durable func()
}
