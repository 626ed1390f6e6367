// Package kafka tests whole pipelines that read Kafka.
package kafka

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/kafkatest"
)

const group = "lake"

// pipeline reads the topics events and orders into an append and an upsert table of the same names.
func pipeline(k *kafkatest.Cluster, warehouse, client, processors string) string {
	return fmt.Sprintf(`
input:
  dlc_kafka:
    seed_brokers: [%q]
    topics: ['events|orders']
    regexp_topics: true
    consumer_group: %s
    client_id: %s
    session_timeout: 3s
    metadata_max_age: 1s
pipeline:
  processors: [%s]
output:
  dlc_iceberg:
    catalog: {type: local, warehouse: %q}
    namespace: shop
    table: ${! @kafka_topic }
    routes:
      - {match: '.*orders', write_mode: upsert, identifier_fields: [id]}
    batching: {period: 200ms}
`, k.Addr, group, client, strings.Trim(`{mapping: 'meta table = @kafka_topic'},`+processors, ","), warehouse)
}

func fake(t *testing.T, topic string) (*kafkatest.Cluster, *kfake.Cluster) {
	t.Parallel()
	return kafkatest.Fake(t, []kfake.Opt{kfake.SeedTopics(1, topic)})
}

func ids(numbers ...int) []rig.Row {
	var rows []rig.Row
	for _, n := range numbers {
		rows = append(rows, rig.Row{"id": number(n)})
	}
	return rows
}

func number(n int) json.Number { return json.Number(strconv.Itoa(n)) }

func waitCommitted(p *rig.Pipeline, k *kafkatest.Cluster, want int64) {
	p.Until(fmt.Sprintf("the group's offsets add up to %d", want), func() bool { return k.Committed(group) == want })
}

func TestKilledAfterTheRowsLandAndBeforeTheirOffsetIsCommitted(t *testing.T) {
	k, server := fake(t, "events")
	// One record is dropped, one holds two rows, and one is cut into two messages.
	config := pipeline(k, t.TempDir(), "a", `{mapping: 'root = if content() == "drop" { deleted() }'},
    {switch: [{check: 'content().has_prefix("[")', processors: [{unarchive: {format: json_array}}]}]}`)
	p := rig.Start(t, config)
	p.WaitFor(rig.PartitionsAssigned)
	refused := server.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.UnknownServerError, Count: -1})
	k.Send("events", 0, `{"id":1}`, `drop`, "{\"id\":2}\n{\"id\":3}", `[{"id":4},{"id":5}]`)
	p.WaitRows("shop.events", ids(1, 2, 3, 4, 5))
	p.Until("an offset commit is refused", func() bool { return refused.Hits() > 0 })
	p.Kill()
	require.Zero(t, k.Committed(group))
	refused.Remove()

	k.Send("events", 0, `{"id":6}`)
	p = rig.Start(t, config)
	waitCommitted(p, k, 5)
	rig.RequireRows(t, ids(1, 2, 3, 4, 5, 6), rig.Scan(t, p.Config, "shop.events"))
}

func TestResetOffsetsAppendNothingTwice(t *testing.T) {
	k, _ := fake(t, "events")
	config := pipeline(k, t.TempDir(), "a", "")
	k.Send("events", 0, `{"id":1}`, `{"id":2}`)
	p := rig.Start(t, config)
	waitCommitted(p, k, 2)
	k.Send("events", 0, `{"id":3}`)
	waitCommitted(p, k, 3)
	p.Stop()

	var start kadm.Offsets
	start.AddOffset("events", 0, 0, -1)
	require.NoError(t, k.Admin.CommitAllOffsets(t.Context(), group, start))
	k.Send("events", 0, `{"id":4}`)
	p = rig.Start(t, config)
	waitCommitted(p, k, 4)
	rig.RequireRows(t, ids(1, 2, 3, 4), rig.Scan(t, p.Config, "shop.events"))
}

