package source

import (
	"context"
	"errors"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
)

// Feed takes what a reader reads. It is safe for concurrent use. Calls that take a context may block for
// as long as the output does, and after any error from one but ErrStaleWindow the reader returns that error.
// Only BeginLoad and a window's Emit may be cancelled while the run goes on.
//
// A reader has one goroutine that reads the log and never waits for a load, and others that load tables beside it.
// Delivery is exactly once if it holds to this:
//
//  1. The log's goroutine alone, or another that keeps it waiting, calls Emit, Alter, Drain, EndLoad, Park, Checkpoint and
//     Save. It makes a checkpoint after every transaction and never within one, so that the feed can keep them whole.
//  2. A run from a given state makes the same Emit and Alter calls for a table, in the same order, every time. The feed
//     numbers them, and known numbers are skipped. A table that awaits a load is excepted: see Load.Unbroken.
//  3. A load begins afresh only once a state that says so is durable. One state may say so of many tables.
//  4. An upsert table is loaded in any number of chunks, each through a Window and from a snapshot of its own. It is sent
//     every logged change meanwhile, also one that a chunk already reflects, and no update holds change.Unchanged.
//     A checkpoint's bookmark covers only chunks that were emitted before it was made.
//  5. A table that TakesOnce, as any with no key does, is loaded from one snapshot, and is sent just the logged changes
//     that this lacks. The feed holds them back until the load ends. Such a load is begun again, never resumed.
//  6. A load ends only once the log has passed its last snapshot. The table is then a state that the source had.
type Feed interface {
	// Announce precedes a table's other calls in each run. It creates the target if that is missing.
	// Later shapes of the table arrive through Alter.
	Announce(ctx context.Context, shape *change.Shape) (Handling, error)
	// Emit sends a logged Insert, Update or Delete, and copies its bytes. Row is a typed.Row if the change is
	// Typed, and otherwise canonical JSON.
	//
	// An old row, which is a Delete's Row or an Update's Before, holds every column that the log has of it,
	// since processors judge it as they judged the row when it was new. Before is set on an update that changes
	// a column of Handling.Identity, and Row then holds no change.Unchanged. With Handling.OldRows it is also set,
	// with KeyKept, on every other update whose whole old row is in the log.
	Emit(ctx context.Context, c change.Change) error
	// Alter waits until the table's earlier changes are stored, and then has the output follow the schema
	// change. It may be called within a transaction, but not during another call for the same table.
	Alter(ctx context.Context, c change.SchemaChange) (Handling, error)
	// Drain waits until the table's earlier changes are stored. It may be called within a transaction.
	Drain(ctx context.Context, table change.Table) error

	// BeginLoad precedes a table's windows. Unless the load is resumed, its rows take the place of those that this
	// pipeline has stored from the table before. It waits for the end of a transaction, so its caller holds no lock that
	// the log's goroutine needs. The table's logged changes are emitted from its return on, if not before.
	BeginLoad(ctx context.Context, load Load) error
	// OpenWindow precedes the snapshot that a chunk is read from, which must see every transaction that the log's
	// goroutine has begun to read by then.
	OpenWindow(table change.Table) Window
	// EndLoad says, between transactions, that a load is complete. The checkpoint that records this follows it.
	// A load that is interrupted is not ended.
	EndLoad(table change.Table)
	// Reloads returns the tables that have come to need a reload since its last call, for a reason that is not in the
	// log. Each is treated as for Handling.Reload. It is cheap, and is called between transactions and while idle.
	Reloads() []change.Table
	// Park says that a table cannot be read, and why. Its target stays as it is, and the reader drops its changes.
	// The reader parks it again in each run, and tries it now and then. Once it is mended, the reader announces it and
	// loads it afresh. If no load could make up for the dropped changes, Park returns an error for the reader to return.
	Park(table change.Table, cause error) error

	// Checkpoint marks the end of a transaction: a run from its state would miss nothing that
	// has yet to be emitted. It is cheap and does not block. Most checkpoints are never saved.
	Checkpoint(c Checkpoint)
	// Save is Checkpoint, but returns only once the checkpoint is durable.
	Save(ctx context.Context, c Checkpoint) error
	// Lag reports how far behind the server the reader is: zero when it has read the whole log. It is
	// called about once a second while the log is read, also an idle one. A longer silence counts as lag.
	Lag(behind time.Duration)
}

// Window lets the rows of one snapshot into a table while the log goes on changing it. It drops each row whose key the
// log has changed since the window opened, because the snapshot may have an older value than the one that was sent.
type Window interface {
	// Emit sends a block of so many rows, which is best at about 1 MiB, and keeps the block. It waits while logged
	// changes have the output's time, and as long as `snapshot_rows_per_second` asks.
	Emit(ctx context.Context, shape *change.Shape, block typed.Block, rows int) error
	// Close follows the last Emit, whether or not that has failed.
	Close()
}

// ErrStaleWindow says that a window can take no more rows: its table has been altered, parked or begun again since it
// opened, or more keys have changed than it can remember. The run goes on, and the chunk is read again if the load does.
var ErrStaleWindow = errors.New("the table has changed too much since the chunk's snapshot")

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
	// target was dropped or is another table now, or the table was left out for a time. The reader gives up any load
	// of the table, loads it afresh, under its new name if it has one, and remembers that it must in its state.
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
	// Unbroken says that the reader has emitted all of the table's logged changes since its last load, and goes on doing
	// so in every run. The old rows are then kept current until the new ones replace them. Otherwise the reader emits
	// none from the state that asks for a fresh load until BeginLoad returns.
	Unbroken bool
	// TakenOver says that the pipeline began with no load of the table, so the rows that its target had are the source's too.
	TakenOver bool
	// Rows estimates how many rows are left to read. Zero means unknown.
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
