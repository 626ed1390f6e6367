package vector_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
	"github.com/dlc-iceberg/dlc-connect/internal/vector/vectortest"
)

// A space after a value sends it down the general path.
func TestTheFastPathAgreesWithTheGeneralOne(t *testing.T) {
	types := iceberg.PrimitiveTypes
	random := rand.New(rand.NewPCG(1, 2))
	digits := func(most int) (s string) {
		for range random.IntN(most + 1) {
			s += string("0123456789009"[random.IntN(13)])
		}
		return s
	}
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	value := func() string {
		var text string
		switch random.IntN(4) {
		case 0:
			text = pick("null", "true", "false", "nul", `""`, `"_x"`, `"é"`, "\"\xe9\"", "\"\t\"", `"订单, more than a word"`, "1e3", "1.", `"a\"b"`, "2147483648", "-2147483648", "-0", "-0.0")
		case 1:
			text = fmt.Sprintf(`"%04d-%02d-%02d`, random.IntN(10000), random.IntN(14), random.IntN(33)) + pick(`"`,
				fmt.Sprintf(`%s%02d:%02d:%02d%s%s"`, pick("T", " "), random.IntN(25), random.IntN(61), random.IntN(61), pick("", "."+digits(7)), pick("", "Z", fmt.Sprintf("%s%02d:%02d", pick("+", "-"), random.IntN(20), random.IntN(62)))))
		default:
			quote := pick("", "", `"`)
			text = quote + pick("", "-") + digits([]int{3, 20}[random.IntN(2)]) + pick("", "."+digits([]int{3, 18}[random.IntN(2)])) + quote
		}
		if i := random.IntN(10 * (len(text) + 1)); i < len(text) {
			text = text[:i] + pick("", "x", "-", "0", ":", `"`) + text[i+1:]
		}
		return text
	}
	for _, typ := range []iceberg.Type{
		types.String, types.Bool, types.Int32, types.Int64, types.Float64, types.Date, types.Timestamp, types.TimestampTz,
		iceberg.DecimalTypeOf(5, 2), iceberg.DecimalTypeOf(3, 3), iceberg.DecimalTypeOf(18, 0), iceberg.DecimalTypeOf(38, 20),
	} {
		for i, zone := range []*time.Location{time.UTC, time.FixedZone("", 3600)} {
			c := vector.NewConverter([]iceberg.NestedField{{ID: 1, Name: "v", Type: typ, Required: i == 1}}, vector.Options{Zone: zone})
			shape := &change.Shape{}
			convert := func(row string) string {
				c.Batch.Cut(0)
				if _, err := c.Append([]byte(row), shape, vector.AbsentIsNull); err != nil {
					return "refused"
				}
				return string(c.Batch.AppendJSON(nil, 0))
			}
			for range 10000 {
				text := value()
				require.Equal(t, convert(`{"v":`+text+` }`), convert(`{"v":`+text+`}`), "%s %s", typ, text)
			}
		}
	}
}

func TestEveryDayHasItsNumber(t *testing.T) {
	v := vector.NewVector(iceberg.NestedField{Type: iceberg.PrimitiveTypes.Date})
	member := make([]byte, 0, 64)
	for day := time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC); day.Year() < 10000; day = day.Add(5 * 24 * time.Hour) {
		v.Cut(0)
		taken := v.AppendFast(append(day.AppendFormat(append(member, '"'), time.DateOnly), `",`...))
		if leap := day.Month() == 2 && day.Day() == 29; taken == leap || taken && v.Int(0) != day.Unix()/86400 {
			t.Fatal(day)
		}
	}
}

// The fast path reads past a row's end, where the converter's buffer still has the row before.
func TestDamagedRowsAreRefusedOrReadAsOnTheirOwn(t *testing.T) {
	random, shape := rand.New(rand.NewPCG(1, 2)), &change.Shape{}
	for _, sample := range vectortest.Samples {
		rows, _ := sample.Rows(3000)
		warm := vector.NewConverter(sample.Columns, vector.Options{})
		refused := 0
		for _, row := range rows {
			warm.Batch.Cut(0)
			_, err := warm.Append(row, shape, vector.AbsentIsNull)
			require.NoError(t, err)

			i := random.IntN(len(row))
			junk := []byte{`{}[]",: 0.-\n`[random.IntN(13)]}
			damaged := [][]byte{row[:i], slices.Concat(row[:i], row[i+1:]), slices.Concat(row[:i], junk, row[i:])}[random.IntN(3)]
			_, err = warm.Append(damaged, shape, vector.AbsentIsNull)
			var spaced bytes.Buffer
			if json.Indent(&spaced, damaged, "", " ") != nil {
				require.Error(t, err, "%s", damaged)
				require.Equal(t, 1, warm.Batch.Len())
				refused++
				continue
			}
			general := vector.NewConverter(sample.Columns, vector.Options{})
			_, want := general.Append(bytes.ReplaceAll(spaced.Bytes(), []byte(",\n"), []byte("\n,")), shape, vector.AbsentIsNull)
			if err == nil && want == nil {
				require.JSONEq(t, string(general.Batch.AppendJSON(nil, 0)), string(warm.Batch.AppendJSON(nil, 1)), "%s", damaged)
			} else if damaged[0] == '{' {
				require.True(t, err != nil && want != nil, "%s: %v, want %v", damaged, err, want)
			}
		}
		require.Greater(t, refused, len(rows)/3)
	}
}
