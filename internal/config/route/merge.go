package route

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// Placed is a source table, and the target that a Router gave it.
type Placed struct {
	Source change.Table
	*Target
}

// CheckMerge refuses two source tables in one target, unless the configuration asks for that. A shared
// `namespace` or a template that keeps the tables' names does not: the tables then meet because those are equal.
func CheckMerge(own, other Placed) error {
	sameName := own.Source.Qualified() == other.Source.Qualified()
	if own.acceptsMerges() || other.acceptsMerges() {
		return nil
	}
	if !sameName && (own.renamed() || other.renamed() || own.rule == other.rule && own.rule.namesByCapture()) {
		return nil
	}
	remedy := "give each its own `namespace` or `table`, and drop " + own.Name.String() + " if both have written to it; " +
		"or, to merge them, set source_column on a new table, or merge_sources: true if their keys never collide"
	if sameName {
		remedy += fmt.Sprintf("; or, if they are one source, set pipeline_id to %q", other.Source.Server)
	}
	return fmt.Errorf("%s and %s would be merged into %s, which the configuration does not ask for: %s", own.Source, other.Source, own.Name, remedy)
}

// acceptsMerges reports whether the target takes any number of sources.
func (t *Target) acceptsMerges() bool {
	return t.Fixed || t.Settings.SourceColumn != "" || t.rule.Merge
}

// renamed reports whether `table` drops a part of the source table's name, such as a shard's number.
func (p Placed) renamed() bool {
	return p.rule.Table.IsSet() && !strings.Contains(legal(p.Name.Table), legal(p.Source.Name))
}

func (r *Rule) namesByCapture() bool { return r.Match != nil && r.Table.IsSet() && r.Table.Eval == nil }

// Current leaves out those of a target's other sources whose place a table of the same name has taken, as when a
// pipeline's default id followed its server to a new address. epoch orders the sources by their last process to
// commit to the target, and is 0 for one that has not. Of two that still run, the older one is thus refused.
func Current(own change.Table, others []change.Table, epoch func(change.Table) uint64) []change.Table {
	namesakes := map[string][]change.Table{own.Qualified(): {own}}
	for _, other := range others {
		namesakes[other.Qualified()] = append(namesakes[other.Qualified()], other)
	}
	replaced := map[change.Table]bool{}
	for _, tables := range namesakes {
		if len(tables) == 1 {
			continue
		}
		epochs := make([]uint64, len(tables))
		for i, table := range tables {
			epochs[i] = epoch(table)
		}
		newest := slices.Max(epochs)
		for i, table := range tables {
			replaced[table] = epochs[i] != 0 && epochs[i] < newest
		}
	}
	return slices.DeleteFunc(slices.Clone(others), func(other change.Table) bool { return replaced[other] })
}
