package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/write/badrow"
	"github.com/dlc-iceberg/dlc-connect/internal/write/ledger"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// Batch is a batch on its way to its tables.
type Batch struct {
	sink  *Sink
	parts []Part
	jobs  []*job
	// done counts the parts that have been written ahead, each in a batch that is a piece of this one.
	done int
	// unrouted holds the rows that have no table, and letters those that go to the dead-letter table.
	unrouted, letters []badrow.Row
	files             int
}

// Files returns how many data files the batch makes.
func (b *Batch) Files() int { return b.files }

// submit stages the batch's jobs and queues them. It owns all their tables meanwhile, so none is queued unless all can be.
func (b *Batch) submit(ctx context.Context) error {
	s := b.sink
	b.assign()
	for _, j := range b.jobs {
		if err := j.table.owner.acquire(s.life); err != nil {
			return err
		}
		defer j.table.owner.release()
		j.table.queue.findOvertakers(j)
	}
	if err := b.prepareAll(ctx); err != nil {
		return err
	}
	letters, err := b.queueLetters(ctx)
	if err != nil {
		return err
	}
	for _, j := range b.jobs {
		b.files += len(j.staged.Groups)
		j.table.queue.noteEarly(j)
		j.table.queue.enqueue(j, letters)
	}
	if letters != nil {
		b.jobs = append(b.jobs, letters)
	}
	return nil
}

// assign shares the parts out among their tables.
func (b *Batch) assign() {
	type destination struct {
		target *route.Target
		stream *change.Stream
	}
	byDestination, byTable := map[destination]*job{}, map[*table]*job{}
	for i := b.done; i < len(b.parts); i++ {
		p := &b.parts[i]
		to := destination{p.Target, p.Stream()}
		j := byDestination[to]
		if j == nil || b.sink.failedInProcessor(p) {
			t, err := b.tableOf(p)
			if t == nil {
				for k := range p.Changes {
					row := badrow.Row{Item: part.Item{Part: p, Index: int32(k)}, Err: p.Changes[k].Err}
					if row.Err == nil {
						row.Err = err
					}
					b.unrouted = append(b.unrouted, row)
				}
				continue
			}
			t.queue.shape.Store(p.Changes[0].Shape)
			t = t.writerOf(to.stream)
			j = byTable[t]
			if j == nil {
				j = &job{table: t}
				byTable[t] = j
				b.jobs = append(b.jobs, j)
			}
			byDestination[to] = j
		}
		j.parts = append(j.parts, p)
	}
}

func (b *Batch) tableOf(p *Part) (*table, error) {
	switch p.Target.Name {
	case lake.Name{}:
		return nil, nil
	case b.sink.deadLetters.Name:
		return nil, fmt.Errorf("%s is the dead-letter table: choose another `table` or `dead_letter_table`", p.Target.Name)
	}
	if b.sink.failedInProcessor(p) {
		return nil, nil
	}
	return b.sink.tableOf(p.Target)
}

// prepareAll stages the jobs, and diverts those of the tables that are to be parked.
func (b *Batch) prepareAll(ctx context.Context) error {
	for {
		err := b.sink.untilDone(lake.Name{}).Do(ctx, b.prepare)
		failed, known := errors.AsType[tableError](err)
		if !known || !fault.IsGivenUp(err) {
			return err
		}
		for _, j := range b.jobs {
			if j.table.name == failed.name {
				j.table.queue.divert(j, err)
			}
		}
	}
}

// divertHeld diverts the jobs that have to follow others into the parking.
func (b *Batch) divertHeld() {
	for _, j := range b.jobs {
		if q := &j.table.queue; q.held(j) {
			q.divert(j, nil)
		}
	}
}

// prepare stages each job, and stages it again without the rows that its policy lets it leave out.
func (b *Batch) prepare() error {
	for {
		b.divertHeld()
		g, ctx := errgroup.WithContext(b.sink.life)
		g.SetLimit(parallelTables)
		for _, j := range b.jobs {
			if !j.diverted && (j.dropSuperseded() || j.staged == nil) {
				g.Go(func() (err error) {
					j.staged, err = j.stage(ctx)
					return about(j.table.name, err)
				})
			}
		}
		if err := g.Wait(); err != nil {
			return err
		}
		// A row may have seemed bad only because an earlier job has gone to the parking.
		b.divertHeld()
		bad := slices.DeleteFunc(slices.Clone(b.unrouted), func(row badrow.Row) bool {
			if stream := row.Stream(); stream != nil && stream.Superseded() {
				row.Failed = ledger.Superseded(stream)
			}
			return row.Failed != nil
		})
		for _, j := range b.jobs {
			bad = append(bad, j.staged.Bad.Rows...)
		}
		if len(bad) == 0 {
			return nil
		}
		if err := b.handle(bad); err != nil {
			return err
		}
	}
}

