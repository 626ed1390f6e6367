package mirror

import (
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
)

// lockedTable is a source table's target during one call, when no batch is written to it.
type lockedTable struct {
	*Mirror
	handle write.Handle
	routed *route.Target
	stream *change.Stream
	shape  *change.Shape
	// view is nil if the table does not exist.
	view    *commit.View
	keyless bool
}

type planner func(ddlplan.Table) (ddlplan.Outcome, error)

func (t *lockedTable) table() *lake.Table {
	if t.view == nil {
		return nil
	}
	return t.view.Table
}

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
	return feed.Opened{
		Handling:  source.Handling{Append: after.Append, Key: after.Key},
		Stale:     outcome.Stale,
		ID:        t.view.Metadata.TableUUID().String(),
		Settled:   after.Watermark,
		Keeps:     after.Keeps,
		Namesakes: after.Namesakes,
	}
}

// create makes the table if it is missing.
func (t *lockedTable) create(ctx context.Context) (err error) {
	if t.view != nil {
		return nil
	}
	registry := owners.Of(nil)
	record, _ := registry.Register(t.shape.Table) // There is nothing to read.
	record.FollowsKey = t.routed.Settings.Upserts() && len(t.routed.Settings.Key) == 0
	properties := iceberg.Properties{}
	registry.Save(properties)
	t.view, err = t.handle.Create(ctx, t.shape, properties)
	return err
}

// ready checks the table's rules, and gives it the shape's columns.
func (t *lockedTable) ready(ctx context.Context) (err error) {
	t.view, err = t.handle.Ready(ctx, t.view, t.shape)
	return err
}

// try plans for the version of the table that was seen last.
func (t *lockedTable) try(ctx context.Context, plan planner) (ddlplan.Outcome, error) {
	none, err := empty(ctx, t.view)
	if err != nil {
		return ddlplan.Outcome{}, err
	}
	outcome, err := plan(ddlplan.Table{Table: t.view.Table, Settings: t.routed.Settings, Empty: none})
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

// commit lands a plan's edit. One that changes nothing is committed only if always is set.
func (t *lockedTable) commit(ctx context.Context, plan planner, always bool) (outcome ddlplan.Outcome, err error) {
	before := t.view
	// warnings are those of the last plan that had an edit, which a later attempt may find to have landed.
	var warnings []string
	landed, err := t.handle.Commit(ctx, t.stream, func(base *commit.View) (*write.Edit, error) {
		t.view = base
		var err error
		outcome, err = t.try(ctx, plan)
		if err != nil || outcome.Drop || outcome.IsZero() && !always {
			return nil, err
		}
		warnings = outcome.Warnings
		edit := &write.Edit{}
		if s := outcome.Schema; s != nil {
			for _, f := range s.Fields() {
				if err := schema.CheckName(base.Metadata, f.ID, f.Name); err != nil {
					return nil, fault.Refuse("table %s: %w", base.Name, err)
				}
			}
			edit.Change = *schema.Replace(base.Metadata, s.Fields(), s.IdentifierFieldIDs)
		}
		edit.Properties = outcome.Set
		if outcome.Clear {
			edit.Clear = &t.shape.Table
		}
		return edit, nil
	})
	if err != nil {
		return outcome, err
	}
	t.view = landed
	for _, warning := range warnings {
		t.Log.Warn(warning)
	}
	if before.Schema.ID != landed.Schema.ID {
		t.Log.Info("Followed a schema change", "table", landed.Name.String(), "source", t.shape.Table.Qualified(), "columns", columnsOf(landed.Schema))
	}
	if !slices.Equal(before.Schema.IdentifierFieldIDs, landed.Schema.IdentifierFieldIDs) {
		mode, err := schema.ModeOf(landed.Table, t.routed.Settings, t.shape)
		t.setKeyless(mode.Keyless)
		return outcome, err
	}
	return outcome, nil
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
