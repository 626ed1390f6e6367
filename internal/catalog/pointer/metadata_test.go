package pointer_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
)

// storedFields returns the top-level fields of the table's metadata file, and requires that none is there twice.
func storedFields(t *testing.T, tb *tabletest.Table) map[string]string {
	view := tb.Fresh()
	data, err := view.Store.Get(t.Context(), view.MetadataLocation)
	require.NoError(t, err)
	require.True(t, json.Valid(data))
	decoder := json.NewDecoder(strings.NewReader(string(data)))
	_, err = decoder.Token()
	require.NoError(t, err)
	fields := map[string]string{}
	for decoder.More() {
		name, err := decoder.Token()
		require.NoError(t, err)
		var value json.RawMessage
		require.NoError(t, decoder.Decode(&value))
		require.NotContains(t, fields, name)
		fields[name.(string)] = string(value)
	}
	return fields
}

func TestMetadataHasTheFieldsThatOlderEnginesRequire(t *testing.T) {
	for _, version := range []string{"1", "2"} {
		t.Run("version "+version, func(t *testing.T) {
			def := tabletest.Orders(false)
			def.Properties = iceberg.Properties{"format-version": version}
			tb := tabletest.Create(t, laketest.Local(t), def)
			empty := storedFields(t, tb)
			require.Equal(t, "-1", empty["current-snapshot-id"])
			require.Equal(t, "[]", empty["snapshots"])
			require.Equal(t, "{}", empty["properties"])
			require.Nil(t, tb.Fresh().Snapshot)

			row := `{"id":1,"region":"eu","n":2}`
			tb.Append(row)
			require.Equal(t, []string{row}, tb.Rows())
			filled := storedFields(t, tb)
			require.NotEqual(t, "-1", filled["current-snapshot-id"])
			require.Contains(t, filled, "properties")
			if version == "1" {
				require.Equal(t, []string{"[]", "[]"}, []string{empty["partition-spec"], filled["partition-spec"]})
			}
		})
	}
}

func TestAPartitionedTableOfVersion1StatesItsSpecOnce(t *testing.T) {
	def := tabletest.Orders(true)
	def.Properties = iceberg.Properties{"format-version": "1", "snapshots": "kept"}
	fields := storedFields(t, tabletest.Create(t, laketest.Local(t), def))
	require.Contains(t, fields["partition-spec"], `"identity"`)
	require.Equal(t, "[]", fields["snapshots"])
	require.JSONEq(t, `{"snapshots":"kept"}`, fields["properties"])
}
