package postgres

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/source/sourcetest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/pgtest"
)

// generator makes the SQL of a type's values: the extremes first, and then random ones.
type generator struct {
	sqlType  string
	extremes []string
	random   func() string
}

func generators(r *rand.Rand) []generator {
	integer := func(bits int) func() string {
		return func() string { return fmt.Sprintf("'%d'", int64(r.Uint64())>>(64-bits+r.IntN(bits))) }
	}
	decimal := func(whole, scale int) func() string {
		digits := func(n int) string { return fmt.Sprintf("%020d%020d", r.Uint64()/2, r.Uint64()/2)[40-n:] }
		return func() string {
			return fmt.Sprintf("'%c0%s.%s'", "+-"[r.IntN(2)], digits(r.IntN(whole+1)), digits(r.IntN(scale+1)))
		}
	}
	clock := func() string {
		return fmt.Sprintf("%d:%d:%d.%06d", r.IntN(24), r.IntN(60), r.IntN(60), r.IntN(1e6)/[]int{1, 1e5, 1e6}[r.IntN(3)]*[]int{1, 10}[r.IntN(2)]%1e6)
	}
	date := func() string {
		year, era := 1+r.IntN([]int{2100, 12_000, 290_000}[r.IntN(3)]), ""
		if year < 4700 && r.IntN(4) == 0 {
			era = " BC"
		}
		return fmt.Sprintf("%04d-%02d-%02d%s", year, 1+r.IntN(12), 1+r.IntN(28), era)
	}
	instant := func() string { return "'" + date() + " " + clock() + "'" }
	instants := []string{
		"'infinity'", "'-infinity'", "'4714-11-24 00:00:00+00 BC'", "'294276-12-31 23:59:59.999999+00'", "'0001-01-01 00:00:00+00'",
		"'0001-12-31 23:59:59.999999+00 BC'", "'9999-12-31 23:59:59.999999+00'", "'10000-01-01 00:00:00+00'", "'1969-12-31 23:59:59.9+00'",
	}
	floats := []string{"'NaN'", "'-NaN'", "'Infinity'", "'-Infinity'", "'-0'", "0", "1e-4", "1e-5", "123456", "1234567", "1e15", "1e14"}
	return []generator{
		{"boolean", []string{"false"}, func() string { return fmt.Sprint(r.IntN(2) == 0) }},
		{"smallint", []string{"'-32768'", "32767"}, integer(16)},
		{"integer", []string{"'-2147483648'", "2147483647"}, integer(32)},
		{"bigint", []string{"'-9223372036854775808'", "9223372036854775807"}, integer(64)},
		{"oid", []string{"0", "4294967295"}, func() string { return fmt.Sprint(r.Uint32()) }},
		{"real", append(floats, "3.4028235e38", "1e-45"), func() string { return fmt.Sprintf("'%g'", math.Float32frombits(r.Uint32())) }},
		{"float8", append(floats, "1.7976931348623157e308", "5e-324"), func() string { return fmt.Sprintf("'%g'", math.Float64frombits(r.Uint64())) }},
		{"numeric(12,2)", []string{"'NaN'", "0", "-0.01", "9999999999.99"}, decimal(10, 2)},
		{"numeric(18,18)", []string{"0", "-0.999999999999999999", "1e-18"}, decimal(0, 18)},
		{"numeric(20,0)", []string{"999999999999999999", "1e18", "-9223372036854775808", "18446744073709551616"}, decimal(20, 0)},
		{"numeric(38,20)", []string{"0", "1e-20"}, decimal(18, 20)},
		{"numeric", []string{"'NaN'", "1e100", "1e-100"}, decimal(30, 30)},
		{"date", append(instants, "'5874897-12-31'"), func() string { return "'" + date() + "'" }},
		{"time", []string{"'00:00'", "'24:00'", "'23:59:59.999999'"}, func() string { return "'" + clock() + "'" }},
		{"timestamp", instants, instant},
		{"timestamptz", instants, instant},
		{"uuid", []string{"repeat('0', 32)", "repeat('f', 32)"}, func() string { return fmt.Sprintf("'%016x%016x'", r.Uint64(), r.Uint64()) }},
		{"bytea", []string{"''", `'\x00'`, `'\x0075'`, "repeat('long', 100000)"}, func() string { return fmt.Sprintf(`'\x%016x'`, r.Uint64()) }},
		{"text", []string{"''", "'NULL'", `'{"\,'`, "'__dlc_unchanged_value__'"}, func() string { return fmt.Sprintf("chr(%d)", 1+r.IntN(0xd7ff)) }},
	}
}

