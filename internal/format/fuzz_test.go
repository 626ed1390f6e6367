package format

import (
	"maps"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// untypedColumns are tried in turn for the column c of a message that states no types.
var untypedColumns = []iceberg.Type{
	types.String, types.Binary, types.Time, types.Timestamp, iceberg.DecimalTypeOf(10, 2),
	&iceberg.MapType{KeyType: types.Date, ValueType: &iceberg.ListType{Element: types.TimestampTz}},
}

// fuzz decodes a message and converts its rows. The second input is the Kafka key and the metadata `schema`,
// and the third's bits are the options.
func fuzz(f *testing.F, format string, examples []example, bodies ...string) {
	for _, e := range examples {
		key, _ := e.meta["kafka_key"].(string)
		f.Add([]byte(e.body), key, uint8(0))
		f.Add([]byte(e.body), key, uint8(0xff))
	}
	for _, body := range bodies {
		f.Add([]byte(body), "", uint8(0))
	}
	f.Fuzz(func(t *testing.T, body []byte, key string, bits uint8) {
		on := func(bit int) bool { return bits>>bit&1 == 1 }
		d, err := New(Options{
			Format: format, Statements: true, Flattened: on(0), TextDecimals: on(1), DeleteOnTombstone: on(2), Audit: Audit{Enabled: on(3), OldRows: on(4)},
		})
		require.NoError(t, err)
		original := slices.Clone(body)
		for _, c := range d.Decode(nil, body, meta{"kafka_key": key, "schema": key}) {
			require.NotNil(t, c.Shape)
			Replayable(c)
			if c.Err == nil && c.Row != nil {
				convertAll(c)
			}
		}
		require.Equal(t, original, body, "the message was written to")
	})
}

func convertAll(c change.Change) {
	var columns []iceberg.NestedField
	for _, field := range c.Shape.Fields {
		if field.Type != nil {
			columns = append(columns, iceberg.NestedField{Name: field.Name, Type: field.Type})
		}
	}
	for _, t := range untypedColumns {
		converter := vector.NewConverter(append([]iceberg.NestedField{{Name: "c", Type: t}}, columns...), vector.Options{})
		for _, row := range [][]byte{c.Row, c.Before} {
			if _, err := converter.Append(row, c.Shape, vector.AbsentIsNull); err == nil {
				converter.Batch.AppendJSON(nil, 0)
			}
		}
	}
}

func ddlSeeds(format string) (bodies []string) {
	for _, sql := range slices.Sorted(maps.Keys(ddlExamples)) {
		bodies = append(bodies, ddlRecords(sql)[format])
	}
	return bodies
}

func FuzzRow(f *testing.F) {
	examples := slices.Clone(rowExamples)
	for _, v := range commonValues {
		examples = append(examples, example{body: `{"c":` + v.value + `}`, meta: meta{"kafka_key": commonSchema(v.node)}})
	}
	fuzz(f, formatRow, examples, inserts[formatDebezium], inserts[formatCanal])
}

func FuzzDebezium(f *testing.F) {
	var bodies []string
	for _, v := range logicalValues {
		bodies = append(bodies, debeziumValue("postgresql", v.node, v.value), debeziumValue("mysql", "", v.value))
	}
	bodies = append(bodies, debeziumValue("oracle", logical("struct", "data.VariableScaleDecimal"), `{"scale":1,"value":"Cg=="}`))
	fuzz(f, formatDebezium, slices.Concat(debeziumExamples, flattenedExamples), bodies...)
}

func FuzzCanal(f *testing.F) {
	var bodies []string
	for _, v := range canalValues {
		bodies = append(bodies, canalValue(v.node, v.value))
	}
	fuzz(f, formatCanal, canalExamples, append(bodies, ddlSeeds(formatCanal)...)...)
}

func FuzzMaxwell(f *testing.F) { fuzz(f, formatMaxwell, maxwellExamples, ddlSeeds(formatMaxwell)...) }

func FuzzGoldenGate(f *testing.F) { fuzz(f, formatOGG, goldenGateExamples) }
