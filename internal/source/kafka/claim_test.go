package kafka

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/dlc-iceberg/dlc-connect/tests/rig/kafkatest"
)

// setOffset does what a tool that resets a group's offsets does.
func setOffset(t *testing.T, k *kafkatest.Cluster, offset int64, metadata string) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: topic, At: offset, LeaderEpoch: -1, Metadata: metadata})
	require.NoError(t, k.Admin.CommitAllOffsets(t.Context(), group, offsets))
}

// holdBoth returns a member with a batch of each of two partitions in flight.
func holdBoth(t *testing.T, k *kafkatest.Cluster, handover time.Duration) (*member, map[string]*Batch) {
	t.Helper()
	k.Send(topic, 0, "a")
	k.Send(topic, 1, "a")
	m, held := join(t, k, func(s *settings) { s.handover = handover }), map[string]*Batch{}
	for range 2 {
		b := m.next()
		held[b.Stream.Name] = b
	}
	return m, held
}

func TestHandoverWaitsForRecordsInFlight(t *testing.T) {
	k, _ := cluster(t, 2)
	first, held := holdBoth(t, k, patience)
	second := join(t, k)
	eventually(t, func() bool {
		first.mu.Lock()
		defer first.mu.Unlock()
		return held["orders/0"].partition.leaving || held["orders/1"].partition.leaving
	})
	for _, b := range held {
		first.Ack(b, nil)
	}
	second.waitLog("Reading partitions")
	k.Send(topic, 0, "b")
	k.Send(topic, 1, "b")
	stayed, moved := first.take("b").Stream.Name, second.take("b").Stream.Name
	require.NotEqual(t, stayed, moved)
	require.True(t, held[moved].Stream.Superseded(), "the output can forget it")
	require.False(t, held[stayed].Stream.Superseded())
}

func TestHandoverAbandonsRecordsThatDoNotLand(t *testing.T) {
	k, _ := cluster(t, 2)
	first, held := holdBoth(t, k, time.Millisecond)
	again := join(t, k).next()
	require.Equal(t, []string{"a"}, values(again))
	for name, b := range held {
		require.Equal(t, name == again.Stream.Name, b.Stream.Superseded())
		first.Ack(b, nil)
	}
	require.Greater(t, again.Stream.Epoch, held[again.Stream.Name].Stream.Epoch)
	require.NoError(t, first.commitReached(t.Context(), first.client))
	require.EqualValues(t, 1, k.Committed(group), "only the partition that stayed has moved on")
}

func TestExpelledMemberAbandonsItsRecordsAndJoinsAgain(t *testing.T) {
	k, fake := cluster(t, 1)
	m := join(t, k, func(s *settings) { s.SessionTimeout = 3 * time.Second })
	k.Send(topic, 0, "a")
	stale := m.next()
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.UnknownMemberID, TopLevel: true})
	again := m.next()
	require.True(t, stale.Stream.Superseded())
	require.Greater(t, again.Stream.Epoch, stale.Stream.Epoch)
	m.Ack(stale, nil)
	require.NoError(t, m.commitReached(t.Context(), m.client))
	require.Zero(t, k.Committed(group))
}

func TestRowsThatATableRefusedAreNotCommitted(t *testing.T) {
	k, _ := cluster(t, 1)
	m := join(t, k)
	k.Send(topic, 0, "a")
	b := m.next()
	b.Stream.Supersede()
	m.Ack(b, nil)
	_, err := m.try(patience)
	require.ErrorContains(t, err, "later owner of partition orders/0")
	m.leave()
	join(t, k).take("a")
}

func TestNoRecordIsReadBeforeItsClaimIsCommitted(t *testing.T) {
	k, fake := cluster(t, 1)
	k.Send(topic, 0, "a")
	busy := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.RebalanceInProgress, Count: -1})
	m := join(t, k)
	_, err := m.try(time.Second)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	busy.Remove()
	m.take("a")
}

