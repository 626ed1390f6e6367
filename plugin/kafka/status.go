package kafka

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source/kafka"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/consumergroup"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/link"
)

// publish keeps the input's status in the catalog of each of its outputs, until ctx ends.
func (in *input) publish(ctx context.Context, config kafka.Config) {
	outputs, err := in.link.Outputs(ctx)
	if err != nil || len(outputs) == 0 {
		return
	}
	var streams string
	err = fault.Policy{Forever: true}.Do(ctx, func() (err error) {
		streams, err = config.Pipeline(ctx)
		return err
	})
	if err != nil {
		return
	}
	var boards sync.WaitGroup
	for _, output := range outputs {
		board := status.Board{Place: consumergroup.Name(config.Group).Status(output.Catalog), Streams: streams, Log: config.Log}
		board.Parts = append(link.PartsOf(output), progressPart{&in.lastLag, output})
		boards.Go(func() { in.link.Publish(ctx, board, output) })
	}
	boards.Wait()
}

// progressPart reports the lag, and the tables that an output writes.
type progressPart struct {
	lag    *atomic.Pointer[time.Duration]
	output *link.Output
}

func (p progressPart) Report(r *status.Report) {
	r.Lag = p.lag.Load()
	for _, name := range p.output.Sink.Opened() {
		r.Targets = append(r.Targets, status.Target{Namespace: name.Namespace, Table: name.Table})
	}
}

func (progressPart) Handle(context.Context, status.Request) error { return nil }
