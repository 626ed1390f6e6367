package mirror

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/schema/ddlplan"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
	"github.com/dlc-iceberg/dlc-connect/internal/write/replacement"
)

// lockedTable is a source table's target during one call, when no batch is written to it.
type lockedTable struct {
	*Mirror
	handle write.Handle
	routed *route.Target
	stream *change.Stream
	shape  *change.Shape
	// renamedFrom is the name that the call takes from the source, if both names have this target.
	renamedFrom *change.Table
	keyless     bool

	// see sets what follows. view is nil if the table does not exist, and planned is as pending's swap will leave it.
	view    *commit.View
	planned *lake.Table
	// pending is the source's replacement, and former that of renamedFrom.
	pending, former *replacement.Record
}

type planner func(ddlplan.Table) (ddlplan.Outcome, error)

func (t *lockedTable) setKeyless(keyless bool) {
	t.keyless = keyless
	settings := t.routed.Settings
	if keyless {
		settings = settings.Appending()
	}
	t.handle.WriteAs(settings)
}

// openedOf describes the target to the feed.
func (t *lockedTable) openedOf(outcome ddlplan.Outcome) feed.Opened {
	after := outcome.After
	if t.pending.Frozen {
		outcome.Stale = cmp.Or(outcome.Stale, change.StaleBefore)
	}
	damage := damageTo(t.view, t.shape.Table)
	return feed.Opened{
		Damage:       damage,
		TakesChanges: !t.pending.Frozen && !after.Append && damage == "",
		Handling:     source.Handling{Append: after.Append, Key: after.Key},
		Stale:        outcome.Stale,
		ID:           t.view.Metadata.TableUUID().String(),
		Settled:      after.Watermark,
		Keeps:        after.Keeps,
		Namesakes:    after.Namesakes,
	}
}

// create makes the table if it is missing.
func (t *lockedTable) create(ctx context.Context) error {
	if t.view != nil {
		return nil
	}
	registry := owners.Of(nil)
	record, _ := registry.Register(t.shape.Table) // There is nothing to read.
	record.FollowsKey = t.routed.Settings.Upserts() && len(t.routed.Settings.Key) == 0
	properties := iceberg.Properties{}
	registry.Save(properties)
	view, err := t.handle.Create(ctx, t.shape, properties)
	if err != nil {
		return err
	}
	return t.see(view)
}

// ready checks the table's rules, and gives it the shape's columns. A replacement with its own does so at its first rows.
func (t *lockedTable) ready(ctx context.Context) error {
	if t.pending.Schema != nil {
		return nil
	}
	view, err := t.handle.Ready(ctx, t.view, t.shape)
	if err != nil {
		return err
	}
	return t.see(view)
}

// try plans for the version of the table that was seen last.
func (t *lockedTable) try(ctx context.Context, plan planner) (ddlplan.Outcome, error) {
	none, err := empty(ctx, t.view)
	if err != nil {
		return ddlplan.Outcome{}, err
	}
	outcome, err := plan(ddlplan.Table{
		Table: t.planned, Settings: t.routed.Settings, Empty: none, Ordered: keyorder.InUse(t.view), Damage: t.view.Damage().After,
	})
	if err == nil {
		err = t.checkSpelling(outcome.After.OtherSources)
	}
	if err == nil {
		err = t.Route.checkMerge(t.view.Table, route.Placed{Source: t.shape.Table, Target: t.routed}, outcome.After.OtherSources)
	}
	return outcome, err
}

// empty reports whether the table has no data file.
func empty(ctx context.Context, view *commit.View) (bool, error) {
	manifests, err := view.Manifests(ctx)
	return !slices.ContainsFunc(manifests, func(m iceberg.ManifestFile) bool {
		return m.ManifestContent() == iceberg.ManifestContentData && (m.HasAddedFiles() || m.HasExistingFiles())
	}), err
}

