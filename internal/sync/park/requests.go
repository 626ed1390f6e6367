package park

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
	"github.com/dlc-iceberg/dlc-connect/internal/write/badrow"
)

// searchPeriod is how often spools are looked for unasked. A process of a Kafka group may leave one behind for
// partitions that then have no more records.
const searchPeriod = 30 * time.Second

var _ status.Part = (*Parking)(nil)

// Report implements status.Part.
func (p *Parking) Report(r *status.Report) {
	pipeline := r.Pipeline
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.pipelines[pipeline]) > searchPeriod {
		p.pipelines[pipeline] = time.Now()
		p.start(func() { _ = p.searchPipeline(p.life, pipeline) }) // The next rows meet the same fault, and report it.
	}
	for name, l := range p.held {
		if !l.isOf(pipeline) {
			continue
		}
		trouble := &status.Trouble{Reason: reasonOf(l.cause), Since: l.since.UTC().Truncate(time.Second)}
		if _, bad := errors.AsType[*badrow.Error](l.cause); bad {
			trouble.Mend = status.Skip
			// Only a database's tables are listed as sources. The correction would wait behind the bad row.
			if len(l.sources) > 0 {
				trouble.Reason += "; a row that you correct in the source also needs `table reload`"
			}
		}
		r.Targets = append(r.Targets, status.Target{Namespace: name.Namespace, Table: name.Table, Trouble: trouble})
	}
}

func (l *lot) isOf(pipeline string) bool {
	for _, f := range l.folders {
		if f.pipeline == pipeline {
			return true
		}
	}
	return false
}

// Damage implements mirror.Parking.
func (p *Parking) Damage(table change.Table) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.held {
		if why := l.damage[table]; why != "" {
			return why
		}
	}
	return ""
}

// Handle implements status.Part.
func (p *Parking) Handle(ctx context.Context, r status.Request) error {
	if r.Kind != status.Skip && r.Kind != status.Drop {
		return nil
	}
	if err := p.searchPipeline(ctx, r.Pipeline); err != nil {
		return fault.Transient(err)
	}
	l := p.lotOf(r.Target)
	switch {
	case l == nil:
		return nil
	case r.Kind == status.Skip:
		return p.skip(ctx, l)
	}
	p.forget(l, r.Sources)
	return nil
}

// skip has the replay set bad rows aside until it has caught up or meets another fault, and waits for that.
func (p *Parking) skip(ctx context.Context, l *lot) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.skips++
	l.hurry()
	for asked := l.skips; !l.closed && l.skipped < asked; {
		attempted := l.attempted
		p.mu.Unlock()
		select {
		case <-attempted:
		case <-ctx.Done():
		}
		p.mu.Lock()
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	if l.closed {
		return nil
	}
	return fmt.Errorf("the table is still parked: %w", fault.Refuse("%s", reasonOf(l.cause)))
}

// forget has the next load of a dropped table's sources discard all that the spool holds of them, schema changes too.
// Until the feed has begun that, the spool may be the only copy. Kafka's records go on to the new table.
func (p *Parking) forget(l *lot, sources []change.Table) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, table := range sources {
		l.dropped[table] = true
	}
}

// Spools implements mirror.Parking.
func (p *Parking) Spools(ctx context.Context, target lake.Name, table change.Table) (bool, error) {
	// An output among several may be asked before any call or row has come to it.
	if err := p.search(ctx, &change.Stream{Pipeline: table.Server}); err != nil {
		return false, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.held[target]
	return l != nil && l.sources[table] != source{}, nil
}
