package vector_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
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
			text = pick("null", "true", "false", "nul", `""`, `"_x"`, `"é"`, `"a\"b"`, "2147483648", "-2147483648", "-0", "-0.0")
		case 1:
			text = fmt.Sprintf(`"%04d-%02d-%02d`, random.IntN(10000), random.IntN(14), random.IntN(33)) + pick(`"`,
				fmt.Sprintf(`%s%02d:%02d:%02d%s%s"`, pick("T", " "), random.IntN(25), random.IntN(61), random.IntN(61), pick("", "."+digits(7)), pick("", "Z")))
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
