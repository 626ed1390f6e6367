package kafka

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/kafkatest"
)

// withInput adds a field to the input of a pipeline.
func withInput(config, field string) string {
	return strings.Replace(config, "    session_timeout:", "    "+field+"\n    session_timeout:", 1)
}

func TestRecordsRemovedUnreadStopThePipeline(t *testing.T) {
	k, server := fake(t, "events")
	config := pipeline(k, t.TempDir(), "a", "")
	k.Send("events", 0, `{"id":1}`)
	p := rig.Start(t, config)
	waitCommitted(p, k, 1)
	p.Stop()
	k.Send("events", 0, `{"id":2}`)
	k.Send("events", 0, `{"id":3}`)
	require.NoError(t, server.DeleteRecords("events", 0, 2))

	p = rig.Start(t, config)
	p.Until("it ends or reads on", func() bool { return p.Exited() || k.Committed(group) == 3 })
	rig.RequireRows(t, ids(1), rig.Scan(t, p.Config, "shop.events"))
	require.ErrorContains(t, p.Await(rig.Patience), "exit status 1")
	require.Contains(t, p.Log(), "offsets 1 to 1 were removed")
	out, err := rig.Command(t, "check", p.Config)
	require.Error(t, err)
	require.Contains(t, out, "on_gap: continue")

	rig.Start(t, withInput(config, "on_gap: continue")).WaitRows("shop.events", ids(1, 3))
}

func TestLatestReadsALaterTopicFromItsStart(t *testing.T) {
	k, _ := fake(t, "events")
	k.Send("events", 0, `{"id":1}`)
	config := withInput(pipeline(k, t.TempDir(), "a", ""), "start_offset: latest")
	p := rig.Start(t, config)
	p.WaitFor(rig.PartitionsAssigned)
	p.Stop()
	k.CreateTopic("orders", 1)
	k.Send("orders", 0, `{"id":2}`)

	p = rig.Start(t, config)
	waitCommitted(p, k, 2)
	rig.RequireRows(t, ids(2), rig.Scan(t, p.Config, "shop.orders"))
}

func TestLatestAndAGapOnARealBroker(t *testing.T) {
	k := kafkatest.Broker(t)
	k.CreateTopic("events", 1)
	k.Send("events", 0, `{"id":1}`)
	config := withInput(pipeline(k, t.TempDir(), "a", ""), "start_offset: latest")
	readTo(t, k, config, 1)
	k.Send("events", 0, `{"id":2}`)
	k.Send("events", 0, `{"id":3}`)
	var upTo kadm.Offsets
	upTo.AddOffset("events", 0, 2, -1)
	_, err := k.Admin.DeleteRecords(t.Context(), upTo)
	require.NoError(t, err)

	p := rig.Start(t, config)
	require.ErrorContains(t, p.Await(rig.Patience), "exit status 1")
	require.Contains(t, p.Log(), "offsets 1 to 1 were removed")
	moveOffset(t, k, "events", 2)
	rig.RequireRows(t, ids(3), rig.Scan(t, readTo(t, k, config, 3), "shop.events"))
}
