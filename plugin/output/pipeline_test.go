package output_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/plugin/output"
)

// site is a warehouse and the pipelines that a test runs into it.
type site struct {
	t       *testing.T
	dir     string
	catalog lake.Catalog

	mu  sync.Mutex
	log bytes.Buffer
}

func newSite(t *testing.T) *site {
	t.Parallel()
	return newLoneSite(t)
}

// newLoneSite is for a test that runs processors on several threads. A stream that is built in Go cannot tell whose
// those are, so the upserts of other tests would stop.
func newLoneSite(t *testing.T) *site {
	s := &site{t: t, dir: t.TempDir()}
	s.catalog = laketest.LocalAt(t, s.dir)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.logged())
		}
	})
	return s
}

func (s *site) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(p)
}

func (s *site) logged() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

func (s *site) awaitLog(text string) {
	require.Eventually(s.t, func() bool { return strings.Contains(s.logged(), text) }, time.Minute, 5*time.Millisecond)
}

// lines returns an input that reads each line as a message, and with batched all of them as one batch.
func (s *site) lines(batched bool, lines ...string) string {
	path := filepath.Join(s.t.TempDir(), "in.jsonl")
	require.NoError(s.t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
	if batched {
		return fmt.Sprintf("input: {file: {paths: [%q], scanner: {to_the_end: {}}}, processors: [unarchive: {format: lines}]}\n", path)
	}
	return fmt.Sprintf("input: {file: {paths: [%q]}}\n", path)
}

// iceberg returns a dlc_iceberg output with the given fields.
func (s *site) iceberg(fields string) string {
	return fmt.Sprintf("{dlc_iceberg: {catalog: {warehouse: %q}, %s}}", s.dir, fields)
}

// start runs a pipeline, and returns a wait for its end.
func (s *site) start(yaml string) (wait func()) {
	b := service.NewStreamBuilder()
	require.NoError(s.t, b.SetYAML(yaml+"\nhttp: {enabled: false}"))
	b.SetLogger(slog.New(slog.NewTextHandler(s, nil)))
	stream, err := b.Build()
	require.NoError(s.t, err)
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	done := make(chan error, 1)
	go func() { done <- stream.Run(ctx) }()
	return func() {
		defer cancel()
		require.NoError(s.t, <-done)
	}
}

func (s *site) run(input, fields string) { s.start(input + "output: " + s.iceberg(fields))() }

func (s *site) view(name string) *commit.View {
	namespace, tableName, _ := strings.Cut(name, ".")
	view, err := commit.Load(s.t.Context(), s.catalog, lake.Name{Namespace: namespace, Table: tableName})
	require.NoError(s.t, err)
	return view
}

func (s *site) requireRows(name string, want ...string) {
	s.t.Helper()
	require.Equal(s.t, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(tabletest.Rows(s.t, s.view(name)))))
}

const intoOrders = "namespace: shop, table: orders, "

func TestUnsetBatchingMakesFewCommitsAndACountAloneStillEnds(t *testing.T) {
	s := newSite(t)
	var rows []string
	for i := range 300 {
		rows = append(rows, fmt.Sprintf(`{"n":%d}`, i))
	}
	s.run(s.lines(false, rows...), intoOrders)
	require.Less(t, len(s.view("shop.orders").Metadata.Snapshots()), 30)
	s.run(s.lines(false, rows...), intoOrders+"batching: {count: 1000}")
	s.requireRows("shop.orders", slices.Concat(rows, rows)...)
}

func TestBatchesInFlightKeepTheirOrder(t *testing.T) {
	s := newSite(t)
	var rows []string
	for i := range 600 {
		rows = append(rows, fmt.Sprintf(`{"id":%d,"n":%d}`, i/6, i))
	}
	var want []string
	for six := range slices.Chunk(rows, 6) {
		want = append(want, six[5])
	}
	for _, batching := range []string{"{count: 5, period: 50ms}", "{count: 50, period: 50ms, processors: [mapping: root = this]}"} {
		s.run(s.lines(false, rows...), intoOrders+"write_mode: upsert, identifier_fields: [id], max_in_flight: 16, batching: "+batching)
		s.requireRows("shop.orders", want...)
	}
}

func TestOrderByUndoesAShuffle(t *testing.T) {
	s := newLoneSite(t)
	var rows []string
	for i := range 200 {
		rows = append(rows, fmt.Sprintf(`{"id":%d,"v":%d}`, i%2, i))
	}
	s.run(s.lines(false, rows...)+"pipeline: {threads: 16, processors: [sleep: {duration: '${! random_int(max: 9) }ms'}]}\n",
		intoOrders+`write_mode: upsert, identifier_fields: [id], order_by: '${! json("v") }', batching: {count: 20, period: 50ms}`)
	s.requireRows("shop.orders", rows[198:]...)
}

func TestOneMessageFansOutByItsRows(t *testing.T) {
	s := newSite(t)
	s.run(s.lines(false, `[{"kind":"a","id":1,"v":2},{"kind":"b","id":1,"v":1},{"kind":"a","id":1,"v":1}]`),
		`namespace: shop, table: '${! json("kind") }', write_mode: upsert, identifier_fields: [id], order_by: '${! json("v") }'`)
	s.requireRows("shop.a", `{"kind":"a","id":1,"v":2}`)
	s.requireRows("shop.b", `{"kind":"b","id":1,"v":1}`)
}

