package mirror

import (
	"context"
	"fmt"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/internal/write/replacement"
)

// Step names one of the feed's calls. Spools store these words.
type Step string

// The steps.
const (
	StepOpen   Step = "open"
	StepAlter  Step = "alter"
	StepLeave  Step = "leave"
	StepClear  Step = "clear"
	StepKeep   Step = "keep"
	StepBegin  Step = "begin"
	StepResume Step = "resume"
	StepFinish Step = "finish"
)

// Call is one of the feed's calls as a value, so that it can wait behind a parked table's rows.
type Call struct {
	Step Step
	// Alteration is whole for StepAlter and StepLeave. The other steps have its Stream, its New and perhaps its Seq.
	change.Alteration
	// TakenOver is feed.Past.TakenOver, for StepBegin.
	TakenOver bool
}

// Shape returns that of the source table whose target the call is for.
func (c Call) Shape() *change.Shape {
	if c.Step == StepLeave {
		return c.Old
	}
	return c.New
}

// Answer is what a call returns. OK is the result of one of feed.Replacer's, and for StepOpen says that the target has
// a replacement for the source.
type Answer struct {
	feed.Opened
	OK bool
}

// Parking keeps the calls for the targets that cannot go on.
type Parking interface {
	// Call carries a call out with Mirror.Apply. If the target is parked or has to be, it keeps the call for later.
	Call(ctx context.Context, target lake.Name, c Call) (answer Answer, kept bool, err error)
	// Holds reports whether a target is parked. It does not block.
	Holds(target lake.Name) bool
	// Spools reports whether a target is parked with rows or calls of a source table in its spool.
	Spools(ctx context.Context, target lake.Name, table change.Table) (bool, error)
	// Damage says why a parked source table has to be loaded again, or returns "". It does not block.
	Damage(table change.Table) string
}

// Open implements feed.Output.
func (m *Mirror) Open(ctx context.Context, stream *change.Stream, seq uint64, shape *change.Shape) (feed.Opened, error) {
	c := callOf(StepOpen, stream, shape)
	c.Seq = seq
	answer, err := m.call(ctx, c)
	return answer.Opened, err
}

// Alter implements feed.Output.
func (m *Mirror) Alter(ctx context.Context, a change.Alteration) (feed.Opened, error) {
	answer, err := m.call(ctx, Call{Step: StepAlter, Alteration: a})
	return answer.Opened, err
}

// Leave implements feed.Output.
func (m *Mirror) Leave(ctx context.Context, a change.Alteration) error {
	_, err := m.call(ctx, Call{Step: StepLeave, Alteration: a})
	return err
}

// Clear implements feed.Output.
func (m *Mirror) Clear(ctx context.Context, stream *change.Stream, shape *change.Shape) error {
	_, err := m.call(ctx, callOf(StepClear, stream, shape))
	return err
}

// Keep has a load add its rows to those that the target has.
func (m *Mirror) Keep(ctx context.Context, stream *change.Stream, shape *change.Shape) error {
	_, err := m.call(ctx, callOf(StepKeep, stream, shape))
	return err
}

// BeginReplacement implements feed.Replacer.
func (m *Mirror) BeginReplacement(ctx context.Context, stream *change.Stream, shape *change.Shape, past feed.Past) (made bool, err error) {
	c := callOf(StepBegin, stream, shape)
	c.TakenOver = past.TakenOver
	answer, err := m.call(ctx, c)
	return answer.OK, err
}

// ResumeReplacement implements feed.Replacer.
func (m *Mirror) ResumeReplacement(ctx context.Context, stream *change.Stream, shape *change.Shape) (found bool, err error) {
	answer, err := m.call(ctx, callOf(StepResume, stream, shape))
	return answer.OK, err
}

// FinishReplacement implements feed.Replacer.
func (m *Mirror) FinishReplacement(ctx context.Context, stream *change.Stream, shape *change.Shape) (swapped bool, err error) {
	answer, err := m.call(ctx, callOf(StepFinish, stream, shape))
	return answer.OK, err
}

func callOf(step Step, stream *change.Stream, shape *change.Shape) Call {
	return Call{Step: step, Alteration: change.Alteration{Stream: stream, SchemaChange: change.SchemaChange{New: shape}}}
}

