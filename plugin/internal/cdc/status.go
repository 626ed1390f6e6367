package cdc

import (
	"context"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/link"
)

// Status returns where the input keeps its status, given the catalog of the output that keeps its position.
func (c *Configured) Status(catalog lake.Catalog) status.Place {
	pipeline := c.Settings.Pipeline
	if c.Cache != "" && !c.named {
		// Commands cannot read the cache, which alone knows the id.
		pipeline = c.address
	}
	return status.Place{Catalog: catalog, Namespace: c.Namespace, Pipeline: pipeline}
}

// publish keeps the pipeline's status in the catalog of the output that keeps its position, until ctx ends.
func (in *input) publish(ctx context.Context, epoch uint64, keeper *link.Output) {
	outputs, err := in.link.Outputs(ctx)
	if err != nil {
		return
	}
	board := status.Board{Place: in.Status(keeper.Catalog), Streams: in.Settings.Pipeline, Epoch: epoch, Log: in.Settings.Log}
	// The outputs come first, so that a dropped table's parked rows are discarded before it is loaded again.
	board.Parts = append(link.PartsOf(outputs...), in.feed)
	in.link.Publish(ctx, board, keeper)
}
