// Package park sets a table aside when it cannot go on, so that the rest of its pipeline does.
//
// The writer and the mirror hand Parking what they cannot do: messages, and the feed's calls. It stores those in order
// as the segments of a spool (segment.go, folder.go), after which they count as done. Each parked table has a goroutine
// that tries to replay its spool (lot.go, replay.go). requests.go is the side that commands see, and
// mark.go notices a spool that has been moved or dropped.
//
// A spool is a delayed delivery. Each message is replayed with the number, generation and epoch that it came with, so
// the table's ledger sees what it would have seen had there been no fault. It holds that:
//
//  1. A process looks for spools after it has claimed a stream, and before it writes any of that stream. Whatever the
//     claim's position has passed is by then in a table or in a spool. A former owner may add more, but the new one
//     reads that from the source again.
//  2. Nothing goes to a table directly while the process knows of a segment for it.
//  3. Segments are replayed in the order of their names, and one is removed before a later one is begun.
//  4. Any process may replay any segment, also beside another. The ledger drops what comes twice.
package park

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/mirror"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// parallelReplays is how many tables are replayed at a time, which bounds the memory that they take.
const parallelReplays = 4

// Output is the output whose tables are parked. Only it knows what a message is.
type Output interface {
	// Pack returns the message that a part was made of, and how many changes it has in all.
	Pack(p *write.Part) (m Message, changes int)
	// Records returns a part as it would be if each of its Kafka records had been a message.
	Records(p *write.Part) []*write.Part
	// Targets returns the tables that the configuration now sends a Kafka record's rows to.
	Targets(m Message) []lake.Name
	// MayPark reports whether the pipeline lets a table be parked. source is one of those that write it.
	MayPark(target lake.Name, source change.Table) bool
	// Branches returns those of the pipeline's other outputs, and whether all are known yet.
	Branches() (others []string, known bool)
	// Routings returns those of the other outputs, likewise.
	Routings() (others []string, known bool)
	// NewWriter returns a writer for a replay, which shares no state with the output's own.
	NewWriter(catalog lake.Catalog, replay write.Replay) Writer
	// OnParked is told why a table is parked whenever that changes, and with nil that it has caught up.
	OnParked(target lake.Name, cause error)
}

// Writer is a copy of an output's way from a message to a commit.
type Writer struct {
	*mirror.Mirror
	// Translate decodes and routes messages.
	Translate func([]Message) ([]write.Part, error)
}

// Config says where an output's spools are.
type Config struct {
	Output Output
	// Mirror is the output's own. Its Sink may be set later, but before the first use.
	Mirror *mirror.Mirror
	// Namespace is empty if no table is to be parked. Only the marks of earlier spools are then looked at.
	Namespace string
	// Retry gives the pauses between attempts at a parked table.
	Retry fault.Backoff
}

// Parking parks the tables of one output. It is safe for concurrent use.
type Parking struct {
	Config
	log *slog.Logger
	// id tells this process's segments from those of others.
	id      string
	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	replays *semaphore.Weighted
	// resuming is locked while a table leaves the parking, and read-locked while anything is added to it.
	resuming sync.RWMutex
	// marking keeps the edits of the marks from conflicting with each other.
	marking sync.Mutex

	mu   sync.Mutex
	held map[lake.Name]*lot
	// clock is in the name of the latest segment that the process has written or seen.
	clock uint64
	// searched holds the claims since which spools have been looked for.
	searched map[claim]bool
	// pipelines holds when spools were last looked for, for each pipeline that is known.
	pipelines map[string]time.Time
	// homes holds the spool table of each pipeline that is known to have one.
	homes map[string]*lake.Table
	// refusals keeps the reason why nothing can be parked from flooding the log.
	refusals fault.Refusals
}

var (
	_ write.Parking  = (*Parking)(nil)
	_ mirror.Parking = (*Parking)(nil)
)

// New returns a parking that holds no table.
func New(c Config) *Parking {
	if c.Retry == (fault.Backoff{}) {
		c.Retry = fault.Backoff{Initial: 500 * time.Millisecond, Max: 10 * time.Second}
	}
	p := &Parking{
		Config: c, log: c.Mirror.Log, id: uuid.NewString(), replays: semaphore.NewWeighted(parallelReplays),
		held: map[lake.Name]*lot{}, searched: map[claim]bool{}, pipelines: map[string]time.Time{}, homes: map[string]*lake.Table{},
	}
	p.life, p.stop = context.WithCancel(context.Background())
	return p
}

// Close ends the replays. The writer can still add to the spools.
func (p *Parking) Close() {
	p.mu.Lock()
	p.stop()
	for name := range p.held {
		p.log.Warn(fmt.Sprintf("Table %s is still parked. Its spool is kept for the next start", name))
	}
	p.mu.Unlock()
	p.workers.Wait()
}

// start runs work in the background, unless the parking is closed. The caller holds mu.
func (p *Parking) start(work func()) {
	if p.life.Err() == nil {
		p.workers.Go(work)
	}
}