// call takes a call through the parking. One that is kept is answered as it probably will be.
func (m *Mirror) call(ctx context.Context, c Call) (Answer, error) {
	routed, _ := m.Route(c.Shape().Table) // Apply refuses a table that cannot be routed.
	if m.Parking == nil || routed == nil {
		return m.Apply(ctx, c)
	}
	answer, kept, err := m.Parking.Call(ctx, routed.Name, c)
	if !kept {
		return answer, err
	}
	return Answer{Opened: m.predictParked(ctx, routed, c.Shape()), OK: true}, nil
}

// Apply carries a call out now, whether or not its target is parked.
func (m *Mirror) Apply(ctx context.Context, c Call) (answer Answer, err error) {
	switch c.Step {
	case StepOpen:
		answer.Opened, err = m.open(ctx, c.Stream, c.Seq, c.New)
		answer.OK = err == nil && m.hasReplacement(c.New.Table)
	case StepAlter:
		answer.Opened, err = m.alter(ctx, c.Alteration)
	case StepLeave:
		err = m.leave(ctx, c.Alteration)
	case StepClear:
		err = m.clear(ctx, c.Stream, c.New)
	case StepKeep:
		err = m.keepRows(ctx, c.Stream, c.New)
	case StepBegin:
		answer.OK, err = m.beginReplacement(ctx, c.Stream, c.New, c.TakenOver)
	case StepResume:
		answer.OK, err = m.resumeReplacement(ctx, c.Stream, c.New)
	case StepFinish:
		answer.OK, err = m.finishReplacement(ctx, c.Stream, c.New)
	default:
		err = fmt.Errorf("there is no step %q", c.Step)
	}
	return answer, err
}

func (m *Mirror) hasReplacement(table change.Table) bool {
	target := m.sources.of(table).target
	if target == nil {
		return false
	}
	view := m.Sink.Seen(target.Name)
	if view == nil {
		return false
	}
	pending, err := replacement.Of(view, table)
	return err == nil && pending.ID != ""
}

// find returns nil if a source table has never been written to the output's target for it. A parked target does not
// show what its spool holds, so it is taken to need every call.
func (m *Mirror) find(ctx context.Context, table change.Table) (*usedTarget, error) {
	routed, _ := m.Route(table) // If a row of a table that cannot be routed comes, Receive says so.
	if routed == nil {
		return nil, nil
	}
	var spooled bool
	if m.Parking != nil {
		var err error
		spooled, err = m.Parking.Spools(ctx, routed.Name, table)
		if err != nil {
			return nil, err
		}
	}
	if !spooled {
		return m.findStored(ctx, routed, table)
	}
	// No other output writes a parked table.
	f := &usedTarget{Mirror: m, id: "parked " + m.Branch, likely: true, appended: !routed.Settings.Upserts(), replacing: true, name: routed.Name}
	if t, err := m.Catalog.Load(ctx, routed.Name); err == nil {
		m.sources.edit(table, func(state *sourceState) { state.id = t.Metadata.TableUUID().String() })
	}
	return f, nil
}

// predictParked describes a parked target, and has its rows taken in although it has not been opened.
func (m *Mirror) predictParked(ctx context.Context, routed *route.Target, shape *change.Shape) feed.Opened {
	opened := m.predict(shape)
	// A key of the target's own may have more columns, whose old values the reader must send too.
	if t, err := m.Catalog.Load(ctx, routed.Name); err == nil && len(opened.Key) > 0 {
		own := schema.OwnKey(t)
		for _, f := range shape.Fields {
			if config.HasName(own, f.Name) && !config.HasName(opened.Key, f.Name) {
				opened.Key = append(opened.Key, f.Name)
			}
		}
	}
	opened.Parked = true
	m.sources.edit(shape.Table, func(state *sourceState) { state.target = routed })
	return opened
}

// Parked reports whether a source table's target is parked. It does not block.
func (m *Mirror) Parked(table change.Table) bool {
	target := m.sources.of(table).target
	return m.Parking != nil && target != nil && m.Parking.Holds(target.Name)
}

// Parked reports whether any of a source table's targets is parked. It does not block.
func (g *Group) Parked(table change.Table) bool {
	parked := g.Mirror.Parked(table)
	for _, m := range g.Others {
		parked = parked || m.Parked(table)
	}
	return parked
}

// CatchUp shows the output what the replay of a spool has done to a source table's target.
func (m *Mirror) CatchUp(ctx context.Context, c Call) error {
	return m.refresh(ctx, c.Stream, c.Shape())
}
