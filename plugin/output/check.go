package output

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// A use is a target, and the source table that is written to it if that is known before a run.
type use struct {
	*route.Target
	source *change.Shape
}

// Check reports on the catalog, on storage, and on each table that the configuration or the given source
// tables name. It changes no table.
func (c Config) Check(ctx context.Context, cat lake.Catalog, sources []*change.Shape, report *check.Report) {
	uses := c.uses(sources, report)
	c.checkRules(sources, uses, report)
	var names []lake.Name
	for _, u := range uses {
		// One table for each namespace keeps the check of a whole database short. But a DLC database can hold
		// native and external tables, which take different keys.
		seen := slices.ContainsFunc(names, func(name lake.Name) bool { return name.Namespace == u.Name.Namespace })
		if !seen || c.Catalog.Type == catalog.DLC {
			names = append(names, u.Name)
		}
	}
	before := len(report.Findings)
	catalog.Check(ctx, c.Catalog, cat, names, report)
	if !slices.ContainsFunc(report.Findings[before:], func(f check.Finding) bool { return f.Subject == "catalog" && f.Level == check.OK }) {
		return // Each table would fail in the same way.
	}
	for _, u := range uses {
		report.Passed(u.subject(), u.check(ctx, cat, c.bareRows(sources), report))
	}
	if spelledApart(uses, report) {
		checkMerges(uses, report)
	}
	c.checkLifecycle(ctx, cat, uses, report)
	if len(uses)+len(sources) == 0 {
		report.OK("tables", "the messages name them, so each is checked when its first row arrives")
	}
}

func (c Config) uses(sources []*change.Shape, report *check.Report) (uses []use) {
	for _, source := range sources {
		subject := "table " + source.Table.Qualified()
		switch target, err := c.TargetOf(source.Table); {
		case !report.Passed(subject, err):
		case target == nil:
			report.OK(subject, "skipped by a route")
		default:
			uses = append(uses, use{target, source})
		}
	}
	fixed, err := c.Routes.Fixed()
	report.Passed("tables", err)
	for _, target := range fixed {
		if !slices.ContainsFunc(uses, func(u use) bool { return u.Target == target }) {
			uses = append(uses, use{Target: target})
		}
	}
	return uses
}

func (u use) subject() string {
	if u.source != nil {
		return fmt.Sprintf("table %s -> %s", u.source.Table.Qualified(), u.Name)
	}
	return "table " + u.Name.String()
}

func (u use) check(ctx context.Context, cat lake.Catalog, bareRows bool, report *check.Report) error {
	t, err := cat.Load(ctx, u.Name)
	state := "will be created"
	if lake.IsUnfinished(err) {
		if !u.Settings.CreateTable {
			return err
		}
		state = "is unfinished, and its first rows will finish it"
	}
	if errors.Is(err, lake.ErrNoTable) {
		t, err = nil, nil
	}
	if t != nil {
		err = u.checkOwner(t)
	}
	settings, source := u.Settings, &change.Shape{}
	if err == nil && u.source != nil {
		source = u.source
		settings, err = schema.SettingsFor(t, settings, source)
	}
	switch {
	case err != nil:
		return err
	case settings == nil:
		report.OK(u.subject(), "skipped, since it has no key")
		return nil
	case u.source == nil && t != nil && schema.Keyless(t):
		report.OK(u.subject(), "exists, and its source decides how it is written")
		return nil
	case settings.Mode != u.Settings.Mode:
		report.Warn(u.subject(), schema.KeylessProblem, schema.KeylessRemedy)
	}

	draft := schema.NewDraft(settings)
	draft.Declare(source)
	var warnings []string
	if t == nil {
		warnings, err = u.checkNew(draft, source.Key)
	} else {
		state, err = checkExisting(t, settings, source.Key, draft)
		warnings = schema.Warnings(t.Metadata.CurrentSchema())
		u.checkAgainst(t, settings, report)
	}
	key := strings.Join(schema.KeyOf(t, settings, source.Key), ", ")
	switch {
	case bareRows && settings.Upserts() && key == "":
		return schema.ErrNoKey
	case errors.Is(err, schema.ErrNoKey) && u.source == nil:
		report.Warn(u.subject(), "no key is named for its upserts, so each message must name one", "set identifier_fields")
	case err != nil:
		return err
	case settings.Upserts() && key != "":
		report.OK(u.subject(), "%s; %s by %s", state, settings.Mode, key)
	default:
		report.OK(u.subject(), "%s; %s", state, settings.Mode)
	}
	for _, warning := range warnings {
		report.Warn(u.subject(), warning, "")
	}
	if t != nil && u.source != nil && owners.Of(t.Metadata.Properties()).NoneRegistered() {
		if rows, _ := commit.NewView(t).Total("total-records"); rows > 0 {
			report.Warn(u.subject(), "it holds another writer's rows, which stay, so a truncate or a reload will stop the pipeline",
				"empty the table first, unless you mean to keep them")
		}
	}
	return nil
}

func (u use) checkNew(draft *schema.Draft, sourceKey []string) (warnings []string, err error) {
	if !u.Settings.CreateTable {
		return nil, write.Missing(u.Name)
	}
	def, err := draft.Define(u.Name, sourceKey, u.Fixed)
	if _, unseen := errors.AsType[schema.UnseenError](err); unseen && u.source == nil {
		return nil, nil // The rows will bring their columns.
	}
	if def.Schema != nil {
		warnings = schema.Warnings(def.Schema)
	}
	return warnings, err
}

// checkExisting applies the rules to the table as a run would leave it before writing, and says what that takes.
func checkExisting(t *lake.Table, s *config.Settings, sourceKey []string, draft *schema.Draft) (state string, err error) {
	state = "exists"
	if upgrade := schema.Upgrade(t); upgrade != nil && s.UpgradeTable && s.Upserts() {
		upgraded := *t
		upgraded.Metadata, err = table.UpdateTableMetadata(t.Metadata, append(upgrade.Updates, table.NewSetPropertiesUpdate(upgrade.Properties)), "")
		if err != nil {
			return "", err
		}
		t, state = &upgraded, "will be upgraded"
	}
	if _, steps := draft.Evolve(t.Metadata); len(steps) > 0 {
		state += " (a run will have " + strings.Join(steps, ", ") + ")"
	}
	_, err = schema.Check(t, s, sourceKey)
	return state, err
}
