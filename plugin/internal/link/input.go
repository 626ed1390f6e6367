package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/mirror"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/pipeline"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/shim"
)

// ErrNoOutput says that the pipeline has no dlc_iceberg output.
var ErrNoOutput = errors.New("the pipeline has no dlc_iceberg output")

// Input is the place of one of our inputs in its pipeline.
type Input struct {
	// Pipeline is nil if it cannot be seen.
	Pipeline *pipeline.Pipeline

	res *service.Resources
	// expected are the dlc_iceberg outputs that the pipeline is known to have.
	expected []pipeline.Component
	// buffered is asked at each acknowledgement, and acknowledgedEarly set once it has said yes.
	buffered          func() bool
	acknowledgedEarly atomic.Bool
}

// NewInput is called as an input is constructed. It refuses the pipeline if an output will, since Benthos leaves
// an input running when the rest of its stream cannot be constructed.
func NewInput(res *service.Resources, name string) (*Input, error) {
	if err := shim.Verify(res); err != nil {
		return nil, err
	}
	shim.ReplaceInput(res)
	p := pipeline.Around(res, name)
	switch {
	case p == nil:
		return &Input{res: res, buffered: sync.OnceValue(shim.RunsBuffer)}, shim.VerifyStacks()
	case p.Buffered:
		return nil, pipeline.ErrBuffer
	}
	return &Input{Pipeline: p, res: res, expected: p.IcebergOutputs(), buffered: func() bool { return false }}, p.Refusal()
}

// Ack makes a batch's acknowledgement function. An acknowledgement from a buffer counts as a failure.
func (in *Input) Ack(report func(failure error)) service.AckFunc {
	return func(_ context.Context, failure error) error {
		if in.buffered() {
			in.acknowledgedEarly.Store(true)
			failure = pipeline.ErrBuffer
		}
		report(failure)
		return nil
	}
}

// Err says why the input must send nothing more, or returns nil.
func (in *Input) Err() error {
	if in.acknowledgedEarly.Load() {
		return pipeline.ErrBuffer
	}
	return nil
}

// Find waits until the output with the given label, or the only one if that is empty, has connected.
func (in *Input) Find(ctx context.Context, label string) (*Output, error) {
	if err := in.awaitOutputs(ctx, label); err != nil {
		return nil, err
	}
	for {
		switch offers := in.candidates(label); {
		case len(offers) > 1:
			return nil, fmt.Errorf("the pipeline has %d dlc_iceberg outputs: give the one that keeps the position a label, "+
				"and name it in the input's output_label", len(offers))
		case len(offers) == 0 && label != "":
			return nil, fmt.Errorf("output_label: no dlc_iceberg output has the label %q", label)
		case len(offers) == 0:
			return nil, ErrNoOutput
		case offers[0].output != nil:
			return offers[0].output, nil
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

// Group waits until the pipeline's other outputs have connected too, and joins them to the one that Find returned.
func (in *Input) Group(ctx context.Context, first *Output) (*mirror.Group, error) {
	for {
		var others []*Output
		for _, o := range in.offers() {
			if o.output != first {
				others = append(others, o.output)
			}
		}
		if !slices.Contains(others, nil) {
			slices.SortStableFunc(others, func(a, b *Output) int { return strings.Compare(a.Branch, b.Branch) })
			return &mirror.Group{Mirror: first, Others: others}, nil
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

// awaitOutputs waits until all of the pipeline's outputs are constructed, however long that takes. Benthos may
// start an input before them, and constructs a resource only when it is first used.
func (in *Input) awaitOutputs(ctx context.Context, label string) error {
	resources := []string{label}
	for _, output := range in.expected {
		resources = append(resources, output.Resource())
	}
	for _, resource := range slices.DeleteFunc(resources, func(name string) bool { return !in.res.HasOutput(name) }) {
		if err := in.res.AccessOutput(ctx, resource, func(*service.ResourceOutput) {}); err != nil {
			return err
		}
	}
	for shim.BuildsStream() {
		if err := pause(ctx); err != nil {
			return err
		}
	}
	if len(in.offers()) < len(in.expected) {
		return errors.New("the pipeline's dlc_iceberg output could not be constructed")
	}
	return nil
}

// offers returns those of the pipeline's outputs that have been constructed.
func (in *Input) offers() []Offer {
	offers := registryOf(in.res).visible(shim.Stream(in.res))
	if len(in.expected) == 0 {
		return offers
	}
	// Other streams may use resources that this one does not.
	return slices.DeleteFunc(offers, func(o Offer) bool {
		return !slices.ContainsFunc(in.expected, func(output pipeline.Component) bool { return output.Label == o.label })
	})
}

// candidates returns the outputs that a label can mean. Those of the input's own stream come before resources.
func (in *Input) candidates(label string) []Offer {
	all := slices.DeleteFunc(in.offers(), func(o Offer) bool { return label != "" && o.label != label })
	own := slices.DeleteFunc(slices.Clone(all), func(o Offer) bool { return o.stream != shim.Stream(in.res) })
	if len(own) > 0 {
		return own
	}
	return all
}

// Audit returns what any of the pipeline's outputs asks for, since the audit table may stand beside the mirror.
func (in *Input) Audit() (audit feed.Audit) {
	for _, o := range in.offers() {
		audit.Enabled = audit.Enabled || o.audit.Enabled
		audit.OldRows = audit.OldRows || o.audit.OldRows
	}
	return audit
}

// pause waits between two looks at the outputs.
func pause(ctx context.Context) error { return fault.Sleep(ctx, 10*time.Millisecond) }
