package kafka

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dlc-iceberg/dlc-connect/tests/engines"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/kafkatest"
)

const (
	partitions = 6
	orderKeys  = 2000
)

// shop writes to the topics, and knows what the tables must then hold.
type shop struct {
	client *kgo.Client
	random *rand.Rand
	events []rig.Row
	orders map[int]rig.Row
}

// trade writes one transaction, and aborts one in ten.
func (s *shop) trade(t *testing.T) error {
	var records []*kgo.Record
	var events []rig.Row
	orders := map[int]rig.Row{}
	for i := range 50 {
		n := len(s.events) + i
		events = append(events, rig.Row{"id": number(n)})
		records = append(records, &kgo.Record{Topic: "events", Partition: s.random.Int32N(partitions), Value: fmt.Appendf(nil, `{"id":%d}`, n)})

		id, operation := s.random.IntN(orderKeys), "update"
		if orders[id] = (rig.Row{"id": number(id), "version": number(n)}); s.random.IntN(5) == 0 {
			orders[id], operation = nil, "delete"
		}
		records = append(records, &kgo.Record{
			Topic: "orders", Partition: int32(id % partitions), Value: fmt.Appendf(nil, `{"id":%d,"version":%d}`, id, n),
			Headers: []kgo.RecordHeader{{Key: "operation", Value: []byte(operation)}},
		})
	}
	if err := s.client.BeginTransaction(); err != nil {
		return err
	}
	if err := s.client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
		return err
	}
	if s.random.IntN(10) == 0 {
		return s.client.EndTransaction(t.Context(), kgo.TryAbort)
	}
	s.events = append(s.events, events...)
	maps.Copy(s.orders, orders)
	maps.DeleteFunc(s.orders, func(_ int, row rig.Row) bool { return row == nil })
	return s.client.EndTransaction(t.Context(), kgo.TryCommit)
}

func setting(t *testing.T, name, usual string) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(name), usual))
	require.NoError(t, err, name)
	return n
}

// DLC_KAFKA_FAULTS and DLC_KAFKA_SEED give a longer run, or another one.
func TestThreeProcessesOfOneGroupStayRightThroughFaults(t *testing.T) {
	faults, seed := setting(t, "DLC_KAFKA_FAULTS", "12"), uint64(setting(t, "DLC_KAFKA_SEED", "1"))
	warehouse := t.TempDir()
	reader := engines.LocalPyIceberg(t, warehouse)
	k := kafkatest.Broker(t)
	k.CreateTopic("events", partitions)
	k.CreateTopic("orders", partitions)

	s := &shop{client: k.NewClient(kgo.TransactionalID("shop")), random: rand.New(rand.NewPCG(seed, 1)), orders: map[int]rig.Row{}}
	stop, traded := make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			select {
			case <-stop:
				traded <- nil
				return
			case <-time.After(30 * time.Millisecond):
			}
			if err := s.trade(t); err != nil {
				traded <- err
				return
			}
		}
	}()

	var all []*rig.Pipeline
	start := func() *rig.Pipeline {
		all = append(all, rig.Start(t, pipeline(k, warehouse, fmt.Sprint("process", len(all)), "")))
		return all[len(all)-1]
	}
	members := []*rig.Pipeline{start(), start(), start()}
	random, counts := rand.New(rand.NewPCG(seed, 2)), map[string]int{}
	for fault := range faults {
		// Each fault meets a process that has partitions, in a group that is moving.
		i := random.IntN(len(members))
		victim, before := members[i], k.Committed(group)
		victim.WaitFor(rig.PartitionsAssigned)
		victim.Until("the group moves on", func() bool { return k.Committed(group) > before })
		time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond) // Picks the moment of the fault.
		kind := []string{"kill", "freeze", "kill", "stop"}[fault%4]
		counts[kind]++
		switch kind {
		case "kill":
			victim.Kill()
			members[i] = start()
		case "stop":
			victim.Stop()
			members[i] = start()
		case "freeze":
			// It wakes after its session has timed out, with rows in hand that others have since written.
			require.NoError(t, syscall.Kill(victim.Pid(), syscall.SIGSTOP))
			time.Sleep(6 * time.Second) // The length of the freeze.
			require.NoError(t, syscall.Kill(victim.Pid(), syscall.SIGCONT))
		}
	}
	close(stop)
	require.NoError(t, <-traded)

	members[0].Until("the group has no lag", func() bool {
		ends, err := k.Admin.ListEndOffsets(t.Context(), "events", "orders")
		require.NoError(t, err)
		var sum int64
		for _, topic := range ends {
			for _, end := range topic {
				sum += end.Offset
			}
		}
		return k.Committed(group) == sum
	})
	for _, p := range members {
		p.Stop()
	}
	rig.RequireRows(t, s.events, reader.Scan("shop.events"))
	rig.RequireRows(t, slices.Collect(maps.Values(s.orders)), reader.Scan("shop.orders"))

	var log strings.Builder
	for _, p := range all {
		log.WriteString(p.Log())
	}
	handed, lost := strings.Count(log.String(), "Handed partitions over"), strings.Count(log.String(), "Lost partitions")
	require.Positive(t, handed)
	t.Logf("faults %v; %d handovers, %d expulsions; %d appended rows and as many changes, to %d keys that remain",
		counts, handed, lost, len(s.events), len(s.orders))
}
