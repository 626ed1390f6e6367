package format

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

func canalMessage(kind, data, old string) string {
	return fmt.Sprintf(`{"data":%s,"database":"shop","isDdl":false,"old":%s,"pkNames":["id"],"table":"orders","type":%q}`, data, old, kind)
}

func canalValue(mysqlType, value string) string {
	return fmt.Sprintf(`{"data":[{"c":%s}],"isDdl":false,"mysqlType":{"c":%q},"table":"t","type":"INSERT"}`, value, mysqlType)
}

var canalExamples = []example{
	{canalMessage("INSERT", `[{"id":"1"},{"id":"2"}]`, "null"), nil, "insert shop.orders {\"id\":\"1\"}\ninsert shop.orders {\"id\":\"2\"}"},
	{canalMessage("INIT", `[{"id":1}]`, "null"), nil, `read shop.orders {"id":1}`},
	{canalMessage("UPDATE", `[{"id":"2","n":"a"}]`, `[{"id":"1"}]`), nil, `update shop.orders {"id":"2","n":"a"} was {"id":"1","n":"a"}`},
	{canalMessage("UPDATE", `[{"id":"1","n":"a"}]`, `[{"n":null}]`), nil, `update shop.orders {"id":"1","n":"a"} was {"n":null,"id":"1"}`},
	{canalMessage("DELETE", `[{"id":"1"}]`, "null"), nil, `delete shop.orders {"id":"1"}`},
	{canalMessage("DELETE", "null", `[{"id":"1"}]`), nil, `delete shop.orders {"id":"1"}`},
	{canalMessage("UPDATE", `[{"id":"1"},{"id":"2"}]`, `[{}]`), nil, "bad shop.orders: the record has 2 rows in `data` but 1 in `old`"},
	{canalMessage("MERGE", `[]`, "null"), nil, "bad shop.orders: the record's `type` is \"MERGE\""},
	{canalMessage("QUERY", "null", "null"), nil, ""},
	{`{"data":null,"database":"shop","isDdl":true,"sql":"TRUNCATE orders","table":"orders","type":"TRUNCATE"}`, nil, "truncate shop.orders"},
	{`{"data":null,"database":"shop","isDdl":true,"sql":"CREATE TABLE t (id int)","table":"t","type":"CREATE"}`, nil, ""},
}

func TestCanalMessages(t *testing.T) {
	checkExamples(t, Options{Format: formatCanal}, canalExamples)
	assert.Equal(t, []string{"id"}, decodeWith(t, Options{Format: formatCanal}, canalExamples[0].body, nil)[0].Shape.Key)
}

var canalValues = []typedValue{
	{"INTEGER", `"-1"`, "int -1"},
	{"int(10) unsigned zerofill", `"4294967295"`, "long 4294967295"},
	{"bigint(20) unsigned", `"18446744073709551615"`, `decimal(20, 0) "18446744073709551615"`},
	{"int(11)", `"A101"`, `string "A101"`},
	{"tinyint(1)", `"2"`, "int 2"},
	{"decimal(12,2)", `"1.5"`, `decimal(12, 2) "1.50"`},
	{"decimal", `"1.5"`, `string "1.5"`},
	{"decimal(65,30)", `"1.5"`, `string "1.5"`},
	{"bit(1)", `"1"`, "boolean true"},
	{"bit(12)", `"2563"`, "long 2563"},
	{"datetime(6)", `"2024-02-29 13:05:00.000001"`, `timestamp "2024-02-29T13:05:00.000001"`},
	{"timestamp", `"0000-00-00 00:00:00"`, "timestamptz null"},
	{"time", `"-838:59:59"`, "!within one day"},
	{"enum('red','it''s, green')", `"2"`, `string "it's, green"`},
	{"enum('red')", `"red"`, `string "red"`},
	{"enum('red')", `"0"`, `string ""`},
	{"enum('red')", `"2"`, "!lists only 1 labels"},
	{"SET('a','b','c')", `"5"`, `string "a,c"`},
	{"binary(3)", `"\u00ff"`, `fixed[3] "/wAA"`},
	{"longblob", `"\u0000ÿ"`, `binary "AP8="`},
	{"blob", `"订"`, "!ISO-8859-1"},
	{"point", `"\u0000\u0000\u0000\u0000\u0001\u0001"`, `binary "AQE="`},
	{"enum", `"2"`, "!keep_enum_numbers"},
	{"set", `5`, "!keep_enum_numbers"},
	{"enum", `"red"`, `string "red"`},
	{"blob", `"00ff"`, "!binary_encoding"},
	{"blob", `""`, `binary ""`},
	{"json", `"{\"a\": 1}"`, `string "{\"a\": 1}"`},
	{"a type to come", `"1"`, `string "1"`},
}

func TestCanalTypes(t *testing.T) {
	for _, v := range canalValues {
		checkValue(t, v.want, stored(t, decodeWith(t, Options{Format: formatCanal}, canalValue(v.node, v.value), nil), change.ColumnType{}), v.node)
	}
}

func TestCanalDialects(t *testing.T) {
	const point = "0101000000000000000000F03F0000000000000040"
	for opts, values := range map[Options][]typedValue{
		{BinaryEncoding: BinaryHex}: {
			{"varbinary(8)", `"00fF"`, `binary "AP8="`},
			{"blob", `"0x00FF"`, `binary "AP8="`},
			{"binary(3)", `"ff"`, `fixed[3] "/wAA"`},
			{"point", `"E6100000` + point + `"`, `binary "AQEAAAAAAAAAAADwPwAAAAAAAABA"`},
			{"point", `"` + point + `"`, "!an SRID and then WKB"},
			{"blob", `"abc"`, "!not hex"},
		},
		{BinaryEncoding: BinaryRaw}: {{"blob", `"00ff"`, `binary "MDBmZg=="`}},
		{EnumNumbers: true}:         {{"enum", `"2"`, `string "2"`}, {"enum('a','b')", `"2"`, `string "b"`}},
	} {
		opts.Format = formatCanal
		for _, v := range values {
			checkValue(t, v.want, stored(t, decodeWith(t, opts, canalValue(v.node, v.value), nil), change.ColumnType{}), v.node)
		}
	}
	ofCanal := `{"sqlType":{"c":2004},` + canalValue("blob", `"00ff"`)[1:]
	assert.Equal(t, `binary "MDBmZg=="`, stored(t, decodeWith(t, Options{Format: formatCanal}, ofCanal, nil), change.ColumnType{}))
}
