package output

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// laneProcessor names the lane in a batch policy.
const laneProcessor = "dlc_iceberg_ticket"

// A file costs as much as some hundred rows, and a commit as some thousand. So while batches are scattered over many
// tables or partitions, they are written one convoy at a time: all those that came during the last write, together.
const (
	// scatteredFiles is how many files make a batch scattered.
	scatteredFiles = 32
	// A convoy takes no more batches once it has this many, or this many bytes or messages. Benthos can hold
	// several kilobytes for a message, however short it is.
	convoyBatches  = 32
	convoyBytes    = 48 << 20
	convoyMessages = 40_000
)

// lane keeps an output's batches in order, and bounds how many are in flight. Benthos hands them to several goroutines
// in no set order. Its batcher is one goroutine, though, so the lane is a processor there, and itself starts each
// write. WriteBatch only collects the result. No batch therefore waits for another to reach WriteBatch.
type lane struct {
	output *output
	width  int
	// last is closed when the latest batch has had its turn. Only the batcher uses it.
	last chan struct{}
	// eased tells the batcher that there may be room.
	eased chan struct{}

	mu                       sync.Mutex
	batches, bytes, messages int
	scattered                bool
	// tail is the latest convoy.
	tail *convoy
}

// unclaimed holds the lanes that Benthos has yet to construct, by the number that their batch policies give.
var (
	unclaimed sync.Map
	lanes     atomic.Int64
)

// lanePolicy returns a batch policy whose one processor is a new lane to the output.
func lanePolicy(o *output, width int) (service.BatchPolicy, error) {
	l := &lane{output: o, width: width, last: make(chan struct{}), eased: make(chan struct{}, 1)}
	close(l.last)
	number := int(lanes.Add(1))
	unclaimed.Store(number, l)
	conf, err := service.NewConfigSpec().Field(service.NewBatchPolicyField("batching")).
		ParseYAML(fmt.Sprintf("batching: {processors: [%s: {lane: %d}]}", laneProcessor, number), nil)
	if err != nil {
		return service.BatchPolicy{}, err
	}
	return conf.FieldBatchPolicy("batching")
}

func registerLane() error {
	spec := service.NewConfigSpec().Deprecated().Summary("Internal to the dlc_iceberg output.").Field(service.NewIntField("lane").Default(0))
	return service.RegisterBatchProcessor(laneProcessor, spec, func(conf *service.ParsedConfig, _ *service.Resources) (service.BatchProcessor, error) {
		number, err := conf.FieldInt("lane")
		if err != nil {
			return nil, err
		}
		l, ok := unclaimed.LoadAndDelete(number)
		if !ok {
			return nil, fmt.Errorf("%s is internal to the %s output: remove it", laneProcessor, Name)
		}
		return l.(*lane), nil
	})
}

// ProcessBatch waits for room, starts the batch's write, and gives the batch a ticket for the result.
func (l *lane) ProcessBatch(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	if len(batch) == 0 {
		return nil, nil
	}
	t := newTicket(l, batch)
	ticketed := []service.MessageBatch{t.attach(batch)}
	for ctx.Err() == nil {
		if l.enter(t) {
			t.previous, l.last = l.last, t.passed
			go t.write(batch)
			return ticketed, nil
		}
		select {
		case <-l.eased:
		case <-ctx.Done():
		}
	}
	t.err = write.ErrStopped
	close(t.done)
	return ticketed, nil
}

func (*lane) Close(context.Context) error { return nil }

func (l *lane) enter(t *ticket) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	room := l.batches < l.width
	if l.scattered {
		room = l.batches < 2 || l.batches < 2*convoyBatches && l.bytes < 2*convoyBytes && l.messages < 2*convoyMessages
	}
	if room {
		l.batches, l.bytes, l.messages = l.batches+1, l.bytes+t.bytes, l.messages+t.messages
	}
	return room
}

func (l *lane) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	select {
	case l.eased <- struct{}{}:
	default:
	}
}

// depart waits until a convoy may be written, and closes it to further batches.
func (l *lane) depart(c *convoy) {
	if c.ahead != nil {
		if <-c.ahead.submitted; c.ahead.scattered {
			<-c.ahead.written
		}
	}
	l.update(func() { c.departed, c.ahead = true, nil })
}
