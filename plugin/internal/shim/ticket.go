package shim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Benthos hands an output's batches to several goroutines, so they reach WriteBatch in no set order. Its batcher is
// one goroutine, though, and runs the batch policy's processors. So:
//
//  1. A processor in the policy starts each batch's write, in order.
//  2. It puts a ticket for the result in the first message's metadata. Benthos may replace a message's context, but it
//     keeps its metadata.
//  3. WriteBatch only redeems the ticket. No write waits for another batch to reach WriteBatch, which it may never do.
const (
	ticketProcessor = "dlc_iceberg_ticket"
	ticketKey       = "dlc_ticket"
)

var errNoTicket = errors.New("the batch has changed between the output's batch policy and the output, so its fate is unknown: " +
	"this version of Benthos needs max_in_flight: 1")

// Result waits for a write, and returns by index why any of the batch's messages were left out.
type Result func() (failed map[int]error, err error)

// Starter begins the write of a batch. It is called for one batch at a time, in order, and may block to hold later ones back.
type Starter func(context.Context, service.MessageBatch) Result

type ticket struct {
	messages int
	result   Result
}

// starters holds each Starter, by the id in its policy, until Benthos constructs the policy's processor.
var (
	starters      sync.Map
	lastStarterID atomic.Int64
)

func init() {
	spec := service.NewConfigSpec().Deprecated().Summary("Internal to the dlc_iceberg output.").Field(service.NewIntField("id").Default(0))
	service.MustRegisterBatchProcessor(ticketProcessor, spec, func(conf *service.ParsedConfig, _ *service.Resources) (service.BatchProcessor, error) {
		id, _ := conf.FieldInt("id") // No Starter has the id 0.
		start, ok := starters.LoadAndDelete(id)
		if !ok {
			return nil, errors.New(ticketProcessor + " is internal to the dlc_iceberg output: remove it")
		}
		return ticketer{start.(Starter)}, nil
	})
}

// TicketPolicy returns a batch policy that passes each batch to start. The caller sets its limits.
func TicketPolicy(start Starter) (service.BatchPolicy, error) {
	id := int(lastStarterID.Add(1))
	starters.Store(id, start)
	conf, err := service.NewConfigSpec().Field(service.NewBatchPolicyField("batching")).
		ParseYAML(fmt.Sprintf("batching: {processors: [%s: {id: %d}]}", ticketProcessor, id), nil)
	if err != nil {
		return service.BatchPolicy{}, err
	}
	return conf.FieldBatchPolicy("batching")
}

// Redeem waits for the write of a batch that has come through a TicketPolicy.
func Redeem(batch service.MessageBatch) (failed map[int]error, err error) {
	t := ticketOf(batch)
	if t == nil || t.messages != len(batch) {
		return nil, errNoTicket
	}
	return t.result()
}

// ticketOf returns nil if the batch has no ticket.
func ticketOf(batch service.MessageBatch) *ticket {
	value, _ := batch[0].MetaGetMut(ticketKey)
	t, _ := value.(*ticket)
	return t
}

type ticketer struct{ start Starter }

// ProcessBatch changes only copies, since a `fallback` may pass the messages on. It also hides the errors of
// processors. The write has seen those, and Benthos's strict mode would otherwise reject the messages as well.
func (p ticketer) ProcessBatch(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	if len(batch) == 0 {
		return nil, nil
	}
	carried := slices.Clone(batch)
	for i, msg := range batch {
		if i == 0 || msg.GetError() != nil {
			carried[i] = msg.Copy()
			carried[i].SetError(nil)
		}
	}
	// The ticket is attached first, since Benthos's messages are not safe to touch once the write reads them.
	t := &ticket{messages: len(batch)}
	carried[0].MetaSetMut(ticketKey, t)
	t.result = p.start(ctx, batch)
	return []service.MessageBatch{carried}, nil
}

func (ticketer) Close(context.Context) error { return nil }
