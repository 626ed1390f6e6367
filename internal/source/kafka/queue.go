package kafka

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// accept queues the records that a poll has brought for one partition.
func (c *Consumer) accept(fetched kgo.FetchTopicPartition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.partitions[partitionID{fetched.Topic, fetched.Partition}]
	if p == nil || len(fetched.Records) == 0 || p.read.Gap != "" {
		return
	}
	p.end = fetched.LastStableOffset
	switch first, due := fetched.Records[0].Offset, p.read.Offset; {
	case first < due:
		located := p.resetTo > max(fetched.LogStartOffset, 0)
		if !located && !c.passes(p, diverged(due)) {
			return
		}
		c.Log.Warn("The broker has lost records or the topic was replaced; what now has their offsets is taken as new",
			"partition", p.id, "from_offset", first, "had_read_to", due)
		p.resetTo = 0
		p.renumber(first)
	case first > due && fetched.LogStartOffset > due:
		if !c.passes(p, removed(due, fetched.LogStartOffset)) {
			return
		}
	}
	b := p.add(fetched.Records)
	if len(b.Records) == 0 {
		c.cost -= p.ack(b)
		return
	}
	c.cost += b.cost
	c.queue.Push(b)
}

// Next waits for a batch. Its error is the context's, or else the one that ended the membership.
func (c *Consumer) Next(ctx context.Context) (*Batch, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ready := func() bool {
		if err := c.ending(); err != nil {
			c.stop(err)
			return true
		}
		c.queue.Discard(func(b *Batch) bool { return b.partition.leaving })
		return c.queue.Ready()
	}
	if err := c.wait(ctx, ready); err != nil {
		return nil, err
	}
	b := c.queue.Take()
	b.partition.inFlight++
	return b, nil
}

// Ack reports the fate of a batch. One that failed comes from Next again after a pause, behind those before it.
func (c *Consumer) Ack(b *Batch, failure error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.mu.Broadcast()
	p := b.partition
	p.inFlight--
	switch {
	case c.partitions[p.id] != p:
	case b.Stream.Superseded():
		// The output has dropped the rows, whatever it reports. Only the group can say whose they are.
		c.stop(fmt.Errorf("a table holds rows from a later owner of partition %s; if this repeats, "+
			"look for a process whose clock is ahead", p.id))
	case failure == nil:
		c.cost -= p.ack(b)
	case !p.leaving && c.running.Err() == nil:
		pause := c.queue.Resend(b)
		c.Log.Warn("A batch was not delivered and will be sent again", "partition", p.id, "in", pause, "error", failure)
	}
}

// drop ends a partition's assignment, if it has one. The lock is held.
func (c *Consumer) drop(id partitionID) {
	if p := c.partitions[id]; p != nil {
		delete(c.partitions, id)
		c.cost -= p.abandon()
		if p.gone != nil {
			c.stop(p.gone)
		}
		c.queue.Discard(func(b *Batch) bool { return b.partition == p })
		c.mu.Broadcast()
	}
}

// awaitRoom waits until more records may be read, and reports false if none should be.
func (c *Consumer) awaitRoom() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.wait(c.running, c.hasRoom) == nil
}

// hasRoom is called with the lock held.
func (c *Consumer) hasRoom() bool { return c.cost < c.budget && !c.queue.Crowded() }

// wait, called with the lock held, returns nil once done is true, and an error if ctx or the membership has ended.
func (c *Consumer) wait(ctx context.Context, done func() bool) error {
	_ = c.mu.Await(ctx, func() bool { return c.running.Err() != nil || done() }) // It fails only if ctx has ended.
	return cmp.Or(ctx.Err(), context.Cause(c.running))
}
