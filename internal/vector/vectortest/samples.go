// Package vectortest makes the rows on which scanning, conversion and encoding are measured.
package vectortest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// A Sample is a kind of table, with made-up rows that are the same on every run.
type Sample struct {
	Name    string
	Columns []iceberg.NestedField
	row     func(random *rand.Rand, i int) []byte
}

// Samples are modelled on a shop's orders, TPC-H's lineitem, sysbench's table and a log of nested events.
var Samples = []Sample{
	{"orders", fields(1, "id customer_id quantity amount discount paid status region sku email note created_at",
		long, long, types.Int32, money, types.Float64, types.Bool, text, text, text, text, text, types.TimestampTz), order},
	{"lineitem", fields(1, "l_orderkey l_partkey l_suppkey l_linenumber l_quantity l_extendedprice l_discount l_tax "+
		"l_returnflag l_linestatus l_shipdate l_commitdate l_receiptdate l_shipinstruct l_shipmode l_comment",
		long, long, long, types.Int32, money, money, money, money, text, text, types.Date, types.Date, types.Date, text, text, text), lineItem},
	{"sysbench", fields(1, "id k c pad", types.Int32, types.Int32, text, text), sysbench},
	{"nested", fields(1, "id at user tags items", long, types.Timestamp,
		&iceberg.StructType{FieldList: fields(10, "id name city", long, text, text)},
		&iceberg.ListType{ElementID: 20, Element: text},
		&iceberg.ListType{ElementID: 30, Element: &iceberg.StructType{FieldList: fields(31, "sku count price", text, long, types.Float64)}}), event},
}

var (
	types      = iceberg.PrimitiveTypes
	long, text = types.Int64, types.String
	money      = iceberg.DecimalTypeOf(12, 2)
)

func fields(firstID int, names string, types ...iceberg.Type) (all []iceberg.NestedField) {
	for i, name := range strings.Fields(names) {
		all = append(all, iceberg.NestedField{ID: firstID + i, Name: name, Type: types[i]})
	}
	return all
}

// Rows returns n rows as JSON, and their size in bytes.
func (s Sample) Rows(n int) (rows [][]byte, size int64) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range n {
		rows = append(rows, s.row(random, i))
		size += int64(len(rows[i]))
	}
	return rows, size
}

// Batch returns n rows as columns.
func (s Sample) Batch(t testing.TB, n int) *vector.Vector {
	rows, _ := s.Rows(n)
	converter, shape := vector.NewConverter(s.Columns, vector.Options{}), &change.Shape{}
	for _, row := range rows {
		_, err := converter.Append(row, shape, vector.AbsentIsNull)
		require.NoError(t, err)
	}
	return converter.Batch
}

var words = strings.Fields("please leave parcel with front desk call before delivery fragile gift wrap " +
	"invoice needed weekend only ring twice side door second floor urgent keep dry")

func pick(random *rand.Rand, from ...string) string { return from[random.IntN(len(from))] }

func phrase(random *rand.Rand, length int) string {
	picked := make([]string, length)
	for i := range picked {
		picked[i] = pick(random, words...)
	}
	return strings.Join(picked, " ")
}

func instant(random *rand.Rand, i int) time.Time {
	return time.UnixMicro(1_700_000_000_000_000 + int64(i)*10_000 + random.Int64N(10_000)).UTC()
}

func order(random *rand.Rand, i int) []byte {
	customer := random.IntN(200_000)
	return fmt.Appendf(nil, `{"id":%d,"customer_id":%d,"quantity":%d,"amount":"%d.%02d","discount":%v,"paid":%t,"status":%q,`+
		`"region":%q,"sku":"SKU-%06d","email":"user%d@example.com","note":%q,"created_at":%q}`,
		i, customer, 1+random.IntN(20), random.IntN(10_000), random.IntN(100), float64(random.IntN(5000))/10_000, random.IntN(4) > 0,
		pick(random, "created", "paid", "packed", "shipped", "delivered", "returned"),
		pick(random, "ap-guangzhou", "ap-shanghai", "ap-beijing", "ap-singapore", "eu-frankfurt", "na-ashburn"),
		random.IntN(50_000), customer, phrase(random, 6+random.IntN(3)), instant(random, i).Format(time.RFC3339Nano))
}

func lineItem(random *rand.Rand, i int) []byte {
	ordered := time.Date(1992, 1, 1+random.IntN(2400), 0, 0, 0, 0, time.UTC)
	day := func() string { return ordered.AddDate(0, 0, random.IntN(120)).Format(time.DateOnly) }
	return fmt.Appendf(nil, `{"l_orderkey":%d,"l_partkey":%d,"l_suppkey":%d,"l_linenumber":%d,"l_quantity":%d.00,"l_extendedprice":%d.%02d,`+
		`"l_discount":0.%02d,"l_tax":0.%02d,"l_returnflag":%q,"l_linestatus":%q,"l_shipdate":%q,"l_commitdate":%q,"l_receiptdate":%q,`+
		`"l_shipinstruct":%q,"l_shipmode":%q,"l_comment":%q}`,
		i/4, random.IntN(200_000), random.IntN(10_000), 1+i%4, 1+random.IntN(50), 900+random.IntN(100_000), random.IntN(100),
		random.IntN(11), random.IntN(9), pick(random, "A", "N", "R"), pick(random, "F", "O"), day(), day(), day(),
		pick(random, "DELIVER IN PERSON", "COLLECT COD", "NONE", "TAKE BACK RETURN"),
		pick(random, "REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB"), phrase(random, 2+random.IntN(5)))
}

func sysbench(random *rand.Rand, i int) []byte {
	digits := func(groups int) string {
		parts := make([]string, groups)
		for i := range parts {
			parts[i] = fmt.Sprintf("%011d", random.Int64N(1e11))
		}
		return strings.Join(parts, "-")
	}
	return fmt.Appendf(nil, `{"id":%d,"k":%d,"c":%q,"pad":%q}`, i+1, random.IntN(1_000_000), digits(10), digits(5))
}

// event spells its row as Python's json module does, with a space after each colon and comma.
func event(random *rand.Rand, i int) []byte {
	tags, items := make([]string, random.IntN(4)), make([]string, 1+random.IntN(3))
	for i := range tags {
		tags[i] = `"` + pick(random, words...) + `"`
	}
	for i := range items {
		items[i] = fmt.Sprintf(`{"sku": "SKU-%06d", "count": %d, "price": %v}`, random.IntN(50_000), 1+random.IntN(9), float64(random.IntN(50_000))/100)
	}
	user := random.IntN(200_000)
	return fmt.Appendf(nil, `{"id": %d, "at": %q, "user": {"id": %d, "name": "user%[3]d", "city": %q}, "tags": [%s], "items": [%s]}`,
		i, instant(random, i).Format("2006-01-02 15:04:05.000"), user, pick(random, "广州", "上海", "北京", "Zürich", "London"),
		strings.Join(tags, ", "), strings.Join(items, ", "))
}