func TestMetadataNamesTheOperationAndTableAndRoutesOverride(t *testing.T) {
	s := newSite(t)
	s.run(s.lines(false, `["insert","orders",1]`, `["insert","orders",2]`, `["delete","orders",1]`, `["insert","log",1]`, `["insert","log",1]`, `["insert","tmp",1]`,
		`["insert","users",1]`, `["update","users",1]`)+
		`pipeline: {threads: 1, processors: [mapping: "meta database = \"shop\"\nmeta operation = this.0\nmeta table = this.1\nroot.id = this.2"]}`+"\n",
		`write_mode: upsert, identifier_fields: [id], routes: [{match: 'shop\.(log)', write_mode: append, table: '$1_all'}, {match: '.*tmp', skip: true}, {match: '.*users', table_suffix: _now}]`)
	s.requireRows("shop.users_now", `{"id":1}`)
	s.requireRows("shop.orders", `{"id":2}`)
	s.requireRows("shop.log_all", `{"id":1}`, `{"id":1}`)
	names, err := s.catalog.List(t.Context(), "")
	require.NoError(t, err)
	require.Len(t, names, 3)
}

func TestStructuredMessagesKeepTheirTypes(t *testing.T) {
	s := newSite(t)
	s.run(`input: {generate: {count: 1, interval: "", mapping: 'root = {"at": "2024-01-02T03:04:05Z".ts_parse("2006-01-02T15:04:05Z"), `+
		`"bytes": "hi".bytes(), "id": 1.0, "nan": "NaN".number(), "whole": 2.0}'}}`+"\n", intoOrders+"write_mode: upsert, identifier_fields: [id], columns: [{name: nan, type: DOUBLE}]")
	require.Equal(t, "struct<at: timestamptz, bytes: binary, id: long, nan: double, whole: double>",
		schema.TypeName(&iceberg.StructType{FieldList: s.view("shop.orders").Schema.Fields()}))
	s.requireRows("shop.orders", `{"at":"2024-01-02T03:04:05Z","bytes":"aGk=","id":1,"nan":"NaN","whole":2}`)
}

func TestConnectRecoversOnceTheTableIsMended(t *testing.T) {
	s := newSite(t)
	outsider := tabletest.Create(t, s.catalog, tabletest.Orders(false))
	const row = `{"id":1,"region":"eu","n":1}`
	wait := s.start(s.lines(false, row) + "output: " + s.iceberg(intoOrders+"write_mode: upsert, identifier_fields: [id]"))
	s.awaitLog("Failed to connect to dlc_iceberg: table shop.orders")
	outsider.Update(table.NewSetPropertiesUpdate(iceberg.Properties{"write.upsert.enabled": "true"}))
	wait()
	s.requireRows("shop.orders", row)
}

func TestABadRowInTheMiddleOfAnInputsBatch(t *testing.T) {
	const good, bad = `{"id":1,"n":1}`, `{"id":2,"n":null}`
	const fields = intoOrders + `batching: {period: 20ms}, columns: [{name: id, type: INT}, {name: n, type: INT NOT NULL}], on_bad_row: `
	t.Run("block until mended", func(t *testing.T) {
		s := newSite(t)
		wait := s.start(`input: {generate: {count: 1, interval: "", mapping: 'root = [` + good + "," + bad + "," + good + "]'}}\n" +
			"pipeline: {threads: 1, processors: [unarchive: {format: json_array}]}\noutput: " + s.iceberg(fields+"block"))
		s.awaitLog("DROP NOT NULL")
		s.requireRows("shop.orders")
		tabletest.Open(t, s.catalog).Do(func(base *commit.View) *commit.Change {
			columns := slices.Clone(base.Schema.Fields())
			columns[1].Required = false
			return schema.Replace(base.Metadata, columns, nil)
		})
		wait()
		s.requireRows("shop.orders", good, bad, good)
	})
	t.Run("reject under fallback", func(t *testing.T) {
		s := newSite(t)
		s.start(s.lines(false, good, bad, good, good, bad, good) + "output: {fallback: [" +
			s.iceberg(strings.Replace(fields, "period: 20ms", "count: 3", 1)+"reject") + ", " + s.iceberg("namespace: shop, table: spare") + "]}")()
		s.requireRows("shop.orders", good, good, good, good)
		s.requireRows("shop.spare", `{"id":2}`, `{"id":2}`)
	})
	t.Run("dead_letter", func(t *testing.T) {
		s := newSite(t)
		s.run(s.lines(true, good, bad, good), fields+"dead_letter")
		s.requireRows("shop.orders", good, good)
		require.Len(t, tabletest.Rows(t, s.view("dlc_connect.dead_letters")), 1)
	})
}

