package feed

import (
	"context"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

// Output is the pipeline's output, called in process, where no processor can drop or reorder the calls.
// None of the stream's changes is in flight during one. An error that is not a fault.Refusal restarts the reader.
type Output interface {
	// Open makes the target ready for a stream whose next change has the number seq.
	Open(ctx context.Context, stream *change.Stream, seq uint64, shape *change.Shape) (Opened, error)
	// Leave follows a drop or a rename in the target of the old name, unless it has done so before.
	Leave(ctx context.Context, a change.Alteration) error
	// Alter follows a schema change in the target of the new name, unless it has done so before.
	Alter(ctx context.Context, a change.Alteration) (Opened, error)
	// Clear removes the rows that any generation of the stream has stored.
	Clear(ctx context.Context, stream *change.Stream, shape *change.Shape) error
	// ID returns Opened.ID of the table that a source table's rows now go to, or "" if that is unknown.
	// It may be called at any time, and does not block.
	ID(table change.Table) string
}

// Opened describes a stream's target.
type Opened struct {
	// Handling.Reload is for the feed to set.
	source.Handling
	// Stale says why a schema change has left the stored rows unlike the source's, if it has.
	Stale change.Staleness
	// TakesChanges says that the stale rows lack only some column's values, and that the target can take rows of the
	// new shape. It is then kept current until it is replaced.
	TakesChanges bool
	// Damage is as Watcher.Damage.
	Damage string
	// Parked says that the call waits in a spool. Handling is then a prediction, and nothing else is known.
	Parked bool
	// ID differs between any two tables, even of one name.
	ID string
	// Settled says that the changes numbered below it are stored and that a schema change has followed
	// them. They are not sent again, since their columns may no longer be the table's.
	Settled uint64
	// Keeps says that the target holds rows of the stream and is meant to keep those that the source loses.
	Keeps bool
	// Namesakes lists the other pipelines that have stored rows of a table of this name in the target. It is
	// empty once the stream has stored some too.
	Namesakes []string
}

// Replacer is an Output that can load a table unseen. The rows of a stream that names a Replacement go to that, and
// one commit puts them in the place of the source table's old rows. A replacement's schema never changes.
type Replacer interface {
	// BeginReplacement takes the place of Clear, and discards any earlier replacement of the source table. If there are
	// no rows to keep in sight, it does what Clear does and returns false, and the load goes to the target itself.
	BeginReplacement(ctx context.Context, stream *change.Stream, shape *change.Shape, past Past) (made bool, err error)
	// ResumeReplacement follows Open in a later run. It returns false if the replacement is gone.
	ResumeReplacement(ctx context.Context, stream *change.Stream, shape *change.Shape) (found bool, err error)
	// FinishReplacement swaps the replacement in, with the record of the stream's changes. After a crash it is called
	// again, before Open, and returns true if the swap has landed. It returns false if the replacement is gone.
	// A fault.Refusal says that nothing was swapped, and the feed tries again later.
	FinishReplacement(ctx context.Context, stream *change.Stream, shape *change.Shape) (swapped bool, err error)
}

// Watcher is an Output that knows what has befallen its targets.
type Watcher interface {
	// Damage says how a source table's target has lost stored changes, as by a rollback, or returns "" if it has not.
	// It does not block, and returns "" again once a load has replaced the rows.
	Damage(table change.Table) string
	// Mendable reports whether a load could mend that damage and take nothing else away. It does not block.
	Mendable(table change.Table) bool
	// Separable reports whether a source table's rows can be told from the others in its targets. It does not block.
	Separable(table change.Table) bool
	// Parked reports whether a source table's rows and calls wait in a spool. It does not block.
	Parked(table change.Table) bool
}

// Group is an Output that stands for all of a pipeline's outputs. Opened.ID is of the one that keeps the position.
type Group interface {
	Output
	// ClearAll is Clear in each output that holds rows of the stream, as far as their past allows.
	ClearAll(ctx context.Context, stream *change.Stream, shape *change.Shape, past Past) error
	// Copies returns, by the name of each other output, the ID of its table for a source table, or "" if it has none.
	// It does not block.
	Copies(table change.Table) map[string]string
	// Holders returns the upsert tables that are open for a source table. It does not block.
	Holders(table change.Table) []Holder
}

// Past is what has happened to a source table before a load.
type Past struct {
	// Synced says that this is not its first load, nor another attempt at that.
	Synced bool
	// Lost says that it has lost rows which an append table would still hold.
	Lost bool
	// TakenOver is as in source.Load.
	TakenOver bool
}

// Holder is an upsert table that may hold rows of a source table.
type Holder struct {
	// Outputs are those that write the table, as they name themselves to change.Origin.Tally.
	Outputs []any
	// Rekeyed says that processors have given some row another key than its source did.
	Rekeyed bool
	// Sent says that the table has been sent some of the rows.
	Sent   bool
	Finder RowFinder
}

// RowFinder looks rows up in an output's table for their source table. It is comparable.
type RowFinder interface {
	// IndexHeld returns the index of one of the rows whose key the table holds, or -1. It may be called at any time.
	IndexHeld(ctx context.Context, shape *change.Shape, rows [][]byte) (int, error)
}

// foreign stands in for an output that is not ours, which learns of changes through messages alone.
type foreign struct{}

func (foreign) Open(_ context.Context, _ *change.Stream, _ uint64, shape *change.Shape) (Opened, error) {
	return Opened{Handling: source.Handling{Append: len(shape.Key) == 0, Key: shape.Key}, ID: "foreign"}, nil
}

func (foreign) Leave(context.Context, change.Alteration) error { return nil }

func (o foreign) Alter(ctx context.Context, a change.Alteration) (Opened, error) {
	opened, err := o.Open(ctx, a.Stream, a.Seq, a.New)
	switch {
	case a.Rewritten:
		opened.Stale = change.RowsRewritten
	case len(a.Filled) > 0:
		opened.Stale = change.ColumnFilled
	case a.Moved():
		opened.Stale = change.TableRenamed
	}
	return opened, err
}

func (foreign) Clear(context.Context, *change.Stream, *change.Shape) error { return nil }

func (foreign) ID(change.Table) string { return "" }