// handle applies `on_bad_row`.
func (b *Batch) handle(bad []badrow.Row) error {
	if blocked := badrow.Blocking(bad, b.sink.policyOf); len(blocked) > 0 {
		for _, j := range b.jobs {
			if len(j.staged.Bad.Rows) > 0 {
				j.staged = nil
			}
		}
		first := blocked[0]
		blocked = slices.DeleteFunc(blocked, func(row badrow.Row) bool { return row.Target.Name != first.Target.Name })
		err := fault.Refuse("%w (on_bad_row is block; dead_letter would set such rows aside and go on)", badrow.Describe(blocked))
		if slices.ContainsFunc(b.unrouted, func(row badrow.Row) bool { return row.Item == first.Item }) {
			err = fault.OfPipeline(err)
		}
		return about(first.Target.Name, err)
	}
	rejected, letters := badrow.Divert(bad, b.sink.policyOf)
	b.letters = append(b.letters, letters...)
	reportBad(b.sink, bad)
	b.unrouted = nil
	for i := b.done; i < len(b.parts); i++ {
		b.parts[i].Failed = cmp.Or(rejected[b.parts[i].Message], b.parts[i].Failed)
	}
	for _, j := range b.jobs {
		// A batch that stages a queued job again has no parts but that job's.
		for _, p := range j.parts {
			p.Failed = cmp.Or(rejected[p.Message], p.Failed)
		}
		j.staged.Bad.Rows = nil
		if j.staged.Bad.Tainted || slices.ContainsFunc(j.parts, func(p *Part) bool { return rejected[p.Message] != nil }) {
			j.staged = nil
		}
	}
	return nil
}

// reportBad counts and logs, table by table, the rows that are left out.
func reportBad(s *Sink, bad []badrow.Row) {
	byTable := map[lake.Name][]badrow.Row{}
	for _, row := range bad {
		byTable[row.Target.Name] = append(byTable[row.Target.Name], row)
	}
	for name, rows := range byTable {
		if s.options.OnBadRows != nil {
			s.options.OnBadRows(name, len(rows))
		}
		if s.policyOf(rows[0].Target.Settings) == config.DeadLetter {
			s.warnings.warn(name, "dead letters", "Setting bad rows aside in %s: %v", s.deadLetters.Name, badrow.Describe(rows))
		}
	}
}

// Wait returns once the batch is durable, with the reasons, by message, why any messages were left out.
func (b *Batch) Wait(ctx context.Context) (failed map[int]error, err error) {
	defer b.sink.endAfterGrace(ctx)()
	for _, j := range b.jobs {
		<-j.done
		if j.err != nil {
			return nil, &StoppedError{j.err}
		}
	}
	for i := range b.parts {
		if p := &b.parts[i]; p.Failed != nil && !p.HandedOver() {
			if failed == nil {
				failed = map[int]error{}
			}
			for k := range p.Messages() {
				failed[p.Message+k] = p.Failed
			}
		}
	}
	return failed, nil
}

// queueLetters queues the rows that are set aside, or returns nil if there are none. They keep their numbers, so a
// replay does not set them aside twice.
func (b *Batch) queueLetters(ctx context.Context) (*job, error) {
	if len(b.letters) == 0 {
		return nil, nil
	}
	s := b.sink
	t, err := s.tableOf(s.deadLetters)
	if err != nil {
		return nil, err
	}
	parts, err := badrow.DeadLetters(s.deadLetters, b.letters, func(row badrow.Row) *change.Origin {
		if s.options.Replay == nil || row.Origin == nil {
			return row.Origin
		}
		origin := *row.Origin
		origin.Stream = s.letterStream(origin.Stream, row.Target.Name)
		return &origin
	})
	if err != nil {
		return nil, err
	}
	j := &job{table: t, parts: parts}
	// A table that stages a job again comes here too, on its own goroutine.
	if err := t.owner.acquire(s.life); err != nil {
		return nil, err
	}
	defer t.owner.release()
	if err := s.patiently(t.name).Do(ctx, func() error { return j.stageWhole(s.life) }); err != nil {
		return nil, err
	}
	t.queue.enqueue(j, nil)
	return j, nil
}
