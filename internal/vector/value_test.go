package vector

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

var (
	types   = iceberg.PrimitiveTypes
	noShape = &change.Shape{}
)

// stored returns the canonical JSON of a value after it has been put in a column.
func stored(t iceberg.Type, value string, zone *time.Location) (string, error) {
	c := NewConverter([]iceberg.NestedField{{ID: 1, Name: "c", Type: t}}, Options{Zone: zone})
	if _, err := c.Append([]byte(`{"c":`+value+`}`), noShape, AbsentIsNull); err != nil {
		return "", err
	}
	return string(c.Batch.Children[0].AppendJSON(nil, 0)), nil
}

// spellings maps what a column must hold to the ways of writing it. A key that starts with ! is a part of an error.
type spellings map[string][]string

func (s spellings) check(t *testing.T, column iceberg.Type, zone *time.Location) {
	t.Helper()
	for want, values := range s {
		for _, value := range values {
			got, err := stored(column, value, zone)
			if reason, refused := strings.CutPrefix(want, "!"); refused {
				assert.ErrorContains(t, err, reason, "%s as %s gave %s", value, column, got)
			} else if assert.NoError(t, err, "%s as %s", value, column) {
				assert.Equal(t, want, got, "%s as %s", value, column)
			}
		}
	}
}

func TestBooleans(t *testing.T) {
	spellings{
		"true":     {`true`, `"true"`, `"TRUE"`, `" True "`, `"t"`, `"Y"`, `"yes"`, `1`, `"1"`},
		"false":    {`false`, `"FALSE"`, `"f"`, `"no"`, `0`},
		"null":     {`null`, `""`, `" "`},
		"!neither": {`2`, `"maybe"`},
	}.check(t, types.Bool, nil)
}

func TestIntegers(t *testing.T) {
	spellings{
		"12":                   {`12`, `"12"`, `" 12 "`, `"+12"`, `"012"`, `12.0`, `1.2e1`, `"1200E-2"`},
		"9007199254740993":     {`9007199254740993`, `"9007199254740993"`},
		"9223372036854775807":  {`9223372036854775807`},
		"-9223372036854775808": {`-9223372036854775808`},
		"null":                 {`""`},
		"!out of range":        {`9223372036854775808`, `-9223372036854775809`, `18446744073709551617`, `1e400`},
		"!fraction":            {`1.5`, `1e-1`},
		"!thousands":           {`"1,200"`, `"0x10"`, `"-"`, `true`},
		"!object or an array":  {`[1]`, `{}`},
	}.check(t, types.Int64, nil)
	spellings{"-2147483648": {`-2147483648`}, "!wider type long": {`2147483648`}}.check(t, types.Int32, nil)
}

func TestFloats(t *testing.T) {
	spellings{
		"0.1":           {`0.1`, `"0.1"`, `".1"`, `1e-1`, `0.10000000000000001`, `0.1000000000000000055511151231257827`},
		`"NaN"`:         {`"NaN"`, `"nan"`, `"NAN"`},
		`"-Infinity"`:   {`"-Infinity"`, `"-inf"`},
		"5e-324":        {`4.9e-324`},
		"!more digits":  {`9007199254740993`, `0.12345678901234567890123`},
		"!out of range": {`1e309`, `1e-400`},
		"!not a number": {`"1,5"`, `"0x1p2"`},
	}.check(t, types.Float64, nil)
	spellings{"3.14": {`3.14`, `3.140000104904175`}, "!wider type double": {`3.141592653589793`, `16777217`, `1e39`}}.check(t, types.Float32, nil)
}

