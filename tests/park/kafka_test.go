package park_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dlctest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/kafkatest"
)

const partitions = 3

// topic has the changes to all tables, so that each partition's offsets are shared by parked tables and sound ones.
type topic struct {
	site
	*kafkatest.Cluster
	sent int64
}

func newTopic(t *testing.T) *topic {
	s := newSite(t)
	k, _ := kafkatest.Fake(t, []kfake.Opt{kfake.SeedTopics(partitions, "changes")})
	return &topic{site: s, Cluster: k}
}

func (k *topic) input() string {
	return fmt.Sprintf("input: {dlc_kafka: {seed_brokers: [%q], topics: [changes], consumer_group: lake, session_timeout: 3s}}\n", k.Addr)
}

func (k *topic) yaml(output string) string {
	return k.input() + "output: {dlc_iceberg: " + k.output(output) + "}\n"
}

func (k *topic) write(edits ...edit) {
	var records []*kgo.Record
	for _, e := range edits {
		value, _ := json.Marshal(map[string]any{"id": e.id, "n": e.n})
		records = append(records, &kgo.Record{Topic: "changes", Partition: int32((e.id + partitions) % partitions), Value: value, Headers: []kgo.RecordHeader{
			{Key: "database", Value: []byte("shop")}, {Key: "table", Value: []byte(e.table)}, {Key: "operation", Value: []byte(e.operation)},
		}})
	}
	k.Produce(records...)
	k.sent += int64(len(records))
}

func (k *topic) awaitCommitted(p *rig.Pipeline) {
	p.Until("the group's offsets have passed every record", func() bool { return k.Committed("lake") == k.sent })
}

// TestParkedTablesOfAKafkaGroupCatchUpThroughKills has a long form: DLC_KILLS=30, with any DLC_SEED.
func TestParkedTablesOfAKafkaGroupCatchUpThroughKills(t *testing.T) {
	k, m := newTopic(t), newModel()
	configs := []string{
		k.input() + k.withAudit(),
		k.input() + k.withAudit() + `pipeline: {threads: 4, processors: [{sleep: {duration: '${! random_int(max: 20) }ms'}}]}`,
	}
	members := []*rig.Pipeline{rig.Start(t, configs[0]), nil}
	k.write(m.first()...)
	m.requireAll(k.site, members[0])
	k.write(m.poison()...)
	members[0].WaitCount(rig.Parked, 3)
	members[1] = rig.Start(t, configs[1])
	replace := func(i int) {
		k.write(m.some(60)...)
		m.pause()
		members[i].Kill()
		members[i] = rig.Start(t, configs[i])
		k.write(m.some(60)...)
		members[i].WaitFor(rig.PartitionsAssigned)
	}
	for kill := range kills() {
		replace(kill % 2)
	}
	k.awaitCommitted(members[0])
	members[0].WaitRows("shop.sound", m.want("sound"))
	require.Positive(t, k.segments())

	k.mend("orders", "events", "orders_audit")
	for kill := range kills() {
		replace(kill % 2)
	}
	k.awaitCommitted(members[0])
	m.requireAll(k.site, members[0])
}

func TestAKafkaSpoolIsFoundWithNoNewRecordAndFollowsANewRoute(t *testing.T) {
	k := newTopic(t)
	p := rig.Start(t, k.yaml("create_table: false"))
	k.write(edit{"events", "insert", 1, 1}, edit{"events", "insert", 2, 2})
	k.awaitCommitted(p)
	p.Stop()
	require.Positive(t, k.segments())

	p = rig.Start(t, k.yaml("table_prefix: new_"))
	p.WaitRows("shop.new_events", rig.Rows(t, `{"id":1,"n":1} {"id":2,"n":2}`))
	k.awaitNoSpool(p)
}

func TestASpoolThatIsOutOfReachStopsThePipeline(t *testing.T) {
	k := newTopic(t)
	yaml := func(first, second string) string {
		return k.input() + fmt.Sprintf("output: {broker: {outputs: [{dlc_iceberg: %s}, {dlc_iceberg: %s}]}}", k.output(first), k.output(second))
	}
	const copied = "table_suffix: _copy"
	refused := func(config, remedy string) {
		p := rig.Start(t, config)
		p.Until("the log names the remedy", func() bool { return strings.Contains(p.Log(), remedy) })
		p.Kill()
		require.Less(t, k.Committed("lake"), k.sent)
	}
	park := func(id int) {
		p := rig.Start(t, yaml("", copied))
		k.write(edit{"orders", "insert", id, nil})
		k.awaitCommitted(p)
		p.Stop()
		k.write(edit{"orders", "insert", id + 3, 1})
	}
	park(0)
	refused(yaml(`spool_namespace: ""`, copied), "put back `spool_namespace: dlc_connect`")
	refused(yaml("spool_namespace: other", copied), "put back `spool_namespace: dlc_connect`")
	refused(yaml(copied, ""), "put back the order of the outputs")

	k.mend("orders", "orders_copy")
	p := rig.Start(t, yaml("", copied))
	for _, table := range []string{"shop.orders", "shop.orders_copy"} {
		p.WaitRows(table, rig.Rows(t, `{"id":0,"n":null} {"id":3,"n":1}`))
	}
	k.awaitCommitted(p)
	k.awaitNoSpool(p)
	p.Stop()

	// Once the tables have caught up, nothing is missed.
	k.dropOwn("spool_")
	p = rig.Start(t, yaml(copied, `spool_namespace: ""`))
	k.write(edit{"orders", "insert", 6, 1})
	k.awaitCommitted(p)
}

