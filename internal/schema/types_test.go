package schema_test

import (
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
)

func TestTypesInEitherSpellingAndAnyCase(t *testing.T) {
	for want, spellings := range map[string][]string{
		"string":            {"CHAR(3)", "VARCHAR(20)", "STRING", "JSON", "ENUM('a','b''c')", "SET", "DECIMAL", "DECIMAL(39,2)"},
		"boolean":           {"BOOLEAN"},
		"fixed[4]":          {"BINARY(4)", "fixed(4)"},
		"binary":            {"VARBINARY", "VARBINARY(9)", "GEOMETRY"},
		"decimal(12, 2)":    {"DECIMAL(12,2)", " NUMERIC ( 12 , 2 ) "},
		"decimal(20, 0)":    {"BIGINT UNSIGNED", "DECIMAL(20)"},
		"int":               {"TINYINT", "SMALLINT UNSIGNED", "INTEGER", "INT(11) NOT NULL"},
		"long":              {"BIGINT", "INT UNSIGNED"},
		"float":             {"FLOAT"},
		"double":            {"DOUBLE PRECISION"},
		"date":              {"DATE NULL"},
		"time":              {"TIME(3)"},
		"timestamp":         {"TIMESTAMP(6)", "TIMESTAMP WITHOUT TIME ZONE", "DATETIME"},
		"timestamptz":       {"TIMESTAMP_LTZ(3)", "TIMESTAMP(3) WITH LOCAL TIME ZONE"},
		"uuid":              {"UUID"},
		"list<list<long>>":  {"ARRAY<ARRAY<BIGINT NOT NULL>>"},
		"map<string, date>": {"MAP<VARCHAR(2),DATE>"},
		"map<long, int>":    {"MULTISET<BIGINT>"},
	} {
		for _, text := range append(spellings, want) {
			for _, text := range []string{text, strings.ToLower(text), strings.ToUpper(text)} {
				c, err := config.ParseColumn("c", text)
				require.NoError(t, err, text)
				require.Equal(t, want, schema.TypeName(c.Type), text)
			}
		}
	}
	const row = "struct<Name: string, `a b`: struct<n: decimal(3, 1)>>"
	for _, text := range []string{row, "ROW<Name STRING, `a b` ROW(n DECIMAL(3,1))>"} {
		c, err := config.ParseColumn("c", text)
		require.NoError(t, err)
		require.Equal(t, row, schema.TypeName(c.Type))
	}
}

func TestRefusedTypesNameTheColumn(t *testing.T) {
	for text, want := range map[string]string{
		"INTERVAL DAY TO SECOND": "INTERVAL has no counterpart", "RAW('c','s')": "RAW has no counterpart", "ARRAY<INTERVAL YEAR>": "INTERVAL",
		"DECIMAL(12": "in quotes", "DECIMAL(2,3)": "scale", "MAP<INT>": "MAP<K,V>", "ROW<a INT, A INT>": "letter case", "VARCHR": "not a type",
		"INT INT": "unexpected", "": "not a type", strings.Repeat("ARRAY<", 100): "limit",
	} {
		_, err := config.ParseColumn("span", text)
		require.ErrorContains(t, err, `column "span"`, text)
		require.ErrorContains(t, err, want, text)
	}
}

func TestPartitionFields(t *testing.T) {
	for text, want := range map[string]string{
		"region": "identity region", "`a (b)`": "identity a (b)", "DAYS( at )": "day at", "hour(at)": "hour at", "month(at)": "month at", "years(at)": "year at",
		"bucket(16, id)": "bucket[16] id", "truncate(name, 4)": "truncate[4] name",
	} {
		f, err := config.ParsePartitionField(text)
		require.NoError(t, err)
		require.Equal(t, want, f.Transform.String()+" "+f.Column)
	}
	for _, text := range []string{"", "week(at)", "bucket(0, id)", "bucket(16", "id)", "day()"} {
		_, err := config.ParsePartitionField(text)
		require.ErrorContains(t, err, "partition_by", text)
	}
}

func define(t *testing.T, s config.Settings, shape *change.Shape, rows ...string) string {
	draft := schema.NewDraft(&s)
	draft.Declare(shape)
	for _, row := range rows {
		draft.Observe([]byte(row), shape)
	}
	def, err := draft.Define(lake.Name{}, nil, true)
	require.NoError(t, err)
	return schema.TypeName(&iceberg.StructType{FieldList: def.Schema.Fields()})
}

func TestInferenceHoldsEveryValueOfTheBatch(t *testing.T) {
	for want, values := range map[string][]string{
		"long":                       {`1`, `null`, `9223372036854775807`},
		"double":                     {`1`, `0.5`},
		"decimal(38, 0)":             {`1`, `18446744073709551615`},
		"string":                     {`0.5`, `9007199254740993`},
		"boolean":                    {`true`},
		"list<string>":               {`[]`},
		"list<double>":               {`[]`, `[1]`, `[null,2.5]`},
		"map<string, string>":        {`{}`},
		"struct<a: long, b: string>": {`{"a":1,"c":null}`, `{"b":1,"A":2}`, `{"b":"x"}`},
	} {
		var rows []string
		for _, value := range values {
			rows = append(rows, `{"unknown":null,"v":`+value+`}`)
		}
		require.Equal(t, "struct<v: "+want+">", define(t, config.Defaults(), &change.Shape{}, rows...), values)
	}
}

func TestPinsGoBeforeDeclaredTypesAndThoseBeforeInferred(t *testing.T) {
	types, s := iceberg.PrimitiveTypes, config.Defaults()
	s.Columns = []config.Column{{Name: "A", Type: types.Date}, {Name: "spare", Type: types.Bool}}
	s.TypeMapping = map[string]iceberg.Type{"time": types.String, "tinyint": types.Bool}
	s.PartitionBy = []config.PartitionField{{Column: "at", Transform: iceberg.DayTransform{}}}
	shape := &change.Shape{Fields: []change.Field{
		{Name: "a", Type: types.String}, {Name: "b", Type: types.Int32}, {Name: "c", Type: &iceberg.ListType{Element: types.Time}},
		{Name: "d", Type: types.Int32, SourceType: "tinyint"},
	}}
	require.Equal(t, "struct<A: date, b: int, c: list<string>, d: boolean, at: timestamptz, text: string, spare: boolean>",
		define(t, s, shape, `{"b":1,"at":"2024-01-01T00:00:00Z","text":"2024-01-01T00:00:00Z"}`))
}
