package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const gapRemedy = "to go on regardless, set `on_gap: continue`, or reset the group's offsets"

// GapError says that a partition cannot be read on without losing records or storing them twice. A new Consumer
// would not help.
type GapError struct {
	partition partitionID
	cause     string
}

func (e *GapError) Error() string {
	return fmt.Sprintf("partition %s: %s; %s", e.partition, e.cause, gapRemedy)
}

func removed(from, start int64) string {
	return fmt.Sprintf("offsets %d to %d were removed before they were read, which a longer retention prevents", from, start-1)
}

func deleted(from, end int64) string {
	return fmt.Sprintf("its topic was deleted before offsets %d to %d were stored", from, end-1)
}

func diverged(due int64) string {
	return fmt.Sprintf("the broker no longer has the records up to offset %d that were read, and cannot say from where on its log is new, "+
		"so it can only be read again from its start", due-1)
}

// passes applies on_gap, and reports whether to read on. If not, Next fails once all that was read before the gap is
// stored, since the topic may no longer have it. The lock is held.
func (c *Consumer) passes(p *partition, cause string) bool {
	if c.PassGaps {
		c.Log.Error("Reading goes on past a gap, as on_gap is continue", "partition", p.id, "cause", cause)
		return true
	}
	p.read.Gap = cause
	p.mark()
	c.mu.Broadcast()
	return false
}

// ending returns the reason to end the membership that a partition has reached, if any. The lock is held.
func (c *Consumer) ending() error {
	for _, p := range c.partitions {
		switch {
		case p.reached.Gap != "":
			return &GapError{p.id, p.reached.Gap}
		case p.gone != nil && len(p.window) == 0:
			return p.gone
		}
	}
	return nil
}

// topicGone ends the membership once what was read of a deleted topic is stored. A new client takes up a topic
// that is made again, which this one never would.
func (c *Consumer) topicGone(id partitionID, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.partitions[id]
	if p == nil || p.gone != nil {
		return
	}
	p.gone = err
	if p.end > p.read.Offset {
		c.passes(p, deleted(p.read.Offset, p.end))
	}
	c.mu.Broadcast()
}

// checkDeleted looks whether partitions that are given up with records not yet stored have lost their topic,
// so that no other member will read them.
func (c *Consumer) checkDeleted(ctx context.Context, client *kgo.Client, ids []partitionID) {
	var behind []*partition
	c.mu.Lock()
	for _, id := range ids {
		if p := c.partitions[id]; p != nil && p.end > p.reached.Offset {
			behind = append(behind, p)
		}
	}
	c.mu.Unlock()
	exists := map[string]bool{}
	for _, p := range behind {
		topic := p.id.topic
		if _, asked := exists[topic]; !asked {
			exists[topic] = c.running.Err() != nil || stillExists(ctx, client, topic, p.topicID)
		}
		if exists[topic] {
			continue
		}
		c.mu.Lock()
		if cause := deleted(p.reached.Offset, p.end); !c.passes(p, cause) {
			c.stop(&GapError{p.id, cause})
		}
		c.mu.Unlock()
	}
}

// stillExists asks a broker, and not the client's cache. Silence is no sign of a deletion.
func stillExists(ctx context.Context, client *kgo.Client, topic, id string) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(ctx, client)
	if err != nil || len(response.Topics) != 1 {
		return true
	}
	if err := kerr.ErrorForCode(response.Topics[0].ErrorCode); err != nil {
		return !isGone(err)
	}
	return idText(response.Topics[0].TopicID) == id
}

// checkRetention finds the gaps that no later record has shown, since the client skips them in silence.
func (c *Consumer) checkRetention() {
	topics := map[string]bool{}
	c.mu.Lock()
	for id := range c.partitions {
		topics[id.topic] = true
	}
	c.mu.Unlock()
	if len(topics) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(c.running, requestTimeout)
	defer cancel()
	// What fails is tried again in the next round.
	starts, _ := kadm.NewClient(c.client).ListStartOffsets(ctx, slices.Collect(maps.Keys(topics))...)
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, p := range c.partitions {
		start, listed := starts.Lookup(id.topic, id.index)
		if !listed || start.Err != nil || start.Offset <= p.read.Offset || p.read.Gap != "" || !c.hasRoom() {
			p.behindStart = false
			continue
		}
		// The client may have fetched the records in time. It has a round to hand them over.
		if p.behindStart && c.passes(p, removed(p.read.Offset, start.Offset)) {
			p.skipTo(start.Offset)
		}
		p.behindStart = true
	}
}
