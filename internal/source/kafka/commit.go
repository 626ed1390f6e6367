package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// handover is how long a partition's records in flight are given to land before it passes to another member,
// which then reads them again. It is well within the 60 seconds that the group waits for a member.
const handover = 20 * time.Second

// commitReached gives the group each position that has moved.
func (c *Consumer) commitReached(ctx context.Context, client *kgo.Client) error {
	c.committing.Lock()
	defer c.committing.Unlock()
	moved := map[partitionID]position{}
	c.mu.Lock()
	for id, p := range c.partitions {
		if p.reached != p.committed {
			moved[id] = p.reached
		}
	}
	c.mu.Unlock()
	if err := commit(ctx, client, moved); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, at := range moved {
		if p := c.partitions[id]; p != nil {
			p.committed = at
		}
	}
	c.mu.Broadcast()
	return nil
}

func commit(ctx context.Context, client *kgo.Client, positions map[partitionID]position) (err error) {
	offsets := map[string]map[int32]kgo.EpochOffset{}
	for id, at := range positions {
		if offsets[id.topic] == nil {
			offsets[id.topic] = map[int32]kgo.EpochOffset{}
		}
		offsets[id.topic][id.index] = at.EpochOffset
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ctx = kgo.PreCommitFnContext(ctx, func(req *kmsg.OffsetCommitRequest) error {
		for _, topic := range req.Topics {
			for i, p := range topic.Partitions {
				topic.Partitions[i].Metadata = new(positions[partitionID{topic.Topic, p.Partition}].metadata())
			}
		}
		return nil
	})
	client.CommitOffsetsSync(ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, failure error) {
		err = failure
		if err != nil {
			return
		}
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
	})
	if err != nil {
		return fmt.Errorf("commit offsets: %w", err)
	}
	return nil
}

// revoke gives partitions up in good order, so that their next owner has nothing to read again.
func (c *Consumer) revoke(ctx context.Context, client *kgo.Client, revoked map[string][]int32) {
	ids := flatten(revoked)
	if len(ids) == 0 {
		return
	}
	c.drain(ids)
	if err := c.commitReached(ctx, client); err != nil {
		c.Log.Warn("The last offsets were not committed, so some records will be read again", "error", err)
	}
	c.checkDeleted(ctx, client, ids)
	c.forget(ids)
	if c.running.Err() == nil {
		c.Log.Info("Handed partitions over to the group", "partitions", describe(ids))
	}
}

// drain holds back the partitions' waiting batches, and waits a while for those in flight.
func (c *Consumer) drain(ids []partitionID) {
	ctx, cancel := context.WithTimeout(c.running, c.handover)
	defer cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	var leaving []*partition
	for _, id := range ids {
		if p := c.partitions[id]; p != nil {
			p.leaving = true
			leaving = append(leaving, p)
		}
	}
	idle := func() bool { return !slices.ContainsFunc(leaving, func(p *partition) bool { return p.inFlight > 0 }) }
	_ = c.wait(ctx, idle) // What has not landed by then is abandoned.
}

// lose gives up partitions that may have another owner already.
func (c *Consumer) lose(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
	if ids := flatten(lost); len(ids) > 0 {
		c.forget(ids)
		c.Log.Warn("Lost partitions; their next owner reads on from the committed offsets", "partitions", describe(ids))
	}
}

func (c *Consumer) forget(ids []partitionID) {
	c.mu.Lock()
	for _, id := range ids {
		c.drop(id)
	}
	c.mu.Unlock()
	// A commit that names them must end before this member joins again, or the broker would accept it.
	c.committing.Lock()
	defer c.committing.Unlock()
}

func flatten(partitions map[string][]int32) []partitionID {
	var ids []partitionID
	for topic, indexes := range partitions {
		for _, index := range indexes {
			ids = append(ids, partitionID{topic, index})
		}
	}
	return ids
}

// describe lists partitions in a length fit for a log line.
func describe(ids []partitionID) string {
	const most = 16
	slices.SortFunc(ids, func(a, b partitionID) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.index, b.index))
	})
	var names []string
	for _, id := range ids[:min(len(ids), most)] {
		names = append(names, id.String())
	}
	if len(ids) > most {
		names = append(names, fmt.Sprintf("and %d more", len(ids)-most))
	}
	return strings.Join(names, " ")
}
