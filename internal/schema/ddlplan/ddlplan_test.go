package ddlplan

import (
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
)

func truncate(source string) change.SchemaChange {
	c := ddl(source, source)
	c.Truncated = true
	return c
}

func filled(c change.SchemaChange, columns ...string) change.SchemaChange {
	c.Filled = columns
	return c
}

func TestColumnsSwapTheirNames(t *testing.T) {
	g := newTarget(t, "*id a b", config.Settings{}, "t *id a b")
	require.False(t, g.alter(ddl("t *id a b", "t *id b a", "a", "b", "b", "a")).Stale != "")
	g.has("*id b a", 1, 2, 3)
	require.Empty(t, g.aliases("t"))
}

func TestNameOfADroppedColumnIsUsedAgain(t *testing.T) {
	g := newTarget(t, "*id a b", config.Settings{}, "t *id a b")
	require.Len(t, g.alter(ddl("t *id a b", "t *id")).Warnings, 2)
	g.has("*id a b", 1, 2, 3)
	g.alter(ddl("t *id", "t *id a:string"))
	g.has("*id b a:string", 1, 3, 4)
	g.alter(ddl("t *id a:string", "t *id b:string", "a", "b"))
	g.has("*id b:string", 1, 4)
}

func TestOneStatementDropsAColumnAndRenamesAnotherToIt(t *testing.T) {
	g := newTarget(t, "*id a b", config.Settings{}, "t *id a b")
	g.alter(ddl("t *id a b", "t *id a", "b", "a"))
	g.has("*id a", 1, 3)
}

func TestAppendTableKeepsADroppedColumnsValues(t *testing.T) {
	g := newTarget(t, "id a", config.Settings{Mode: config.Append}, "t *id a")
	g.alter(ddl("t *id a", "t *id"))
	require.False(t, g.alter(ddl("t *id", "t *id a:string")).Stale != "")
	g.has("id a a_2:string", 1, 2, 3)
	require.Equal(t, map[string]int{"a": 3}, g.aliases("t"))
	require.False(t, g.alter(truncate("t *id a:string")).Clear)
}

func TestIgnoredRenameKeepsTheValuesFlowing(t *testing.T) {
	g := newTarget(t, "*id a", config.Settings{Changes: config.Policies{config.RenameColumn: config.Ignore}}, "t *id a")
	require.Empty(t, g.alter(ddl("t *id a", "t *id b", "a", "b")).Warnings)
	g.alter(ddl("t *id b", "t *id b a"))
	g.has("*id a a_2", 1, 2, 3)
	require.Equal(t, map[string]int{"b": 2, "a": 3}, g.aliases("t"))
}

func TestColumnThatTheKeySettingNamesKeepsItsName(t *testing.T) {
	g := newTarget(t, "id *code", config.Settings{Key: []string{"code"}}, "t *id code")
	require.Equal(t, []string{"sku"}, g.alter(ddl("t *id code", "t *id sku", "code", "sku")).After.Key)
	g.has("id *code", 1, 2)
	g.refuses(ddl("t *id sku", "t *id"), "part of the key")
}

func TestShardsRenameAndDropOneAtATime(t *testing.T) {
	g := newTarget(t, "*id a", config.Settings{Changes: config.Policies{config.DropColumn: config.Apply}}, "t1 *id a", "t2 *id a")
	g.alter(ddl("t1 *id a", "t1 *id b", "a", "b"))
	require.Equal(t, map[string]int{"a": 2}, g.aliases("t2"))
	g.alter(ddl("t2 *id a", "t2 *id b", "a", "b"))
	require.Empty(t, g.aliases("t2"))
	g.alter(ddl("t1 *id b", "t1 *id"))
	g.has("*id b", 1, 2)
	g.alter(ddl("t2 *id b", "t2 *id"))
	g.has("*id", 1)
}

func TestOneShardNeverRemovesAnothersRows(t *testing.T) {
	g := newTarget(t, "*id", config.Settings{Changes: config.Policies{config.DropTable: config.Apply}}, "t1 *id", "t2 *id")
	const cause = "also holds rows of shop.t2"
	g.refuses(truncate("t1 *id"), cause)
	g.refuses(filled(ddl("t1 *id", "t1 *id a"), "a"), cause)
	g.refuses(ddl("t1 *id", "t1 *id *a"), cause)
	g.refuses(ddl("", "t1 *id"), cause)
	_, err := g.BeginLoad(shape("t1 *id"), "")
	require.ErrorContains(t, err, cause)
	_, err = g.Leave(g.next(ddl("t1 *id", "")), false)
	require.ErrorContains(t, err, cause)
	require.False(t, g.commit(g.BeginLoad(shape("t3 *id"), "")).Clear, "a first load has nothing to remove")

	g = newTarget(t, "*id *shard:string", config.Settings{SourceColumn: "shard", Changes: g.Settings.Changes}, "t1 *id", "t2 *id")
	for _, o := range []Outcome{g.alter(truncate("t1 *id")), g.commit(g.Leave(g.next(ddl("t1 *id", "")), false))} {
		require.True(t, o.Clear && !o.Drop)
	}
}