func TestADroppedSpoolStopsThePipelineUntilItIsGivenUp(t *testing.T) {
	k := newTopic(t)
	p := rig.Start(t, k.yaml(""))
	k.write(edit{"orders", "insert", 0, nil})
	k.awaitCommitted(p)
	p.Stop()
	k.dropOwn("spool_")

	k.write(edit{"orders", "insert", 3, 3})
	p = rig.Start(t, k.yaml(""))
	p.Until("the log names the loss", func() bool { return strings.Contains(p.Log(), "table shop.orders was parked") })
	require.Less(t, k.Committed("lake"), k.sent)
	k.dropOwn("parked_")
	p.WaitRows("shop.orders", rig.Rows(t, `{"id":3,"n":3}`))
}

func TestATableIsParkedThoughItsMarkCannotBeWritten(t *testing.T) {
	k := newTopic(t)
	require.NoError(t, os.WriteFile(filepath.Join(k.warehouse, "dlc_connect"), nil, 0o600))
	p := rig.Start(t, k.yaml("spool_namespace: spools"))
	k.write(edit{"orders", "insert", 0, nil})
	k.awaitCommitted(p)
	require.Contains(t, p.Log(), "The list of spools")
	k.mend("orders")
	p.WaitRows("shop.orders", rig.Rows(t, `{"id":0,"n":null}`))
	k.awaitNoSpool(p)
}

// dropOwn drops the one table in dlc_connect whose name has a prefix.
func (s site) dropOwn(prefix string) {
	catalog := laketest.LocalAt(s.t, s.warehouse)
	names, err := catalog.List(s.t.Context(), "dlc_connect")
	require.NoError(s.t, err)
	names = slices.DeleteFunc(names, func(name lake.Name) bool { return !strings.HasPrefix(name.Table, prefix) })
	require.Len(s.t, names, 1)
	require.NoError(s.t, catalog.Drop(s.t.Context(), names[0]))
}

func TestSkippedRowsReachDeadLettersThatHavePassedTheirOffsets(t *testing.T) {
	k := newTopic(t)
	p := rig.Start(t, strings.Replace(k.yaml(""), "routes: [", `routes: [{match: '.*\.sound', on_bad_row: dead_letter}, `, 1))
	k.write(edit{"orders", "insert", 0, nil}, edit{"orders", "insert", 3, 3})
	k.awaitCommitted(p)
	k.write(edit{"sound", "insert", 0, nil})
	k.awaitCommitted(p)
	reason := k.awaitParked(p, "orders", "bad row").Reason
	require.Contains(t, reason, "with the key id=0 at changes/0@0")
	require.NotContains(t, reason, "table reload")

	k.command("table", "skip", p.Config, "shop.orders")
	p.WaitRows("shop.orders", rig.Rows(t, `{"id":3,"n":3}`))
	var positions []any
	for _, letter := range rig.Scan(t, p.Config, "dlc_connect.dead_letters") {
		positions = append(positions, letter["position"])
	}
	require.ElementsMatch(t, []any{"changes/0@0", "changes/0@2"}, positions)
}

func TestAMessageOnWhichAProcessorFailedReachesNoSpool(t *testing.T) {
	k := newTopic(t)
	p := rig.Start(t, k.yaml("")+`pipeline: {processors: [{mapping: 'root = throw("no key to mask with")'}]}`)
	k.write(edit{"orders", "insert", 1, 1})
	p.WaitFor(rig.BlockedOnBadRow)
	p.Kill()
	require.Zero(t, k.segments())
	rig.Start(t, k.yaml("")).WaitRows("shop.orders", rig.Rows(t, `{"id":1,"n":1}`))
}

func TestRecordsThatTravelInOneMessageKeepTheirOwnMetadata(t *testing.T) {
	k := newTopic(t)
	for id, n := range []string{"0", "null", "2"} {
		k.Produce(&kgo.Record{Topic: "changes", Key: fmt.Appendf(nil, "key %d", id), Value: fmt.Appendf(nil, `{"id":%d,"n":%s}`, id, n)})
		k.sent++
	}
	p := rig.Start(t, k.yaml(`table: '${! @kafka_topic }'`))
	k.awaitCommitted(p)
	k.awaitParked(p, "changes", "changes/0@1")
	k.command("table", "skip", p.Config, "shop.changes")
	p.WaitRows("shop.changes", rig.Rows(t, `{"id":0,"n":0} {"id":2,"n":2}`))
	letters := rig.Scan(t, p.Config, "dlc_connect.dead_letters")
	require.Len(t, letters, 1)
	require.Contains(t, fmt.Sprint(letters[0]["metadata"]), "key 1")
}

func TestASpoolIsKeptInABucketOfTheDLCMock(t *testing.T) {
	k, mock := newTopic(t), dlctest.Start(t, dlctest.Behaviour{})
	yaml := func(fields string) string {
		return k.input() + fmt.Sprintf("output: {dlc_iceberg: {%s, batching: {period: 50ms}, %s}}", mock.YAML(), fields)
	}
	p := rig.Start(t, yaml(`routes: [{match: '.*\.events', create_table: false}]`))
	for id := range 3 {
		k.write(edit{"events", "insert", id, id}, edit{"sound", "insert", id, id})
		k.awaitCommitted(p)
	}
	p.Stop()
	require.True(t, p.Saw(rig.Parked))

	p = rig.Start(t, yaml(""))
	k.write(edit{"events", "insert", 3, 3})
	want := rig.Rows(t, `{"id":0,"n":0} {"id":1,"n":1} {"id":2,"n":2} {"id":3,"n":3}`)
	p.Until("the table has caught up", func() bool {
		got, _ := rig.TryScan(t, p.Config, "shop.events")
		return rig.Diff(want, got) == ""
	})
}
