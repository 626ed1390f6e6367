package write

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/schema/ddlplan"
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
		fields, err := t.planStatement(st.view, it.change())
		if err != nil {
			st.refuse(it, err)
		} else if fields != nil {
			if st.view, err = t.renameColumns(ctx, j, it); err != nil {
				return err
			}
		}
	}
	return nil
}

// planStatement returns the table's columns after a statement's renames, or nil if none is due.
func (t *table) planStatement(view *commit.View, c *change.Change) ([]iceberg.NestedField, error) {
	return ddlplan.Table{Table: view.Table, Settings: t.settings}.Statement(c.Shape.Table, c.Statement, func(e ddlplan.Event) {
		t.sink.warnings.warn(t.name, e.What, "As schema_changes.%s is log, table %s does not follow: %s", e.Kind, t.name, e.What)
	})
}

// admitsTruncate reports whether a truncate that came in a message removes rows. One that is forbidden is a bad row.
func (t *table) admitsTruncate(st *staged, it item) bool {
	what := fmt.Sprintf("the source table %s was truncated", it.change().Shape.Table.Qualified())
	apply, err := ddlplan.Truncates(t.settings, what, func(ddlplan.Event) {
		t.sink.warnings.warn(t.name, "truncate", "Table %s keeps its rows, though %s", t.name, what)
	})
	if err != nil {
		st.refuse(it, err)
	}
	return apply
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
		fields, err := t.planStatement(base, it.change())
		if fields == nil || err != nil {
			return nil, err
		}
		j.renamed = map[int]string{}
		for i, f := range fields {
			if f.Name != base.Schema.Field(i).Name {
				j.renamed[f.ID] = f.Name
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