func TestRowsThatWereThereFirstAreNeverRemoved(t *testing.T) {
	g := newTarget(t, "*id", config.Settings{})
	require.False(t, g.commit(g.BeginLoad(shape("t *id"), "")).Clear)
	g.store("t")
	g.refuses(truncate("t *id"), "there before the pipeline")

	g.Empty = true
	g.alter(truncate("t *id"))
	g.Empty = false
	require.True(t, g.alter(truncate("t *id")).Clear)
}

func TestTableThatWasTakenOverIsNotLoadedOnTopOfItsRows(t *testing.T) {
	g := newTarget(t, "*id", config.Settings{})
	g.commit(g.Open(g.stream, 0, shape("t *id")))
	g.refuses(filled(ddl("t *id", "t *id a"), "a"), "there before the pipeline")

	_, err := g.BeginLoadAfterTakeover(shape("t *id"), "load")
	require.ErrorContains(t, err, "there before the pipeline")
	_, err = g.BeginLoad(shape("t *id"), "load")
	require.NoError(t, err, "a first load may go over the rows")

	g.Empty = true
	g.commit(g.BeginLoadAfterTakeover(shape("t *id"), "load"))
	g.Empty = false
	require.True(t, g.Separable(shape("t *id").Table), "a table that has been emptied is the pipeline's own")
}

func TestReplayChangesNothingAndStillOwesTheReload(t *testing.T) {
	g := newTarget(t, "*id a", config.Settings{}, "t *id a")
	steps := []change.Alteration{
		g.next(truncate("t *id a")), g.next(ddl("t *id a", "t *id b", "a", "b")), g.next(filled(ddl("t *id b", "t *id b a"), "a")),
	}
	for _, a := range steps {
		g.commit(g.Alter(a, false))
	}
	require.EqualValues(t, 4, g.commit(g.Open(g.stream, 0, shape("t *id a"))).After.Watermark)
	for i, a := range steps {
		o := g.commit(g.Alter(a, false))
		require.Zero(t, o.Edit)
		require.Equal(t, i == 2, o.Stale != "")
	}
}

func TestImpossibleTypeChange(t *testing.T) {
	g := newTarget(t, "*id a b", config.Settings{}, "t *id a b")
	g.alter(ddl("t *id a b", "t *id a:long b"))
	g.alter(ddl("t *id a:long b", "t *id a b"))
	g.has("*id a:long b", 1, 2, 3)
	g.refuses(ddl("t *id a b", "t *id a:string b"), "change_type to reload")

	g.Settings.Changes = config.Policies{config.ChangeType: config.Reload}
	require.Equal(t, change.ColumnReplaced, g.alter(ddl("t *id a b", "t *id a:string b")).Stale)
	g.has("*id a:string b", 1, 4, 3)
	require.True(t, g.alter(ddl("t *id a:string b", "t *id:string a:string b")).Clear)
	g.has("*id:string a:string b", 5, 4, 3)
}

func TestKeyFollowsTheSource(t *testing.T) {
	g := newTarget(t, "*id a", config.Settings{}, "t *id a")
	o := g.alter(ddl("t *id a", "t id *a"))
	require.True(t, o.Clear && o.Stale == change.KeyChanged)
	g.has("id *a", 1, 2)
	require.True(t, g.alter(ddl("t id *a", "t id a")).After.Append)
	require.Equal(t, "false", g.Property("write.upsert.enabled"))

	a := g.next(ddl("t id a", "t *id a"))
	a.CanReload = false
	_, err := g.Alter(a, false)
	require.ErrorIs(t, err, change.ErrNoReload)
}