func TestDecimals(t *testing.T) {
	spellings{
		`"12.30"`:                   {`12.3`, `"12.30"`, `12.30000`, `1.23e1`},
		`"-0.01"`:                   {`-0.01`, `"-.01"`},
		`"0.00"`:                    {`0`, `-0.0`, `0e99`},
		"!2 digits after the point": {`0.001`},
		"!wider type decimal(6, 2)": {`1000`},
	}.check(t, iceberg.DecimalTypeOf(5, 2), nil)
	nines := strings.Repeat("9", 38)
	spellings{`"-` + nines + `"`: {"-" + nines}, "!out of range": {nines + "9"}}.check(t, iceberg.DecimalTypeOf(38, 0), nil)
}

func TestDates(t *testing.T) {
	spellings{
		`"2024-02-29"`: {
			`"2024-02-29"`, `"2024/2/29"`, `"2024.02.29"`, `"20240229"`, `20240229`, `19782`, `"29 Feb 2024"`, `"29-FEB-2024"`,
			`"february 29, 2024"`, `"2024年2月29日"`, `"2024-02-29 00:00:00"`, `"2024-02-29T00:00:00Z"`, `"Thu Feb 29 2024"`,
		},
		`"1969-12-31"`:   {`"1969-12-31"`, `-1`},
		"null":           {`""`, `"0000-00-00"`, `"2024-00-15"`},
		"!day and month": {`"01/02/2024"`, `"29.02.2024"`, `"1-2-24"`},
		"!no such day":   {`"2023-02-29"`, `"2024-13-01"`},
		"!time of day":   {`"2024-02-29 13:05:00"`},
		"!not a date":    {`"yesterday"`, `"29-FEB-24"`, `"infinity"`},

		"!a string column, by `columns` or `type_mapping`": {`"infinity"`, `"5874897-12-31"`, `"300000-01-01"`, `"0044-03-15 BC"`},
	}.check(t, types.Date, nil)
}

func TestTimes(t *testing.T) {
	spellings{
		`"13:05:00"`:        {`"13:05"`, `"13:05:00"`, `"13:05:00.000"`, `"1:05 PM"`, `"1:05:00 pm"`},
		`"09:05:00.123456"`: {`"9:05:00.123456"`, `"09:05:00,123456999"`},
		"!within one day":   {`"24:00:00"`, `"-01:00:00"`, `"838:59:59"`, `"13:05:00+08:00"`, `5`},
	}.check(t, types.Time, nil)
}

func TestTimestamps(t *testing.T) {
	spellings{
		`"2024-02-29T13:05:00Z"`: {
			`"2024-02-29T13:05:00Z"`, `"2024-02-29t13:05:00z"`, `"2024-02-29 13:05"`, `"2024/02/29 13:05:00"`, `"2024-02-29:13:05:00"`,
			`"2024-02-29T21:05:00+08:00"`, `"2024-02-29 21:05:00+08"`, `"2024-02-29 09:35:00 -0330"`, `"2024-02-29 13:05:00 UTC"`,
			`"2024-02-29 13:05:00 +0000 UTC"`, `"Thu, 29 Feb 2024 13:05:00 GMT"`, `"29 Feb 2024 21:05 +08:00"`, `"Feb 29, 2024 1:05 pm"`, `"2024/2/29 1:05:00 PM"`,
			`"20240229130500"`, `"20240229T130500Z"`, `"2024年2月29日 13:05:00"`,
			`1709211900`, `"1709211900"`, `1709211900000`, `1709211900000000`, `1709211900000000999`,
		},
		`"2024-02-29T13:05:00.123456Z"`: {`"2024-02-29T13:05:00.123456789Z"`, `1709211900.1234569`},
		`"1970-01-01T00:00:00Z"`:        {`0`},
		"null":                          {`"0000-00-00 00:00:00"`, `""`},
		"!seconds, milliseconds":        {`86400000`, `20240229`, `17092119000`, `20240229130500`},
		"!spells a date or counts":      {`"202402291305"`},
		"!day and month":                {`"2/3/2024 1:05 PM"`},
		"!not a date":                   {`"2024-02-29 13:05:00 CST"`, `"2024-02-29 25:00:00"`, `"29 Feb 2024 13:05:00.` + strings.Repeat("0", 50) + `+08:00"`},
	}.check(t, types.TimestampTz, nil)
	spellings{
		`"2024-02-29T13:05:00"`: {`"2024-02-29 13:05:00"`, `"2024-02-29T13:05:00Z"`},
		"!offset would be lost": {`"2024-02-29T13:05:00+08:00"`},
	}.check(t, types.Timestamp, nil)
}

