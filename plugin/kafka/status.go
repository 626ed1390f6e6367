package kafka

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/source/kafka"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/link"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/pipeline"
)

// Group is the name of a consumer group.
type Group string

// GroupsOf returns the groups of a pipeline's dlc_kafka inputs, for a command that does not run it.
func GroupsOf(p *pipeline.Pipeline) (groups []Group, err error) {
	for _, component := range pipeline.Named(p.Inputs, name) {
		conf, err := component.Parse(spec())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", component, err)
		}
		group, err := conf.FieldString(fieldGroup)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", component, err)
		}
		groups = append(groups, Group(group))
	}
	return groups, nil
}

// Status returns where the group's status is kept. It does not depend on the cluster, so commands need no broker.
func (g Group) Status(catalog lake.Catalog) status.Place {
	return status.Place{Catalog: catalog, Namespace: progress.DefaultNamespace, Pipeline: "kafka:" + string(g)}
}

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
		board := status.Board{Place: Group(config.Group).Status(output.Catalog), Streams: streams, Log: config.Log}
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
