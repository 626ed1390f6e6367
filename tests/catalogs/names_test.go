package catalogs

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dlctest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

const clash = "would both be the table"

var reduced = lake.Name{Namespace: "shop", Table: "a_b"}

// inserting is a pipeline that inserts a row with the id 1 for each source table. The row's value is that table's name.
func inserting(t *testing.T, mock *dlctest.Server, settings string, sources ...string) string {
	var records strings.Builder
	for _, source := range sources {
		database, name, _ := strings.Cut(source, ".")
		fmt.Fprintf(&records, `{"op":"c","after":{"id":1,"value":%q},"source":{"db":%q,"table":%q}}`+"\n", name, database, name)
	}
	return fmt.Sprintf(`input: {file: {paths: [%q]}}
output: {dlc_iceberg: {%s, format: debezium, write_mode: upsert, identifier_fields: [id], %s}}`,
		rig.WriteFile(t, "records.json", records.String()), mock.YAML(), settings)
}

func (s site) requireValue(t *testing.T, value string) {
	t.Helper()
	rig.RequireRows(t, []rig.Row{event{id: 1, value: value}.row()}, readRows(t, s.open(t), reduced))
}

func (s site) unset(t *testing.T, properties ...string) {
	t.Helper()
	cat := s.open(t)
	_, err := cat.Commit(t.Context(), load(t, cat, reduced), nil, []table.Update{table.NewRemovePropertiesUpdate(properties)})
	require.NoError(t, err)
}

// requireClash runs a pipeline until it reports a clash.
func requireClash(t *testing.T, pipeline string) {
	t.Helper()
	p := rig.Start(t, pipeline)
	p.WaitMessage(clash)
	p.Kill()
}

func TestNamesThatReduceToOneAreRefusedAcrossRestarts(t *testing.T) {
	for name, c := range map[string]struct{ settings, first, second string }{
		"the reduced name first": {"", "shop.a-b", "shop.a_b"},
		"the plain name first":   {"", "shop.a_b", "shop.a b"},
		"letter case":            {"", "shop.A_B", "shop.a_b"},
		"databases":              {"table: a_b", "Shop.x", "shop.y"},
		"an interpolation":       {`namespace: shop, table: '${! this.after.value }'`, "x.a-b", "x.a_b"},
	} {
		t.Run(name, func(t *testing.T) {
			mock, s := startMock(t)
			rig.Run(t, inserting(t, mock, c.settings, c.first))
			requireClash(t, inserting(t, mock, c.settings, c.second))
			_, value, _ := strings.Cut(c.first, ".")
			s.requireValue(t, value)
			rig.Run(t, inserting(t, mock, c.settings, c.first))
		})
	}
}

func TestATableStaysWithItsNameWhicheverComesFirstInARun(t *testing.T) {
	mock, s := startMock(t)
	const settings = "on_bad_row: dead_letter, dead_letter_table: shop.letters"
	rig.Run(t, inserting(t, mock, settings, "shop.a-b", "shop.a_b"))
	s.requireValue(t, "a-b")
	rig.Run(t, inserting(t, mock, settings, "shop.a_b", "shop.a-b", "shop.a_b"))
	s.requireValue(t, "a-b")
	letters := readRows(t, s.open(t), lake.Name{Namespace: "shop", Table: "letters"})
	require.Len(t, letters, 3)
}

func TestATableWithNoRecordOfItsNameKeepsItsWriter(t *testing.T) {
	mock, s := startMock(t)
	rig.Run(t, inserting(t, mock, "", "shop.a-b"))
	s.unset(t, "dlc-connect.name.v1")
	requireClash(t, inserting(t, mock, "", "shop.a_b"))
	rig.Run(t, inserting(t, mock, "", "shop.a-b"))
	require.NotEmpty(t, load(t, s.open(t), reduced).Property("dlc-connect.name.v1"))
}

