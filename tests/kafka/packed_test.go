package kafka

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// direct is a pipeline with nothing between its input and its output, in which plain records share messages.
func direct(address, warehouse, fields string) string {
	return fmt.Sprintf(`
input: {dlc_kafka: {seed_brokers: [%q], topics: [events], consumer_group: %s, session_timeout: 3s}}
output: {dlc_iceberg: {catalog: {warehouse: %q}, namespace: shop, batching: {period: 200ms}, %s}}`, address, group, warehouse, fields)
}

func TestRecordsThatShareAMessageAreStoredOrSetAsideOnce(t *testing.T) {
	k, server := fake(t, "events")
	config := direct(k.Addr, t.TempDir(), `table: '${! @kafka_topic }', on_bad_row: dead_letter, columns: [{name: id, type: INT}]`)
	p := rig.Start(t, config)
	p.WaitFor(rig.PartitionsAssigned)
	refused := server.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.UnknownServerError, Count: -1})
	k.Send("events", 0, `{"id":1}`, `{"id":2}`, `{"id":"x"}`, `{"id":3}`)
	p.WaitRows("shop.events", ids(1, 2, 3))
	p.Kill()
	require.Zero(t, k.Committed(group))
	refused.Remove()

	// The replay is cut into messages in another way.
	k.Send("events", 0, `{"id":4}`, `[{"id":5},{"id":6}]`)
	p = rig.Start(t, config)
	waitCommitted(p, k, 6)
	rig.RequireRows(t, ids(1, 2, 3, 4, 5, 6), rig.Scan(t, p.Config, "shop.events"))
	letters := rig.Scan(t, p.Config, "dlc_connect.dead_letters")
	require.Len(t, letters, 1)
	require.Equal(t, "events/0@2", letters[0]["position"])
	require.Contains(t, fmt.Sprint(letters[0]["metadata"]), "kafka_offset:2")
}

func TestATemplateSeesEachRecordsOwnMetadata(t *testing.T) {
	k, _ := fake(t, "events")
	k.Send("events", 0, `{"id":1}`, `{"id":2}`)
	p := rig.Start(t, direct(k.Addr, t.TempDir(), `table: 'at_${! @kafka_offset }'`))
	waitCommitted(p, k, 2)
	rig.RequireRows(t, ids(2), rig.Scan(t, p.Config, "shop.at_1"))
}
