package shim

import (
	"context"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// QuietConnect wraps an output so that a refusal to connect is logged only now and then. Benthos logs each error
// from Connect and calls again within a second, so the wrapper itself retries a refusal that it has lately returned.
func QuietConnect(output service.BatchOutput) service.BatchOutput { return &quiet{BatchOutput: output} }

type quiet struct {
	service.BatchOutput
	refusals fault.Refusals
}

func (q *quiet) Connect(ctx context.Context) error {
	for {
		err := q.BatchOutput.Connect(ctx)
		if !fault.IsRefusal(err) || q.refusals.Due(fault.Gist(err)) || fault.Sleep(ctx, time.Second) != nil {
			return err
		}
	}
}
