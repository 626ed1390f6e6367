package kafka

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

var noon = time.Date(2024, 2, 29, 12, 0, 0, 0, time.UTC)

func recordAt(partition int32, minutes int, value string) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: partition, Timestamp: noon.Add(time.Duration(minutes) * time.Minute), Value: []byte(value)}
}

func TestATimeStartsEachPartitionAtItsFirstRecordSince(t *testing.T) {
	k, _ := cluster(t, 2)
	for _, r := range []*kgo.Record{recordAt(0, -1, "before"), recordAt(0, 0, "at noon"), recordAt(1, -2, "quiet since")} {
		k.Produce(r)
	}
	fromNoon := func(s *settings) { s.StartTime = noon }
	first := join(t, k, fromNoon)
	first.Ack(first.take("at noon"), nil)
	first.leave()
	k.Produce(recordAt(1, -5, "late, with an old time"))
	join(t, k, fromNoon).take("late, with an old time")
}

func TestATimeThatRetentionHasPassedIsAGap(t *testing.T) {
	k, _ := cluster(t, 1)
	k.Produce(recordAt(0, 1, "removed"))
	k.Produce(recordAt(0, 2, "kept"))
	var upTo kadm.Offsets
	upTo.AddOffset(topic, 0, 1, -1)
	_, err := kadm.NewClient(k.NewClient()).DeleteRecords(t.Context(), upTo)
	require.NoError(t, err)

	config := configFor(k)
	config.StartTime = noon
	var gap *GapError
	require.ErrorAs(t, config.begin(t.Context()), &gap)
	config.StartTime = time.Now().Add(time.Hour)
	require.ErrorContains(t, config.begin(t.Context()), "in the future")
	join(t, k, func(s *settings) { s.StartTime, s.PassGaps = noon, true }).take("kept")
}