// commit lands a plan's edit, if it has one.
func (t *lockedTable) commit(ctx context.Context, plan planner) (outcome ddlplan.Outcome, err error) {
	// warnings are those of the last plan that had an edit, which a later attempt may find to have landed.
	var warnings []string
	err = t.edit(ctx, func() (edit *write.Edit, err error) {
		outcome, err = t.try(ctx, plan)
		if err != nil || outcome.Drop || outcome.IsZero() {
			return nil, err
		}
		warnings = outcome.Warnings
		return t.withReplacement(ctx, outcome)
	})
	if err != nil {
		return outcome, err
	}
	for _, warning := range warnings {
		t.Log.Warn(warning)
	}
	return outcome, nil
}

// editOf returns what makes a planned edit to the target at once.
func (t *lockedTable) editOf(planned ddlplan.Edit) (*write.Edit, error) {
	edit := &write.Edit{}
	if s := planned.Schema; s != nil {
		for _, f := range s.Fields() {
			if err := schema.CheckName(t.view.Metadata, f.ID, f.Name); err != nil {
				return nil, fault.Refuse("table %s: %w", t.view.Name, err)
			}
		}
		edit.Change = *schema.Replace(t.view.Metadata, s.Fields(), s.IdentifierFieldIDs)
	}
	edit.Properties = planned.Set
	edit.Rewrite = planned.Rewrite
	if planned.Clear {
		edit.Clear = []change.Table{t.shape.Table}
	}
	return edit, nil
}

// edit commits what plan returns, unless that is nil. It is called for each attempt, once t has seen the attempt's base.
func (t *lockedTable) edit(ctx context.Context, plan func() (*write.Edit, error)) error {
	before, key := t.view, t.planned.Metadata.CurrentSchema().IdentifierFieldIDs
	landed, err := t.handle.Commit(ctx, t.stream, func(base *commit.View) (*write.Edit, error) {
		if err := t.see(base); err != nil {
			return nil, err
		}
		return plan()
	})
	if err == nil {
		err = t.see(landed)
	}
	if err != nil {
		return err
	}
	if before.Schema.ID != landed.Schema.ID {
		t.Log.Info("Followed a schema change", "table", landed.Name.String(), "source", t.shape.Table.Qualified(), "columns", columnsOf(landed.Schema))
	}
	if !slices.Equal(key, t.planned.Metadata.CurrentSchema().IdentifierFieldIDs) {
		mode, err := schema.ModeOf(t.planned, t.routed.Settings, t.shape)
		if err != nil {
			return err
		}
		t.setKeyless(mode.Keyless)
	}
	return t.handle.Attach(ctx, t.shape.Table, t.pending)
}

func columnsOf(s *iceberg.Schema) string {
	columns := make([]string, s.NumFields())
	for i, f := range s.Fields() {
		columns[i] = schema.Quote(f.Name) + " " + schema.TypeName(f.Type)
	}
	return strings.Join(columns, ", ")
}

// warnKeyless tells of a table that is appended to although the settings ask for upserts.
func (t *lockedTable) warnKeyless() {
	if t.keyless {
		t.Log.Warn(fmt.Sprintf("Table %s %s: %s", t.shape.Table.Qualified(), schema.KeylessProblem, schema.KeylessRemedy))
	}
}

// checkKey refuses a target whose own key cannot tell rows apart as its source's does.
func (t *lockedTable) checkKey(after ddlplan.Status) error {
	if t.keyless || after.Append || len(t.routed.Settings.Key) > 0 || covers(after.Key, t.shape.Key) {
		return nil
	}
	return fault.Refuse("%s has the key %q, but %s has its own, %q, so rows that differ only in the rest would replace each other: "+
		"route the table to a new name or, if the source's rows are unique by the target's key, name that in identifier_fields",
		t.shape.Table.Qualified(), t.shape.Key, t.routed.Name, after.Key)
}

// covers reports whether a key has all of the given columns.
func covers(key, columns []string) bool {
	return !slices.ContainsFunc(columns, func(column string) bool { return !config.HasName(key, column) })
}
