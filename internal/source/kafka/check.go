package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// requestTimeout bounds each exchange with the brokers other than a fetch or a rebalance.
const requestTimeout = 15 * time.Second

const coordinatorPause = 250 * time.Millisecond

// Check reports on the brokers, the topics, the group and its offsets. It does not join the group.
func (c Config) Check(ctx context.Context, report *check.Report) {
	c.check(ctx, report, !c.PassGaps)
}

func (c Config) check(ctx context.Context, report *check.Report, withGaps bool) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	const brokers = "source brokers"
	client, err := kgo.NewClient(c.connection()...)
	if !report.Passed(brokers, err) {
		return
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	if !report.Passed(brokers, c.reach(ctx, client)) {
		return
	}
	report.OK(brokers, "reached through %s", strings.Join(c.Brokers, ", "))
	c.checkTopics(ctx, admin, report)
	if offsets := c.checkGroup(ctx, admin, report); withGaps {
		c.checkGaps(ctx, admin, offsets, report)
	}
}

func (c Config) checkGroup(ctx context.Context, admin *kadm.Client, report *check.Report) kadm.OffsetResponses {
	subject := "source group " + c.Group
	offsets, err := c.groupOffsets(ctx, admin)
	if err != nil {
		report.Fail(subject, err.Error(), permission(err, "the group"))
		return nil
	}
	committed := 0
	offsets.Each(func(kadm.OffsetResponse) { committed++ })
	report.OK(subject, "has offsets for %d partitions", committed)
	return offsets
}

func (c Config) groupOffsets(ctx context.Context, admin *kadm.Client) (kadm.OffsetResponses, error) {
	offsets, err := admin.FetchOffsets(ctx, c.Group)
	// Brokers that have never had a group take some seconds to make its coordinator.
	for kerr.IsRetriable(err) && fault.Sleep(ctx, coordinatorPause) == nil {
		offsets, err = admin.FetchOffsets(ctx, c.Group)
	}
	if errors.Is(err, kerr.GroupIDNotFound) {
		return nil, nil
	}
	return offsets, err
}

// checkGaps reports the partitions at which reading would stop.
func (c Config) checkGaps(ctx context.Context, admin *kadm.Client, offsets kadm.OffsetResponses, report *check.Report) {
	maps.DeleteFunc(offsets, func(topic string, _ map[int32]kadm.OffsetResponse) bool { return !c.reads(topic) })
	if len(offsets) == 0 {
		return
	}
	starts, _ := admin.ListStartOffsets(ctx, offsets.Partitions().Topics()...) // checkTopics reports what cannot be listed.
	for _, had := range offsets.Sorted() {
		subject := "source partition " + partitionID{had.Topic, had.Partition}.String()
		last, moved, _ := parseNote(&had.Metadata, had.At)
		start, _ := starts.Lookup(had.Topic, had.Partition)
		switch {
		case last.Gap != "" && !moved:
			report.Fail(subject, last.Gap, gapRemedy)
		case had.At >= 0 && start.Offset > had.At:
			report.Fail(subject, removed(had.At, start.Offset), gapRemedy)
		}
	}
}

func (c Config) checkTopics(ctx context.Context, admin *kadm.Client, report *check.Report) {
	topics, err := admin.ListTopics(ctx, c.names()...)
	if err != nil {
		report.Fail("source topics", err.Error(), permission(err, "each topic"))
		return
	}
	for _, entry := range c.Topics {
		found, partitions := 0, 0
		for name, topic := range topics {
			if topic.Err == nil && c.selects(entry, name) {
				found++
				partitions += len(topic.Partitions)
			}
		}
		switch subject := "source topic " + entry; {
		case found > 0:
			report.OK(subject, "topics: %d, partitions: %d", found, partitions)
		case c.Patterns:
			report.Warn(subject, "no topic matches yet", "a pattern must match the whole of a name, as `shop\\..*` does")
		default:
			report.Warn(subject, "it does not exist yet", "check its spelling; it is read once it is created")
		}
	}
}

// permission returns the remedy for an error that denies access to something, and none for any other.
func permission(err error, to string) string {
	if _, denied := errors.AsType[*kadm.AuthError](err); !denied {
		return ""
	}
	return "the user needs the Read permission on " + to
}

// reach returns nil if a broker answers. A broker closes a connection that speaks the wrong protocol with
// no reason given, so the error says which settings to look at.
func (c Config) reach(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		return fmt.Errorf("reach Kafka at %s: %w; seed_brokers, tls and sasl must suit the brokers' listener",
			strings.Join(c.Brokers, ", "), err)
	}
	return nil
}