func TestCreatingATableFromDebeziumWithoutASchemaWarns(t *testing.T) {
	s := newSite(t)
	s.run(s.lines(false, `{"op":"c","before":null,"after":{"id":1,"amount":"AQ=="},"source":{"db":"shop","table":"orders"}}`),
		"format: debezium, columns: [{name: id, type: INT}]")
	require.Regexp(t, "WARN.*types of amount were inferred.*`columns`", s.logged())
}

func TestRowsThatAProcessorCouldNotReadAreNotStoredUnchanged(t *testing.T) {
	s := newSite(t)
	const strip = `mapping: 'root = this.without("password")'`
	input := func(processors string) string {
		return `input: {generate: {count: 1, interval: "", mapping: 'root = "{\"id\":1,\"password\":\"x\"}\n{\"id\":2}\n"'}, processors: [` + processors + "]}\n"
	}
	s.run(input(strip), intoOrders+"on_bad_row: dead_letter")
	letters := tabletest.Rows(t, s.view("dlc_connect.dead_letters"))
	require.Len(t, letters, 2)
	require.Contains(t, letters[0], "a processor failed")
	s.run(input("unarchive: {format: lines}, "+strip), intoOrders)
	s.requireRows("shop.orders", `{"id":1}`, `{"id":2}`)
	s.run(input(`mapping: 'root = throw("unwanted")', catch: []`), "namespace: shop, table: errors")
	s.requireRows("shop.errors", `{"id":1,"password":"x"}`, `{"id":2,"password":null}`)
}

func TestAPartialUpdateOfNoRowIsABadRowAfterATombstoneToo(t *testing.T) {
	s := newSite(t)
	b := service.NewStreamBuilder()
	b.SetLogger(slog.New(slog.NewTextHandler(s, nil)))
	require.NoError(t, b.AddOutputYAML(s.iceberg(intoOrders+"format: debezium, write_mode: upsert, identifier_fields: [id], on_bad_row: dead_letter")))
	send, err := b.AddBatchProducerFunc()
	require.NoError(t, err)
	stream, err := b.Build()
	require.NoError(t, err)
	done := make(chan error, 1)
	go func() { done <- stream.Run(t.Context()) }()

	var batch service.MessageBatch
	partition := &change.Stream{Pipeline: "p", Name: "orders/0"}
	for i, body := range []string{`{"op":"c","after":{"id":1,"note":"a"}}`, "", `{"op":"u","after":{"id":2,"note":"__debezium_unavailable_value"}}`} {
		batch = append(batch, service.NewMessage([]byte(body)))
		batch[i].MetaSetMut(change.OriginKey, &change.Origin{Stream: partition, Seq: uint64(i), Count: 1})
	}
	require.NoError(t, send(t.Context(), batch))
	require.NoError(t, stream.StopWithin(time.Minute))
	require.NoError(t, <-done)
	s.requireRows("shop.orders", `{"id":1,"note":"a"}`)
	require.Contains(t, s.logged(), "no row with its key")
}

func TestAKeyOnAnAppendOutputWarns(t *testing.T) {
	s := newSite(t)
	s.run(s.lines(false, `{"id":1}`, `{"id":1}`), intoOrders+"identifier_fields: [id]")
	s.requireRows("shop.orders", `{"id":1}`, `{"id":1}`)
	require.Regexp(t, "WARN.*identifier_fields has no effect", s.logged())
}

func TestTheDeadLetterTableIsRefusedAsATargetAtStart(t *testing.T) {
	conf, err := output.Spec().ParseYAML("{"+intoOrders+"dead_letter_table: shop.orders}", nil)
	require.NoError(t, err)
	_, err = output.Parse(conf)
	require.ErrorContains(t, err, "shop.orders is the dead-letter table")
}

func TestLintFindsWhatTheConfigurationAloneShows(t *testing.T) {
	for fields, want := range map[string]string{
		`columns: [{name: span, type: INTERVAL}]`:                                              `column "span"`,
		`columns: [{name: a, type: INT}, {name: A, type: INT}]`:                                "letter case",
		`partition_by: ["week(at)"]`:                                                           "partition_by",
		`write_mode: upsert, identifier_fields: [id], partition_by: [region]`:                  "allow_partition_moves",
		`write_mode: upsert, allow_partition_moves: true, delete_encoding: equality`:           "position",
		`write_mode: upsert, identifier_fields: [id], columns: [{name: id, type: DOUBLE}]`:     "DECIMAL",
		`write_mode: upsert, table_properties: {format-version: 1}`:                            "format-version 2",
		`table_properties: {format-version: "3"}`:                                              "1 or 2",
		`timezone: Mars/Olympus`:                                                               "timezone",
		`order_by: version`:                                                                    "interpolation",
		`routes: [{match: "("}]`:                                                               "routes[0]: match",
		`partition_by: [r], identifier_fields: [id], routes: [{match: a, write_mode: upsert}]`: "routes[0]: partition_by",
		`write_mode: merge`:                                                                    "merge",
	} {
		var lints service.LintError
		err := service.NewStreamBuilder().AddOutputYAML("dlc_iceberg: {" + fields + "}")
		require.ErrorAs(t, err, &lints, fields)
		require.ErrorContains(t, err, want, fields)
	}
}
