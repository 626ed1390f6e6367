package write

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
	"github.com/dlc-iceberg/dlc-connect/internal/write/ledger"
	"github.com/dlc-iceberg/dlc-connect/internal/write/replacement"
)

// attached is the writer of the replacement that has an id.
type attached struct {
	id string
	*table
}

// writerOf returns the writer of the replacement that a stream is bound for, if the table has it, and else the table.
func (t *table) writerOf(stream *change.Stream) *table {
	if stream == nil || stream.Replacement == "" {
		return t
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if a := t.replacements[sourceName{stream.Pipeline, stream.Name}]; a.id == stream.Replacement {
		return a.table
	}
	return t
}

// sourceName is what a source table and its streams have in common.
type sourceName struct{ pipeline, table string }

func nameOf(source change.Table) sourceName { return sourceName{source.Server, source.Qualified()} }

// replacementOf returns the writer of a source's replacement. Its table is nil if there is none.
func (t *table) replacementOf(source change.Table) attached {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.replacements[nameOf(source)]
}

// Attach sends the rows of a source's load to the replacement that a record describes, and lets go of any other.
func (h Handle) Attach(ctx context.Context, source change.Table, r *replacement.Record) error {
	t := h.table
	old := t.replacementOf(source)
	if old.id == r.ID {
		return nil
	}
	if old.table != nil {
		if err := old.retire(ctx); err != nil {
			return err
		}
	}
	next := attached{id: r.ID}
	if r.ID != "" {
		// Equality deletes would not outlast the swap, which gives all files one sequence number.
		settings := *t.settings
		settings.Encoding = config.Position
		next.table = newTable(t.sink, &route.Target{Name: t.name, Settings: &settings})
		next.replaces = t
		catalog := replacement.NewCatalog(t.committer.Load(), r, t.sink.brief)
		view, err := commit.Load(ctx, catalog, t.name)
		if err != nil {
			return err
		}
		committer := commit.NewCommitter(t.sink.life, catalog, view)
		committer.MaxSnapshots, committer.Grace = 1, 0
		next.committer.Store(committer)
		next.orders.Catalog = catalog
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.replacements[nameOf(source)] = next
	return nil
}

// retire waits for a replacement's writer to come to rest, and frees its key index.
func (t *table) retire(ctx context.Context) error {
	return t.control(ctx, func(Handle) error {
		t.committer.Load().Wait()
		unsaved, cancel := context.WithCancel(ctx)
		cancel()
		t.deletes.index.Close(unsaved)
		return nil
	})
}

// FenceReplacement records that a stream's process owns the replacement that is attached for it.
func (h Handle) FenceReplacement(ctx context.Context, stream *change.Stream) error {
	return h.table.writerOf(stream).control(ctx, func(own Handle) error {
		_, err := own.Commit(ctx, stream, func(*commit.View) (*Edit, error) { return &Edit{}, nil })
		return err
	})
}

// swapIn adds to a commit on base a replacement's files, and its record of the stream's changes.
func (t *table) swapIn(ctx context.Context, base *commit.View, edit *Edit, book *ledger.Ledger, stream *change.Stream) error {
	c := &edit.Change
	kept := map[string]bool{}
	err := edit.Swap.Entries(ctx, func(entry iceberg.ManifestEntry) {
		c.Add = append(c.Add, entry.DataFile())
		kept[entry.DataFile().FilePath()] = true
	})
	if err != nil {
		return err
	}
	if t.settings.SourceColumn == "" && len(edit.Clear) > 0 {
		orders, err := keyorder.Adopt(base, edit.Swap, c)
		if err != nil {
			return err
		}
		for _, path := range orders {
			kept[path] = true
		}
	}
	c.Obsolete = slices.DeleteFunc(c.Obsolete, func(path string) bool { return kept[path] })
	return book.Adopt(ledger.Open(edit.Swap), stream)
}
