package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
	"github.com/dlc-iceberg/dlc-connect/internal/write/badrow"
	"github.com/dlc-iceberg/dlc-connect/internal/write/fold"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// staged is a job worked out for one version of its table. Making it changes nothing but the table's columns.
type staged struct {
	fold.Input
	fold.Result
	table  *table
	naming naming
	// statements are the Alters, which are not among the items.
	statements []part.Item

	files []iceberg.DataFile
	// storedAt is when storing the files began.
	storedAt time.Time
}

// fill runs the steps of staging in order.
func (st *staged) fill(ctx context.Context, j *job) (err error) {
	t := st.table
	if err := st.choose(); err != nil {
		return err
	}
	if err := t.followStatements(ctx, st, j); err != nil || len(st.Items) == 0 {
		return err
	}
	st.SourceKey = t.keyFrom(st.Shapes)
	if st.View == nil {
		st.View, err = t.create(ctx, st.draftOf(st.Items), st.naming.properties())
		if errors.As(err, &schema.UnseenError{}) {
			st.refuseAll(err)
			return nil
		} else if err != nil {
			return err
		}
	}
	st.View, st.Layout, err = t.ready(ctx, st.View, st.Shapes)
	if err != nil {
		return err
	}
	st.Aliases, err = owners.Aliases(st.View.Metadata, st.Shapes)
	if err != nil {
		return err
	}
	if err := st.convertAndEvolve(ctx); err != nil {
		return err
	}
	if t.settings.Upserts() {
		err = st.Upsert(ctx, &st.Input)
	} else {
		st.Append(&st.Input)
	}
	if err == nil && len(st.Clears) > 0 {
		err = st.checkClears(ctx)
	}
	return err
}

// choose lists the changes that are to be written: not those that the table holds already, nor the bad ones.
func (st *staged) choose() error {
	total := 0
	for _, p := range st.Parts {
		total += len(p.Changes)
	}
	st.Items = make([]part.Item, 0, total)
	shapes := map[*change.Shape]bool{}
	var last *change.Shape
	for _, p := range st.Parts {
		if p.Failed != nil {
			continue
		}
		isReplay, err := st.Dedup.Filter(p)
		if err != nil {
			return err
		}
		for i := 0; i < len(p.Changes) && p.Failed == nil; i++ {
			it, c := part.Item{Part: p, Index: int32(i)}, &p.Changes[i]
			if isReplay != nil && isReplay(it) {
				st.Skipped++
				continue
			}
			if p.DeadLettered != nil && p.DeadLettered[it.Index] || !st.admit(it) {
				continue
			}
			if c.Shape != last && !shapes[c.Shape] {
				shapes[c.Shape] = true
				st.Shapes = append(st.Shapes, c.Shape)
			}
			last = c.Shape
			st.Items = append(st.Items, it)
		}
	}
	return nil
}

// admit reports whether a change's operation is one for this table to carry out.
func (st *staged) admit(it part.Item) bool {
	t := st.table
	c := it.Change()
	switch {
	case c.Err != nil:
		st.Bad.Add(it, c.Err)
	case st.naming.admit(st.View, it) != nil:
		st.Bad.Add(it, st.naming.verdict)
	case c.Op == change.Alter:
		st.statements = append(st.statements, it)
	case c.Replaced && !t.settings.Upserts():
		// The new row answers for the update.
	case (c.Op == change.Update || c.Op == change.Delete) && !t.settings.Upserts():
		remedy := "set write_mode: upsert with identifier_fields"
		if st.View != nil && schema.NeedsUpgrade(st.View.Table) {
			remedy += ", and " + schema.UpgradeRemedy(st.View.Table)
		} else if st.View == nil {
			remedy += " and upgrade_table: true"
		}
		st.Bad.Add(it, fmt.Errorf("the operation is %s, and write_mode append only adds rows: %s; "+
			"or set format_options.audit: true to keep every change as a row", c.Op, remedy))
	case c.Op != change.Truncate:
		return true
	default:
		return t.admitsTruncate(st, it)
	}
	return false
}

// settle waits for the table's earlier jobs, and returns the table as they leave it.
func (st *staged) settle(ctx context.Context) (*commit.View, error) {
	t := st.table
	if !st.Queued {
		if err := t.queue.drain(ctx); err != nil {
			return nil, err
		}
	}
	view, err := t.load(ctx, true)
	if err == nil && (view == nil || versionOf(view) != versionOf(st.View)) {
		err = fmt.Errorf("%w: the columns of %s have changed", fault.ErrConflict, t.name)
	}
	return view, err
}

