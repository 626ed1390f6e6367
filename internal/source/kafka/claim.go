package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// claim takes over newly assigned partitions, by committing each one's offset with a higher epoch before
// any record is read. The broker accepts that only from a current member, so each owner sees the epoch of
// the one before it, whatever their clocks say.
func (c *Consumer) claim(ctx context.Context, client *kgo.Client, fetched *kmsg.OffsetFetchResponse) error {
	starts, err := c.starts(ctx, kadm.NewClient(client), fetched)
	if err != nil || len(starts) == 0 {
		return err
	}
	c.committing.Lock()
	defer c.committing.Unlock()
	positions := map[partitionID]position{}
	for id, s := range starts {
		positions[id] = s.position
	}
	if err := commit(ctx, client, positions); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, s := range starts {
		c.drop(id)
		p := newPartition(c.pipelineIn(s.Cluster), id, s.position)
		c.partitions[id] = p
		if s.Gap == "" && s.first > s.Offset && c.passes(p, removed(s.Offset, s.first)) {
			p.skipTo(s.first)
		}
	}
	c.mu.Broadcast()
	c.Log.Info("Reading partitions", "partitions", describe(slices.Collect(maps.Keys(starts))))
	return nil
}

// start is where a partition is to be read from, and the first offset that it still has.
type start struct {
	position
	first int64
}

// starts works out where each partition is read from.
func (c *Consumer) starts(ctx context.Context, admin *kadm.Client, fetched *kmsg.OffsetFetchResponse) (map[partitionID]start, error) {
	// The response names a topic by its id alone in newer versions of the protocol.
	cluster, err := admin.Metadata(ctx, c.names()...)
	if err != nil {
		return nil, fmt.Errorf("describe the topics: %w", err)
	}
	names := map[kadm.TopicID]string{}
	for name, topic := range cluster.Topics {
		names[topic.ID] = name
	}
	var assigned []string
	for _, topic := range fetched.Groups[0].Topics {
		name := cmp.Or(topic.Topic, names[topic.TopicID])
		if detail, ok := cluster.Topics[name]; !ok || detail.Err != nil {
			return nil, fmt.Errorf("describe topic %s: %w", name, cmp.Or(detail.Err, errTopicGone))
		}
		assigned = append(assigned, name)
	}
	if len(assigned) == 0 {
		return nil, nil
	}
	// A partition that has no leader for now is left out, and holds up the others only if it has no offset either.
	firsts, listErr := admin.ListStartOffsets(ctx, assigned...)
	starts := map[partitionID]start{}
	for i, topic := range fetched.Groups[0].Topics {
		for _, p := range topic.Partitions {
			id := partitionID{assigned[i], p.Partition}
			first, listed := firsts.Lookup(id.topic, id.index)
			if !listed || first.Err != nil {
				first = kadm.ListedOffset{Offset: -1, Err: cmp.Or(first.Err, listErr, errTopicGone)}
			}
			at, err := c.resume(p, cluster.Cluster, idText(cluster.Topics[id.topic].ID), first)
			if err != nil {
				return nil, fmt.Errorf("partition %s: %w", id, err)
			}
			starts[id] = start{at, first.Offset}
		}
	}
	return starts, nil
}

// resume returns the position that follows the one that the group has for a partition.
func (c *Consumer) resume(had kmsg.OffsetFetchResponseGroupTopicPartition, cluster, topicID string, first kadm.ListedOffset) (position, error) {
	if err := kerr.ErrorForCode(had.ErrorCode); err != nil {
		return position{}, fmt.Errorf("fetch its offset: %w", err)
	}
	last, moved, err := parseNote(had.Metadata, had.Offset)
	if err != nil {
		return position{}, err
	}
	at := position{kgo.EpochOffset{Epoch: had.LeaderEpoch, Offset: had.Offset}, last.succeed(cluster, topicID)}
	switch {
	case at.replaces(last):
		c.Log.Warn("A topic was deleted and made again, and is read from its start", "topic", first.Topic, "had_read_to", had.Offset)
		at.EpochOffset = kgo.EpochOffset{Epoch: -1}
		at.jumped(last, false)
	case at.Offset < 0 && first.Err != nil:
		return position{}, fmt.Errorf("list offsets: %w", first.Err)
	case at.Offset < 0:
		at.EpochOffset = kgo.EpochOffset{Epoch: -1, Offset: first.Offset}
		at.jumped(last, false)
	case moved:
		at.jumped(last, true)
	}
	if c.PassGaps {
		at.Gap, at.Jump.Unasked, at.Jump.Unidentified = "", false, false
	}
	return at, nil
}

func idText(id kadm.TopicID) string {
	if id == (kadm.TopicID{}) {
		return ""
	}
	return id.String()
}

// seek has the client start each partition where claim has committed.
func (c *Consumer) seek(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, p := range c.partitions {
		if offset, ok := offsets[id.topic][id.index]; ok && offset.EpochOffset().Offset != p.read.Offset {
			offsets[id.topic][id.index] = kgo.NewOffset().At(p.read.Offset)
		}
	}
	return offsets, nil
}
