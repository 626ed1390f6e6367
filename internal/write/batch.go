package write

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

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
	}
	if err := s.untilDone(lake.Name{}).Do(ctx, b.prepare); err != nil {
		return err
	}
	letters, err := b.queueLetters(ctx)
	if err != nil {
		return err
	}
	for _, j := range b.jobs {
		b.files += len(j.staged.Groups)
		j.table.queue.enqueue(j, letters)
	}
	if letters != nil {
		b.jobs = append(b.jobs, letters)
	}
	return nil
}

// assign shares the parts out among their tables.
func (b *Batch) assign() {
	byTarget, byTable := map[*route.Target]*job{}, map[*table]*job{}
	for i := b.done; i < len(b.parts); i++ {
		p := &b.parts[i]
		j := byTarget[p.Target]
		if j == nil {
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
			j = byTable[t]
			if j == nil {
				j = &job{table: t}
				byTable[t] = j
				b.jobs = append(b.jobs, j)
			}
			byTarget[p.Target] = j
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
	return b.sink.tableOf(p.Target)
}

// prepare stages each job, and stages it again without the rows that its policy lets it leave out.
func (b *Batch) prepare() error {
	for {
		g, ctx := errgroup.WithContext(b.sink.life)
		g.SetLimit(parallelTables)
		for _, j := range b.jobs {
			if j.dropSuperseded() || j.staged == nil {
				g.Go(func() (err error) {
					j.staged, err = j.stage(ctx)
					return about(j.table.name, err)
				})
			}
		}
		if err := g.Wait(); err != nil {
			return err
		}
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
	if blocked := badrow.Blocking(bad); len(blocked) > 0 {
		for _, j := range b.jobs {
			if len(j.staged.Bad.Rows) > 0 {
				j.staged = nil
			}
		}
		return about(blocked[0].Target.Name, fault.Refuse("%w (on_bad_row is block; dead_letter would set such rows aside and go on)", badrow.Describe(blocked)))
	}
	rejected, letters := badrow.Divert(bad)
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
		if rows[0].Target.Settings.OnBadRow == config.DeadLetter {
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
			return nil, fmt.Errorf("%w: %w", ErrStopped, j.err)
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
	parts, err := badrow.DeadLetters(s.deadLetters, b.letters)
	if err != nil {
		return nil, err
	}
	j := &job{table: t, parts: parts}
	// A table that stages a job again comes here too, on its own goroutine.
	if err := t.owner.acquire(s.life); err != nil {
		return nil, err
	}
	defer t.owner.release()
	if err := s.untilDone(t.name).Do(ctx, func() error { return j.stageWhole(s.life) }); err != nil {
		return nil, err
	}
	t.queue.enqueue(j, nil)
	return j, nil
}
