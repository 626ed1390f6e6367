package feed

import (
	"context"
	"maps"
	"net/url"
	"slices"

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

// clear removes a table's rows ahead of a load.
func (f *Feed) clear(ctx context.Context, t *table, shape *change.Shape) (err error) {
	stream, past := t.stream, Past{Synced: t.position.Synced, Lost: t.position.History}
	f.unlocked(func() {
		if group, ok := f.output.(Group); ok {
			err = group.ClearAll(ctx, stream, shape, past)
		} else {
			err = f.output.Clear(ctx, stream, shape)
		}
	})
	return err
}

// copies returns nil if the pipeline has one output.
func (f *Feed) copies(t *table) map[string]string {
	if group, ok := f.output.(Group); ok {
		return group.Copies(t.name)
	}
	return nil
}

// lostCopy reports whether one of the other outputs no longer writes the table that it has stored changes in.
func (f *Feed) lostCopy(t *table) bool {
	if t.position.Copies == "" {
		return false
	}
	now := f.copies(t)
	before, _ := url.ParseQuery(t.position.Copies) // noteCopies wrote it.
	for output := range before {
		if _, remains := now[output]; remains && !slices.Contains(slices.Collect(maps.Values(now)), before.Get(output)) {
			return true
		}
	}
	return false
}

// watchCopies notes the tables that other outputs have made since, unless that would hide the loss of one.
func (f *Feed) watchCopies(t *table) {
	if t.announced && !t.target.Skip && !t.target.Reload && !f.lostCopy(t) {
		f.noteCopies(t)
	}
}

// noteCopies records which tables of the other outputs hold the changes so far.
func (f *Feed) noteCopies(t *table) {
	ids := url.Values{}
	for output, id := range f.copies(t) {
		if id != "" {
			ids.Set(output, id)
		}
	}
	if text := ids.Encode(); text != t.position.Copies {
		t.position.Copies = text
		f.move(t)
	}
}
