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
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
	"github.com/dlc-iceberg/dlc-connect/internal/write/ledger"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// writeUpToStatements stores a batch as far as its last DDL, piece by piece, since the rows on either side
// of that have different columns.
func (b *Batch) writeUpToStatements(ctx context.Context) error {
	parts := b.parts
	for i := range parts {
		p := &parts[i]
		if p.Changes[0].Op != change.Alter {
			continue
		}
		if stream := p.Stream(); stream != nil {
			p.Gap = p.Gap || slices.ContainsFunc(parts[i:], func(later Part) bool { return later.Stream() == stream && later.Origin.Seq < p.Origin.Seq })
		}
		for _, piece := range [][]Part{parts[b.done:i], parts[i : i+1]} {
			ahead := &Batch{sink: b.sink, parts: piece}
			if err := ahead.submit(ctx); err != nil {
				return err
			}
			if _, err := ahead.Wait(ctx); err != nil {
				return err
			}
		}
		b.done = i + 1
	}
	return nil
}

// followStatements carries out the DDL among a job's changes. What it cannot follow is a bad row. A table that
// does not exist has nothing to follow.
func (t *table) followStatements(ctx context.Context, st *staged, j *job) error {
	if len(st.statements) == 0 || st.View == nil || j.queued || j.renamedIn(st.View) {
		return nil
	}
	for _, it := range st.statements {
		edit, err := t.planStatement(st.View, it.Change())
		if err != nil {
			st.Bad.Add(it, err)
		} else if edit.Schema != nil {
			st.View, err = t.alterColumns(ctx, j, it)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// planStatement returns what a statement does to the table. It has no Schema if nothing is due.
func (t *table) planStatement(view *commit.View, c *change.Change) (ddlplan.Edit, error) {
	return ddlplan.Table{Table: view.Table, Settings: t.settings, Ordered: keyorder.InUse(view)}.Statement(c.Shape.Table, c.Statement, func(e ddlplan.Event) {
		t.sink.warnings.warn(t.name, e.What, "As schema_changes.%s is log, table %s does not follow: %s", e.Kind, t.name, e.What)
	})
}

// admitsTruncate reports whether a truncate that came in a message removes rows. One that is forbidden is a bad row.
func (t *table) admitsTruncate(st *staged, it part.Item) bool {
	what := fmt.Sprintf("the source table %s was truncated", it.Change().Shape.Table.Qualified())
	apply, err := ddlplan.Truncates(t.settings, what, func(ddlplan.Event) {
		t.sink.warnings.warn(t.name, "truncate", "Table %s keeps its rows, though %s", t.name, what)
	})
	if err != nil {
		st.Bad.Add(it, err)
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

// alterColumns also records that a stream is dealt with up to the statement, where that is certain, since
// a replay of earlier rows would bring the old names back.
func (t *table) alterColumns(ctx context.Context, j *job, it part.Item) (*commit.View, error) {
	if err := t.queue.drain(ctx); err != nil {
		return nil, err
	}
	// The next rows name the key as it then is. A commit that fails may have landed, so this comes first.
	t.mu.Lock()
	t.sourceKey = nil
	t.mu.Unlock()
	rewriter := rewriter{table: t}
	landed, err := t.committer.Load().Commit(ctx, t.sink.brief, func(ctx context.Context, base *commit.View) (*commit.Change, error) {
		if j.renamedIn(base) {
			return nil, nil
		}
		book := ledger.Open(base)
		var state *ledger.State
		if stream := it.Stream(); stream != nil {
			var err error
			// Since the statement was staged, another process may have taken the stream, or followed the statement.
			state, err = book.Of(stream)
			if state == nil || state.Contains(t.sink.options.Branch, it.ID()) {
				return nil, err
			}
		}
		edit, err := t.planStatement(base, it.Change())
		if edit.Schema == nil || err != nil {
			return nil, err
		}
		j.renamed = map[int]string{}
		for _, f := range edit.Schema.Fields() {
			if old, _ := base.Schema.FindFieldByID(f.ID); f.Name != old.Name {
				j.renamed[f.ID] = f.Name
			}
		}
		c := schema.Replace(base.Metadata, edit.Schema.Fields(), edit.Schema.IdentifierFieldIDs)
		c.Properties = iceberg.Properties{}
		maps.Copy(c.Properties, edit.Set)
		if edit.Rewrite != nil {
			if err := rewriter.add(ctx, base, edit.Rewrite, c); err != nil {
				return nil, err
			}
		}
		if state == nil || it.Gap || t.settings.OnBadRow == config.Reject {
			return c, nil
		}
		state.AdvanceTo(t.sink.options.Branch, it.ID())
		return c, book.Write(c.Properties)
	})
	if err != nil {
		return nil, fmt.Errorf("change the columns of %s: %w", t.name, err)
	}
	if len(j.renamed) > 0 {
		t.sink.options.Log.Info(fmt.Sprintf("Table %s: followed DDL on the columns %s", t.name, strings.Join(slices.Sorted(maps.Values(j.renamed)), ", ")))
	}
	return landed.View, nil
}
