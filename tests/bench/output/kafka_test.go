package output

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/tests/bench"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/kafkatest"
)

// BenchmarkKafka has Iceberg's Kafka Connect sink and dlc-connect each append a topic's backlog.
func BenchmarkKafka(b *testing.B) {
	bench.Install(b, "output/connect")
	j := job{bench.NewWorkload(b, keys/2), false}
	k := &topic{Cluster: kafkatest.Broker(b)}
	k.fill(b, j.Path)
	results := bench.Alternate(b,
		func() bench.Result { return j.run(b, k.connect) },
		func() bench.Result { return j.run(b, k.ours) })
	results[0].Log(b, "Kafka Connect", results[0])
	results[1].Log(b, "dlc-connect", results[0])
}

// A topic is a broker whose topic `orders` has a partition for each core. Each run reads it as a new group.
type topic struct {
	*kafkatest.Cluster
	runs int
}

func (k *topic) fill(t testing.TB, path string) {
	partitions := runtime.NumCPU()
	k.CreateTopic("orders", int32(partitions))
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	for lines := range slices.Chunk(bytes.Split(bytes.TrimSpace(text), []byte("\n")), 10_000) {
		records := make([]*kgo.Record, len(lines))
		for i, line := range lines {
			records[i] = &kgo.Record{Topic: "orders", Partition: int32(i % partitions), Value: line}
		}
		k.Produce(records...)
	}
}

func (k *topic) ours(t testing.TB, j job, warehouse string) bench.Result {
	k.runs++
	rig.Binary(t)
	catalog := laketest.LocalAt(t, warehouse)
	began := time.Now()
	p := rig.Start(t, fmt.Sprintf("input: {dlc_kafka: {seed_brokers: [%q], topics: [orders], consumer_group: run_%d}}\n", k.Addr, k.runs)+j.output(warehouse))
	stored := bench.StoredAt(t, p.Process, catalog, ordersTable, j.Appended.Rows)
	p.Stop()
	return bench.Result{Rows: j.Appended.Rows, Wall: stored.Sub(began), CPU: p.CPUTime(), PeakRSS: p.PeakRSS()}
}

const workerSettings = `
bootstrap.servers=%s
listeners=http://127.0.0.1:%d
offset.storage.file.filename=%s/offsets
plugin.discovery=service_load
key.converter=org.apache.kafka.connect.converters.ByteArrayConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
value.converter.schemas.enable=false
consumer.max.poll.records=5000
`

const sinkSettings = `
name=run_%[1]d
connector.class=org.apache.iceberg.connect.IcebergSinkConnector
tasks.max=%[2]d
topics=orders
iceberg.tables=shop.orders
iceberg.tables.write-props.write.parquet.compression-level=1
iceberg.control.topic=control_%[1]d
iceberg.control.commit.interval-ms=2000
iceberg.kafka.bootstrap.servers=%[3]s
iceberg.catalog=default
iceberg.catalog.catalog-impl=org.apache.iceberg.jdbc.JdbcCatalog
iceberg.catalog.uri=jdbc:sqlite:%[4]s/catalog.db
iceberg.catalog.warehouse=file://%[4]s
iceberg.catalog.jdbc.schema-version=V1
iceberg.catalog.jdbc.busy_timeout=60000
`

// connect is timed from its first commit of rows to its last. That leaves out the start of its JVM, the joining of
// its groups, and the rows on which the JVM warms up.
func (k *topic) connect(t testing.TB, j job, warehouse string) bench.Result {
	k.runs++
	k.CreateTopic(fmt.Sprint("control_", k.runs), 1)
	catalog := laketest.LocalAt(t, warehouse)
	j.createTable(t, catalog)
	p, err := rig.Spawn(exec.Command("java", "-Xmx2g", "-XX:+UseParallelGC", "-cp", rig.Tools("connect", "jars", "*"),
		"org.apache.kafka.connect.cli.ConnectStandalone",
		rig.WriteFile(t, "worker.properties", fmt.Sprintf(workerSettings, k.Addr, rig.FreePort(t), t.TempDir())),
		rig.WriteFile(t, "sink.properties", fmt.Sprintf(sinkSettings, k.runs, runtime.NumCPU(), k.Addr, warehouse))))
	require.NoError(t, err)
	defer p.Kill()
	last := bench.StoredAt(t, p, catalog, ordersTable, j.Appended.Rows)

	table, err := catalog.Load(t.Context(), ordersTable)
	require.NoError(t, err)
	first := table.Metadata.Snapshots()[0]
	rows := j.Appended.Rows - first.Summary.Properties.GetInt("total-records", 0)
	require.Greater(t, rows, j.Appended.Rows/2, "too few rows came after the first commit")
	return bench.Result{Rows: rows, Wall: last.Sub(time.UnixMilli(first.TimestampMs)), PeakRSS: p.PeakRSS()}
}

// createTable makes the job's table, since the sink would infer other types.
func (j job) createTable(t testing.TB, catalog lake.Catalog) {
	var fields []iceberg.NestedField
	for i, c := range j.Schema() {
		column, err := config.ParseColumn(c.Name, c.Type)
		require.NoError(t, err)
		fields = append(fields, iceberg.NestedField{ID: i + 1, Name: c.Name, Type: column.Type})
	}
	_, err := catalog.Create(t.Context(), ordersTable, lake.Definition{Schema: iceberg.NewSchema(0, fields...)})
	require.NoError(t, err)
}
