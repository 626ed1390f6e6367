package format

import (
	"fmt"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

func debeziumEnvelope(op, before, after, moreSource string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"db":"shop","table":"orders"%s},"op":%q,"ts_ms":5}`, before, after, moreSource, op)
}

// debeziumValue returns an insert of one column c, with its schema node's members if there are any.
func debeziumValue(connector, node, value string) string {
	payload := debeziumEnvelope("c", "null", `{"c":`+value+`}`, fmt.Sprintf(`,"connector":%q`, connector))
	if node == "" {
		return payload
	}
	return `{"schema":{"type":"struct","fields":[{"type":"struct","fields":[{` + node + `,"field":"c"}],"field":"after"},` +
		`{"type":"string","field":"op"}]},"payload":` + payload + `}`
}

func logical(plain, name string) string {
	return fmt.Sprintf(`"type":%q,"name":"io.debezium.%s"`, plain, name)
}

func connectDecimal(precision, scale int) string {
	return fmt.Sprintf(`"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"%d","connect.decimal.precision":"%d"}`, scale, precision)
}

var debeziumExamples = []example{
	{debeziumEnvelope("r", "null", `{"id":1}`, `,"snapshot":"false"`), nil, `read shop.orders {"id":1}`},
	{debeziumEnvelope("c", "null", `{"id":1}`, `,"snapshot":true`), nil, `read shop.orders {"id":1}`},
	{debeziumEnvelope("r", "null", `{"id":1}`, `,"snapshot":"incremental"`), nil, `write shop.orders {"id":1}`},
	{debeziumEnvelope("c", "null", `{"id":1}`, `,"snapshot":null,"schema":"public"`), nil, `insert public.orders {"id":1}`},
	{debeziumEnvelope("u", `{"id":1}`, `{"id":2}`, ""), nil, `update shop.orders {"id":2} was {"id":1}`},
	{debeziumEnvelope("d", `{"id":1}`, "null", ""), nil, `delete shop.orders {"id":1}`},
	{debeziumEnvelope("d", "null", "null", ""), meta{"kafka_key": `{"schema":{},"payload":{"id":1}}`}, `delete shop.orders {"id":1}`},
	{debeziumEnvelope("d", "null", "null", ""), nil, "bad shop.orders: the delete has no `before`"},
	{debeziumEnvelope("t", "null", "null", ""), nil, `truncate shop.orders`},
	{debeziumEnvelope("u", "null", "null", ""), nil, "bad shop.orders: `format` is debezium, but the record has no row in `after`"},
	{debeziumEnvelope("x", "null", "null", ""), nil, "bad shop.orders: the record's `op` is \"x\""},
	{debeziumEnvelope("m", "null", "null", ""), nil, ""},
	{
		debeziumEnvelope("c", "null", `{"id":2,"doc":"__debezium_unavailable_value"}`, ""), meta{"__debezium.oldkey": `{"id":1}`},
		`update shop.orders {"id":2,"doc":UNCHANGED} was {"id":1}`,
	},
	{`{"after":{"id":1},"op":"c"}`, meta{"table": "named"}, `insert named {"id":1}`},
	{"", meta{"kafka_key": `{"id":1}`}, ""},
	{"null", nil, ""},
	{`{"schema":null,"payload":null}`, nil, ""},
	{`{"ts_ms":5}`, nil, ""},
	{`{"schema":{},"payload":{"ts_ms":5}}`, nil, ""},
	{`{"status":"BEGIN","id":"571","event_count":null,"data_collections":null}`, nil, ""},
}

func TestDebeziumEvents(t *testing.T) {
	checkExamples(t, Options{Format: formatDebezium}, debeziumExamples)
}

