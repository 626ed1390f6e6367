package write

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

// writeUpToStatements stores a batch as far as its last DDL, piece by piece, since the rows on either side
// of that have different columns. It returns how many parts it has dealt with.
func (s *Sink) writeUpToStatements(ctx context.Context, parts []Part) (done int, err error) {
	for i := range parts {
		p := &parts[i]
		if p.Changes[0].Op != change.Alter {
			continue
		}
		if stream := p.stream(); stream != nil {
			p.gap = p.gap || slices.ContainsFunc(parts[i:], func(later Part) bool { return later.stream() == stream && later.Origin.Seq < p.Origin.Seq })
		}
		for _, piece := range [][]Part{parts[done:i], parts[i : i+1]} {
			b := &Batch{sink: s, parts: piece}
			if err := b.submit(ctx); err != nil {
				return 0, err
			}
			if _, err := b.Wait(ctx); err != nil {
				return 0, err
			}
		}
		done = i + 1
	}
	return done, nil
}

// followStatements carries out the DDL among a job's changes. What it cannot follow is a bad row. A table that
// does not exist has nothing to follow.
func (t *table) followStatements(ctx context.Context, st *staged, j *job) error {
	if len(st.statements) == 0 || st.view == nil || j.queued || j.renamedIn(st.view) {
		return nil
	}
	for _, it := range st.statements {
		renames, err := t.judge(st.view, it.change())
		if err != nil {
			st.refuse(it, err)
		} else if renames {
			if st.view, err = t.renameColumns(ctx, j, it); err != nil {
				return err
			}
		}
	}
	return nil
}

const passDDL = "`format_options.ignore_ddl: true` passes over all DDL"

// judge applies `schema_changes` to a statement, and reports whether there are columns to rename. Nothing is
// dropped on the word of a message, which may be a replay.
func (t *table) judge(view *commit.View, c *change.Change) (renames bool, err error) {
	s, source := c.Statement, c.Shape.Table.Qualified()
	has := func(name string) bool { _, ok := schema.Find(view.Schema, name); return ok }
	applies := func(kind config.Kind, what string) bool {
		switch policy := t.settings.Changes.Of(kind); policy {
		case config.Fail:
			err = errors.Join(err, config.Forbidden(kind, what))
		case config.Log:
			t.sink.warnings.warn(t.name, what, "As schema_changes.%s is log, table %s does not follow: %s", kind, t.name, what)
		case config.Apply:
			return true
		}
		return false
	}
	byHand := func(kind config.Kind, what string) {
		if applies(kind, what) {
			err = errors.Join(err, fmt.Errorf("%s, which is not done on the word of a message: do the same in the lake, and set schema_changes.%s to log", what, kind))
		}
	}
	if s.TableDropped {
		byHand(config.DropTable, source+" was dropped")
	}
	if s.MovedTo.Name != "" {
		byHand(config.RenameTable, source+" was renamed to "+s.MovedTo.Qualified())
	}
	if s.Rewritten && t.settings.Upserts() {
		byHand(config.TruncateTable, "a statement added or removed rows of "+source)
	}
	for _, name := range s.Dropped {
		if has(name) {
			byHand(config.DropColumn, fmt.Sprintf("column %q of %s was dropped", name, source))
		}
	}
	for _, name := range s.Filled {
		if what := fmt.Sprintf("column %q was added to %s", name, source); t.settings.Upserts() && !has(name) && applies(config.AddColumn, what) {
			err = errors.Join(err, fmt.Errorf("%s with a value in existing rows, which no message carries: run ALTER TABLE %s ADD COLUMN %s with its type, "+
				"and UPDATE the rows; %s", what, schema.SQLName(t.name), schema.Quote(name), passDDL))
		}
	}
	for _, from := range slices.Sorted(maps.Keys(s.Renamed)) {
		to := s.Renamed[from]
		what := fmt.Sprintf("column %q of %s was renamed to %q", from, source, to)
		if !has(from) || !applies(config.RenameColumn, what) {
			continue
		}
		if _, leaves := renamedTo(s, to); has(to) && !leaves {
			err = errors.Join(err, fmt.Errorf("%s, and the table has both: UPDATE it to move the values to the new column, and run ALTER TABLE %s DROP COLUMN %s; %s",
				what, schema.SQLName(t.name), schema.Quote(from), passDDL))
		}
		column, _ := schema.Find(view.Schema, from)
		if clash := schema.CheckName(view.Metadata, column.ID, to); clash != nil {
			err = errors.Join(err, fmt.Errorf("%s, but %w; %s", what, clash, passDDL))
		}
		renames = true
	}
	return renames, err
}

func renamedTo(s *change.Statement, name string) (string, bool) {
	for from, to := range s.Renamed {
		if strings.EqualFold(from, name) {
			return to, true
		}
	}
	return name, false
}

// renamedIn reports whether an earlier attempt at the job's statement has landed. Names alone cannot tell, since
// one column may take the name that another gives up.
func (j *job) renamedIn(view *commit.View) bool {
	for id, name := range j.renamed {
		if f, ok := view.Schema.FindFieldByID(id); !ok || f.Name != name {
			return false
		}
	}
	return len(j.renamed) > 0
}

// renameColumns also records that a stream is dealt with up to the statement, where that is certain, since
// a replay of earlier rows would bring the old names back.
func (t *table) renameColumns(ctx context.Context, j *job, it item) (*commit.View, error) {
	if err := t.drain(ctx); err != nil {
		return nil, err
	}
	// The next rows name the key as it then is. A commit that fails may have landed, so this comes first.
	t.mu.Lock()
	t.sourceKey = nil
	t.mu.Unlock()
	statement := it.change().Statement
	landed, err := t.committer.Load().Commit(ctx, t.sink.brief, func(_ context.Context, base *commit.View) (*commit.Change, error) {
		if j.renamedIn(base) {
			return nil, nil
		}
		book := &ledger{view: base}
		var h *held
		if stream := it.stream(); stream != nil {
			var err error
			// Since the statement was staged, another process may have taken the stream, or followed the statement.
			if h, err = book.of(stream); h == nil || h.holds(t.sink.options.Branch, it.id()) {
				return nil, err
			}
		}
		if renames, err := t.judge(base, it.change()); !renames || err != nil {
			return nil, err
		}
		fields := slices.Clone(base.Schema.Fields())
		j.renamed = map[int]string{}
		for i, f := range fields {
			if to, ok := renamedTo(statement, f.Name); ok {
				fields[i].Name, j.renamed[f.ID] = to, to
			}
		}
		c := schema.Replace(base.Metadata, fields, base.Schema.IdentifierFieldIDs)
		if h == nil || it.gap || t.settings.OnBadRow == config.Reject {
			return c, nil
		}
		// Rows that follow the statement in its message share its number, and are still to be written.
		h.Watermark, c.Properties = max(h.Watermark, it.number()), iceberg.Properties{}
		h.End = max(h.End, it.number()+1)
		h.rowsOf(t.sink.options.Branch).add(it.number(), span{0, it.id().piece + 1})
		return c, book.write(c.Properties)
	})
	if err != nil {
		return nil, fmt.Errorf("rename columns of %s: %w", t.name, err)
	}
	t.sink.options.Log.Info(fmt.Sprintf("Table %s: followed the renaming of columns %s", t.name, strings.Join(slices.Sorted(maps.Keys(statement.Renamed)), ", ")))
	return landed.View, nil
}