func TestTopicMadeAgainIsNotTakenForAReplay(t *testing.T) {
	k, _ := fake(t, "events")
	k.Send("events", 0, `{"id":1}`, `{"id":2}`)
	p := rig.Start(t, pipeline(k, t.TempDir(), "a", ""))
	waitCommitted(p, k, 2)
	_, err := k.Admin.DeleteTopic(t.Context(), "events")
	require.NoError(t, err)
	k.CreateTopic("events", 1)
	k.Client = k.NewClient()
	k.Send("events", 0, `{"id":3}`)
	p.WaitRows("shop.events", ids(1, 2, 3))
}

// The first process holds an old change, and is expelled from the group without learning of it.
func TestStalledProcessCannotBringAnOldRowBack(t *testing.T) {
	k, server := fake(t, "orders")
	arrived, release := make(chan struct{}), make(chan struct{})
	arrive, open := sync.OnceFunc(func() { close(arrived) }), sync.OnceFunc(func() { close(release) })
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.Contains(string(body), "old") {
			arrive()
			<-release
		} else {
			<-r.Context().Done()
		}
		_, _ = w.Write(body)
	}))
	t.Cleanup(gate.Close)
	t.Cleanup(open)

	warehouse := t.TempDir()
	k.Send("orders", 0, `{"id":1,"state":"old"}`)
	stalled := rig.Start(t, pipeline(k, warehouse, "stalled", fmt.Sprintf(`{http: {url: %q, timeout: 10m}}`, gate.URL)))
	stalled.Until("the record is held", func() bool {
		select {
		case <-arrived:
			return true
		default:
			return false
		}
	})
	var deceived atomic.Bool
	deceived.Store(true)
	server.ControlKey(int16(kmsg.Heartbeat), func(req kmsg.Request) (kmsg.Response, error, bool) {
		server.KeepControl()
		return req.ResponseKind(), nil, deceived.Load() && strings.HasPrefix(req.(*kmsg.HeartbeatRequest).MemberID, "stalled")
	})

	k.Send("orders", 0, `{"id":1,"state":"new"}`)
	next := rig.Start(t, pipeline(k, warehouse, "next", ""))
	waitCommitted(next, k, 2)
	open()
	stalled.WaitMessage("a later owner of partition orders/0")
	rig.RequireRows(t, rig.Rows(t, `{"id":1,"state":"new"}`), rig.Scan(t, next.Config, "shop.orders"))
}

func TestExampleMirrorsDebeziumTopics(t *testing.T) {
	k, _ := fake(t, "prod.shop.orders")
	example, err := os.ReadFile(filepath.Join(rig.Root(), "config-examples", "kafka.yaml"))
	require.NoError(t, err)
	record := func(id int, op, before, after string) *kgo.Record {
		return &kgo.Record{Topic: "prod.shop.orders", Key: fmt.Appendf(nil, `{"id":%d}`, id), Value: fmt.Appendf(nil,
			`{"op":%q,"before":%s,"after":%s,"source":{"db":"shop","table":"orders"}}`, op, before, after)}
	}
	k.Produce(
		record(1, "c", `null`, `{"id":1,"state":"new"}`),
		record(2, "c", `null`, `{"id":2,"state":"new"}`),
		record(1, "u", `{"id":1,"state":"new"}`, `{"id":1,"state":"paid"}`),
		record(2, "d", `{"id":2,"state":"new"}`, `null`),
		&kgo.Record{Topic: "prod.shop.orders", Key: []byte(`{"id":2}`)},
	)
	config := strings.NewReplacer("localhost:9092", k.Addr, "./warehouse", t.TempDir()).Replace(string(example))
	out, err := rig.Command(t, "check", rig.Config(t, config))
	require.NoError(t, err)
	require.Contains(t, out, "topics: 1, partitions: 1")

	p := rig.Start(t, config)
	waitCommitted(p, k, 5)
	p.Stop()
	rig.RequireRows(t, rig.Rows(t, `{"id":1,"state":"paid"}`), rig.Scan(t, p.Config, "shop.orders"))
}
