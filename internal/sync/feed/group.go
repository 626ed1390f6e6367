package feed

import (
	"context"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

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
