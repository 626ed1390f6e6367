package output

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
)

// bareRows reports whether the messages are plain rows from no database, which name no key and no type of their own.
func (c Config) bareRows(sources []*change.Shape) bool {
	return c.decoding.Format == "row" && len(sources) == 0
}

// checkRules finds what is amiss in the settings, whichever tables the rows turn out to name.
func (c Config) checkRules(sources []*change.Shape, uses []use, report *check.Report) {
	var unknown []string
	for _, rule := range c.rules {
		unknown = append(unknown, schema.UnknownMappings(rule.Settings, sources)...)
	}
	slices.Sort(unknown)
	for _, name := range slices.Compact(unknown) {
		// Change events can bring a type that their database's user has made.
		note := report.Warn
		if len(sources) > 0 || c.bareRows(sources) {
			note = report.Fail
		}
		note("type_mapping", fmt.Sprintf("%q is not the name of any known type", name),
			"use the source's or Iceberg's name for a type, with no arguments; to give one column a type, use `columns`")
	}

	keyless := func(rule *route.Rule) bool {
		return !rule.Skip && rule.Settings.Upserts() && len(rule.Settings.Key) == 0
	}
	if len(uses) == 0 && c.bareRows(sources) && slices.ContainsFunc(c.rules, keyless) {
		report.Warn("tables", "plain rows name no key, so only tables that exist and have one can take upserts", "set identifier_fields")
	}
}

// checkAgainst names the settings that an existing table does not follow.
func (u use) checkAgainst(t *lake.Table, settings *config.Settings, report *check.Report) {
	for _, contradiction := range schema.Contradictions(settings, t) {
		report.Fail(u.subject(), contradiction, "")
	}
	if names := schema.UnsetProperties(settings, t); len(names) > 0 {
		report.Warn(u.subject(), "it differs from table_properties, which apply only to new tables, in "+strings.Join(names, ", "),
			fmt.Sprintf("run ALTER TABLE %s SET TBLPROPERTIES, or remove the entries", schema.SQLName(t.Name)))
	}
}
