package write

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// Batch is a batch on its way to its tables.
type Batch struct {
	sink  *Sink
	parts []Part
	jobs  []*job
	// done counts the parts that have been written ahead, each in a batch that is a piece of this one.
	done int
	// astray holds the rows that have no table, and letters those that go to the dead-letter table.
	astray, letters []badRow
	files           int
}

// Files returns how many data files the batch makes.
func (b *Batch) Files() int { return b.files }

// Write stores a batch, as Submit and Wait do.
func (s *Sink) Write(ctx context.Context, parts []Part, empty ...*change.Origin) (failed map[int]error, err error) {
	b, err := s.Submit(ctx, parts, empty...)
	if err != nil {
		return nil, err
	}
	return b.Wait(ctx)
}

// Submit stages a batch, which fixes its place in the order of batches. It waits out every fault, and so fails
// only when ctx ends. The sink then takes no more batches, since they would overtake this one.
// empty lists the numbered messages that gave no part, such as tombstones, so that they are not awaited.
func (s *Sink) Submit(ctx context.Context, parts []Part, empty ...*change.Origin) (b *Batch, err error) {
	defer s.endAfterGrace(ctx)()
	s.turn <- struct{}{}
	defer s.turn.release()
	if s.stopped || s.life.Err() != nil {
		return nil, ErrStopped
	}
	b = &Batch{sink: s, parts: parts}
	s.domains.admit(parts, empty)
	for i := range parts {
		parts[i].tally(s)
		if p := &parts[i]; p.OrderBy != "" && (i == 0 || parts[i-1].OrderBy == "" || p.OrderExpression != parts[i-1].OrderExpression) {
			s.expressions.Store(expressionID(p.OrderExpression), true)
		}
	}
	if b.done, err = s.writeUpToStatements(ctx, parts); err == nil {
		err = b.submit(ctx)
	}
	if err != nil {
		s.stopped = true
		return nil, fmt.Errorf("%w: %w", ErrStopped, err)
	}
	return b, nil
}

// Halt takes the place of a batch that shows the pipeline itself to be unsound. It reports the cause until ctx ends,
// whatever `on_bad_row` says, and later batches wait behind it.
func (s *Sink) Halt(ctx context.Context, cause error) error {
	s.turn <- struct{}{}
	defer s.turn.release()
	s.stopped = true
	err := s.patientFor(lake.Name{}).Do(ctx, func() error { return &fault.Refusal{Err: cause} })
	return fmt.Errorf("%w: %w", ErrStopped, err)
}

func (b *Batch) submit(ctx context.Context) error {
	s := b.sink
	b.assign()
	for _, j := range b.jobs {
		if err := j.table.owner.acquire(s.life); err != nil {
			return err
		}
		defer j.table.owner.release()
	}
	if err := s.patientFor(lake.Name{}).Do(ctx, b.prepare); err != nil {
		return err
	}
	letters, err := b.queueLetters(ctx)
	if err != nil {
		return err
	}
	for _, j := range b.jobs {
		b.files += len(j.staged.groups)
		j.table.enqueue(j, letters)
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
					row := badRow{item{p, int32(k)}, p.Changes[k].Err}
					if row.err == nil {
						row.err = err
					}
					b.astray = append(b.astray, row)
				}
				continue
			}
			if j = byTable[t]; j == nil {
				j = &job{table: t}
				byTable[t], b.jobs = j, append(b.jobs, j)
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
					j.staged, err = j.table.stage(ctx, j)
					return about(j.table.name, err)
				})
			}
		}
		if err := g.Wait(); err != nil {
			return err
		}
		bad := slices.DeleteFunc(slices.Clone(b.astray), func(row badRow) bool {
			if stream := row.stream(); stream != nil && stream.Superseded() {
				row.failed = superseded(stream)
			}
			return row.failed != nil
		})
		for _, j := range b.jobs {
			bad = append(bad, j.staged.bad...)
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
func (b *Batch) handle(bad []badRow) error {
	if blocking := slices.DeleteFunc(slices.Clone(bad), func(row badRow) bool { return row.Target.Settings.OnBadRow != config.Block }); len(blocking) > 0 {
		for _, j := range b.jobs {
			if len(j.staged.bad) > 0 {
				j.staged = nil
			}
		}
		return about(blocking[0].Target.Name, fault.Refuse("%w (on_bad_row is block; dead_letter would set such rows aside and go on)", describe(blocking)))
	}
	rejected, byTable := map[int]error{}, map[lake.Name][]badRow{}
	for _, row := range bad {
		byTable[row.Target.Name] = append(byTable[row.Target.Name], row)
		if row.Target.Settings.OnBadRow == config.Reject {
			if rejected[row.Message] == nil {
				rejected[row.Message] = describe([]badRow{row})
			}
			continue
		}
		if row.aside == nil {
			row.aside = map[int32]bool{}
		}
		row.aside[row.index], b.letters = true, append(b.letters, row)
	}
	for name, rows := range byTable {
		b.sink.reportBad(name, rows)
	}
	b.astray = nil
	for i := b.done; i < len(b.parts); i++ {
		if err := rejected[b.parts[i].Message]; err != nil {
			b.parts[i].failed = err
		}
	}
	for _, j := range b.jobs {
		stale := j.staged.tainted
		for _, p := range j.parts {
			if err := rejected[p.Message]; err != nil {
				p.failed, stale = err, true
			}
		}
		if j.staged.bad = nil; stale {
			j.staged = nil
		}
	}
	return nil
}

func (s *Sink) reportBad(name lake.Name, rows []badRow) {
	if s.options.OnBadRows != nil {
		s.options.OnBadRows(name, len(rows))
	}
	if rows[0].Target.Settings.OnBadRow == config.DeadLetter {
		s.warnings.warn(name, "dead letters", "Setting bad rows aside in %s: %v", s.deadLetters.Name, describe(rows))
	}
}

// describe names the first bad row's table and fault, and counts the others.
func describe(rows []badRow) error {
	first, where, more := rows[0], "", ""
	if first.Target.Name != (lake.Name{}) {
		where = " for table " + first.Target.Name.String()
	}
	if position := first.position(); position != "" {
		where += " at " + position
	}
	if len(rows) > 1 {
		more = fmt.Sprintf(" (the first of %d)", len(rows))
	}
	return fmt.Errorf("bad row%s%s: %w", where, more, first.err)
}

// Wait returns once the batch is durable, with the reasons, by message, why any messages were left out.
func (b *Batch) Wait(ctx context.Context) (failed map[int]error, err error) {
	defer b.sink.endAfterGrace(ctx)()
	for _, j := range b.jobs {
		if <-j.done; j.err != nil {
			return nil, fmt.Errorf("%w: %w", ErrStopped, j.err)
		}
	}
	for i := range b.parts {
		if p := &b.parts[i]; p.failed != nil && !p.handedOver() {
			if failed == nil {
				failed = map[int]error{}
			}
			failed[p.Message] = p.failed
		}
	}
	return failed, nil
}
