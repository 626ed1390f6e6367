package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// begin gives a group that has no offsets those at which start_offset starts the partitions that exist now. Any
// partition that is found later is read from its start, so nothing that is written from now on is missed.
func (c Config) begin(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	client, err := kgo.NewClient(c.connection()...)
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	had, err := c.groupOffsets(ctx, admin)
	if err != nil || len(had) > 0 {
		return err
	}
	cluster, err := admin.Metadata(ctx, c.names()...)
	if err != nil {
		return err
	}
	maps.DeleteFunc(cluster.Topics, func(name string, topic kadm.TopicDetail) bool { return isGone(topic.Err) || !c.reads(name) })
	if len(cluster.Topics) == 0 {
		return nil
	}
	firsts, err := c.firstOffsets(ctx, admin, cluster.Topics.Names())
	if err != nil {
		return err
	}
	var offsets kadm.Offsets
	firsts.Each(func(first kadm.ListedOffset) {
		at := position{kgo.EpochOffset{Offset: first.Offset}, note{}.succeed(cluster.Cluster, idText(cluster.Topics[first.Topic].ID))}
		at.jumped(note{}, false)
		offsets.Add(kadm.Offset{Topic: first.Topic, Partition: first.Partition, At: first.Offset, LeaderEpoch: -1, Metadata: at.metadata()})
	})
	err = admin.CommitAllOffsets(ctx, c.Group, offsets)
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.RebalanceInProgress) {
		return nil // The group has a member, which did the same before it joined.
	}
	return err
}

// firstOffsets returns each partition's end, or its first record of StartTime or later if there is one before the end.
func (c Config) firstOffsets(ctx context.Context, admin *kadm.Client, topics []string) (kadm.ListedOffsets, error) {
	// The ends come first, so that a record which arrives between the two requests is not passed over. They lie before
	// any open transaction, whose records may yet be committed.
	offsets, err := admin.ListCommittedOffsets(ctx, topics...)
	if err := cmp.Or(err, offsets.Error()); err != nil || c.StartTime.IsZero() {
		return offsets, err
	}
	if c.StartTime.After(time.Now()) {
		return nil, fmt.Errorf("%s is in the future", c.StartTime.Format(time.RFC3339))
	}
	timed, err := admin.ListOffsetsAfterMilli(ctx, c.StartTime.UnixMilli(), topics...)
	if err := cmp.Or(err, timed.Error()); err != nil {
		return nil, err
	}
	timed.Each(func(first kadm.ListedOffset) {
		if end, listed := offsets.Lookup(first.Topic, first.Partition); listed && first.Offset >= 0 && first.Offset < end.Offset {
			offsets[first.Topic][first.Partition] = first
		}
	})
	return offsets, c.refuseRemoved(ctx, admin, offsets)
}

// refuseRemoved fails if a partition would start at its oldest record, after others that retention has removed:
// those may be of StartTime or later.
func (c Config) refuseRemoved(ctx context.Context, admin *kadm.Client, firsts kadm.ListedOffsets) error {
	if c.PassGaps {
		return nil
	}
	oldest, err := admin.ListStartOffsets(ctx, firsts.Offsets().TopicsSet().Topics()...)
	err = cmp.Or(err, oldest.Error())
	firsts.Each(func(first kadm.ListedOffset) {
		start, _ := oldest.Lookup(first.Topic, first.Partition)
		if err == nil && start.Offset > 0 && first.Offset <= start.Offset && first.Timestamp > c.StartTime.UnixMilli() {
			err = &GapError{partitionID{first.Topic, first.Partition}, fmt.Sprintf(
				"its oldest record is of %s, so records since start_offset may have been removed",
				time.UnixMilli(first.Timestamp).UTC().Format(time.RFC3339))}
		}
	})
	return err
}

// Pipeline returns the Pipeline of the group's streams, which names the cluster.
func (c Config) Pipeline(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	client, err := kgo.NewClient(c.connection()...)
	if err != nil {
		return "", err
	}
	defer client.Close()
	if err := c.reach(ctx, client); err != nil {
		return "", err
	}
	cluster, err := kadm.NewClient(client).BrokerMetadata(ctx)
	if err != nil {
		return "", fmt.Errorf("describe the cluster: %w", err)
	}
	return c.pipelineIn(cluster.Cluster), nil
}

func (c Config) pipelineIn(cluster string) string { return "kafka:" + cluster + "/" + c.Group }
