package write

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/schema/ddlplan"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/write/convert"
	"github.com/dlc-iceberg/dlc-connect/internal/write/fold"
	"github.com/dlc-iceberg/dlc-connect/internal/write/ledger"
)

// Handle gives exclusive use of a table between batches. Its calls retry passing faults a few times, and no more.
type Handle struct{ table *table }

// Control calls use once the table's queued batches are committed, and lets no other in until it returns.
func (s *Sink) Control(ctx context.Context, target *route.Target, use func(Handle) error) error {
	t, err := s.tableOf(target)
	if err != nil {
		return &fault.Refusal{Err: err}
	}
	return t.control(ctx, use)
}

func (t *table) control(ctx context.Context, use func(Handle) error) error {
	if err := t.owner.acquire(ctx); err != nil {
		return err
	}
	defer t.owner.release()
	if err := t.queue.drain(ctx); err != nil {
		return err
	}
	return use(Handle{t})
}

// Seen returns a table as the sink last saw it, or nil if it has not.
func (s *Sink) Seen(name lake.Name) *commit.View {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tables[name]; t != nil && t.committer.Load() != nil {
		return t.committer.Load().View()
	}
	return nil
}

// Validate checks a table ahead of its first rows, and upgrades it if the settings ask for that. The key may
// yet come from the source.
func (s *Sink) Validate(ctx context.Context, target *route.Target) error {
	return s.Control(ctx, target, func(h Handle) error {
		view, err := h.View(ctx)
		switch {
		case view != nil && schema.Keyless(view.Table):
			// Its source decides how it is written.
		case view != nil:
			_, _, err = h.table.ready(ctx, view, nil)
		case err == nil && !target.Settings.CreateTable:
			err = h.table.missing(ctx)
		}
		if errors.Is(err, schema.ErrNoKey) {
			return nil
		}
		return err
	})
}

// View returns the table as it is now, or nil if there is none.
func (h Handle) View(ctx context.Context) (*commit.View, error) { return h.table.load(ctx, true) }

// WriteAs has the table written with other settings than its target's from now on.
func (h Handle) WriteAs(settings *config.Settings) { h.table.settings = settings }

// Create makes the table for a source, with the given properties, unless another process is quicker.
func (h Handle) Create(ctx context.Context, shape *change.Shape, properties map[string]string) (*commit.View, error) {
	t := h.table
	t.mu.Lock()
	t.sourceKey = shape.Key
	t.mu.Unlock()
	draft := schema.NewDraft(t.settings)
	draft.Declare(shape)
	return t.create(ctx, draft, properties)
}

// Ready does what a source's first rows would: it upgrades the table, checks its rules, and adds and widens columns.
func (h Handle) Ready(ctx context.Context, view *commit.View, shape *change.Shape) (*commit.View, error) {
	shapes := []*change.Shape{shape}
	h.table.keyFrom(shapes)
	view, _, err := h.table.ready(ctx, view, shapes)
	return view, err
}

// Edit is a commit that writes no rows.
type Edit struct {
	commit.Change
	// Clear removes the rows of some source tables: all rows, unless the table has a source column.
	Clear []change.Table
	// Swap, if set, is a replacement whose rows the table takes in.
	Swap *commit.View
	// Rewrite, if set, gives the stored rows new values.
	Rewrite *ddlplan.Rewrite
}

