package kafka

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source/kafka"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/link"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/shim"
)

// rejoin gives the pause before joining again. It doubles for as long as memberships end sooner than it could grow to.
var rejoin = fault.Backoff{Initial: 250 * time.Millisecond, Max: 30 * time.Second}

// input needs no lock: Benthos calls its methods from one goroutine.
type input struct {
	config   kafka.Config
	res      *service.Resources
	lag      *service.MetricGauge
	link     *link.Input
	pack     bool
	consumer *kafka.Consumer
	opened   time.Time
	// failures counts the memberships in a row that have ended early, and pause is the wait before the next.
	failures int
	pause    time.Duration

	// lastLag is shared with the goroutine that publishes the status. unpublish ends that, and is nil until it starts.
	lastLag    atomic.Pointer[time.Duration]
	unpublish  context.CancelFunc
	publishing sync.WaitGroup
}

func newInput(config kafka.Config, res *service.Resources) (*input, error) {
	linked, err := link.NewInput(res, name)
	if err != nil {
		return nil, err
	}
	in := &input{res: res, lag: res.Metrics().NewGauge("dlc_source_lag_seconds"), link: linked, pack: linked.Pipeline.PacksRecords()}
	config.OnLag = func(d time.Duration) {
		in.lag.SetFloat64(d.Seconds())
		in.lastLag.Store(&d)
	}
	in.config = config
	return in, nil
}

func (in *input) Connect(ctx context.Context) (err error) {
	// Each join rebalances the whole group, so a member that keeps failing must not do it at full speed.
	if err := fault.Sleep(ctx, in.pause); err != nil {
		return err
	}
	in.consumer, err = kafka.Open(ctx, in.config)
	in.opened = time.Now()
	if _, gap := errors.AsType[*kafka.GapError](err); gap {
		return shim.StopInput(in.res, in.lag, err)
	}
	if err != nil || in.unpublish != nil {
		return err
	}
	// The group may lose its offsets with a topic, and what is written meanwhile must still be read.
	in.config.Latest, in.config.StartTime = false, time.Time{}
	config := in.config
	ctx, in.unpublish = context.WithCancel(context.WithoutCancel(ctx))
	in.publishing.Go(func() { in.publish(ctx, config) })
	return nil
}

func (in *input) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	consumer := in.consumer
	if consumer == nil {
		return nil, nil, service.ErrNotConnected
	}
	batch, err := consumer.Next(ctx)
	if err == nil {
		if err := in.link.Err(); err != nil {
			return nil, nil, shim.StopInput(in.res, in.lag, err)
		}
		return messages(batch, in.pack), in.link.Ack(func(failure error) { consumer.Ack(batch, failure) }), nil
	}
	if ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	if _, gap := errors.AsType[*kafka.GapError](err); gap {
		// Close follows, once the other partitions' messages in flight are acknowledged.
		return nil, nil, shim.StopInput(in.res, in.lag, err)
	}
	if time.Since(in.opened) > rejoin.Max {
		in.failures = 0
	}
	in.pause = rejoin.After(in.failures)
	in.failures++
	in.config.Log.Warn("Reading was interrupted and will resume", "in", in.pause, "error", err)
	consumer.Close()
	in.consumer = nil
	return nil, nil, service.ErrNotConnected
}

// Close is called once the messages in flight are acknowledged, so the last commit covers them.
func (in *input) Close(context.Context) error {
	if in.consumer != nil {
		in.consumer.Close()
	}
	if in.unpublish != nil {
		in.unpublish()
		in.publishing.Wait()
	}
	return nil
}
