package route

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
)

func TestTablesMergeOnlyWhereTheConfigurationAsks(t *testing.T) {
	ods := Template{Text: "ods"}
	fromName := func(edit func(string) string) Template {
		return Template{Eval: func(name any) (string, error) { return edit(name.(string)), nil }}
	}
	prefixed := fromName(func(name string) string { return "ods_" + name })
	trimmed := fromName(func(name string) string { return strings.TrimRight(name, "_12") })
	route := func(match string, table Template) Rule {
		return Rule{Match: regexp.MustCompile("^" + match + "$"), Namespace: ods, Table: table}
	}
	for name, c := range map[string]struct {
		rule         Rule
		sourceColumn string
		a, b         string
		asks         bool
	}{
		"two servers":                {Rule{}, "", "p/a.t", "q/a.t", false},
		"two servers, by a capture":  {route(`a\.(.*)`, Template{Text: "x_$1"}), "", "p/a.t", "q/a.t", false},
		"a namespace":                {Rule{Namespace: ods}, "", "p/a.t", "p/b.t", false},
		"a route's namespace":        {route(`.*`, Template{}), "", "p/a.t", "p/b.t", false},
		"a template of the name":     {Rule{Namespace: ods, Table: prefixed}, "", "p/a.t", "p/b.t", false},
		"the same, in a route":       {route(`.*`, prefixed), "", "p/a.t", "p/b.t", false},
		"a source column":            {Rule{}, "shard", "p/a.t", "q/a.t", true},
		"merge_sources":              {Rule{Merge: true}, "", "p/a.t", "q/a.t", true},
		"a fixed name":               {Rule{Table: Template{Text: "t"}}, "", "p/a.t", "q/a.t", true},
		"a capture of both":          {route(`shop_\d\.(.*)`, Template{Text: "$1"}), "", "p/shop_1.t", "p/shop_2.t", true},
		"a template that trims":      {Rule{Table: trimmed}, "", "p/a.t_1", "p/a.t_2", true},
		"a route to another's table": {route(`ods\.(.*)_part\d`, Template{Text: "$1"}), "", "p/ods.t", "p/ods.t_part1", true},
	} {
		t.Run(name, func(t *testing.T) {
			c.rule.Settings = &config.Settings{SourceColumn: c.sourceColumn}
			router := New([]*Rule{&c.rule, {Settings: c.rule.Settings}}, false)
			place := func(source string) Placed {
				parts := regexp.MustCompile(`[/.]`).Split(source, 3)
				table := change.Table{Server: parts[0], Database: parts[1], Name: parts[2]}
				target, err := router.Target(table, table.Name)
				require.NoError(t, err)
				return Placed{table, target}
			}
			a, b := place(c.a), place(c.b)
			require.Equal(t, a.Name, b.Name)
			require.Equal(t, c.asks, CheckMerge(a, b) == nil)
			require.Equal(t, c.asks, CheckMerge(b, a) == nil)
		})
	}
}

func TestNewestOfATablesPipelinesTakesThePlaceOfTheOthers(t *testing.T) {
	table := func(pipeline, name string) change.Table {
		return change.Table{Server: pipeline, Database: "a", Name: name}
	}
	older, newer, stranger, otherTable := table("p", "t"), table("q", "t"), table("r", "t"), table("p", "u")
	epochs := map[change.Table]uint64{older: 1, otherTable: 1, newer: 2}
	current := func(own change.Table, others ...change.Table) []change.Table {
		return Current(own, others, func(source change.Table) uint64 { return epochs[source] })
	}
	require.Empty(t, current(newer, older))
	require.Equal(t, []change.Table{newer}, current(older, newer))
	require.Equal(t, []change.Table{newer}, current(stranger, older, newer))
	require.Equal(t, []change.Table{otherTable, stranger}, current(newer, otherTable, stranger))
}
