package output

import (
	"cmp"
	"context"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/write"
	"github.com/dlc-iceberg/dlc-connect/internal/write/schedule"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/shim"
)

// batchPolicy fills in what the user's policy leaves out, and says how many batches Benthos is to offer at a time.
// If that is more than one, the policy starts each write, and the scheduler decides how many run.
func (o *output) batchPolicy(conf *service.ParsedConfig) (policy service.BatchPolicy, inFlight int, err error) {
	const (
		defaultBytes = 12 << 20
		// ceiling keeps a fast input from filling memory under a long period.
		ceiling = 256 << 20
	)
	c := o.config
	user, err := conf.FieldBatchPolicy("batching")
	if err != nil {
		return policy, 0, err
	}
	// A message takes some kilobytes of memory, however short it is. Only slow commits are worth so many more.
	period, defaultCount, inFlight := "1s", 30_000, cmp.Or(c.maxInFlight, 2)
	if c.Catalog.Remote() {
		period, defaultCount, inFlight = "5s", 200_000, cmp.Or(c.maxInFlight, 16)
	}
	if processors, _ := conf.FieldAnyList("batching", "processors"); len(processors) > 0 || inFlight == 1 {
		// A policy's processors cannot be added to.
		policy, inFlight = user, 1
	} else {
		o.scheduler = schedule.New(inFlight, o.submit)
		inFlight = max(inFlight, schedule.MaxScattered)
		policy, err = shim.TicketPolicy(o.start)
	}
	policy.Count = user.Count
	policy.Check = user.Check
	policy.ByteSize = cmp.Or(user.ByteSize, ceiling)
	policy.Period = cmp.Or(user.Period, period)
	if user.Count == 0 && user.ByteSize == 0 && user.Period == "" {
		policy.Count, policy.ByteSize = defaultCount, defaultBytes
	}
	return policy, inFlight, err
}

// start waits for room, and then writes a batch in the background.
func (o *output) start(ctx context.Context, batch service.MessageBatch) shim.Result {
	size := 0
	for _, msg := range batch {
		body, _ := msg.AsBytes()
		size += len(body)
	}
	slot := o.scheduler.Admit(ctx, size, len(batch))
	if slot == nil {
		return func() (map[int]error, error) { return nil, write.ErrStopped }
	}
	result := sync.OnceValues(func() (map[int]error, error) {
		defer slot.Release()
		if !o.connection.await() {
			return nil, write.ErrStopped
		}
		return inPieces(batch, func(piece service.MessageBatch, last bool) (map[int]error, error) {
			return slot.Write(o.life, o.translate(piece), last)
		})
	})
	go result() //nolint:errcheck // WriteBatch calls it again, which waits for this call and returns the same.
	return result
}
