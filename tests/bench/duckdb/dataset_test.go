package duckdb

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/bench"
)

// A dataset is the rows that both programs are to write.
type dataset struct {
	rows int
	key  string
	// columns have DuckDB's types.
	columns []bench.Column
	// truth is a Parquet file of the rows, and lines a JSON Lines file of them.
	truth, lines string
}

// orders is the workload that the code was tuned on. Its lines are those of the other suites.
func orders(t testing.TB, rows int) dataset {
	w := bench.NewWorkload(t, rows/2)
	d := dataset{columns: w.Schema()}
	d.columns[len(d.columns)-1].Type = "TIMESTAMPTZ"
	// Half of the lines repeat a key, which a database's table cannot.
	return newDataset(t, "id", "", fmt.Sprintf(
		"SELECT * REPLACE (row_number() OVER () AS id) FROM read_json('%s', columns = %s)", w.Path, d.jsonColumns()))
}

// lineitem is TPC-H's largest table.
func lineitem(t testing.TB, rows int) dataset {
	const rowsAtScaleOne = 6e6
	return newDataset(t, "l_orderkey, l_linenumber", "tpch", fmt.Sprintf("CALL dbgen(sf = %f)", float64(rows)/rowsAtScaleOne), "FROM lineitem")
}

// untuned is TPC-H's orders table. It shows what other data may expect, so do not profile the code on it.
func untuned(t testing.TB, rows int) dataset {
	const rowsAtScaleOne = 1.5e6
	return newDataset(t, "o_orderkey", "tpch", fmt.Sprintf("CALL dbgen(sf = %f)", float64(rows)/rowsAtScaleOne), "FROM orders")
}

// nested has a struct and a list of structs in each row.
func nested(t testing.TB, rows int) dataset {
	return newDataset(t, "id", "", fmt.Sprintf(`
		SELECT i AS id,
		       {'name': 'user' || hash(i) %% 200000, 'age': (hash(i, 1) %% 80)::INT} AS buyer,
		       [{'sku': 'SKU-' || hash(i, n) %% 50000, 'price': hash(n, i) %% 10000 / 100} FOR n IN range(1 + i %% 4)] AS items
		FROM range(%d) numbers(i)`, rows))
}

// newDataset stores the rows of the last statement.
func newDataset(t testing.TB, key, extensions string, statements ...string) dataset {
	dir := t.TempDir()
	d := dataset{key: key, truth: filepath.Join(dir, "truth.parquet"), lines: filepath.Join(dir, "rows.jsonl")}
	last := len(statements) - 1
	statements[last] = fmt.Sprintf("COPY (%s) TO '%s'", statements[last], d.truth)
	var err error
	d.rows, err = strconv.Atoi(ask(t, extensions, statements...).Rows[0][0])
	require.NoError(t, err)
	described := ask(t, "", fmt.Sprintf("COPY (FROM '%s') TO '%s'", d.truth, d.lines), fmt.Sprintf("DESCRIBE FROM '%s'", d.truth))
	for _, column := range described.Rows {
		d.columns = append(d.columns, bench.Column{Name: column[0], Type: column[1]})
	}
	return d
}

// list prints each column with a format that takes its name and its type, the latter respelled.
func (d dataset) list(format string, respell ...string) string {
	entries := make([]string, len(d.columns))
	for i, c := range d.columns {
		entries[i] = fmt.Sprintf(format, c.Name, strings.NewReplacer(respell...).Replace(c.Type))
	}
	return strings.Join(entries, ", ")
}

// jsonColumns is the argument of read_json that spares DuckDB inferring the types.
func (d dataset) jsonColumns() string { return "{" + d.list("%s: '%s'") + "}" }

// digest stands for the rows that a query gives: every value counts, and their order does not.
func (d dataset) digest(t testing.TB, from string) []string {
	return ask(t, "avro iceberg", fmt.Sprintf("SELECT count(*), sum(hash(%s)) FROM %s", d.list("%s::%s"), from)).Rows[0]
}