// Holds reports whether a table is parked.
func (p *Parking) Holds(target lake.Name) bool { return p.lotOf(target) != nil }

func (p *Parking) lotOf(target lake.Name) *lot {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.held[target]
}

// CanPark implements write.Parking. Where the spools cannot be written either, the fault is not the table's own.
func (p *Parking) CanPark(ctx context.Context, target lake.Name, source change.Table) bool {
	if !p.Output.MayPark(target, source) {
		return false
	}
	p.mu.Lock()
	pipelines := slices.Collect(maps.Keys(p.pipelines))
	p.mu.Unlock()
	for _, pipeline := range pipelines {
		err := p.prepareHome(ctx, pipeline)
		if fault.IsRefusal(err) && p.refusals.Due(fault.Gist(err)) {
			p.log.Warn(fmt.Sprintf("Table %s cannot be parked, so it holds up the others: %v", target, err))
		}
		if err != nil {
			return false
		}
	}
	return true
}

// Spool implements write.Parking.
func (p *Parking) Spool(ctx context.Context, target lake.Name, packed []*write.Part, cause error) error {
	var parts []*write.Part
	for _, part := range packed {
		parts = append(parts, p.Output.Records(part)...)
	}
	p.resuming.RLock()
	defer p.resuming.RUnlock()
	segments := map[string]*segment{}
	for len(parts) > 0 {
		n := 1
		for n < len(parts) && parts[n].Metadata == parts[0].Metadata {
			n++
		}
		pipeline := p.pipelineOf(parts[0])
		if segments[pipeline] == nil {
			segments[pipeline] = &segment{}
		}
		message, changes := p.Output.Pack(parts[0])
		segments[pipeline].addMessage(message, changes, parts[:n])
		parts = parts[n:]
	}
	for pipeline, s := range segments {
		if err := p.store(ctx, pipeline, target, s, cause); err != nil {
			return err
		}
	}
	return nil
}

// pipelineOf returns the pipeline whose spool takes a part. One from another kind of input goes with that of the first.
func (p *Parking) pipelineOf(part *write.Part) string {
	if stream := part.Stream(); stream != nil {
		return stream.Pipeline
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Min(slices.Collect(maps.Keys(p.pipelines)))
}

// Call implements mirror.Parking.
func (p *Parking) Call(ctx context.Context, target lake.Name, c mirror.Call) (answer mirror.Answer, kept bool, err error) {
	if err := p.search(ctx, c.Stream); err != nil {
		return answer, false, err
	}
	if p.Namespace == "" {
		answer, err = p.Mirror.Apply(ctx, c)
		return answer, false, err
	}
	var cause error
	for began := time.Now(); ; {
		kept, err = p.keep(ctx, target, c, cause)
		if kept || err != nil {
			return answer, err == nil, err
		}
		answer, err = p.Mirror.Apply(ctx, c)
		switch {
		case err == nil || ctx.Err() != nil || errors.Is(err, fault.ErrSuperseded) || fault.IsOfPipeline(err):
			return answer, false, err
		case !fault.IsRefusal(err) && time.Since(began) < write.FaultPatience:
			_ = fault.Sleep(ctx, write.FaultPatience/4) // The next attempt shows that ctx has ended.
		case p.CanPark(ctx, target, c.Shape().Table):
			cause = err
		default:
			return answer, false, err
		}
	}
}

// keep adds a call to its target's spool, if that is parked or there is a cause to park it.
func (p *Parking) keep(ctx context.Context, target lake.Name, c mirror.Call, cause error) (kept bool, err error) {
	p.resuming.RLock()
	defer p.resuming.RUnlock()
	if cause == nil && !p.Holds(target) {
		return false, nil
	}
	s := &segment{}
	s.setCall(c)
	// The reader tries again for as long as the spool cannot be written.
	return true, fault.Transient(p.store(ctx, c.Stream.Pipeline, target, s, cause))
}

// store parks a table unless it is parked, and adds a segment to its spool. The caller has read-locked resuming.
func (p *Parking) store(ctx context.Context, pipeline string, target lake.Name, s *segment, cause error) error {
	home, err := p.homeOf(ctx, pipeline)
	if err != nil {
		return err
	}
	f := folderOf(home, pipeline, p.Mirror.Branch, target)
	p.mu.Lock()
	l := p.hold(f, []lake.Name{target}, cause)
	p.clock = max(p.clock+1, uint64(time.Now().UnixMicro()))
	name := segmentName(p.clock, p.id)
	l.note(s, name)
	s.Namespace, s.Table, s.Sources = target.Namespace, target.Table, l.listSources()
	p.mu.Unlock()
	if err := f.put(ctx, name, s); err != nil {
		return fmt.Errorf("add to the spool of %s: %w", target, err)
	}
	if !l.marked.Swap(true) {
		p.mark(ctx, f, target)
	}
	return nil
}