func TestTimestampsInAZone(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	spellings{
		`"2024-07-01T10:00:00Z"`:  {`"2024-07-01 12:00:00"`, `"2024-07-01T10:00:00Z"`},
		`"2024-03-31T01:00:00Z"`:  {`"2024-03-31 03:00:00"`},
		"!skipped that time":      {`"2024-03-31 02:30:00"`},
		"!showed that time twice": {`"2024-10-27 02:30:00"`},
	}.check(t, types.TimestampTz, berlin)
	spellings{`"2024-03-31T02:30:00"`: {`"2024-03-31 02:30:00"`}}.check(t, types.Timestamp, berlin)
}

func TestTextAndBytes(t *testing.T) {
	spellings{
		`""`: {`""`}, `" é "`: {`" \u00e9 "`}, `"1.50"`: {`1.50`}, `"{\"a\": [1]}"`: {`{"a": [1]}`},
		"!UTF-8": {"\"\xb6\xa9\"", "[\"\xb6\xa9\"]"},
	}.check(t, types.String, nil)
	spellings{`"AP8="`: {`"AP8="`}, `""`: {`""`}, "!base64": {`"a b"`, `1`}}.check(t, types.Binary, nil)
	spellings{`"AP8="`: {`"AP8="`}, "null": {`""`}, "!it has 1 bytes": {`"AA=="`}}.check(t, iceberg.FixedTypeOf(2), nil)
	spellings{
		`"f79c3e09-677c-4bbd-a479-3f349cb785e7"`: {`"F79C3E09-677C-4BBD-A479-3F349CB785E7"`, `"f79c3e09677c4bbda4793f349cb785e7"`},
		"!not a UUID":                            {`"f79c3e09"`},
	}.check(t, types.UUID, nil)
}

func TestNestedValues(t *testing.T) {
	spellings{
		"[1,null]": {`[1,null]`, `"[1, null]"`, `["1",""]`}, "[]": {`[]`}, "null": {`""`},
		"!not an array": {`1`, `"[1"`}, `!"c.element"`: {`["x"]`},
	}.check(t, &iceberg.ListType{ElementID: 2, Element: types.Int32}, nil)
	spellings{
		`{"1":"a","2":null}`: {`{"1":"a","2":null}`, `[[1,"a"],[2,null]]`},
		"!appears twice":     {`{"1":"a","01":"b"}`}, "!pairs": {`[[1]]`}, "!NOT NULL": {`[[null,"a"]]`},
	}.check(t, &iceberg.MapType{KeyID: 2, KeyType: types.Int32, ValueID: 3, ValueType: types.String}, nil)
	spellings{
		`{"a":1,"b":null}`: {`{"a":1}`, `{"B":null,"A":"1","other":null}`}, `!"c.other" is not in the table`: {`{"other":1}`},
	}.check(t, &iceberg.StructType{FieldList: []iceberg.NestedField{{ID: 2, Name: "a", Type: types.Int32}, {ID: 3, Name: "b", Type: types.String}}}, nil)
}

func TestNumberType(t *testing.T) {
	for value, want := range map[string]iceberg.Type{
		"1": types.Int64, "1.0": types.Float64, "18446744073709551615": iceberg.DecimalTypeOf(38, 0),
		"0.12345678901234567890123": types.String, strings.Repeat("9", 39): types.String,
	} {
		assert.Equal(t, want, NumberType([]byte(value)), value)
	}
}
