package vector_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

var everyType = func() []iceberg.Type {
	p := iceberg.PrimitiveTypes
	return []iceberg.Type{
		p.Bool, p.Int32, p.Int64, p.Float32, p.Float64, p.Date, p.Time, p.Timestamp, p.TimestampTz, p.UUID, p.String, p.Binary,
		iceberg.FixedTypeOf(16), iceberg.DecimalTypeOf(5, 2), iceberg.DecimalTypeOf(18, 0), iceberg.DecimalTypeOf(19, 0),
		iceberg.DecimalTypeOf(20, 2), iceberg.DecimalTypeOf(38, 20), &iceberg.ListType{ElementID: 100, Element: p.Int32},
	}
}()

func oneOf[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// addRandom adds a value of a kind, with a liking for those at the edges of a type.
func addRandom(r *rand.Rand, row typed.Row, kind typed.Kind) typed.Row {
	const firstDay, days, microsInDay = -719162, 3652059, 86400e6
	number := oneOf(r, 0, 1, 999, 1000, 99999, 100000, 20240229, 1700000000, math.MaxInt32, math.MaxInt32+1, 1e18-1, r.Int64N(1e18)>>r.IntN(60))
	number *= oneOf[int64](r, 1, -1)
	float := oneOf(r, 0, math.Copysign(0, -1), math.NaN(), math.Inf(1), math.Inf(-1), 1e15, 0.1, float64(number), math.Float64frombits(r.Uint64()),
		float64(math.Float32frombits(r.Uint32())))
	// The second and third days are those on which Berlin's clocks changed in 2024.
	day := oneOf[int64](r, firstDay+r.Int64N(days), 19813, 20023, 0, -1, firstDay, firstDay+days-1)
	digits := typed.Style(r.IntN(8))
	clock := oneOf(r, 0, 9000e6, microsInDay-1, r.Int64N(microsInDay))
	clock -= clock % int64(math.Pow10(max(6-int(digits), 0)))
	raw := make([]byte, 16)
	for i := range raw {
		raw[i] = byte(r.Uint32())
	}
	switch kind {
	case typed.Int:
		return row.Int(oneOf(r, number, number, math.MaxInt64, math.MinInt64))
	case typed.Float32:
		return row.Float32(float32(float), oneOf(r, typed.Shortest, typed.Positional))
	case typed.Float64:
		return row.Float64(float, oneOf(r, typed.Shortest, typed.Positional))
	case typed.Decimal:
		return row.Decimal(number, oneOf(r, 0, 2, r.IntN(31)))
	case typed.Date:
		return row.Date(day)
	case typed.Time:
		return row.Time(clock, digits)
	case typed.Timestamp:
		return row.Timestamp(day*microsInDay+clock, digits)
	case typed.TimestampTz:
		return row.TimestampTz(day*microsInDay+clock, digits)
	case typed.Text:
		return row.Text([]byte(oneOf(r, "", " ", "007", "12.5", "true", "0000-00-00", "2024-02-29 13:05:00", "25:00:00", "naïve \"\\\n\x00\u2028",
			"\xff", "\xed\xa0\x80", string(raw), strings.Trim(change.Unchanged, `"`))))
	case typed.Binary:
		return row.Binary(raw[:oneOf(r, 0, 3, 16)])
	case typed.UUID:
		return row.UUID(raw)
	case typed.JSON:
		return row.JSON([]byte(oneOf(r, "[1,null,3]", "[]", `["x"]`, `{"a":1}`, "null", "18446744073709551615")))
	}
	return append(row, byte(kind))
}

// requireAlike converts the changes as typed rows and as JSON, and returns how many were accepted.
func requireAlike(t *testing.T, columns []iceberg.NestedField, options vector.Options, changes []change.Change) (accepted int) {
	t.Helper()
	direct, printed := vector.NewChangeConverter(vector.NewConverter(columns, options)), vector.NewConverter(columns, options)
	for _, c := range changes {
		text := typed.AsJSON(c).Row
		absent := vector.Absent(c.Shape.Partial)
		wantKept, wantErr := printed.Append(text, c.Shape, absent)
		kept, err := direct.AppendChange(&c, absent)
		if fmt.Sprint(wantErr) != fmt.Sprint(err) || !slices.Equal(wantKept, kept) {
			require.Fail(t, "the paths differ", "%s into %v: JSON keeps %v with %v, typed keeps %v with %v", text, columns, wantKept, wantErr, kept, err)
		}
		if err != nil {
			continue
		}
		for i, column := range printed.Batch.Children {
			// A key holds a float's very bits, and tells null from any value.
			if want, got := column.AppendKey(nil, accepted), direct.Batch.Children[i].AppendKey(nil, accepted); string(want) != string(got) {
				require.Equal(t, want, got, "%s into %v", text, column.Field)
			}
		}
		accepted++
	}
	require.Equal(t, accepted, direct.Batch.Len())
	require.Equal(t, printed.Wider, direct.Wider)
	require.Equal(t, printed.Unknown, direct.Unknown)
	return accepted
}

func TestEachKindConvertsAsItsJSONDoes(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	r := rand.New(rand.NewPCG(1, 2))
	accepted, all := 0, 0
	for _, columnType := range everyType {
		for kind := range typed.JSON + 1 {
			for variant := range 4 {
				options := vector.Options{Zone: []*time.Location{time.UTC, berlin}[variant%2], Stated: map[string]iceberg.Type{}}
				if variant >= 2 {
					options.Key, options.Precisions = []int{1}, map[string]int{"v": r.IntN(10)}
				}
				shape := &change.Shape{Fields: []change.Field{{Name: "V", Type: oneOf(r, columnType, oneOf(r, everyType...))}}}
				changes := make([]change.Change, 40)
				for i := range changes {
					changes[i] = change.Change{Row: addRandom(r, nil, kind), Shape: shape, Typed: true}
				}
				accepted += requireAlike(t, []iceberg.NestedField{{ID: 1, Name: "v", Type: columnType, Required: variant >= 2}}, options, changes)
				all += len(changes)
			}
		}
	}
	require.Greater(t, accepted, all/10)
	require.Less(t, accepted, all/2)
}

func TestTypedRowsFindTheColumnsThatTheirJSONDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	accepted := 0
	for range 1000 {
		var columns []iceberg.NestedField
		for i, name := range []string{"a", "b", "c", "origin"} {
			columns = append(columns, iceberg.NestedField{ID: i + 1, Name: name, Type: iceberg.PrimitiveTypes.String, Required: r.IntN(8) == 0})
		}
		options := vector.Options{
			IgnoreUnknown: r.IntN(3) == 0, SourceColumn: oneOf(r, "", "origin"),
			Aliases: map[change.Table]map[string]int{{Name: "renamed"}: {"x": 2, "c": 99}},
		}
		shapes := make([]*change.Shape, 3)
		for i := range shapes {
			shapes[i] = &change.Shape{Table: change.Table{Name: oneOf(r, "plain", "renamed")}, Partial: r.IntN(10) == 0}
			names := []string{"a", "B", "c", "x", oneOf(r, "A", "origin", "y")}
			for _, k := range r.Perm(len(names))[:r.IntN(len(names)+1)] {
				shapes[i].Fields = append(shapes[i].Fields, change.Field{Name: names[k]})
			}
		}
		changes := make([]change.Change, 20)
		for i := range changes {
			changes[i] = change.Change{Shape: oneOf(r, shapes...), Typed: true}
			for range changes[i].Shape.Fields {
				changes[i].Row = addRandom(r, changes[i].Row, oneOf(r, typed.Null, typed.Absent, typed.Unchanged, typed.Int, typed.Text, typed.Text))
			}
		}
		accepted += requireAlike(t, columns, options, changes)
	}
	require.Greater(t, accepted, 2000)
}

func TestTypedRowsThatFillFewColumnsMakeASparseBatch(t *testing.T) {
	columns := make([]iceberg.NestedField, 2000)
	for i := range columns {
		columns[i] = iceberg.NestedField{ID: i + 1, Name: fmt.Sprint("c", i), Type: iceberg.PrimitiveTypes.Int64}
	}
	c := vector.NewChangeConverter(vector.NewConverter(columns, vector.Options{Sparse: true}))
	shape := &change.Shape{Fields: []change.Field{{Name: "c7"}}}
	for n := range int64(100) {
		_, err := c.AppendChange(&change.Change{Row: typed.Row{}.Int(n), Shape: shape, Typed: true}, vector.AbsentIsNull)
		require.NoError(t, err)
	}
	column := c.Batch.Children[7]
	require.True(t, column.Sparse())
	for n := range 100 {
		require.EqualValues(t, n, column.Stored().Int(column.Find(n)))
	}
}
