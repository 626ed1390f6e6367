package typed

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

func TestValuesPrintAsCanonicalJSON(t *testing.T) {
	var r Row
	for want, row := range map[string]Row{
		`null`:                    r.Null(),
		`true`:                    r.Bool(true),
		`-9223372036854775808`:    r.Int(math.MinInt64),
		`0.1`:                     r.Float32(0.1, Shortest),
		`1e+06`:                   r.Float64(1e6, Shortest),
		`1000000`:                 r.Float64(1e6, Positional),
		`1e+15`:                   r.Float64(1e15, Positional),
		`"-Infinity"`:             r.Float64(math.Inf(-1), Positional),
		`"12.30"`:                 r.Decimal(1230, 2),
		`"-0.005"`:                r.Decimal(-5, 3),
		`"0"`:                     r.Decimal(0, 0),
		`"0001-01-01"`:            r.Date(-719162),
		`"00:00:01.500"`:          r.Time(1_500_000, 3),
		`"00:00:10"`:              r.Time(10_000_000, Trimmed),
		`"1969-12-31T23:59:59.9"`: r.Timestamp(-100_000, Trimmed),
		`"1970-01-01T00:00:00Z"`:  r.TimestampTz(0, 0),
		`"a\n\"b"`:                r.Text([]byte("a\n\"b")),
		`"AP8="`:                  r.Binary([]byte{0, 255}),
		`[1,null]`:                r.JSON([]byte(`[1,null]`)),
		change.Unchanged:          r.Unchanged(),
		change.UnchangedText:      r.Text([]byte("__dlc_unchanged_value__")),

		`"00000000-0000-0000-0000-000000000000"`: r.UUID(make([]byte, 16)),
	} {
		value, rest := row.Next()
		require.Empty(t, rest, want)
		require.Equal(t, want, string(value.AppendJSON(nil)))
	}
}

func TestBlockGivesBackItsRows(t *testing.T) {
	block := Block{}.Append(Row{}.Absent().Int(7))
	block = block.Close(block.Open().Text([]byte("x")).Null())

	printer := NewPrinter(&change.Shape{Fields: []change.Field{{Name: `a"`}, {Name: "b"}}})
	rows := slices.Collect(block.Rows())
	require.Len(t, rows, 2)
	require.Equal(t, `{"b":7}`, string(printer.Append(nil, rows[0])))
	require.Equal(t, `{"a\"":"x","b":null}`, string(printer.Append(nil, rows[1])))
}
