// Package formats measures each format's envelopes beside plain rows.
package formats

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/bench"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

const (
	// floor is the least speed of envelopes, per byte of input, as a share of that of plain rows.
	floor = 0.7
)

// input is a file of orders and the settings that read it.
type input struct {
	name, path, settings string
	want                 bench.Digest
}

// inputs returns files of about one size, the first of which has the given number of keys.
func inputs(t testing.TB, keys int) []input {
	plain := bench.NewWorkload(t, keys)
	bare, typed := bench.NewWorkload(t, keys/2), bench.NewWorkload(t, keys/10)
	return []input{
		{"plain rows", plain.Path, "namespace: shop, table: orders, columns: " + bench.OrderColumns, plain.Appended},
		{"envelopes", envelopes(t, bare.Path, "", ""), "format: debezium, columns: " + bench.OrderColumns, bare.Appended},
		{"envelopes with schemas", envelopes(t, typed.Path, `{"schema":`+schema()+`,"payload":`, "}"), "format: debezium", typed.Appended},
		{"canal", wrapped(t, bare.Path, canal), "format: canal, columns: " + bench.OrderColumns, bare.Appended},
		{"maxwell", wrapped(t, bare.Path, maxwell), "format: maxwell, columns: " + bench.OrderColumns, bare.Appended},
		{"goldengate", wrapped(t, bare.Path, goldenGate), "format: ogg, columns: " + bench.OrderColumns, bare.Appended},
	}
}

var amount = regexp.MustCompile(`"amount":"(\d+)\.(\d\d)"`)

// envelopes wraps each row as the MySQL connector does an insert, the event with the most work for its size.
func envelopes(t testing.TB, rowsPath, opening, closing string) string {
	rows, err := os.ReadFile(rowsPath)
	require.NoError(t, err)
	file, err := os.Create(filepath.Join(t.TempDir(), "envelopes.jsonl"))
	require.NoError(t, err)
	out, position := bufio.NewWriter(file), 0
	for row := range bytes.Lines(rows) {
		at := amount.FindSubmatchIndex(row)
		cents, _ := new(big.Int).SetString(string(row[at[2]:at[3]])+string(row[at[4]:at[5]]), 10)
		unscaled := base64.StdEncoding.EncodeToString(cents.FillBytes(make([]byte, cents.BitLen()/8+1)))
		position += len(row)
		fmt.Fprintf(out, `%s{"before":null,"after":%s%s%s,"source":{"version":"3.6.1.Final","connector":"mysql","name":"shop",`+
			`"ts_ms":1700000000000,"snapshot":"false","db":"shop","sequence":null,"table":"orders","server_id":1,"gtid":null,`+
			`"file":"binlog.000001","pos":%d,"row":0,"thread":7,"query":null},"transaction":null,"op":"c","ts_ms":1700000000000}%s`+"\n",
			opening, row[:at[2]], unscaled, bytes.TrimSpace(row[at[5]:]), position, closing)
	}
	require.NoError(t, out.Flush())
	require.NoError(t, file.Sync())
	require.NoError(t, file.Close())
	return file.Name()
}

// The other producers' inserts. Each takes the row and its place in the log.
const (
	canal = `{"data":[%s],"database":"shop","es":1700000000000,"id":%d,"isDdl":false,"old":null,"pkNames":["id"],"sql":"",` +
		`"table":"orders","ts":1700000000000,"type":"INSERT"}`
	maxwell    = `{"database":"shop","table":"orders","type":"insert","ts":1700000000,"xid":%[2]d,"commit":true,"data":%[1]s}`
	goldenGate = `{"table":"shop.orders","op_type":"I","op_ts":"2023-11-14 22:13:20.000000","current_ts":"2023-11-14T22:13:21.000000",` +
		`"pos":"%020[2]d","after":%[1]s}`
)

func wrapped(t testing.TB, rowsPath, envelope string) string {
	rows, err := os.ReadFile(rowsPath)
	require.NoError(t, err)
	var lines []byte
	for row := range bytes.Lines(rows) {
		lines = fmt.Appendf(lines, envelope+"\n", bytes.TrimSpace(row), len(lines))
	}
	return rig.WriteFile(t, "envelopes.jsonl", string(lines))
}

func schema() string {
	nodes := map[string]string{
		"BIGINT": `"int64"`, "INT": `"int32"`, "DOUBLE": `"double"`, "BOOLEAN": `"boolean"`, "STRING": `"string"`,
		"TIMESTAMP_LTZ": `"string","name":"io.debezium.time.ZonedTimestamp","version":1`,
		"DECIMAL(12,2)": `"bytes","name":"org.apache.kafka.connect.data.Decimal","version":1,"parameters":{"scale":"2","connect.decimal.precision":"12"}`,
	}
	node := func(kind, name string) string {
		return fmt.Sprintf(`{"type":%s,"optional":true,"field":%q}`, kind, name)
	}
	object := func(fields ...string) string { return `"struct","fields":[` + strings.Join(fields, ",") + "]" }
	var row, source []string
	for _, c := range (bench.Recipe{}).Schema() {
		row = append(row, node(nodes[c.Type], c.Name))
	}
	for name := range strings.FieldsSeq("version connector name snapshot db sequence table gtid file query") {
		source = append(source, node(`"string"`, name))
	}
	for name := range strings.FieldsSeq("ts_ms server_id pos row thread") {
		source = append(source, node(`"int64"`, name))
	}
	return `{"type":` + object(node(object(row...), "before"), node(object(row...), "after"), node(object(source...), "source"),
		node(`"string"`, "op"), node(`"int64"`, "ts_ms")) + `,"name":"shop.shop.orders.Envelope"}`
}

// run appends the input to a new table, and checks every value there.
func (in input) run(t testing.TB) bench.Result {
	warehouse := t.TempDir()
	defer os.RemoveAll(warehouse)
	result := bench.Measure(t, rig.Binary(t), fmt.Sprintf(
		"input:\n  file: {paths: [%q], scanner: {dlc_lines: {}}}\noutput:\n  dlc_iceberg: {catalog: {warehouse: %q}, %s}\n",
		in.path, warehouse, in.settings), in.want.Rows)
	require.Equal(t, in.want, bench.ReadDigest(t, result.Config, "shop.orders"), in.name)
	return result
}

// BenchmarkFormats takes the inputs in turn, so that a busy moment of the machine falls on all alike.
func BenchmarkFormats(b *testing.B) {
	all := inputs(b, 500_000)
	runs := make([][]bench.Result, len(all))
	for range bench.Rounds {
		for i, in := range all {
			runs[i] = append(runs[i], in.run(b))
		}
	}
	speeds := make([]float64, len(all))
	for i, in := range all {
		result, size := bench.Median(runs[i]), float64(bench.DiskUsage(b, in.path))
		speeds[i] = size / bench.MB / result.Wall.Seconds()
		b.Logf("%-22s %4.0f bytes a row, %6.0f rows/s, %4.0f MB/s, %4.0f MB a CPU second, %.2fx plain rows", in.name,
			size/float64(result.Rows), result.Rate(), speeds[i], size/bench.MB/result.CPU.Seconds(), speeds[i]/speeds[0])
	}
	for i, in := range all {
		require.GreaterOrEqual(b, speeds[i]/speeds[0], floor, in.name)
	}
}

func TestBenchmarkedPipelinesStoreTheirInputs(t *testing.T) {
	for _, in := range inputs(t, 1000) {
		in.run(t)
	}
}
