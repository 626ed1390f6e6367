package vector

import (
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// under is check for a column c that is read with the given options and shape.
func (s spellings) under(t *testing.T, column iceberg.Type, options Options, shape *change.Shape) {
	t.Helper()
	for want, values := range s {
		for _, value := range values {
			c := NewConverter([]iceberg.NestedField{{ID: 1, Name: "c", Type: column}}, options)
			_, err := c.Append([]byte(`{"c":`+value+`}`), shape, AbsentIsNull)
			if reason, refused := strings.CutPrefix(want, "!"); refused {
				assert.ErrorContains(t, err, reason, "%s as %s", value, column)
				assert.Equal(t, NewVector(c.Batch.Field).Size(), c.Batch.Size())
			} else if assert.NoError(t, err, "%s as %s", value, column) {
				assert.Equal(t, want, string(c.Batch.Children[0].AppendJSON(nil, 0)), "%s as %s", value, column)
			}
		}
	}
}

func stating(t iceberg.Type) Options { return Options{Stated: map[string]iceberg.Type{"c": t}} }

func declaring(t iceberg.Type) *change.Shape {
	return &change.Shape{Fields: []change.Field{{Name: "C", Type: t}}}
}

func TestCodesAreNotTakenForNumbers(t *testing.T) {
	unstated := Options{Stated: map[string]iceberg.Type{}}
	codes := []string{`"02134"`, `"+86138"`, `"-007"`, `" 007"`, `"\u003007"`, `"00"`}
	refused := spellings{"!it is text": append(codes, `"12E3"`)}
	refused.under(t, types.Int64, unstated, noShape)
	refused.under(t, iceberg.DecimalTypeOf(38, 0), unstated, noShape)
	refused.under(t, types.Int32, stating(types.String), noShape)
	refused.under(t, types.Int32, unstated, declaring(types.String))
	spellings{"!it is text": append(codes, `"01.5"`), "0.5": {`"0.5"`, `"5e-1"`}, `"Infinity"`: {`"+Inf"`}}.under(t, types.Float64, unstated, noShape)
	spellings{"12": {`12`, `"12"`, `"12.0"`, `1.2e1`}, "0": {`"0"`}, "null": {`""`}}.under(t, types.Int64, unstated, noShape)

	padded := spellings{"12": {`"012"`, `"+12"`, `"1.2e1"`}}
	padded.under(t, types.Int64, stating(types.Int64), noShape)
	padded.under(t, types.Int64, unstated, declaring(types.Int32))
	padded.under(t, types.Int32, unstated, noShape)

	list := &iceberg.ListType{ElementID: 2, Element: &iceberg.StructType{FieldList: []iceberg.NestedField{{ID: 3, Name: "zip", Type: types.Int64}}}}
	spellings{"!it is text": {`[{"zip":"02134"}]`}}.under(t, list, unstated, noShape)
	spellings{`[{"zip":2134}]`: {`[{"zip":"02134"}]`}}.under(t, list, stating(list), noShape)
}

func TestDigitsThatSpellADateAreNotTakenForACount(t *testing.T) {
	spellings{
		"!spells a date":         {`2024022913`, `"2024022913"`, `1999123123`, `2024022913050012`, `202402291305001234`, `2024022913050012345`},
		`"2034-02-20T04:35:25Z"`: {`2024022925`, `2024022925000`},
		`"2034-02-20T04:35:13Z"`: {`2024022913.0`, `2024022913000`},
	}.check(t, types.TimestampTz, nil)
	spellings{"!spells a date": {`202402`, `240229`, `2024060`}, `"9999-12-31"`: {`2932896`}}.check(t, types.Date, nil)
	days := &change.Shape{Untyped: func(change.ColumnType) change.Rewrite { return nil }}
	spellings{`"2300-01-01"`: {`120530`}}.under(t, types.Date, Options{}, days)
}

func TestStatedPrecisionBearsOnACount(t *testing.T) {
	precision := func(n int) Options { return Options{Precisions: map[string]int{"c": n}} }
	spellings{
		`"2034-02-20T04:35:13"`: {`2024022913`}, `"2024-02-29T13:05:00"`: {`1709211900000`}, "!spells a date": {`"2024022913"`},
	}.under(t, types.Timestamp, precision(0), noShape)
	// In microseconds these are 1970-01-01 01:00 and 1970-01-15.
	spellings{
		"!close to 1970": {`3600000000`, `1209600000000`, `-1209600000000`}, `"1970-01-01T00:00:00"`: {`0`},
		`"2024-02-29T13:05:00"`: {`1709211900000000`, `1709211900.0`},
	}.under(t, types.Timestamp, precision(6), noShape)
}

func TestKeysLoseNoDigits(t *testing.T) {
	fine := []string{`"2024-02-29T13:05:00.000001001"`, `1709211900.000001001`, `1709211900000001001`}
	const cut = `"2024-02-29T13:05:00.000001"`
	spellings{"!two keys could become one": fine, cut: {`"2024-02-29T13:05:00.000001000"`, `1709211900000001000`}}.
		under(t, types.Timestamp, Options{Key: []int{1}}, noShape)
	spellings{"!two keys could become one": {`"13:05:00.0000001"`}}.under(t, types.Time, Options{Key: []int{1}}, noShape)
	spellings{cut: fine}.under(t, types.Timestamp, Options{Key: []int{1}, Precisions: map[string]int{"c": 6}}, noShape)
}
