package vector

import (
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

var orders = []iceberg.NestedField{
	{ID: 1, Name: "id", Type: types.Int32, Required: true},
	{ID: 2, Name: "Note", Type: types.String},
	{ID: 3, Name: "tags", Type: &iceberg.ListType{ElementID: 5, Element: types.Int32}},
	{ID: 4, Name: "total", Type: iceberg.DecimalTypeOf(4, 2)},
}

func rowsOf(batch *Vector) (rows []string) {
	for i := range batch.Len() {
		rows = append(rows, string(batch.AppendJSON(nil, i)))
	}
	return rows
}

func TestColumnsMatchByNameInAnyOrderAndCase(t *testing.T) {
	c := NewConverter(orders, Options{})
	for _, row := range []string{`{"id":1,"Note":"a"}`, `{"NOTE":"a","ID":1}`, `{ "n\u006fte" : "a" , "id" : 1 , "new" : null }`, `{"id":1,"Note":"a"}`} {
		_, err := c.Append([]byte(row), noShape, AbsentIsNull)
		require.NoError(t, err, row)
		assert.Equal(t, `{"id":1,"Note":"a","tags":null,"total":null}`, rowsOf(c.Batch)[c.Batch.Len()-1])
	}
}

func TestRefusedRowLeavesNothingBehind(t *testing.T) {
	const good = `{"id":1,"Note":"a","tags":[1],"total":"1.00"}`
	for row, reason := range map[string]string{
		`{"id":2,"Note":"b","tags":[2,"x"]}`: `column "tags.element" (int) cannot hold "x"`,
		`{"Note":"b\ud83d","id":2}`:          "surrogate",
		`{"Note":"b"}`:                       `column "id" is NOT NULL`,
		`{"id":""}`:                          `column "id" is NOT NULL`,
		`{"id":2,"ID":3}`:                    "appears twice",
		`{"id":2,"other":1}`:                 `column "other" is not in the table`,
		`{"id":2,"Note":"b"`:                 "not valid JSON",
		`{"id":2,}`:                          "not valid JSON",
		`{"id":2}{"id":3}`:                   "the end of the row",
		`[2]`:                                "must be a JSON object",
	} {
		c := NewConverter(orders, Options{})
		for i, next := range []string{good, row, good} {
			if _, err := c.Append([]byte(next), noShape, AbsentIsNull); i == 1 {
				require.ErrorContains(t, err, reason, row)
			}
		}
		assert.Equal(t, []string{good, good}, rowsOf(c.Batch), row)
	}
}

func TestOnePassFindsEveryChangeThatTheTableNeeds(t *testing.T) {
	c := NewConverter(orders, Options{})
	for _, row := range []string{`{"id":3000000000,"total":12345.5,"other":1}`, `{"id":1,"total":100}`} {
		_, err := c.Append([]byte(row), noShape, AbsentIsNull)
		require.Error(t, err)
	}
	assert.True(t, c.Unknown)
	assert.Equal(t, map[int]iceberg.Type{1: types.Int64, 4: iceberg.DecimalTypeOf(7, 2)}, c.Wider)
}

func TestUnchangedColumnsAreReportedAndNeverStored(t *testing.T) {
	c := NewConverter(orders, Options{})
	unchanged, err := c.Append([]byte(`{"id":1,"Note":`+change.Unchanged+`,"tags":`+change.Unchanged+`}`), noShape, AbsentIsNull)
	require.NoError(t, err)
	assert.Equal(t, []int{1, 2}, unchanged)
	unchanged, err = c.Append([]byte(`{"id":1,"Note":null}`), noShape, AbsentIsUnchanged)
	require.NoError(t, err)
	assert.Equal(t, []int{2, 3}, unchanged)
	const empty = `{"id":1,"Note":null,"tags":null,"total":null}`
	assert.Equal(t, []string{empty, empty}, rowsOf(c.Batch))
}

func TestKeysDifferExactlyWhenValuesDo(t *testing.T) {
	key := func(second iceberg.Type, row string) string {
		c := NewConverter([]iceberg.NestedField{{ID: 1, Name: "a", Type: types.String}, {ID: 2, Name: "b", Type: second}}, Options{})
		_, err := c.Append([]byte(row), noShape, AbsentIsNull)
		require.NoError(t, err)
		return string(KeyOf(c.Batch, []int{1, 2}).Append(nil, 0))
	}
	seen := map[string]string{}
	for _, row := range []string{`{"a":"a,b","b":"c"}`, `{"a":"a","b":"b,c"}`, `{"a":"","b":null}`, `{"a":null,"b":""}`, `{"a":"\u0000"}`, `{}`} {
		require.NotContains(t, seen, key(types.String, row), row)
		seen[key(types.String, row)] = row
	}
	assert.Equal(t, key(types.Int32, `{"b":-7}`), key(types.Int64, `{"b":"-7.0"}`))
	assert.Equal(t, key(iceberg.DecimalTypeOf(4, 2), `{"b":-1}`), key(iceberg.DecimalTypeOf(38, 2), `{"b":"-1.00"}`))
}

var allTypes = []iceberg.NestedField{
	{ID: 1, Name: "bool", Type: types.Bool},
	{ID: 2, Name: "long", Type: types.Int64},
	{ID: 3, Name: "float", Type: types.Float32},
	{ID: 4, Name: "double", Type: types.Float64},
	{ID: 5, Name: "decimal", Type: iceberg.DecimalTypeOf(38, 9)},
	{ID: 6, Name: "instant", Type: types.TimestampTz},
	{ID: 7, Name: "text", Type: types.String},
	{ID: 8, Name: "bytes", Type: types.Binary},
	{ID: 9, Name: "list", Type: &iceberg.ListType{ElementID: 20, Element: types.Int64}},
	{ID: 10, Name: "map", Type: &iceberg.MapType{KeyID: 21, KeyType: types.String, ValueID: 22, ValueType: types.Float64}},
	{ID: 11, Name: "struct", Type: &iceberg.StructType{FieldList: []iceberg.NestedField{{ID: 23, Name: "text", Type: types.String}}}},
	{ID: 12, Name: "date", Type: types.Date},
	{ID: 13, Name: "time", Type: types.Time},
	{ID: 14, Name: "wall", Type: types.Timestamp},
	{ID: 15, Name: "uuid", Type: types.UUID},
}

func randomRow(r *rand.Rand) map[string]any {
	text := func() string {
		pieces := []string{"a", "plain text ", `"`, `\`, "\n", "\x00", "<&>", "é", "订单", "😀", "\u2028", "\ufffd"}
		var b strings.Builder
		for range r.IntN(6) {
			b.WriteString(pieces[r.IntN(len(pieces))])
		}
		return b.String()
	}
	long := func() int64 { return int64(r.Uint64()) >> r.IntN(64) }
	double := func() float64 { return r.NormFloat64() * math.Pow10(r.IntN(600)-300) }
	unscaled := new(big.Int).Mul(big.NewInt(long()), big.NewInt(long()))
	return map[string]any{
		"bool": r.IntN(2) == 0, "long": long(), "float": float32(r.NormFloat64() * math.Pow10(r.IntN(70)-35)), "double": double(),
		"decimal": json.Number(new(big.Rat).SetFrac(unscaled, big.NewInt(1e9)).FloatString(9)),
		"instant": time.UnixMicro(r.Int64N(3e17) - 6e16).In(time.FixedZone("", (r.IntN(49)-24)*1800)),
		"text":    text(), "bytes": []byte(text() + "\xff"), "list": []any{long(), nil, long()}[:r.IntN(4)],
		"map": map[string]any{text(): double()}, "struct": map[string]any{"text": text()},
	}
}

// The standard library stands for the producer of the bytes, and the Go values are the truth for both paths.
func TestBytesAndStructuredValuesGiveTheSameColumns(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 5))
	fast, structured := NewConverter(allTypes, Options{}), NewConverter(allTypes, Options{})
	for i := range 5000 {
		row := randomRow(r)
		raw, err := json.MarshalIndent(row, "", []string{"", "\t"}[i%2])
		require.NoError(t, err)
		_, err = fast.Append(raw, noShape, AbsentIsNull)
		require.NoError(t, err)
		spelled, err := AppendValue(nil, row)
		require.NoError(t, err)
		_, err = structured.Append(spelled, noShape, AbsentIsNull)
		require.NoError(t, err)

		require.Equal(t, string(fast.Batch.AppendJSON(nil, i)), string(structured.Batch.AppendJSON(nil, i)))
		column := fast.Batch.Column
		require.Equal(t, row["bool"], column(1).Int(i) == 1)
		require.Equal(t, row["long"], column(2).Int(i))
		require.Equal(t, row["float"], float32(column(3).Float(i)))
		require.Equal(t, row["double"], column(4).Float(i))
		require.EqualValues(t, row["decimal"], new(big.Rat).SetFrac(column(5).Decimal(i).BigInt(), big.NewInt(1e9)).FloatString(9))
		require.Equal(t, row["instant"].(time.Time).UnixMicro(), column(6).Int(i))
		require.Equal(t, row["text"], string(column(7).Bytes(i)))
		require.Equal(t, row["bytes"], column(8).Bytes(i))
	}
}

func TestStructuredValuesThatJSONLacks(t *testing.T) {
	row, err := AppendValue(nil, map[string]any{
		"double": math.NaN(), "list": []any{uint8(1)}, "instant": time.Date(1900, 1, 1, 8, 5, 43, 0, time.FixedZone("LMT", 29143)),
	})
	require.NoError(t, err)
	assert.Equal(t, `{"double":"NaN","instant":"1900-01-01T00:00:00Z","list":[1]}`, string(row))

	row, err = AppendValue(nil, map[string]any{"text": "\xb6\xa9"})
	require.NoError(t, err)
	_, err = NewConverter(allTypes, Options{}).Append(row, noShape, AbsentIsNull)
	require.ErrorContains(t, err, "UTF-8")

	_, err = AppendValue(nil, []any{map[string]any{"f": func() {}}, 1})
	require.Error(t, err)
}

// FuzzConvert requires that whatever is stored reads back as itself, and that a refused row leaves no trace.
func FuzzConvert(f *testing.F) {
	seed, err := json.Marshal(randomRow(rand.New(rand.NewPCG(1, 2))))
	require.NoError(f, err)
	f.Add(seed)
	f.Add([]byte(`{"date":"29 Feb 2024","time":"1:05 PM","wall":1709211900.5,"uuid":"f79c3e09677c4bbda4793f349cb785e7","bool":"Y"}`))
	f.Add([]byte(`{"instant":"-0044-03-15 12:00:00+00:49:56","map":[["a","NaN"]],"list":"[1e2]","decimal":"-.5e-3","float":"1e-45"}`))
	f.Fuzz(func(t *testing.T, row []byte) {
		c := NewConverter(allTypes, Options{})
		if _, err := c.Append(row, noShape, AbsentIsNull); err != nil {
			require.Equal(t, NewBatch(allTypes).Size(), c.Batch.Size())
			return
		}
		canonical := c.Batch.AppendJSON(nil, 0)
		_, err := c.Append(canonical, noShape, AbsentIsNull)
		require.NoError(t, err)
		require.Equal(t, string(canonical), string(c.Batch.AppendJSON(nil, 1)))
	})
}