// fits reports whether what was staged for one version of the table is right for another.
func (st *staged) fits(base *commit.View, layout schema.Layout) bool {
	if st.View.Metadata.TableUUID() != base.Metadata.TableUUID() ||
		layout.Equality != st.Layout.Equality || !slices.Equal(layout.KeyIDs(), st.Layout.KeyIDs()) ||
		st.View.Properties[schema.DefaultsProperty] != base.Properties[schema.DefaultsProperty] ||
		st.Patched && !base.OnlyRewrittenSince(st.View.SnapshotID()) {
		return false
	}
	if base.Schema.ID == st.View.Schema.ID {
		return true
	}
	for _, now := range base.Schema.Fields() {
		then, had := st.View.Schema.FindFieldByID(now.ID)
		// A column that was dropped and added again has a new id, under which nothing has been written.
		_, named := schema.Find(st.View.Schema, now.Name)
		if now.Required && !then.Required || named && !had || had && !now.Type.Equals(then.Type) {
			return false
		}
	}
	// A partition field whose column has been dropped can no longer be described.
	for _, field := range st.View.Spec.Fields() {
		if _, ok := base.Schema.FindFieldByID(field.SourceID()); !ok && base.Spec.ID() != st.View.Spec.ID() {
			return false
		}
	}
	return true
}

func (st *staged) checkClears(ctx context.Context) error {
	view, err := st.settle(ctx)
	if err != nil {
		return err
	}
	for _, c := range st.Clears {
		if err := checkClear(view, st.Settings, c.Change().Shape.Table, st.Shapes); err != nil {
			st.Bad.Taint(c.Item, err)
		}
	}
	return nil
}

// convertAndEvolve turns the items into chunks, and changes the table's columns until they fit or cannot.
func (st *staged) convertAndEvolve(ctx context.Context) error {
	t := st.table
	adding := t.settings.Changes.Of(config.AddColumn)
	ignore := adding == config.Ignore
	for {
		var err error
		st.Defaults, err = schema.DefaultsOf(st.View.Properties)
		if err != nil {
			return err
		}
		st.Chunks, err = st.Convert(ctx, st.Items, ignore)
		if err != nil {
			return err
		}
		var bad []badrow.Row
		var novel []part.Item
		for _, c := range st.Chunks {
			bad = append(bad, c.Bad...)
			for i := 0; c.Unknown && i < len(c.Bad); i++ {
				novel = append(novel, c.Bad[i].Item)
			}
		}
		if len(bad) == 0 {
			return nil
		}
		if len(novel) > 0 && adding == config.Log && !ignore {
			ignore = true
			warnOfUnknown(t, bad)
			continue
		}
		draft := st.draftOf(novel)
		for _, c := range st.Chunks {
			draft.Widen(c.Wider)
		}
		view, err := t.evolve(ctx, st.View, draft)
		if err != nil {
			return err
		}
		if versionOf(view) == versionOf(st.View) {
			for _, row := range bad {
				st.Bad.Add(row.Item, withRemedy(t, row.Err, draft))
			}
			return nil
		}
		st.Layout, err = t.layout(view)
		if err != nil {
			return err
		}
		st.View = view
	}
}

// draftOf asks for the columns of some rows, and for all that the job's sources declare.
func (st *staged) draftOf(items []part.Item) *schema.Draft {
	draft := schema.NewDraft(st.Settings)
	if st.View != nil {
		draft.Extend(st.View.Schema)
	}
	for _, shape := range st.Shapes {
		draft.Declare(shape)
	}
	var hinted *Part
	for _, it := range items {
		draft.Observe(typed.AsJSON(*it.Change()).Row, it.Change().Shape)
		if it.Hints != nil && it.Part != hinted {
			hinted = it.Part
			it.Hints(draft.Hint)
		}
	}
	return draft
}

func warnOfUnknown(t *table, bad []badrow.Row) {
	for _, row := range bad {
		if unknown := (*vector.UnknownColumnError)(nil); errors.As(row.Err, &unknown) {
			t.sink.warnings.warn(t.name, "add", "Table %s has no column %q, and schema_changes.add_column is log: its values are left out", t.name, unknown.Name)
			return
		}
	}
}

func withRemedy(t *table, err error, draft *schema.Draft) error {
	var null *vector.NullError
	var unknown *vector.UnknownColumnError
	switch adding := t.settings.Changes.Of(config.AddColumn); {
	case errors.As(err, &null):
		names := strings.Split(null.Column, ".")
		for i, name := range names {
			names[i] = schema.Quote(name)
		}
		return fmt.Errorf("%w: give it one, or run ALTER TABLE %s ALTER COLUMN %s DROP NOT NULL", err, schema.SQLName(t.name), strings.Join(names, "."))
	case !errors.As(err, &unknown):
	case adding == config.Fail:
		return config.Forbidden(config.AddColumn, fmt.Sprintf("the row has the new column %q", unknown.Name))
	case unknown.Name == "" || strings.HasSuffix(unknown.Name, "."):
		return errors.New("the row has a field with an empty name, which a column cannot have: rename or remove it in a processor")
	case adding == config.Apply:
		return fmt.Errorf("column %q cannot be added: %w", unknown.Name, draft.Obstacle())
	}
	return err
}

// refuseAll deals with rows from which no table can be made. A truncate has nothing to do then.
func (st *staged) refuseAll(err error) {
	syntax := vector.NewConverter(nil, vector.Options{IgnoreUnknown: true})
	for _, it := range st.Items {
		c := typed.AsJSON(*it.Change())
		if it.EmptiesTable() {
			continue
		}
		if _, own := syntax.Append(c.Row, c.Shape, vector.AbsentIsNull); own != nil {
			st.Bad.Add(it, own)
		} else {
			st.Bad.Add(it, errors.Unwrap(err))
		}
	}
	st.Items = nil
}
