package catalogs

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/check/writetest"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dlctest"
)

// yamlWith is the mock's YAML with more fields in its catalog section.
func yamlWith(mock *dlctest.Server, more string) string {
	return strings.Replace(mock.YAML(), "type: dlc", "type: dlc"+more, 1)
}

// checkOn runs the check command on a pipeline that upserts to shop.orders. more is as in yamlWith.
func checkOn(t *testing.T, mock *dlctest.Server, more string, flags ...string) (string, error) {
	t.Helper()
	config := rig.Config(t, "output: {dlc_iceberg: {"+yamlWith(mock, more)+", namespace: shop, table: orders, write_mode: upsert, identifier_fields: [id]}}")
	return rig.Command(t, append(append([]string{"check"}, flags...), config)...)
}

func TestCheckSaysWhenARunRestsOnTheUnprovenCall(t *testing.T) {
	mock, s := startMock(t)
	out, err := checkOn(t, mock, "")
	require.NoError(t, err, out)
	require.Regexp(t, `warning +creating tables: shop.orders does not exist, so a run would rest on CreateDMSTable`, out)

	out, err = checkOn(t, mock, ", engine: "+dlctest.SQLEngine)
	require.NoError(t, err, out)
	require.Contains(t, out, "by SQL tasks on the Spark engine "+dlctest.SQLEngine)
	require.NotContains(t, out, "CreateDMSTable")
	require.Empty(t, mock.Statements())

	out, err = checkOn(t, mock, ", engine: "+dlctest.PrestoEngine)
	require.Error(t, err)
	require.Contains(t, out, "correct catalog.engine")

	create(t, s.open(t), lake.Name{Namespace: "shop", Table: "orders"})
	out, err = checkOn(t, mock, "")
	require.NoError(t, err, out)
	require.NotContains(t, out, "CreateDMSTable")
}

func TestCheckSaysWhichKeysEachKindOfTableTakes(t *testing.T) {
	mock, s := startMock(t)
	create(t, s.open(t), lake.Name{Namespace: "shop", Table: "native"})
	s.Warehouse = externalWarehouse
	create(t, s.open(t), lake.Name{Namespace: "shop", Table: "external"})
	config := rig.Config(t, "output: {dlc_iceberg: {"+mock.YAML()+`, format: debezium, write_mode: upsert, routes: [
  {match: a.native, namespace: shop, table: native}, {match: a.external, namespace: shop, table: external}]}}`)
	out, err := rig.Command(t, "check", config)
	require.NoError(t, err, out)
	require.Contains(t, out, "/shop/native (a managed bucket, so with temporary keys from DescribeLakeFsAccess)")
	require.Contains(t, out, "/shop.db/external (not a managed bucket, so with the keys of catalog.credentials)")
}

func TestTheWriteTestTriesEachStepAndLeavesNothing(t *testing.T) {
	for name, more := range map[string]string{
		"native":       "",
		"by an engine": ", engine: " + dlctest.SQLEngine,
		"external":     fmt.Sprintf(", warehouse: %q", externalWarehouse),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mock := dlctest.Start(t, dlctest.Behaviour{LakeFSPaths: true})
			out, err := checkOn(t, mock, more, "--write-test")
			require.NoError(t, err, out)
			for _, step := range []string{"by dlc-connect", "create shop.dlc_connect_test_", "append", "upsert", "read the rows back", "drop shop."} {
				require.Regexp(t, "ok +write test: "+step, out)
			}
			require.NotContains(t, out, "0f0f")
			require.GreaterOrEqual(t, mock.Calls("AlterDMSTable"), 2)
			names, err := mockSite(mock).open(t).List(t.Context(), "")
			require.NoError(t, err)
			require.Empty(t, names)
			files, _ := mock.Objects()
			require.Empty(t, files)
		})
	}
}

func TestAFailedWriteTestNamesItsStepAndHoldsNoSecret(t *testing.T) {
	mock, s := startMock(t)
	// A server may quote what it was sent.
	mock.Deny("AlterDMSTable", "UnauthorizedOperation."+dlctest.SecretID+"."+dlctest.SecretKey)
	out, err := checkOn(t, mock, "", "--write-test")
	require.Error(t, err)
	require.Regexp(t, `failure +write test: append 3 rows: .*AlterDMSTable.*grant the account data permissions`, out)
	require.NotContains(t, out, "write test: upsert")
	require.NotContains(t, out+err.Error(), dlctest.SecretID)
	require.NotContains(t, out+err.Error(), dlctest.SecretKey)
	names, err := s.open(t).List(t.Context(), "")
	require.NoError(t, err)
	require.Empty(t, names)
}

func TestTheWriteTestFindsACommitThatWasLost(t *testing.T) {
	mock, _ := startMock(t)
	mock.Forget("added-delete-files")
	out, err := checkOn(t, mock, "", "--write-test")
	require.Error(t, err)
	require.Regexp(t, `failure +write test: read the rows back and compare them: the catalog has lost a commit`, out)
	files, _ := mock.Objects()
	require.Empty(t, files)
}

func TestTheWriteTestDropsATableThatWasOnlyHalfCreated(t *testing.T) {
	mock, s := startMock(t)
	mock.Deny("AlterDMSTable", "AuthFailure.UnauthorizedOperation")
	out, err := checkOn(t, mock, ", engine: "+dlctest.SQLEngine, "--write-test")
	require.Error(t, err)
	require.Regexp(t, `failure +write test: create shop.*dlc:AlterDMSTable`, out)
	require.Len(t, mock.Statements(), 2)
	names, err := s.open(t).List(t.Context(), "")
	require.NoError(t, err)
	require.Empty(t, names)
}

func TestAWriteTestThatIsInterruptedCancelsItsTaskAndWarns(t *testing.T) {
	mock, s := startMock(t)
	create(t, s.open(t), s.newName())
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	mock.Before(func(action string) {
		if action == "DescribeTaskResult" {
			interrupt()
		}
	})
	var report check.Report
	writetest.Run(ctx, s.onEngine(dlctest.SQLEngine).open(t), s.namespace, &report)
	require.Contains(t, fmt.Sprint(report.Findings), "may be left behind")
	require.Equal(t, 1, mock.Calls("CancelTask"))
}

func TestTheWriteTestRunsOnTheLocalCatalog(t *testing.T) {
	t.Parallel()
	config := rig.Config(t, fmt.Sprintf("output: {dlc_iceberg: {catalog: {warehouse: %q}, format: debezium}}", t.TempDir()))
	out, err := rig.Command(t, "check", "--write-test", config)
	require.NoError(t, err, out)
	require.Regexp(t, "ok +write test: read the rows back", out)
	require.NotContains(t, out, "left")
}
