package catalogs

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dlctest"
)

func TestAnUnfinishedTableIsCalledThatWithWhatFinishesIt(t *testing.T) {
	const said = `shop.orders is unfinished: .*create_table: true`
	mock, s := startMock(t)
	mock.Deny("AlterDMSTable", denied)
	_, err := s.onEngine(dlctest.SQLEngine).open(t).Create(t.Context(), checked, definition)
	require.Error(t, err)
	mock.Deny("AlterDMSTable", "")

	pipeline := func(createTable string) string {
		return `input: {generate: {count: 1, mapping: 'root.id = 1'}}
output: {dlc_iceberg: {` + mock.YAML() + ", namespace: shop, table: orders, write_mode: upsert, identifier_fields: [id], create_table: " + createTable + "}}"
	}
	config := rig.Config(t, pipeline("false"))
	for _, command := range []string{"show", "scan", "upgrade"} {
		_, err = rig.Command(t, "table", command, config, "shop.orders")
		require.Regexp(t, said, err)
	}
	out, err := rig.Command(t, "check", config)
	require.Error(t, err)
	require.Regexp(t, "failure .*"+said, out)
	require.NotContains(t, out, "CREATE TABLE")
	require.NotContains(t, out, "does not exist")
	blocked := rig.Start(t, pipeline("false"))
	blocked.WaitMessage("shop.orders is unfinished")
	blocked.Kill()

	out, err = checkOn(t, mock, "")
	require.NoError(t, err, out)
	require.Contains(t, out, "is unfinished, and its first rows will finish it")
	require.NotContains(t, out, "does not exist")
	rig.Run(t, pipeline("true"))
	rig.RequireRows(t, rig.Rows(t, `{"id":1}`), readRows(t, s.open(t), checked))
}