// rawFeed keeps the typed rows that the load and the log emit.
type rawFeed struct {
	*sourcetest.Feed
	mu             sync.Mutex
	loaded, logged []typed.Row
}

func (f *rawFeed) Emit(_ context.Context, c change.Change) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.logged = append(f.logged, slices.Clone(c.Row))
	return nil
}

func (f *rawFeed) OpenWindow(change.Table) source.Window { return rawWindow{f} }

type rawWindow struct{ feed *rawFeed }

func (w rawWindow) Emit(_ context.Context, _ *change.Shape, block typed.Block, _ int) error {
	w.feed.mu.Lock()
	defer w.feed.mu.Unlock()
	w.feed.loaded = slices.AppendSeq(w.feed.loaded, block.Rows())
	return nil
}

func (rawWindow) Close() {}

func valuesOf(row typed.Row) (values []typed.Value) {
	for len(row) > 0 {
		var value typed.Value
		value, row = row.Next()
		values = append(values, value)
	}
	return values
}

func TestLoadAndLogGiveTheSameValues(t *testing.T) {
	const rows = 400
	m := newMirror(t)
	m.AllTypes()
	types := generators(rand.New(rand.NewPCG(1, 2)))
	for _, s := range pgtest.Samples {
		if !strings.HasSuffix(s.Type, "]") {
			types = append(types, generator{s.Type, []string{"(" + s.Literal + ")"}, func() string { return "NULL" }})
		}
	}
	var columns, tuples []string
	for i, g := range types {
		columns = append(columns, fmt.Sprintf("c%d, ARRAY[c%[1]d, NULL] AS a%[1]d", i))
		for id := range rows {
			if i == 0 {
				tuples = append(tuples, fmt.Sprint(id))
			}
			value := g.random()
			if id < len(g.extremes) {
				value = g.extremes[id]
			}
			tuples[id] += fmt.Sprintf(", (%s)::%s", value, g.sqlType)
		}
	}
	names := "id"
	for i := range types {
		names += fmt.Sprint(", c", i)
	}
	m.Exec(fmt.Sprintf("CREATE TABLE v AS SELECT id, %s FROM (VALUES (%s)) v (%s)", strings.Join(columns, ", "), strings.Join(tuples, "), ("), names))
	feed := &rawFeed{Feed: m.tables}
	m.feed = feed
	m.start()
	m.catchUp()
	m.catchUp("INSERT INTO v SELECT * FROM v ORDER BY id")
	m.stop()

	require.Len(t, feed.loaded, rows)
	require.Len(t, feed.logged, rows)
	for _, row := range feed.loaded {
		loaded := valuesOf(row)
		logged := valuesOf(feed.logged[loaded[0].Number()])
		require.Len(t, loaded, 1+2*len(types))
		for i, value := range loaded[1:] {
			require.Equal(t, logged[1+i], value, "%s: %s", types[i/2].sqlType, value.AppendJSON(nil))
		}
	}

	// Both could be wrong alike, so each value is also compared with the server's text. Floats have several spellings.
	same := strings.NewReplacer(`"`, "", "T", " ", "Z", "+00")
	m.Exec("SET timezone = UTC; SET datestyle = ISO")
	for i, g := range types[:len(generators(nil))] {
		if slices.Contains([]string{"real", "float8", "bytea", "text"}, g.sqlType) {
			continue
		}
		for id, want := range m.Strings(fmt.Sprintf("SELECT c%d::text FROM v GROUP BY id, 1 ORDER BY id", i)) {
			require.Equal(t, want, same.Replace(string(valuesOf(feed.logged[id])[1+2*i].AppendJSON(nil))), g.sqlType)
		}
	}
}
