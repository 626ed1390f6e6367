package bench

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// OrderColumns is the `columns` setting for a table of orders.
var OrderColumns = Recipe{}.Columns()

// A Column has a type that dlc_iceberg and Flink SQL spell alike.
type Column struct{ Name, Type string }

const extraGroups = 16

// Schema lists the columns of the recipe's rows.
func (r Recipe) Schema() []Column {
	columns := []Column{
		{"id", "BIGINT"}, {"customer_id", "BIGINT"}, {"quantity", "INT"}, {"amount", "DECIMAL(12,2)"},
		{"discount", "DOUBLE"}, {"paid", "BOOLEAN"}, {"status", "STRING"}, {"region", "STRING"},
		{"sku", "STRING"}, {"email", "STRING"}, {"note", "STRING"}, {"created_at", "TIMESTAMP_LTZ"},
	}
	if r.TextKey {
		columns[0].Type = "STRING"
	}
	if r.Tenants > 0 {
		columns = append(columns, Column{"tenant", "STRING"})
	}
	for i := 0; r.Wide && i < extraGroups; i++ {
		columns = append(columns,
			Column{fmt.Sprint("count_", i), "BIGINT"}, Column{fmt.Sprint("score_", i), "DOUBLE"}, Column{fmt.Sprint("label_", i), "STRING"})
	}
	return columns
}

// Key lists the columns that identify a row.
func (r Recipe) Key() string {
	if r.Tenants > 0 {
		return "tenant, id"
	}
	return "id"
}

// Columns is Schema as the `columns` setting.
func (r Recipe) Columns() string {
	var entries []string
	for _, c := range r.Schema() {
		entries = append(entries, fmt.Sprintf("{name: %s, type: %q}", c.Name, c.Type))
	}
	return "[" + strings.Join(entries, ", ") + "]"
}

var (
	statuses = []string{"created", "paid", "packed", "shipped", "delivered", "returned"}
	regions  = []string{"ap-guangzhou", "ap-shanghai", "ap-beijing", "ap-singapore", "eu-frankfurt", "na-ashburn"}
	words    = strings.Fields("please leave parcel with front desk call before delivery fragile gift wrap " +
		"invoice needed weekend only ring twice side door second floor urgent keep dry")
)

// appendOrder adds the row that the given line writes to a key, in the spellings of `table scan --json`.
func (r Recipe) appendOrder(dst []byte, key, line int) []byte {
	random := rand.New(rand.NewPCG(uint64(line), 2))
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	note := make([]string, 6+random.IntN(3))
	for i := range note {
		note[i] = pick(words)
	}
	region := pick(regions)
	if r.Regions > 0 {
		region = fmt.Sprintf("district-%04d", random.IntN(r.Regions))
	}
	customer := random.IntN(200_000)
	created := time.UnixMicro(1_700_000_000_000_000 + int64(line)*10_000 + random.Int64N(10_000)).UTC()
	id := strconv.Itoa(key)
	if r.TextKey {
		id = strconv.Quote(uuid.NewMD5(uuid.Nil, []byte(id)).String())
	}
	dst = fmt.Appendf(dst, `{"id":%s,"customer_id":%d,"quantity":%d,"amount":"%d.%02d","discount":%v,"paid":%t,"status":"%s",`+
		`"region":"%s","sku":"SKU-%06d","email":"user%d@example.com","note":"%s","created_at":"%s"`,
		id, customer, 1+random.IntN(20), random.IntN(10_000), random.IntN(100), float64(random.IntN(5000))/10_000, random.IntN(4) > 0,
		pick(statuses), region, random.IntN(50_000), customer, strings.Join(note, " "), created.Format(time.RFC3339Nano))
	if r.Tenants > 0 {
		dst = fmt.Appendf(dst, `,"tenant":"tenant-%d"`, key%r.Tenants)
	}
	for i := 0; r.Wide && i < extraGroups; i++ {
		dst = fmt.Appendf(dst, `,"count_%d":%d,"score_%[1]d":%[3]v,"label_%[1]d":"%[4]s %s"`,
			i, random.IntN(1_000_000), float64(random.IntN(10_000))/100, pick(words), pick(words))
	}
	return append(dst, '}')
}
