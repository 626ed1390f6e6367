package catalogs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/dlc"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/pointer"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/sqlcat"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/storage/disk"
	"github.com/dlc-iceberg/dlc-connect/tests/engines"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dlctest"
)

func (s site) onEngine(name string) site {
	s.Engine = name
	return s
}

// awkward has what Spark's SQL cannot say, and text that would end a statement.
var awkward = lake.Definition{
	Schema: iceberg.NewSchemaWithIdentifiers(0, []int{1},
		iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.UUID, Required: true},
		iceberg.NestedField{ID: 2, Name: "at", Type: iceberg.PrimitiveTypes.Timestamp, Doc: "when's it"},
		iceberg.NestedField{ID: 3, Name: "a`; ${env:HOME}", Type: iceberg.PrimitiveTypes.String},
		iceberg.NestedField{ID: 4, Name: "lines", Type: &iceberg.ListType{ElementID: 5, Element: &iceberg.StructType{
			FieldList: []iceberg.NestedField{{ID: 6, Name: "price", Type: iceberg.DecimalTypeOf(9, 2)}},
		}}},
	),
	Spec: iceberg.NewPartitionSpec(
		iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "id_bucket", Transform: iceberg.BucketTransform{NumBuckets: 4}},
		iceberg.PartitionField{SourceIDs: []int{2}, FieldID: 1001, Name: "at_day", Transform: iceberg.DayTransform{}},
		iceberg.PartitionField{SourceIDs: []int{3}, FieldID: 1002, Name: "start", Transform: iceberg.TruncateTransform{Width: 2}},
	),
	Properties: iceberg.Properties{
		"format-version": "2", "dlc.note": `'); ${x} \ 订😀`, "location": "reserved by Spark",
		"write.metadata.metrics.column.a`; ${env:HOME}": "full",
	},
}

func requireDefinition(t *testing.T, want lake.Definition, got *lake.Table) {
	t.Helper()
	require.True(t, want.Schema.Equals(got.Metadata.CurrentSchema()), "%s", got.Metadata.CurrentSchema())
	require.Equal(t, want.Spec.String(), got.Metadata.PartitionSpecs()[0].String())
	require.Equal(t, 2, got.Metadata.Version())
	for key, value := range want.Properties {
		if key != "format-version" {
			require.Equal(t, value, got.Metadata.Properties()[key])
		}
	}
	require.Empty(t, got.Property("dlc-connect.unfinished"))
}

func testCreatedByEngine(t *testing.T, mock *dlctest.Server) {
	s := mockSite(mock).onEngine(dlctest.SQLEngine)
	s.namespace = s.newName().Table
	unproven := func() int {
		return mock.Calls("CreateDMSTable") + mock.Calls("CreateDMSDatabase") + mock.Calls("QueryInternalTableWarehouse")
	}
	cat, name, before := s.open(t), s.newName(), unproven()
	_, err := cat.Create(t.Context(), name, awkward)
	require.NoError(t, err)
	loaded := load(t, cat, name)
	requireDefinition(t, awkward, loaded)
	require.Equal(t, "engine", loaded.Property("owner"), "what the engine set is kept")
	require.Equal(t, "at timestamp", mock.Columns(name.Namespace, name.Table)[1])
	require.Equal(t, before, unproven())
}

func TestTheContractHoldsWhenAnEngineCreatesTables(t *testing.T) {
	mock, s := startMock(t)
	s = s.onEngine(dlctest.JobEngine)
	for _, test := range []func(*testing.T, site){testLifeOfATable, testRacingCreates, testCommit, testOwnFiles, testCheck} {
		test(t, s)
	}
	require.Zero(t, mock.Calls("CreateDMSTable"))
}

func TestTheStatementsHoldNoTextOfTheUsersUnescaped(t *testing.T) {
	mock, s := startMock(t)
	s.Warehouse, s.ResourceGroup = externalWarehouse, "small"
	mock.Record()
	cat := s.onEngine(dlctest.JobEngine).open(t)
	_, err := cat.Create(t.Context(), lake.Name{Namespace: "Shop", Table: "orders"}, awkward)
	require.NoError(t, err)
	require.Equal(t, []string{
		"CREATE DATABASE IF NOT EXISTS `shop`",
		"CREATE TABLE IF NOT EXISTS `DataLakeCatalog`.`shop`.`orders` " +
			"(`id` string, `at` timestamp, `dlc_connect_field_3` string, `lines` array<struct<`price`: decimal(9,2)>>)\n" +
			"USING iceberg\n" +
			"PARTITIONED BY (bucket(4, `id`), days(`at`), truncate(2, `dlc_connect_field_3`))\n" +
			"LOCATION 'cosn://lake-1250000000/warehouse/shop.db/orders'\n" +
			`TBLPROPERTIES ('dlc-connect.unfinished'='v1', ` +
			`'dlc.note'='\u0027)\u003B \u0024\u007Bx\u007D \u005C \u8BA2\uD83D\uDE00', 'format-version'='2')`,
	}, mock.Statements())
	require.Contains(t, fmt.Sprintf("%s", bodies(mock, "CreateTask")), `"ResourceGroupName":"small"`)

	_, err = cat.Create(t.Context(), lake.Name{Namespace: "shop", Table: "a`b"}, awkward)
	requireRefusal(t, err, "only letters, digits and _")
}

