package status

import (
	"maps"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// Table is how a target stands, given all that is reported of it and of its sources.
type Table struct {
	Name    lake.Name
	Sources []change.Table
	// State is the one of theirs that needs the most attention.
	State State
	// Load adds up the loads of its sources, or is nil if there is none.
	Load *Load
	// Trouble is the oldest of theirs.
	Trouble *Trouble
}

// Tables joins a report's sources and targets, in the order of the targets' names. It leaves out a source for
// which targetOf returns false.
func (r Report) Tables(targetOf func(change.Table) (lake.Name, bool)) []*Table {
	byName := map[lake.Name]*Table{}
	table := func(name lake.Name) *Table {
		if byName[name] == nil {
			byName[name] = &Table{Name: name, State: Following}
		}
		return byName[name]
	}
	for _, s := range r.Sources {
		source := change.Table{Server: r.Pipeline, Database: s.Database, Name: s.Name}
		if name, routed := targetOf(source); routed {
			t := table(name)
			t.Sources = append(t.Sources, source)
			t.add(s.State, s.Load, s.Trouble)
		}
	}
	for _, target := range r.Targets {
		table(target.Name()).add(Following, nil, target.Trouble)
	}
	names := slices.Collect(maps.Keys(byName))
	lake.SortNames(names)
	tables := make([]*Table, len(names))
	for i, name := range names {
		tables[i] = byName[name]
	}
	return tables
}

func (t *Table) add(state State, load *Load, trouble *Trouble) {
	if trouble != nil {
		state = Parked
		if t.Trouble == nil || trouble.Since.Before(t.Trouble.Since) {
			t.Trouble = trouble
		}
	}
	if state.Rank() > t.State.Rank() {
		t.State = state
	}
	if load == nil {
		return
	}
	if t.Load == nil {
		t.Load = &Load{}
	}
	t.Load.Rows += load.Rows
	t.Load.Estimate += load.Estimate
	t.Load.Rate += load.Rate
}