func TestTableMadeAgainReplacesWhatWasKept(t *testing.T) {
	for name, arrive := range map[string]func(*target) Outcome{
		"logged": func(g *target) Outcome { return g.alter(ddl("", "t *name:string a:string b")) },
		"found":  func(g *target) Outcome { return g.commit(g.Open(g.stream, 2, shape("t *name:string a:string b"))) },
	} {
		t.Run(name, func(t *testing.T) {
			g := newTarget(t, "*id a b own", config.Settings{}, "t *id a b")
			require.False(t, g.commit(g.Leave(g.next(ddl("t *id a b", "")), false)).Clear)
			require.True(t, arrive(g).Clear)
			g.has("b own *name:string a:string", 3, 4, 5, 6)
		})
	}
}

func TestRenameWithinOneTargetKeepsTheRows(t *testing.T) {
	g := newTarget(t, "*id", config.Settings{Changes: config.Policies{config.RenameTable: config.Apply}}, "t *id")
	c := ddl("t *id", "u *id")
	left, arrived := g.commit(g.Leave(g.next(c), true)), g.commit(g.Alter(g.next(c), true))
	require.False(t, left.Clear || left.Drop || arrived.Clear || arrived.Stale != "")
	require.True(t, g.commit(g.BeginLoad(shape("u *id"), "")).Clear, "the rows are the new name's now")
}

func TestRenamedTableIsNotDroppedIfItCannotBeLoaded(t *testing.T) {
	g := newTarget(t, "*id", config.Settings{Changes: config.Policies{config.RenameTable: config.Apply}}, "t *id")
	a := g.next(ddl("t *id", "u *id"))
	require.True(t, g.commit(g.Leave(a, false)).Drop)
	a.CanReload = false
	require.False(t, g.commit(g.Leave(a, false)).Drop)
}

func TestNewerRecordIsRefused(t *testing.T) {
	source := shape("t").Table
	g := newTarget(t, "*id", config.Settings{})
	g.commit(Outcome{Edit: Edit{Set: iceberg.Properties{owners.Property(source): `{"version":2,"aliases":[]}`}}}, nil)
	_, err := owners.Aliases(g.Metadata, []*change.Shape{{Table: source}})
	require.ErrorContains(t, err, "run a newer release")
}

func TestStaleRowsHaveANamedReason(t *testing.T) {
	rewritten := ddl("t *id a", "t *id a")
	rewritten.Rewritten = true
	for want, c := range map[change.Staleness]change.SchemaChange{
		"":                   ddl("t *id a", "t *id a b"),
		change.ColumnFilled:  filled(ddl("t *id a", "t *id a b"), "b"),
		change.RowsRewritten: rewritten,
		change.TableRenamed:  ddl("u *id a", "t *id a"),
	} {
		require.Equal(t, want, newTarget(t, "*id a", config.Settings{}, "t *id a").alter(c).Stale)
	}
}

func TestStatementMeetsTheSamePoliciesButOnlyRenames(t *testing.T) {
	source := shape("t").Table
	var logged []string
	log := func(e Event) { logged = append(logged, e.What) }
	g := newTarget(t, "*id a b", config.Settings{}, "t *id a b")

	edit, err := g.Statement(source, &change.Statement{Renamed: map[string]string{"A": "b", "b": "a"}, TableDropped: true}, log)
	require.NoError(t, err)
	require.Equal(t, []string{"id", "b", "a"}, []string{edit.Schema.Fields()[0].Name, edit.Schema.Fields()[1].Name, edit.Schema.Fields()[2].Name})
	require.Equal(t, []string{"shop.t was dropped"}, logged)

	_, err = g.Statement(source, &change.Statement{Renamed: map[string]string{"a": "b"}}, log)
	require.ErrorContains(t, err, "the table has both")

	drop := &change.Statement{Dropped: []string{"b"}}
	g.Settings.Changes = config.Policies{config.DropColumn: config.Apply}
	_, err = g.Statement(source, drop, log)
	require.ErrorContains(t, err, "not done on the word of a message")

	g.Settings.Changes[config.DropColumn] = config.Fail
	_, err = g.Statement(source, drop, log)
	require.Error(t, err)
	g.refuses(ddl("t *id a b", "t *id a"), err.Error())
}

func TestKeyWhoseOrderIsStoredIsNotCast(t *testing.T) {
	g := newTarget(t, "*id a", config.Settings{}, "t *id a")
	g.Ordered = true
	c := ddl("t *id a", "t *id:string a")
	c.Lossless = []string{"id"}
	g.refuses(c, "Iceberg cannot make that")

	c = ddl("t *id a", "t *id a:string")
	c.Lossless = []string{"a"}
	require.NotNil(t, g.alter(c).Rewrite)
}