// The mock's engine only matches patterns. Here Spark 3.5 with Iceberg 1.5, which DLC runs, takes its place.
func TestSparkRunsTheStatementsAndReadsTheFinishedTable(t *testing.T) {
	mock, s := startMock(t)
	warehouse, name := t.TempDir(), s.newName()
	spark := engines.LocalSpark(t, warehouse)
	registry, err := sqlcat.OpenLocal(t.Context(), warehouse, sqlcat.DefaultName)
	require.NoError(t, err)
	local := &dlc.Catalog{Catalog: pointer.New(registry, disk.Store{}), Client: &dlc.Client{}}
	defer local.Close()

	_, err = s.onEngine(dlctest.SQLEngine).open(t).Create(t.Context(), name, awkward)
	require.NoError(t, err)
	for _, statement := range mock.Statements() {
		spark.SQL("%s", strings.Replace(statement, "`DataLakeCatalog`.", "`default`.", 1))
	}
	require.Equal(t, awkward.Properties["dlc.note"], load(t, local.Catalog, name).Property("dlc.note"))

	_, err = local.Create(t.Context(), name, awkward)
	require.NoError(t, err)
	requireDefinition(t, awkward, load(t, local, name))
	// The first session's connection to SQLite goes on seeing the catalog as it left it. Another spelling opens a new one.
	spark = engines.LocalSpark(t, warehouse+"/")
	require.Empty(t, spark.Scan(name.String()))
	require.Equal(t, "when's it", spark.SQL("DESCRIBE %s", name)[1]["comment"])
}

func bodies(mock *dlctest.Server, action string) (all [][]byte) {
	for _, r := range mock.Requests() {
		if r.Action == action {
			all = append(all, r.Body)
		}
	}
	return all
}

func TestATableLeftUnfinishedIsFinishedByTheNextWriter(t *testing.T) {
	for _, engine := range []string{dlctest.SQLEngine, ""} {
		t.Run("engine "+engine, func(t *testing.T) {
			mock, s := startMock(t)
			name := s.newName()
			mock.Deny("AlterDMSTable", "AuthFailure.UnauthorizedOperation")
			_, err := s.onEngine(dlctest.SQLEngine).open(t).Create(t.Context(), name, awkward)
			requireRefusal(t, err, "dlc:AlterDMSTable")
			mock.Deny("AlterDMSTable", "")

			next := s.onEngine(engine).open(t)
			_, err = next.Load(t.Context(), name)
			require.ErrorIs(t, err, lake.ErrNoTable, "rows must not go into the stand-in")
			create(t, next, name)
			requireDefinition(t, definition, load(t, next, name))
			require.Len(t, mock.Statements(), 2, "one for the database and one for the table")
		})
	}
}

func TestAnEngineThatCannotCreateIsNamedAndNothingElseIsTried(t *testing.T) {
	mock, s := startMock(t)
	try := func(engine string) error {
		_, err := s.onEngine(engine).open(t).Create(t.Context(), s.newName(), definition)
		return err
	}
	requireRefusal(t, try("spark"), `no Spark engine named "spark" in this region; correct catalog.engine`)
	requireRefusal(t, try(dlctest.SuperSQLJobEngine), "takes no SQL tasks")
	mock.Deny("sql", "AnalysisException: no")
	requireRefusal(t, try(dlctest.SQLEngine), `to create the database shop: it failed with "AnalysisException: no"`)
	mock.Deny("CreateTask", "UnauthorizedOperation.UseComputingEngine")
	requireRefusal(t, try(dlctest.SQLEngine), "grant the account the use of the engine")
	require.Zero(t, mock.Calls("CreateDMSDatabase")+mock.Calls("CreateDMSTable"))
}

func TestARefusalOfTheUnprovenCallsPointsToAnEngine(t *testing.T) {
	mock, s := startMock(t)
	for _, action := range []string{"CreateDMSDatabase", "CreateDMSTable"} {
		mock.Deny(action, "InvalidParameter")
		_, err := s.open(t).Create(t.Context(), s.newName(), definition)
		requireRefusal(t, err, action)
		requireRefusal(t, err, "name a Spark engine in catalog.engine")
		mock.Deny(action, "")
	}
	require.Empty(t, mock.Statements())
}

func TestAPipelineUpsertsIntoATableThatAnEngineCreates(t *testing.T) {
	mock, s := startMock(t)
	name := s.newName()
	rig.Run(t, fmt.Sprintf(`
input: {generate: {count: 3, interval: "", mapping: 'root = {"id": counter() %% 2, "备注": counter()}'}}
output:
  dlc_iceberg: {%s, namespace: shop, table: %s, write_mode: upsert, identifier_fields: [id]}`,
		yamlWith(mock, ", engine: "+dlctest.SQLEngine), name.Table))
	rig.RequireRows(t, rig.Rows(t, `{"id":0,"备注":2} {"id":1,"备注":3}`), readRows(t, s.open(t), name))
	require.Len(t, mock.Statements(), 2)
	require.Zero(t, mock.Calls("CreateDMSDatabase")+mock.Calls("CreateDMSTable"))
}
