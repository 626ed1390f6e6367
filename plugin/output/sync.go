package output

import (
	"maps"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/format"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/mirror"
)

const (
	fieldSchemaChanges = "schema_changes"
	fieldMerge         = "merge_sources"
	fieldNoKey         = "on_no_key"
)

var schemaChangeDocs = map[config.Kind]string{
	config.AddColumn:     "A new column. If it gives existing rows a value, a database input loads the table again.",
	config.RenameColumn:  "A renamed column. Unless that is applied, its values keep the old name.",
	config.ChangeType:    "A column's new type. `reload` is `apply` that replaces a column which Iceberg cannot convert, and loads the table again.",
	config.TruncateTable: "A truncated table. With `write_mode: append` the rows always stay.",
	config.DropColumn:    "A dropped column.",
	config.RenameTable:   "A renamed table. Its new name is always loaded; `apply` also drops the old name's target.",
	config.DropTable:     "A dropped table.",
}

func schemaChangesField(unset func(*service.ConfigField, any) *service.ConfigField) *service.ConfigField {
	var kinds []*service.ConfigField
	for _, kind := range config.Kinds {
		var choices []string
		for _, policy := range kind.Policies() {
			choices = append(choices, string(policy))
		}
		kinds = append(kinds, unset(service.NewStringEnumField(string(kind), choices...).Description(schemaChangeDocs[kind]), string(config.Policies{}.Of(kind))))
	}
	return service.NewObjectField(fieldSchemaChanges, kinds...).
		Description("What to do about each kind of change to a source's schema: `apply` it, `ignore` it, `log` it and go on, or `fail`.").
		Optional().Advanced()
}

func noKeyField() *service.ConfigField {
	return service.NewStringAnnotatedEnumField(fieldNoKey, map[string]string{
		string(config.NoKeyAppend): "Append its rows. An update or delete is a bad row.",
		string(config.NoKeySkip):   "Leave the table out.",
		string(config.NoKeyFail):   "Park the table.",
	}).Description("What to do with a database input's table that has no key, when the write mode needs one.").Advanced()
}

func mergeField() *service.ConfigField {
	return service.NewBoolField(fieldMerge).
		Description("Let a database input's tables share a target that has no `source_column`. Their keys must never collide.").Advanced()
}

// following reads the settings for following a source, over those that s has inherited.
func (r *reader) following(s *config.Settings) {
	readChoice(r, fieldNoKey, &s.OnNoKey, config.NoKeyAppend, config.NoKeySkip, config.NoKeyFail)
	own := &reader{conf: r.conf.Namespace(fieldSchemaChanges), linting: r.linting}
	inherited := s.Changes
	s.Changes = config.Policies{}
	for _, kind := range config.Kinds {
		s.Changes[kind] = s.Changes.Of(kind)
	}
	maps.Copy(s.Changes, inherited)
	for kind, policy := range s.Changes {
		readChoice(own, string(kind), &policy, kind.Policies()...)
		s.Changes[kind] = policy
	}
	r.fail(own.err)
}

// TargetOf returns where a database input's table goes, or nil if a route skips it.
func (c Config) TargetOf(table change.Table) (*route.Target, error) {
	msg := service.NewMessage(nil)
	msg.MetaSetMut("database", table.Database)
	msg.MetaSetMut("table", table.Name)
	return c.Routes.Target(table, msg)
}

// checkMerges reports each target that is shared by accident, or whose several sources could not be told apart.
func checkMerges(uses []use, report *check.Report) {
	sources := map[lake.Name][]route.Placed{}
	for _, u := range uses {
		if u.source == nil || u.Settings.SourceColumn != "" {
			continue
		}
		own := route.Placed{Source: u.source.Table, Target: u.Target}
		earlier := sources[u.Name]
		sources[u.Name] = append(earlier, own)
		subject := "table " + u.Name.String()
		if len(earlier) > 0 && report.Passed(subject, route.CheckMerge(own, earlier[0])) && len(earlier) == 1 {
			report.Warn(subject,
				"several tables are merged into it, so their keys must not collide, and a truncate or a reload of one parks the table", "set source_column")
		}
	}
}

// newMirror returns the side of the output that database inputs call.
func (o *output) newMirror() *mirror.Mirror {
	return &mirror.Mirror{
		Sink: o.sink, Catalog: o.catalog, Log: o.log, Route: o.config.TargetOf,
		Branch: o.branch, Routing: o.routing, Audit: o.config.decoding.Audit.Enabled,
	}
}

// retried has a fault that precedes a write count against readiness.
func (o *output) retried(loop *fault.Loop, err error) { o.monitor.Retried(lake.Name{}, loop, err) }

// receive makes ready the targets of a batch's rows from database inputs. It waits out any fault, as a write does.
func (o *output) receive(batch service.MessageBatch) error {
	var last *change.Shape
	for _, msg := range batch {
		origin := format.OriginOf(msg)
		if origin == nil || origin.Shape == nil || origin.Shape == last {
			continue
		}
		last = origin.Shape
		err := o.mirror.Receive(o.life, origin)
		if err != nil {
			err = fault.Policy{Forever: true, Log: o.log, Watch: o.retried}.Do(o.life, func() error { return o.mirror.Receive(o.life, origin) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}
