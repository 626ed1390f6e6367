package format

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

func TestAuditRows(t *testing.T) {
	const at = `"_source_time":"2024-02-29T13:05:00Z"`
	packed := &change.Origin{Shape: &change.Shape{Table: change.Table{Name: "t"}}, Seq: 7, Ops: []change.Op{change.Load, change.Delete}}
	for format, examples := range map[string][]example{
		formatDebezium: {
			{
				debeziumEnvelope("d", `{"id":1}`, "null", `,"ts_ms":1709211900000,"file":"bin.000003","pos":154,"row":2`), meta{"kafka_offset": 9},
				`insert shop.orders {"id":1,"_operation":"delete",` + at + `,"_position":"bin.000003:154:2","_offset":9}`,
			},
			{
				debeziumEnvelope("u", `{"id":1}`, `{"id":1,"doc":"__debezium_unavailable_value"}`, `,"ts_ms":1,"ts_us":1709211900000000,"lsn":24023128`), nil,
				`insert shop.orders {"id":1,"_operation":"update",` + at + `,"_position":"24023128"}`,
			},
			{debeziumEnvelope("t", "null", "null", `,"ts_ms":0,"scn":"88"`), nil, `insert shop.orders {"_operation":"truncate","_position":"88"}`},
			{debeziumEnvelope("d", "null", "null", ""), nil, "bad shop.orders: the delete has no `before`"},
		},
		formatCanal: {{
			`{"data":[{"id":"1"},{ }],"es":1709211900000,"gtid":"a:5","isDdl":false,"table":"t","type":"INSERT"}`, nil,
			`insert t {"id":"1","_operation":"insert",` + at + `,"_position":"a:5"}` + "\n" + `insert t {"_operation":"insert",` + at + `,"_position":"a:5"}`,
		}},
		formatMaxwell: {{
			maxwellMessage(`"type":"delete","position":"bin.000003:154","data":{"id":1}`), nil,
			`insert shop.orders {"id":1,"_operation":"delete",` + at + `,"_position":"bin.000003:154"}`,
		}},
		formatRow: {
			{`{"id":1}`, meta{"operation": "update", "table": "t", "lsn": "0/16E4D40"}, `insert t {"id":1,"_operation":"update","_position":"0/16E4D40"}`},
			{
				"{\"id\":1}\n{\"id\":2}", meta{change.OriginKey: packed},
				`insert t {"id":1,"_operation":"read","_offset":7}` + "\n" + `insert t {"id":2,"_operation":"delete","_offset":8}`,
			},
		},
	} {
		checkExamples(t, Options{Format: format, Audit: Audit{Enabled: true, Prefix: "_"}}, examples)
	}
	checkExamples(t, Options{Format: formatDebezium, Flattened: true, Audit: Audit{Enabled: true, Prefix: "_"}}, []example{
		{"", meta{"kafka_topic": "t", "kafka_key": `{"id":1}`, "__source_ts_ms": "1709211900000"}, `insert t {"id":1,"_operation":"delete",` + at + `}`},
	})
}

func TestAuditOldRowsHoldOnlyWhatTheSourceSent(t *testing.T) {
	audit := Audit{Enabled: true, OldRows: true}
	checkExamples(t, Options{Format: formatOGG, Audit: audit}, []example{{
		`{"table":"T","op_type":"U","before":{"ID":1},"after":{"ID":2,"N":5}}`, nil,
		`insert T {"ID":1,"operation":"update_before"}` + "\n" + `insert T {"ID":2,"N":5,"operation":"update"}`,
	}})
	checkExamples(t, Options{Format: formatDebezium, Audit: audit}, []example{{
		debeziumEnvelope("u", `{"id":1,"doc":"__debezium_unavailable_value"}`, `{"id":1}`, ""), nil,
		`insert shop.orders {"id":1,"operation":"update_before"}` + "\n" + `insert shop.orders {"id":1,"operation":"update"}`,
	}})
}

func TestAuditShapeKeepsTheTypesAndDropsTheKey(t *testing.T) {
	record := `{"data":[{"c":"2"}],"isDdl":false,"mysqlType":{"c":"enum('a','b')"},"pkNames":["c"],"table":"t","type":"DELETE"}`
	changes := decodeWith(t, Options{Format: formatCanal, Audit: Audit{Enabled: true, Prefix: "_"}}, record+"\n"+record, nil)
	assert.Same(t, changes[0].Shape, changes[1].Shape)
	assert.Nil(t, changes[0].Shape.Key)
	assert.Len(t, changes[0].Shape.Fields, 5)
	assert.Equal(t, `string "b"`, stored(t, changes[:1], change.ColumnType{}))
}
