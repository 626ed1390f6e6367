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
