package kafka

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOffsetsAreNeverCommittedPastAGap(t *testing.T) {
	k, _ := cluster(t, 1)
	m := join(t, k)
	k.Send(topic, 0, "a")
	m.take("a")
	k.Send(topic, 0, "b", "c")
	slow := m.next()
	k.Send(topic, 0, "d")
	require.EqualValues(t, 1, m.take("d").Watermark)
	require.NoError(t, m.commitReached(t.Context(), m.client))
	require.EqualValues(t, 1, k.Committed(group))

	m.Ack(slow, nil)
	eventually(t, func() bool { return k.Committed(group) == 4 })
	k.Send(topic, 0, "e")
	require.EqualValues(t, 4, m.take("e").Watermark)
}

func TestRestartReadsWhatWasNotAcknowledged(t *testing.T) {
	k, _ := cluster(t, 1, kfake.ClusterID("east"))
	first := join(t, k)
	k.Send(topic, 0, "a")
	first.take("a")
	k.Send(topic, 0, "b")
	lost := first.next()
	first.leave()
	require.True(t, lost.Stream.Superseded())

	again := join(t, k).take("b")
	require.Equal(t, "kafka:east/lake", again.Stream.Pipeline)
	require.Equal(t, "orders/0", again.Stream.Name)
	require.Equal(t, lost.Stream.Generation, again.Stream.Generation)
	require.Greater(t, again.Stream.Epoch, lost.Stream.Epoch)
	require.EqualValues(t, 1, again.Watermark)
}

func TestFailedBatchComesAgain(t *testing.T) {
	k, _ := cluster(t, 1)
	m := join(t, k)
	k.Send(topic, 0, "a")
	m.Ack(m.next(), errors.New("the output is busy"))
	require.NoError(t, m.commitReached(t.Context(), m.client))
	require.Zero(t, k.Committed(group))
	m.take("a")
	eventually(t, func() bool { return k.Committed(group) == 1 })
}

func TestFailedBatchWaitsForThoseBeforeIt(t *testing.T) {
	k, _ := cluster(t, 1)
	m := join(t, k)
	k.Send(topic, 0, "a")
	earlier := m.next()
	k.Send(topic, 0, "b")
	m.Ack(m.next(), errors.New("its row is not stored yet"))
	_, err := m.try(500 * time.Millisecond)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	m.Ack(earlier, nil)
	m.take("b")
}

func TestFailedCommitIsTriedAgain(t *testing.T) {
	k, fake := cluster(t, 1)
	m := join(t, k)
	k.Send(topic, 0, "a")
	b := m.next()
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.UnknownServerError})
	m.Ack(b, nil)
	m.waitLog("were not committed")
	eventually(t, func() bool { return k.Committed(group) == 1 })
}

func TestReadingStopsAtTheBudget(t *testing.T) {
	k, _ := cluster(t, 1)
	m := join(t, k, func(s *settings) { s.budget = 1 })
	k.Send(topic, 0, "a")
	held := m.next()
	k.Send(topic, 0, "b")
	_, err := m.try(time.Second)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	m.Ack(held, nil)
	m.take("b")
}

func TestBatchesKeepEachPartitionsOrder(t *testing.T) {
	const partitions, each = 3, 2*pollRecords + 7
	k, _ := cluster(t, partitions)
	numbers := make([]string, each)
	for i := range numbers {
		numbers[i] = strconv.Itoa(i)
	}
	for p := range int32(partitions) {
		k.Send(topic, p, numbers...)
	}
	m, got := join(t, k), map[string][]string{}
	for n := 0; n < partitions*each; {
		b := m.next()
		got[b.Stream.Name] = append(got[b.Stream.Name], values(b)...)
		n += len(b.Records)
		m.Ack(b, nil)
	}
	require.Equal(t, map[string][]string{"orders/0": numbers, "orders/1": numbers, "orders/2": numbers}, got)
}

func TestOnlyCommittedTransactionsAreRead(t *testing.T) {
	k, _ := cluster(t, 1)
	producer := k.NewClient(kgo.TransactionalID("shop"))
	for _, value := range []string{"aborted", "kept", "aborted"} {
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
		require.NoError(t, producer.EndTransaction(t.Context(), value == "kept"))
	}
	join(t, k).take("kept")
	eventually(t, func() bool { return k.Committed(group) == 6 })
}

func TestLatestIsFixedAtTheFirstJoin(t *testing.T) {
	k, _ := cluster(t, 1)
	latest := func(s *settings) { s.Latest = true }
	k.Send(topic, 0, "old")
	first := join(t, k, latest)
	first.waitLog("Reading partitions")
	first.leave()
	k.Send(topic, 0, "while down")
	join(t, k, latest).take("while down")
}

func TestPatternsMatchWholeNamesAndLaterTopics(t *testing.T) {
	k, _ := cluster(t, 1)
	k.CreateTopic("old.shop.a", 1)
	k.Send("old.shop.a", 0, "unwanted")
	m := join(t, k, func(s *settings) { s.Topics, s.Patterns = []string{`shop\..*|other`}, true })
	m.waitLog("no topic matches yet")
	for _, name := range []string{"shop.a", "shop.b"} {
		k.CreateTopic(name, 1)
		k.Send(name, 0, name)
		m.take(name)
	}
	require.NotContains(t, m.log(), "old.shop.a")
}

func TestNamedTopicsAndPartitionsAreReadOnceTheyExist(t *testing.T) {
	k, _ := cluster(t, 1)
	m := join(t, k, func(s *settings) { s.Topics = []string{topic, "later"} })
	k.Send(topic, 0, "a")
	m.take("a")
	k.CreateTopic("later", 1)
	k.Send("later", 0, "b")
	m.take("b")
	_, err := k.Admin.UpdatePartitions(t.Context(), 2, topic)
	require.NoError(t, err)
	k.Client = k.NewClient()
	k.Send(topic, 1, "c")
	m.take("c")
}

func TestLagIsTheAgeOfTheOldestRecordNotStored(t *testing.T) {
	k, _ := cluster(t, 1)
	m := join(t, k)
	k.Produce(&kgo.Record{Topic: topic, Timestamp: time.Now().Add(-time.Hour)})
	b := m.next()
	eventually(t, func() bool { return time.Duration(m.lag.Load()) >= time.Hour })
	m.Ack(b, nil)
	eventually(t, func() bool { return m.lag.Load() == 0 })
}

func TestMembershipEndsWhenNoBrokerAnswers(t *testing.T) {
	k, fake := cluster(t, 1)
	m := join(t, k)
	m.waitLog("Reading partitions")
	fake.Close()
	m.ping()
	_, err := m.try(patience)
	require.ErrorContains(t, err, "reach Kafka at "+k.Addr)
}
