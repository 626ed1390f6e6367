package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/source/ack"
)

const (
	// maxInFlight bounds the memory of unacknowledged records. It leaves room for the output to fill a batch
	// of its default size while it writes another.
	maxInFlight = 384 << 20
	// pollRecords is the most records in a batch.
	pollRecords = 4096
	// commitPeriod bounds how much is read again after a crash.
	commitPeriod = time.Second
	// pingPeriod is how often the brokers are asked for a sign of life. The client would retry in silence.
	pingPeriod = 10 * time.Second
	// leaveTimeout bounds the last commit and the goodbye, which only spare the group some time.
	leaveTimeout = 5 * time.Second
)

var (
	errClosed    = errors.New("the consumer is closed")
	errTopicGone = errors.New("the brokers do not list it")
)

// Consumer is one membership of a group. It holds that:
//
//  1. An offset is committed only when every record below it has been acknowledged.
//  2. Each owner of a partition has a higher epoch than the one before, so a table can refuse the rows of
//     a process that has stalled and does not yet know that it has lost the partition.
//  3. Within a generation an offset names one record, so an append table can skip those that it holds.
//  4. Only one generation of a partition is in flight.
//
// Once Next has failed for a reason other than its context or a GapError, the Consumer is closed and a new one opened.
type Consumer struct {
	Config
	client *kgo.Client
	// running ends when the membership should, and abort ends the client's requests.
	running  context.Context
	stop     context.CancelCauseFunc
	abort    context.CancelFunc
	workers  sync.WaitGroup
	handover time.Duration

	// committing is held from the choice of offsets to the broker's answer. It is taken before mu.
	committing sync.Mutex

	// mu broadcasts when a batch is queued or acknowledged, when a partition is dropped, and when the membership ends.
	mu         ack.Monitor
	partitions map[partitionID]*partition
	// queue waits for Next.
	queue        ack.Queue[*Batch]
	cost, budget int
}

// Open reaches the brokers and starts to join the group.
func Open(ctx context.Context, config Config) (*Consumer, error) {
	return open(ctx, config, maxInFlight, handover)
}

func open(ctx context.Context, config Config, budget int, handover time.Duration) (*Consumer, error) {
	if err := config.probe(ctx); err != nil {
		return nil, err
	}
	if config.Latest || !config.StartTime.IsZero() {
		if err := config.begin(ctx); err != nil {
			return nil, fmt.Errorf("start group %s at start_offset: %w", config.Group, err)
		}
	}
	c := &Consumer{Config: config, partitions: map[partitionID]*partition{}, budget: budget, handover: handover}
	c.queue = ack.Queue[*Batch]{Monitor: &c.mu, MaySend: (*Batch).maySend}
	ctx, c.abort = context.WithCancel(context.WithoutCancel(ctx))
	c.running, c.stop = context.WithCancelCause(ctx)
	context.AfterFunc(c.running, c.mu.Wake)
	var err error
	c.client, err = kgo.NewClient(append(append(c.connection(), c.membership()...),
		kgo.WithContext(ctx),
		kgo.OnOffsetsFetched(c.claim), kgo.AdjustFetchOffsetsFn(c.seek),
		kgo.OnPartitionsRevoked(c.revoke), kgo.OnPartitionsLost(c.lose),
	)...)
	if err != nil {
		c.abort()
		return nil, err
	}
	c.workers.Go(c.keepPolling)
	c.workers.Go(func() { c.every(commitPeriod, c.commitRound) })
	c.workers.Go(func() { c.every(commitPeriod, c.reportLag) })
	c.workers.Go(func() { c.every(pingPeriod, c.ping) })
	c.workers.Go(func() { c.every(pingPeriod, c.checkRetention) })
	return c, nil
}

// probe runs the check, so that a wrong setting fails the connection and does not leave an idle member.
func (c Config) probe(ctx context.Context) error {
	var report check.Report
	c.check(ctx, &report, false) // A gap is for the partition's owner to find.
	for _, f := range report.Findings {
		switch {
		case f.Level == check.Warning:
			c.Log.Warn("Nothing to read from " + f.String())
		case f.Level == check.Failure && f.Remedy == "":
			return errors.New(f.Message)
		case f.Level == check.Failure:
			return errors.New(f.String())
		}
	}
	return nil
}

// Close commits what has been acknowledged and leaves the group. Batches still in flight are abandoned.
func (c *Consumer) Close() {
	c.stop(errClosed)
	c.workers.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	_ = c.client.LeaveGroupContext(ctx) // Otherwise the group finds out at the session's timeout.
	c.abort()
	c.client.Close()
}

func (c *Consumer) every(period time.Duration, do func()) {
	tick := time.NewTicker(period)
	defer tick.Stop()
	for {
		select {
		case <-c.running.Done():
			return
		case <-tick.C:
			do()
		}
	}
}

func (c *Consumer) commitRound() {
	err := c.commitReached(c.running, c.client)
	if err != nil && c.running.Err() == nil && !errors.Is(err, kerr.RebalanceInProgress) {
		c.Log.Warn("The offsets were not committed, and will be tried again", "error", err)
	}
}

func (c *Consumer) ping() {
	if err := c.reach(c.running, c.client); err != nil {
		c.stop(err)
	}
}

func (c *Consumer) reportLag() {
	var lag time.Duration
	c.mu.Lock()
	for _, p := range c.partitions {
		if len(p.window) > 0 {
			lag = max(lag, time.Since(p.window[0].written))
		}
	}
	c.mu.Unlock()
	c.OnLag(lag)
}

func (c *Consumer) keepPolling() {
	for c.awaitRoom() {
		// No partition changes hands between the poll and AllowRebalance.
		fetches := c.client.PollRecords(c.running, pollRecords)
		fetches.EachError(c.fetchFailed)
		fetches.EachPartition(c.accept)
		c.client.AllowRebalance()
	}
}

func (c *Consumer) fetchFailed(topic string, index int32, err error) {
	var loss *kgo.ErrDataLoss
	var session *kgo.ErrGroupSession
	switch id := (partitionID{topic, index}); {
	case c.running.Err() != nil:
	case errors.As(err, &loss):
		// accept sees a log that has diverged by its offsets.
		c.mu.Lock()
		defer c.mu.Unlock()
		if p := c.partitions[id]; p != nil {
			p.resetTo = loss.ResetTo
		}
	case errors.Is(err, kerr.InvalidSessionTimeout):
		c.stop(fmt.Errorf("session_timeout: the brokers do not allow %s: %w", c.SessionTimeout, err))
	case errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.IllegalGeneration):
		// The group has moved on without this member, which joins again by itself.
	case errors.As(err, &session):
		c.stop(fmt.Errorf("group %s: %w", c.Group, session.Err))
	case isGone(err):
		c.topicGone(id, fmt.Errorf("read partition %s: %w", id, err))
	default:
		c.stop(fmt.Errorf("read partition %s: %w", id, err))
	}
}

func isGone(err error) bool {
	return errors.Is(err, kerr.UnknownTopicID) || errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.InconsistentTopicID)
}