var flattenedExamples = []example{
	{`{"id":1}`, meta{"kafka_topic": "server.shop.orders"}, `write shop.orders {"id":1}`},
	{`{"id":1,"__op":"u","__table":"t","__db":"d","__source_ts_ms":5,"__deleted":"false"}`, nil, `update d.t {"id":1,"__source_ts_ms":5}`},
	{`{"id":1}`, meta{"__op": `{"schema":{"type":"string"},"payload":"d"}`, "__table": "t"}, `delete t {"id":1}`},
	{`{"id":1,"__deleted":"true"}`, meta{"__table": `"t"`}, `delete t {"id":1}`},
	{`{"schema":{"name":"server.shop.orders.Value"},"payload":{"id":1}}`, nil, `write shop.orders {"id":1}`},
	{"", meta{"kafka_topic": "all", "kafka_key": `{"id":1,"__dbz__physicalTableIdentifier":"server.shop.orders"}`}, `delete shop.orders {"id":1}`},
	{"", meta{"kafka_topic": "t", "kafka_key": "Struct{id=1}"}, "bad t: the tombstone's Kafka key is not a JSON object"},
	{`{"schema":{},"payload":{"ts_ms":1700000000000}}`, nil, ""},
	{`{"status":"BEGIN","id":"571","event_count":null,"data_collections":null}`, nil, ""},
	{`{"source":{},"databaseName":"shop","ddl":"DROP TABLE t","tableChanges":[]}`, nil, ""},
	{`{"id":1,"ts_ms":5}`, meta{"table": "t"}, `write t {"id":1,"ts_ms":5}`},
	{inserts[formatDebezium], nil, "bad : `format_options.flattened` is set, but"},
}

func TestDebeziumFlattened(t *testing.T) {
	checkExamples(t, Options{Format: formatDebezium, Flattened: true}, flattenedExamples)
}

func TestDebeziumKeyComesFromTheKafkaKey(t *testing.T) {
	changes := decodeWith(t, Options{Format: formatDebezium}, inserts[formatDebezium], meta{"kafka_key": []byte(`{"region":"eu","id":1}`)})
	assert.Equal(t, []string{"region", "id"}, changes[0].Shape.Key)
}

type typedValue struct{ node, value, want string }

func checkDebeziumValues(t *testing.T, connector string, values []typedValue) {
	t.Helper()
	for _, v := range values {
		changes := decodeWith(t, Options{Format: formatDebezium}, debeziumValue(connector, v.node, v.value), nil)
		checkValue(t, v.want, stored(t, changes, change.ColumnType{}), v.node+" "+v.value)
	}
}

var logicalValues = []typedValue{
	{connectDecimal(12, 2), `"/w=="`, `decimal(12, 2) "-0.01"`},
	{connectDecimal(12, 2), `"AIA="`, `decimal(12, 2) "1.28"`},
	{connectDecimal(12, 2), `1234`, `decimal(12, 2) "1234.00"`},
	{connectDecimal(50, 2), `"AIA="`, `string "1.28"`},
	{connectDecimal(12, 2), `"NAN"`, "!text_decimals"},
	{logical("int32", "time.Date"), `-1`, `date "1969-12-31"`},
	{logical("int32", "time.Time"), `1500`, `time "00:00:01.5"`},
	{logical("int64", "time.MicroTime"), `-1000000`, "!within one day"},
	{logical("int64", "time.NanoTime"), `1999`, `time "00:00:00.000001"`},
	{logical("int64", "time.NanoTimestamp"), `-1`, `timestamp "1969-12-31T23:59:59.999999"`},
	{logical("int64", "time.MicroTimestamp"), `9223372036825200000`, "!not a date"},
	{logical("string", "time.IsoDate"), `"2024-02-29Z"`, `date "2024-02-29"`},
	{logical("string", "time.IsoTimestamp"), `"2024-02-29T13:05:00Z"`, `timestamp "2024-02-29T13:05:00"`},
	{logical("struct", "time.StructuredDate"), `{"year":0,"month":0,"day":0}`, `date null`},
	{
		logical("struct", "time.StructuredZonedTimestamp"), `{"year":2024,"month":2,"day":29,"hour":8,"minute":5,"second":1,"nanos":5000,"offsetSeconds":28800}`,
		`timestamptz "2024-02-29T00:05:01.000005Z"`,
	},
	{logical("bytes", "data.Bits") + `,"parameters":{"length":"10"}`, `"AgM="`, `string "1100000010"`},
	{logical("struct", "data.geometry.Point"), `{"x":1,"y":1,"wkb":"AQE=","srid":null}`, `binary "AQE="`},
	{logical("string", "data.Json") + `,"default":"{}"`, `null`, `string null`},
	{`"type":"map","keys":{"type":"int32"},"values":{` + logical("int32", "time.Date") + `}`, `[[1,0]]`, `map<int, date> {"1":"1970-01-01"}`},
	{`"type":"array","items":{` + connectDecimal(4, 1) + `}`, `["AQ==",null]`, `list<decimal(4, 1)> ["0.1",null]`},

	{`"type":"string"`, `"__debezium_unavailable_value"`, "unchanged"},
	{`"type":"string"`, `"not __debezium_unavailable_value"`, `string "not __debezium_unavailable_value"`},
	{`"type":"bytes"`, `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`, "unchanged"},
	{`"type":"array","items":{"type":"string"}`, `["__debezium_unavailable_value"]`, "unchanged"},
	{`"type":"array","items":{"type":"string"}`, `[ "__debezium_unavailable_value" ]`, "unchanged"},
	{`"type":"array","items":{"type":"string"}`, `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`, "unchanged"},
	{`"type":"array","items":{"type":"int32"}`, `[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]`, "unchanged"},
	{`"type":"array","items":{"type":"int32"}`, `[95, 95, 100, 101, 98, 101, 122, 105, 117, 109, 95, 117, 110, 97, 118, 97, 105, 108, 97, 98, 108, 101, 95, 118, 97, 108, 117, 101]`, "unchanged"},
	{`"type":"map","keys":{"type":"string"},"values":{"type":"string"}`, `{"__debezium_unavailable_value": "__debezium_unavailable_value"}`, "unchanged"},
}