// Commit applies an edit to a table that exists, and records that the stream's process owns the stream there. It
// fails with fault.ErrSuperseded if a newer one does. The plan is called for each attempt, and may return nil.
func (h Handle) Commit(ctx context.Context, stream *change.Stream, plan func(base *commit.View) (*Edit, error)) (*commit.View, error) {
	t := h.table
	rewriter := rewriter{table: t, paused: true}
	landed, err := t.committer.Load().Commit(ctx, t.sink.brief, func(ctx context.Context, base *commit.View) (*commit.Change, error) {
		book := ledger.Open(base)
		if state, err := book.Claim(stream); err != nil {
			return nil, err
		} else if state == nil {
			return nil, fmt.Errorf("%w: %w", commit.ErrAbandon, ledger.Superseded(stream))
		}
		edit, err := plan(base)
		if edit == nil || err != nil {
			return nil, err
		}
		c := &edit.Change
		if c.Properties == nil {
			c.Properties = iceberg.Properties{}
		}
		if len(edit.Clear) > 0 {
			if err := t.clearSources(ctx, base, edit.Clear, c); err != nil {
				return nil, err
			}
		}
		if edit.Swap != nil {
			if err := t.swapIn(ctx, base, edit, book, stream); err != nil {
				return nil, err
			}
		}
		if edit.Rewrite != nil {
			if err := rewriter.add(ctx, base, edit.Rewrite, c); err != nil {
				return nil, err
			}
		}
		c.Watch = t.watch()
		c.Summary = iceberg.Properties{fenceKey: "true"}
		return c, book.Write(c.Properties)
	})
	return landed.View, err
}

func (t *table) clearSources(ctx context.Context, base *commit.View, sources []change.Table, c *commit.Change) error {
	if err := checkClear(base, t.settings, sources[0], nil); err != nil {
		return &fault.Refusal{Err: err}
	}
	// The others are former names, whose orders no row asks for.
	if err := t.orders.Reset(ctx, base, fold.SourceOf(t.settings, &change.Shape{Table: sources[0]}), c); err != nil {
		return err
	}
	return t.removeRows(ctx, base, sources, c)
}

func (t *table) removeRows(ctx context.Context, base *commit.View, sources []change.Table, c *commit.Change) error {
	var clears []fold.Clearing
	for _, source := range sources {
		clears = append(clears, fold.Clearing{Source: fold.SourceOf(t.settings, &change.Shape{Table: source})})
	}
	positions := datafile.Positions{}
	if err := t.deletes.clear(ctx, base, schema.Layout{}, clears, c, positions); err != nil {
		return err
	}
	groups := groupsByFile(positions)
	return t.deletes.addFiles(ctx, base, c, iceberg.EntryContentPosDeletes, datafile.PositionColumns, groups)
}

// IndexHeld returns the index of one of the rows whose key an upsert table holds, or -1. It waits for the table's
// queued batches. A row whose key cannot be read counts as stored, since nothing shows that it is not.
func (s *Sink) IndexHeld(ctx context.Context, target *route.Target, shape *change.Shape, rows [][]byte) (found int, err error) {
	if err := s.enlist(ctx); err != nil {
		return -1, err
	}
	defer s.workers.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	find := func(h Handle) (err error) {
		found, err = indexOfStored(ctx, h.table, shape, rows)
		return err
	}
	err = s.Control(ctx, target, func(h Handle) error {
		// During a reload it is the new rows that count.
		if r := h.table.replacementOf(shape.Table); r.table != nil {
			return r.control(ctx, find)
		}
		return find(h)
	})
	return found, err
}

// enlist counts the caller among the workers, so that Close leaves the key indexes open until it is done.
func (s *Sink) enlist(ctx context.Context) error {
	if err := s.turn.acquire(ctx); err != nil {
		return err
	}
	defer s.turn.release()
	if s.stopped {
		return ErrStopped
	}
	s.workers.Add(1)
	return nil
}

func indexOfStored(ctx context.Context, t *table, shape *change.Shape, rows [][]byte) (int, error) {
	// Another output may write the table too, so the version last seen will not do.
	view, err := t.load(ctx, true)
	if view == nil || err != nil {
		return -1, err
	}
	st := &convert.Table{View: view, Settings: t.settings}
	shapes := []*change.Shape{shape}
	t.keyFrom(shapes)
	st.Layout, err = t.layout(view)
	if err != nil {
		return -1, err
	}
	st.Aliases, err = owners.Aliases(view.Metadata, shapes)
	if err != nil {
		return -1, err
	}
	keys := st.Keys(shape, rows)
	if len(keys) < len(rows) {
		return len(keys), nil
	}
	if err := t.deletes.index.Sync(ctx, view, st.Layout.Key); err != nil {
		return -1, err
	}
	found := -1
	err = t.deletes.index.Find(keys, func(i int, _ *datafile.File, _ uint32) { found = i })
	return found, err
}