func TestOfTwoProcessesThatClaimATableTheFirstToCommitGetsIt(t *testing.T) {
	mock, s := startMock(t)
	rig.Run(t, inserting(t, mock, "namespace: shop, table: a_b", "backfill.rows"))
	var held atomic.Bool
	overtaken := make(chan struct{})
	resume := sync.OnceFunc(func() { close(overtaken) })
	defer resume()
	mock.Before(func(action string) {
		if action == "cos:PutObject" && held.CompareAndSwap(false, true) {
			<-overtaken
		}
	})
	const settings = `namespace: shop, table: '${! this.after.value }'`
	slow := rig.Start(t, inserting(t, mock, settings, "x.a-b"))
	slow.Until("its rows are staged", held.Load)
	rig.Run(t, inserting(t, mock, settings, "x.a_b"))
	resume()
	slow.WaitMessage(clash)
	slow.Kill()
	s.requireValue(t, "a_b")
}

func TestATableIsHandedToAnotherNameAsTheErrorSays(t *testing.T) {
	mock, s := startMock(t)
	rig.Run(t, inserting(t, mock, "", "shop.a-b"))
	blocked := rig.Start(t, inserting(t, mock, "", "shop.a_b"))
	blocked.WaitMessage("UNSET TBLPROPERTIES IF EXISTS ('dlc-connect.name.v1', 'dlc-connect.sources.v1')")
	s.unset(t, "dlc-connect.name.v1", "dlc-connect.sources.v1")
	blocked.Wait()
	s.requireValue(t, "a_b")
}

func TestAConfigurationMayNameATableAsTheCatalogDoes(t *testing.T) {
	mock, s := startMock(t)
	rig.Run(t, inserting(t, mock, "", "shop.a-b"))
	rig.Run(t, inserting(t, mock, "namespace: Shop, table: A_B", "backfill.rows"))
	s.requireValue(t, "rows")

	out, err := rig.Command(t, "check", rig.Config(t, inserting(t, mock, "namespace: shop, table: a b")))
	require.Error(t, err)
	require.Contains(t, out, clash)
}

func TestARenameToANameThatReducesAlikeIsFollowed(t *testing.T) {
	t.Parallel()
	server := mysqltest.Start(t, mysqltest.MySQL)
	for name, settings := range map[string]string{"alone": "", "with a source column": "source_column: origin"} {
		t.Run(name, func(t *testing.T) {
			mock, database := dlctest.Start(t, dlctest.Behaviour{}), server.Database(t)
			exec := func(statements ...string) {
				for _, statement := range statements {
					server.Exec(t, strings.ReplaceAll(statement, "db.", database+"."))
				}
			}
			pipeline := fmt.Sprintf(`input: {dlc_mysql_cdc: {dsn: %q}}
output: {dlc_iceberg: {%s, namespace: shop, write_mode: append_then_upsert, batching: {period: 100ms}, schema_changes: {rename_table: apply}, %s}}`,
				server.DSN()+database, mock.YAML(), settings)
			awaitRows := func(p *rig.Pipeline, want int) {
				p.Until(fmt.Sprint(want, " rows"), func() bool {
					rows, _ := rig.TryScan(t, p.Config, reduced.String())
					return len(rows) == want || strings.Contains(p.Log(), clash)
				})
				require.NotContains(t, p.Log(), clash)
			}

			exec("CREATE TABLE db.`a-b` (id int PRIMARY KEY)", "INSERT INTO db.`a-b` VALUES (1)")
			p := rig.Start(t, pipeline)
			awaitRows(p, 1)
			p.Stop()
			exec("RENAME TABLE db.`a-b` TO db.a_b", "INSERT INTO db.a_b VALUES (2)")
			p = rig.Start(t, pipeline)
			awaitRows(p, 2)
			exec("RENAME TABLE db.a_b TO db.`a b`", "INSERT INTO db.`a b` VALUES (3)")
			awaitRows(p, 3)
			p.Stop()
			var ids []rig.Row
			for _, row := range readRows(t, mockSite(mock).open(t), reduced) {
				ids = append(ids, rig.Row{"id": row["id"]})
			}
			rig.RequireRows(t, rig.Rows(t, `{"id":1} {"id":2} {"id":3}`), ids)

			exec("CREATE TABLE db.`a+b` (id int PRIMARY KEY)")
			requireClash(t, pipeline)
			out, err := rig.Command(t, "check", p.Config)
			require.Error(t, err)
			require.Contains(t, out, clash)
		})
	}
}