func TestDebeziumLogicalTypes(t *testing.T) { checkDebeziumValues(t, "postgresql", logicalValues) }

// The shapes are those of Debezium's manual for its Oracle connector.
func TestDebeziumOracleTypes(t *testing.T) {
	number := logical("struct", "data.VariableScaleDecimal")
	checkDebeziumValues(t, "oracle", []typedValue{
		{number, `{"scale":0,"value":"AQ=="}`, `string "1"`},
		{number, `{"scale":1,"value":"Cg=="}`, `string "1"`},
		{number, `{"scale":-2,"value":"AQ=="}`, `string "100"`},
		{number, `{"scale":1,"value":"A+g="}`, `string "100"`},
		{number, `{"scale":3,"value":"AA=="}`, `string "0"`},
		{number, `{"scale":4,"value":"9g=="}`, `string "-0.001"`},
		{number, `{"scale":-2000,"value":"AQ=="}`, "!more than 1000 zeros"},
		{connectDecimal(38, 0), `"AQ=="`, `decimal(38, 0) "1"`},
		{connectDecimal(18, -2), `"DA=="`, `decimal(20, 0) "1200"`},
		{connectDecimal(2, 5), `"DA=="`, `decimal(5, 5) "0.00012"`},
		{`"type":"int8"`, `-99`, `int -99`},
		{logical("int64", "time.Timestamp"), `1709211900000`, `timestamp "2024-02-29T13:05:00"`},
		{logical("string", "time.ZonedTimestamp"), `"2024-02-29T21:05:00.000000+08:00"`, `timestamptz "2024-02-29T13:05:00Z"`},
		{logical("int64", "time.MicroDuration"), `2.6298E12`, `long 2629800000000`},
	})
}