func TestEpochPassesThatOfAnOwnerWhoseClockWasAhead(t *testing.T) {
	k, _ := cluster(t, 1, kfake.ClusterID("east"))
	k.Send(topic, 0, "a", "b")
	setOffset(t, k, 1, `{"dlc_connect":1,"cluster":"east","generation":"g","epoch":9000000000000}`)
	stream := join(t, k).take("b").Stream
	require.EqualValues(t, 9000000000001, stream.Epoch)
	require.Equal(t, "g", stream.Generation)
}

func TestOffsetsOfANewerReleaseAreRefused(t *testing.T) {
	k, _ := cluster(t, 1)
	setOffset(t, k, 0, `{"dlc_connect":2}`)
	_, err := join(t, k).try(patience)
	require.ErrorContains(t, err, "run a newer release")
}

func TestResetOffsetsKeepTheGeneration(t *testing.T) {
	k, _ := cluster(t, 1)
	k.Send(topic, 0, "a")
	first := join(t, k)
	before := first.take("a").Stream
	first.leave()
	setOffset(t, k, 0, "reset by hand")
	after := join(t, k).take("a").Stream
	require.Equal(t, before.Generation, after.Generation)
	require.Greater(t, after.Epoch, before.Epoch)
}

func TestTopicMadeAgainIsANewGeneration(t *testing.T) {
	for name, versions := range map[string]*kversion.Versions{"with topic ids": kversion.Stable(), "without": kversion.V2_4_0()} {
		for _, running := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, running %t", name, running), func(t *testing.T) {
				k, _ := cluster(t, 1, kfake.MaxVersions(versions))
				k.Send(topic, 0, "a", "b", "c")
				// Without ids a new topic looks like a log that has diverged.
				without := func(s *settings) { s.PassGaps = name == "without" }
				m := join(t, k, without)
				before := m.take("a", "b", "c").Stream
				eventually(t, func() bool { return k.Committed(group) == 3 })
				if !running {
					m.leave()
				}
				_, err := k.Admin.DeleteTopic(t.Context(), topic)
				require.NoError(t, err)
				k.CreateTopic(topic, 1)
				k.Client = k.NewClient()
				k.Send(topic, 0, "new")

				b, err := m.try(patience)
				if err != nil {
					m.leave()
					b = join(t, k, without).next()
				}
				require.Equal(t, []string{"new"}, values(b))
				require.NotEqual(t, before.Generation, b.Stream.Generation)
				require.Zero(t, b.Watermark)
			})
		}
	}
}

func TestOffsetsUsedTwiceGetTheSameNewGenerationAfterACrash(t *testing.T) {
	k, _ := cluster(t, 1, kfake.ClusterID("east"))
	k.Send(topic, 0, "a")
	setOffset(t, k, 50, `{"dlc_connect":1,"cluster":"east","generation":"g","epoch":1}`)
	first := join(t, k, passGaps)
	before := first.next()
	first.leave()
	after := join(t, k, passGaps).take("a")
	require.NotEqual(t, "g", before.Stream.Generation)
	require.Equal(t, before.Stream.Generation, after.Stream.Generation)
	require.Zero(t, after.Watermark)
	eventually(t, func() bool { return k.Committed(group) == 1 })
}

func TestOffsetLeftByAnEarlierTopicIsIgnored(t *testing.T) {
	k, _ := cluster(t, 1, kfake.ClusterID("east"))
	k.Send(topic, 0, "a", "b")
	setOffset(t, k, 1, `{"dlc_connect":1,"cluster":"east","topic_id":"earlier","generation":"g","epoch":1}`)
	require.NotEqual(t, "g", join(t, k).take("a", "b").Stream.Generation)
}

func TestOffsetMirroredFromAnotherClusterIsKept(t *testing.T) {
	k, _ := cluster(t, 1, kfake.ClusterID("east"))
	k.Send(topic, 0, "a", "b")
	setOffset(t, k, 1, `{"dlc_connect":1,"cluster":"west","topic_id":"other","generation":"g","epoch":1}`)
	require.NotEqual(t, "g", join(t, k).take("b").Stream.Generation)
}
