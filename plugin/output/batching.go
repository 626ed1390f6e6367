package output

import (
	"cmp"
	"context"
	"sync"
	"time"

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
	unset := user.Count == 0 && user.ByteSize == 0 && user.Period == ""
	user.Period = cmp.Or(user.Period, period)
	if unset {
		user.Count, user.ByteSize = defaultCount, defaultBytes
	}
	user.ByteSize = cmp.Or(user.ByteSize, ceiling)
	if processors, _ := conf.FieldAnyList("batching", "processors"); len(processors) > 0 || inFlight == 1 {
		return user, 1, nil // A policy's processors cannot be added to.
	}
	o.scheduler = schedule.New(inFlight, o.submit)
	inFlight = max(inFlight, schedule.MaxScattered)
	start := o.start
	// Benthos refuses a period that is not a duration. Only it can tell when a check is met.
	if wait, _ := time.ParseDuration(user.Period); wait > 0 && user.Check == "" && (o.guard.mayEnd || o.guard.database) {
		gathering := shim.Gathering{Count: user.Count, Bytes: user.ByteSize, Period: wait, MayEnd: o.guard.mayEnd, Database: o.guard.database}
		tick, pieces := gathering.Tick()
		start, user.Period, inFlight = gathering.Starter(o.life, o.start), tick.String(), inFlight+pieces
	}
	policy, err = shim.TicketPolicy(start)
	policy.Count, policy.Check, policy.ByteSize, policy.Period = user.Count, user.Check, user.ByteSize, user.Period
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