func TestDebeziumWithoutSchemaGoesByTheColumn(t *testing.T) {
	for _, v := range []struct {
		connector   string
		column      iceberg.Type
		precision   int
		value, want string
	}{
		{"mysql", iceberg.DecimalTypeOf(6, 2), -1, `"AIA="`, `decimal(6, 2) "1.28"`},
		{"mysql", iceberg.DecimalTypeOf(6, 2), -1, `"1.28"`, `decimal(6, 2) "1.28"`},
		{"oracle", types.Int64, -1, `{"scale":1,"value":"Cg=="}`, `long 1`},
		{"mysql", types.Date, -1, `19782`, `date "2024-02-29"`},
		{"mysql", types.Time, 0, `1000000`, `time "00:00:01"`},
		{"postgresql", types.Time, 3, `1000000`, `time "00:16:40"`},
		{"postgresql", types.Time, -1, `1000000`, "!TIME(3) or TIME(6)"},
		{"mysql", types.Timestamp, -1, `1709211900000`, `timestamp "2024-02-29T13:05:00"`},
		{"mysql", types.Timestamp, -1, `1769040000000`, `timestamp "2026-01-22T00:00:00"`},
		{"oracle", types.Timestamp, -1, `1769040000000000`, `timestamp "2026-01-22T00:00:00"`},
		{"mysql", types.Timestamp, -1, `1709211900000001`, `timestamp "2024-02-29T13:05:00.000001"`},
		{"mysql", types.Timestamp, -1, `253402300799000`, "!TIMESTAMP(3) or TIMESTAMP(6)"},
		{"mysql", types.Timestamp, -1, `86400000000`, "!TIMESTAMP(3) or TIMESTAMP(6)"},
		{"mysql", types.Timestamp, -1, `-28800000000`, "!TIMESTAMP(3) or TIMESTAMP(6)"},
		{"mysql", types.Timestamp, -1, `2678400000000`, "!TIMESTAMP(3) or TIMESTAMP(6)"},
		{"mysql", types.Timestamp, -1, `7776000000001`, "!TIMESTAMP(3) or TIMESTAMP(6)"},
		{"mysql", types.Timestamp, 6, `86400000000`, `timestamp "1970-01-02T00:00:00"`},
		{"mysql", types.Timestamp, -1, `253402300799000000`, `timestamp "9999-12-31T23:59:59"`},
		{"postgresql", types.Timestamp, -1, `1709211900001`, "!TIMESTAMP(3) or TIMESTAMP(6)"},
		{"postgresql", types.Timestamp, -1, `0`, `timestamp "1970-01-01T00:00:00"`},
		{"oracle", types.Timestamp, -1, `2678400000000000`, "!TIMESTAMP(3) or TIMESTAMP(6)"},
		{"mysql", iceberg.DecimalTypeOf(20, 0), -1, `-1`, "!bigint.unsigned.handling.mode=precise"},
		{"mysql", iceberg.DecimalTypeOf(9, 0), -1, `"1234"`, "!text_decimals"},
		{"mysql", types.Timestamp, 0, `253402300799000`, `timestamp "9999-12-31T23:59:59"`},
	} {
		changes := decodeWith(t, Options{Format: formatDebezium}, debeziumValue(v.connector, "", v.value), nil)
		checkValue(t, v.want, stored(t, changes, change.ColumnType{Type: v.column, Precision: v.precision}), v.value)
	}
	changes := decodeWith(t, Options{Format: formatDebezium, TextDecimals: true}, debeziumValue("mysql", "", `"1234"`), nil)
	assert.Equal(t, `decimal(6, 0) "1234"`, stored(t, changes, change.ColumnType{Type: iceberg.DecimalTypeOf(6, 0)}))
}

func TestDebeziumDigitsAreBase64WhereThatIsStated(t *testing.T) {
	changes := decodeWith(t, Options{Format: formatDebezium, Base64Decimals: true}, debeziumValue("mysql", "", `"1234"`), nil)
	assert.Equal(t, `decimal(9, 0) "-2658824"`, stored(t, changes, change.ColumnType{Type: iceberg.DecimalTypeOf(9, 0)}))
}

func TestDebeziumUnsignedNumbersDoNotWrap(t *testing.T) {
	of := func(sourceType string) string {
		return fmt.Sprintf(`"type":"int64","parameters":{"__debezium.source.column.type":%q}`, sourceType)
	}
	checkDebeziumValues(t, "mysql", []typedValue{
		{of("BIGINT UNSIGNED"), `-1`, `decimal(20, 0) "18446744073709551615"`},
		{of("BIGINT UNSIGNED ZEROFILL"), `-9223372036854775808`, `decimal(20, 0) "9223372036854775808"`},
		{of("SERIAL"), `7`, `decimal(20, 0) "7"`},
		{of("BIGINT"), `-1`, `long -1`},
		{of("INT UNSIGNED"), `4294967295`, `long 4294967295`},
	})
}

func TestDebeziumTombstoneDeletesWhereCompactionMayHaveTakenTheDelete(t *testing.T) {
	after := func(unused uint64) meta {
		return meta{"kafka_topic": "prod.shop.orders", "kafka_key": `{"id":1}`, change.OriginKey: &change.Origin{Unused: unused}}
	}
	checkExamples(t, Options{Format: formatDebezium}, []example{{"", after(0), ""}, {"", after(1), `delete shop.orders {"id":1}`}})
	checkExamples(t, Options{Format: formatDebezium, AppendsOnly: true}, []example{{"", after(1), ""}})
}
