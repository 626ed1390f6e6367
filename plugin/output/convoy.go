package output

import (
	"cmp"
	"context"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// cargo is messages made ready for the sink.
type cargo struct {
	messages int
	parts    []write.Part
	// empty holds the origins of the messages that give no part.
	empty []*change.Origin
	// halt says why the pipeline must go no further.
	halt error
}

func (c cargo) submit(ctx context.Context, to *write.Sink) (*write.Batch, error) {
	if c.halt != nil {
		return nil, to.Halt(ctx, c.halt)
	}
	return to.Submit(ctx, c.parts, c.empty...)
}

// convoy is one or more of Benthos's batches that the sink takes as one.
type convoy struct {
	// Its lane's lock guards these until it has departed.
	cargo
	batches, bytes int
	departed       bool

	ahead *convoy
	// submitted is closed once scattered is set, and written once failed and err are.
	submitted, written chan struct{}
	scattered          bool
	failed             map[int]error
	err                error
}

func newConvoy(ahead *convoy) *convoy {
	return &convoy{ahead: ahead, submitted: make(chan struct{}), written: make(chan struct{})}
}

// add returns the index that the first of the messages takes.
func (c *convoy) add(load cargo) (first int) {
	if first = c.messages; first == 0 {
		c.cargo = load
		return 0
	}
	for i := range load.parts {
		load.parts[i].Message += first
	}
	c.cargo = cargo{first + load.messages, append(c.parts, load.parts...), append(c.empty, load.empty...), cmp.Or(c.halt, load.halt)}
	return first
}

func (c *convoy) write(ctx context.Context, l *lane, to *write.Sink) {
	defer close(c.written)
	l.depart(c)
	b, err := c.submit(ctx, to)
	c.cargo, c.scattered = cargo{}, err == nil && b.Files() >= scatteredFiles
	l.update(func() { l.scattered = c.scattered })
	close(c.submitted)
	if c.err = err; err == nil {
		c.failed, c.err = b.Wait(ctx)
	}
}
