package cdc

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/link"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/shim"
)

type input struct {
	*Configured
	res  *service.Resources
	link *link.Input
	feed *feed.Feed
	lag  *service.MetricGauge
	// stop ends the feed, and running is done once it has ended.
	stop    context.CancelFunc
	running sync.WaitGroup
}

func newInput(name string, c *Configured, res *service.Resources) (*input, error) {
	if c.Cache != "" && !res.HasCache(c.Cache) {
		return nil, fmt.Errorf("%s: there is no cache resource %q", fieldCache, c.Cache)
	}
	linked, err := link.NewInput(res, name)
	if err != nil {
		return nil, err
	}
	pack := linked.Pipeline.Packs(c.pack)
	lag := res.Metrics().NewGauge("dlc_source_lag_seconds")
	return &input{Configured: c, res: res, link: linked, lag: lag, stop: func() {}, feed: feed.New(feed.Config{
		Settings: c.Settings,
		Reader:   c.Source,
		Pack:     pack,
		Typed:    pack && linked.Pipeline.Direct(),
		OnLag:    func(d time.Duration) { lag.SetFloat64(d.Seconds()) },
	})}, nil
}

// Connect claims the pipeline and starts the feed, which reaches the database and reconnects by itself.
func (in *input) Connect(ctx context.Context) error {
	output, err := in.findOutput(ctx)
	if err != nil {
		if ctx.Err() != nil {
			return err
		}
		return in.fail(err)
	}
	var outputs feed.Output
	var catalog lake.Catalog
	if output != nil {
		catalog = output.Catalog
		if outputs, err = in.link.Group(ctx, output); err != nil {
			return err
		}
	}
	claim, err := in.claim(ctx, catalog)
	if fault.IsRefusal(err) {
		return in.fail(err)
	}
	if err != nil {
		return err
	}
	if claim.State == nil {
		in.Settings.Log.Info("No position is saved, so the pipeline starts afresh", fieldPipeline, in.Settings.Pipeline)
	} else {
		in.Settings.Log.Info("Resuming from the saved position", fieldPipeline, in.Settings.Pipeline)
	}
	in.feed.Audit = in.link.Audit()
	ctx, in.stop = context.WithCancel(context.WithoutCancel(ctx))
	in.running.Go(func() {
		if err := in.feed.Run(ctx, claim, outputs); err != nil {
			_ = in.fail(err)
		}
	})
	if output != nil {
		in.running.Go(func() { in.publish(ctx, claim.Epoch, output) })
	}
	return nil
}

// findOutput returns nil if the pipeline has none of ours and can do without.
func (in *input) findOutput(ctx context.Context) (*link.Output, error) {
	output, err := in.link.Find(ctx, in.OutputLabel)
	if !errors.Is(err, link.ErrNoOutput) {
		return output, err
	}
	if in.Cache == "" {
		return nil, fmt.Errorf("%w to keep the position in: set %s", err, fieldCache)
	}
	return nil, nil
}

func (in *input) fail(err error) error { return shim.StopInput(in.res, in.lag, err) }

func (in *input) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	batch, err := in.feed.Next(ctx)
	if err != nil {
		if ctx.Err() != nil {
			return nil, nil, ctx.Err()
		}
		return nil, nil, service.ErrEndOfInput
	}
	if err := in.link.Err(); err != nil {
		return nil, nil, in.fail(err)
	}
	delivery := &change.Delivery{}
	ack := in.link.Ack(func(failure error) { in.feed.AckDelivery(batch, delivery, failure) })
	return messages(batch, delivery, in.feed), ack, nil
}

// Close is called once the messages in flight are acknowledged, so the feed's last save covers them.
func (in *input) Close(context.Context) error {
	in.stop()
	in.running.Wait()
	return nil
}

// cache is a Benthos cache resource as a progress.Cache.
type cache struct {
	res  *service.Resources
	name string
}

func (c cache) Get(ctx context.Context, key string) (value []byte, err error) {
	unreachable := c.res.AccessCache(ctx, c.name, func(store service.Cache) { value, err = store.Get(ctx, key) })
	if errors.Is(err, service.ErrKeyNotFound) {
		return nil, nil
	}
	return value, errors.Join(unreachable, err)
}

func (c cache) Set(ctx context.Context, key string, value []byte) (err error) {
	unreachable := c.res.AccessCache(ctx, c.name, func(store service.Cache) { err = store.Set(ctx, key, value, nil) })
	return errors.Join(unreachable, err)
}
