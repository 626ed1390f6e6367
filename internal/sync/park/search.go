package park

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// claim is one taking over of streams: all of a database's, or one Kafka partition.
type claim struct {
	pipeline  string
	epoch     uint64
	partition *change.Stream
}

func claimOf(s *change.Stream) claim {
	if s.Movable {
		return claim{partition: s}
	}
	return claim{pipeline: s.Pipeline, epoch: s.Epoch}
}

// Admit implements write.Parking.
func (p *Parking) Admit(ctx context.Context, parts []write.Part) error {
	var streams []*change.Stream
	var last *change.Stream
	for i := range parts {
		if s := parts[i].Stream(); s != nil && s != last {
			streams = append(streams, s)
			last = s
		}
	}
	return p.search(ctx, streams...)
}

// search parks the tables that have spools, unless that has been done since the streams were claimed.
func (p *Parking) search(ctx context.Context, streams ...*change.Stream) error {
	due := map[string][]claim{}
	p.mu.Lock()
	for _, s := range streams {
		if c := claimOf(s); !p.searched[c] {
			due[s.Pipeline] = append(due[s.Pipeline], c)
		}
	}
	p.mu.Unlock()
	for pipeline, claims := range due {
		if err := p.searchPipeline(ctx, pipeline); err != nil {
			return err
		}
		p.mu.Lock()
		maps.DeleteFunc(p.searched, func(c claim, _ bool) bool { return c.partition != nil && c.partition.Superseded() })
		for _, c := range claims {
			p.searched[c] = true
		}
		p.mu.Unlock()
	}
	return nil
}

// found is a spool that is in the lake.
type found struct {
	folder folder
	// last is the name of its latest segment, and sources what that lists.
	last    string
	sources []source
	// targets are the table that it was made for, and those that its rows would go to now.
	targets []lake.Name
}

func (p *Parking) searchPipeline(ctx context.Context, pipeline string) error {
	p.mu.Lock()
	p.pipelines[pipeline] = time.Now()
	p.mu.Unlock()
	if err := p.checkMarks(ctx, pipeline); err != nil || p.Namespace == "" {
		return err
	}
	spools, err := p.spoolsOf(ctx, pipeline)
	// A replay may remove a segment between the listing and the reading.
	for errors.Is(err, fs.ErrNotExist) && fault.Sleep(ctx, 50*time.Millisecond) == nil {
		spools, err = p.spoolsOf(ctx, pipeline)
	}
	if err != nil {
		return fmt.Errorf("look for the spools of parked tables in %s (`spool_namespace` names another place): %w", homeName(p.Namespace, pipeline), err)
	}
	p.resuming.RLock()
	defer p.resuming.RUnlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range spools {
		p.clock = max(p.clock, clockOf(f.last))
		p.hold(f.folder, f.targets, nil).inherit(f.sources)
	}
	return nil
}

func (p *Parking) spoolsOf(ctx context.Context, pipeline string) (spools []found, err error) {
	home, err := p.Mirror.Catalog.Load(ctx, homeName(p.Namespace, pipeline))
	if errors.Is(err, lake.ErrNoTable) {
		return nil, nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New(err.Error()) // Unlike a segment, its metadata is not removed as a matter of course.
	}
	if err != nil {
		return nil, err
	}
	folders, err := p.foldersIn(ctx, home, pipeline)
	if err != nil {
		return nil, err
	}
	for f, files := range folders {
		spool := found{folder: f, last: files[len(files)-1].name}
		for _, file := range slices.Compact([]file{files[0], files[len(files)-1]}) {
			s, err := file.read(ctx)
			if err != nil {
				return nil, err
			}
			spool.sources = s.Sources
			spool.targets = append(spool.targets, p.targetsOf(s)...)
		}
		spools = append(spools, spool)
	}
	return spools, nil
}

// targetsOf returns a segment's table, and any that the configuration has since routed its rows to. Those must wait
// for the spool too.
func (p *Parking) targetsOf(s *segment) []lake.Name {
	targets := []lake.Name{{Namespace: s.Namespace, Table: s.Table}}
	add := func(name lake.Name) {
		if !slices.Contains(targets, name) {
			targets = append(targets, name)
		}
	}
	for _, source := range s.Sources {
		if routed, _ := p.Mirror.Route(source.table()); routed != nil {
			add(routed.Name)
		}
	}
	objects := newObjects()
	for i := range s.Messages {
		if e := &s.Messages[i]; e.Shape == 0 {
			for _, name := range p.Output.Targets(objects.message(s, e)) {
				add(name)
			}
		}
	}
	return targets
}
