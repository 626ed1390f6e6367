package format

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

var rowExamples = []example{
	{`{"id":1}`, meta{"database": "shop", "table": "orders"}, `write shop.orders {"id":1}`},
	{`{"id":1}`, meta{"operation": " DELETE ", "table": "t"}, `delete t {"id":1}`},
	{`{"id":1}`, meta{"operation": "merge", "table": "t"}, "bad t: metadata `operation` is \"merge\""},
	{"{\"a\":\"\ufeff\",\"\ufeffid\":1}", meta{"table": "t"}, "write t {\"a\":\"\ufeff\",\"id\":1}"},
	{"", meta{"operation": "truncate", "table": "t"}, "truncate t"},
	{"", meta{"kafka_key": `{"id":1}`, "table": "t"}, ""},
	{"", meta{"operation": "delete", "kafka_key": `{"id":1}`, "table": "t"}, `delete t {"id":1}`},
	{"", meta{"operation": "delete", "table": "t"}, "bad t: the delete has no row"},

	// Redpanda Connect's mysql_cdc, postgres_cdc, oracledb_cdc and microsoft_sql_server_cdc, as its manual has them.
	{`{"id":1}`, meta{"operation": "read", "table": "orders"}, `read orders {"id":1}`},
	{"null", meta{"operation": "begin", "lsn": "0/16E4D40"}, ""},
	{
		`{"id":1,"doc":"__redpanda_connect_unchanged_toast_value__"}`, meta{"operation": "update", "table": "t", "lsn": "0/16E4D40"},
		`update t {"id":1,"doc":UNCHANGED}`,
	},
	{`{"ID":1}`, meta{"operation": "insert", "database_schema": "SHOP", "table_name": "ORDERS", "scn": "7"}, `insert SHOP.ORDERS {"ID":1}`},
	{`{"id":1}`, meta{"operation": "update_before", "database_schema": "dbo", "table": "t"}, ""},
	{`{"id":1}`, meta{"operation": "update_after", "database_schema": "dbo", "table": "t"}, `update dbo.t {"id":1}`},
}

func TestRowMessages(t *testing.T) {
	checkExamples(t, Options{Format: formatRow}, rowExamples)
	checkExamples(t, Options{Format: formatRow, DeleteOnTombstone: true}, []example{
		{"", meta{"kafka_key": `{"id":1}`, "table": "t"}, `delete t {"id":1}`},
		{"", meta{"table": "t"}, ""},
	})
}

func TestASendersOwnOperationDestroysAndDropsNothing(t *testing.T) {
	says := func(word string) meta { return meta{"operation": word, "table": "t"} }
	always := []example{
		{`{"id":1}`, says("begin"), `write t {"id":1}`},
		{`{"id":1}`, says("COMMIT"), `write t {"id":1}`},
		{`{"id":1}`, says("truncate"), "bad t: metadata `operation` is truncate, but the message holds a row"},
		{"{}\n{\"id\":1}", says("truncate"), "bad t: metadata `operation` is truncate, but the message holds a row"},
		{`{"id":1}`, says("update_before"), "bad t: metadata `operation` is \"update_before\""},
		{"{ }", says("truncate"), "truncate t"},
		{"null", says("truncate"), "truncate t"},
	}
	checkExamples(t, Options{Format: formatRow}, append(always,
		example{`{"id":1}`, says("clear"), "bad t: metadata `operation` is \"clear\""},
		example{"", says("clear"), "bad t: metadata `operation` is \"clear\""},
	))
	checkExamples(t, Options{Format: formatRow, AppendsOnly: true}, append(always,
		example{`{"id":1}`, says("clear"), `write t {"id":1}`},
		example{"", says("clear"), ""},
	))
}

func TestRowsOfOurInputsKeepTheirOperations(t *testing.T) {
	origin := &change.Origin{Shape: &change.Shape{Table: change.Table{Name: "t"}}, Ops: []change.Op{change.Insert, change.Delete}}
	checkExamples(t, Options{Format: formatRow}, []example{
		{"{\"id\":1}\n{\"id\":2}\n", meta{change.OriginKey: origin}, "insert t {\"id\":1}\ndelete t {\"id\":2}"},
		{`{"id":1}`, meta{change.OriginKey: origin}, "bad t: the input packed 2 rows into this message, but it now holds 1"},
	})
}

func commonSchema(node string) string {
	return `{"type":"OBJECT","children":[{"name":"c",` + node + `}]}`
}

var commonValues = []typedValue{
	{`"type":"INT32"`, `1`, "int 1"},
	{`"type":"DECIMAL","precision":12,"scale":2`, `"1.5"`, `decimal(12, 2) "1.50"`},
	{`"type":"BIG_DECIMAL"`, `1.50`, `string "1.50"`},
	{`"type":"TIMESTAMP"`, `"2024-02-29T21:05:00+08:00"`, `timestamptz "2024-02-29T13:05:00Z"`},
	{`"type":"TIMESTAMP","unit":"MILLIS","adjust_to_utc":false`, `1500`, `timestamp "1970-01-01T00:00:01.5"`},
	{`"type":"DATE"`, `"2024-02-29T00:00:00Z"`, `date "2024-02-29"`},
	{`"type":"TIME_OF_DAY"`, `"0000-01-01T13:05:00Z"`, `time "13:05:00"`},
	{`"type":"TIME_OF_DAY","unit":"MICROS"`, `1`, `time "00:00:00.000001"`},
	{`"type":"BYTE_ARRAY"`, `"AP8="`, `binary "AP8="`},
	{`"type":"ANY"`, `{"a":1}`, `string "{\"a\":1}"`},
	{`"type":"UNION","children":[{"type":"NULL"},{"type":"INT64"}]`, `1`, "long 1"},
	{`"type":"ARRAY","children":[{"type":"STRING"}]`, `["a"]`, `list<string> ["a"]`},
	{`"type":"MAP","children":[{"type":"BOOLEAN"}]`, `{"a":true}`, `map<string, boolean> {"a":true}`},
}

func TestRowTypesFromTheCommonSchema(t *testing.T) {
	for _, v := range commonValues {
		var structured map[string]any
		require.NoError(t, json.Unmarshal([]byte(commonSchema(v.node)), &structured))
		for _, schema := range []any{structured, commonSchema(v.node)} {
			changes := decodeWith(t, Options{Format: formatRow}, `{"c":`+v.value+`}`, meta{"schema": schema})
			checkValue(t, v.want, stored(t, changes, change.ColumnType{}), v.node)
		}
	}
	assert.Nil(t, decodeWith(t, Options{Format: formatRow}, `{"c":1}`, meta{"schema": "public"})[0].Shape.Fields)
}
