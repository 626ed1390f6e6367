// Package operate tests the binary as its operator meets it: metrics, readiness, signals, reloads and mishaps.
// Kafka is the input, because its committed offsets show exactly what has been acknowledged.
package operate

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dlctest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/kafkatest"
)

const (
	topic = "rows"
	group = "lake"
)

// site is a topic, a warehouse and a port for a pipeline between them.
type site struct {
	*kafkatest.Cluster
	t                  *testing.T
	warehouse, address string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	k, _ := kafkatest.Fake(t, []kfake.Opt{kfake.SeedTopics(1, topic)})
	return &site{Cluster: k, t: t, warehouse: t.TempDir(), address: fmt.Sprintf("127.0.0.1:%d", rig.FreePort(t))}
}

func (s *site) http() string { return fmt.Sprintf("http: {address: %q}\n", s.address) }

func (s *site) input(processors string) string {
	if processors != "" {
		processors = "  processors: [" + processors + "]\n"
	}
	return fmt.Sprintf("input:\n  dlc_kafka: {seed_brokers: [%q], topics: [%s], consumer_group: %s, session_timeout: 6s}\n%s",
		s.Addr, topic, group, processors)
}

func (s *site) local() string {
	return fmt.Sprintf("catalog: {type: local, warehouse: %q}", s.warehouse)
}

// output writes to the namespace shop. Its fields are in YAML's flow style.
func output(fields ...string) string {
	return fmt.Sprintf("output: {dlc_iceberg: {namespace: shop, batching: {period: 50ms}, %s}}\n", strings.Join(fields, ", "))
}

func (s *site) yaml(fields ...string) string {
	return s.http() + s.input("") + output(append(fields, s.local())...)
}

// noParking has a table that cannot go on block the output, as it does with other inputs.
const noParking = `spool_namespace: ""`

// bareMetadata is a processor that keeps only the name of the table.
const bareMetadata = `{mapping: 'meta = {"table": @table}'}`

// send writes records for a table. One that starts with a minus sign is a delete.
func (s *site) send(table string, values ...string) {
	var records []*kgo.Record
	for _, value := range values {
		headers := []kgo.RecordHeader{{Key: "table", Value: []byte(table)}}
		value, deleted := strings.CutPrefix(value, "-")
		if deleted {
			headers = append(headers, kgo.RecordHeader{Key: "operation", Value: []byte("delete")})
		}
		records = append(records, &kgo.Record{Topic: topic, Value: []byte(value), Headers: headers})
	}
	s.Produce(records...)
}

func (s *site) waitAcknowledged(p *rig.Pipeline, records int64) {
	s.t.Helper()
	p.Until(fmt.Sprintf("%d records are acknowledged", records), func() bool { return s.Committed(group) == records })
}

func (s *site) drop(table string) {
	require.NoError(s.t, laketest.LocalAt(s.t, s.warehouse).Drop(s.t.Context(), lake.Name{Namespace: "shop", Table: table}))
}

// call returns the status 0 if the process does not answer.
func (s *site) call(method, path, body string) (status int, reply string) {
	req, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.address+path, strings.NewReader(body))
	require.NoError(s.t, err)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, ""
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(s.t, err)
	return resp.StatusCode, string(text)
}

func (s *site) waitReady(p *rig.Pipeline) {
	s.t.Helper()
	p.Until("/ready succeeds", func() bool {
		status, _ := s.call(http.MethodGet, "/ready", "")
		return status == http.StatusOK
	})
}

func (s *site) waitUnready(p *rig.Pipeline, cause string) {
	s.t.Helper()
	p.Until("/ready fails with "+cause, func() bool {
		status, reply := s.call(http.MethodGet, "/ready", "")
		return status == http.StatusServiceUnavailable && strings.Contains(reply, cause)
	})
}

func (s *site) metric(name string, labels ...string) float64 {
	_, page := s.call(http.MethodGet, "/metrics", "")
	return rig.Metrics(page).Sum(name, labels...)
}

func id(n int) string { return fmt.Sprintf(`{"id":%d}`, n) }

// ids returns the rows with the ids from first to last.
func ids(first, last int) (rows []rig.Row) {
	for n := first; n <= last; n++ {
		rows = append(rows, rig.Row{"id": json.Number(strconv.Itoa(n))})
	}
	return rows
}

// ordersOn returns the rows of shop.orders in the mock of DLC.
func ordersOn(t *testing.T, server *dlctest.Server) []rig.Row {
	opened, err := catalog.Open(t.Context(), server.Config())
	require.NoError(t, err)
	defer opened.Close()
	view, err := commit.Load(t.Context(), opened, lake.Name{Namespace: "shop", Table: "orders"})
	require.NoError(t, err)
	return rig.Rows(t, strings.Join(tabletest.Rows(t, view), "\n"))
}
