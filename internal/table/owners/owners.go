// Package owners answers whose rows a table holds, which decides whether a truncate, a drop or a reload may remove
// them. Start at Registry. Its answers come from three kinds of table property: a record of each source
// (source.go), and the list of writers and a flag in the writer's ledger (rows.go). No other package decides by those.
package owners

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// Registry is the sources of one version of a table. It is not safe for concurrent use.
//
// A database input registers each source table before its first row. A source that comes in messages is not
// registered, and is known only as a writer. The registry holds that:
//
//  1. A change to it lands in the same commit as the rows or the schema change that caused it.
//  2. It may name a source whose rows have since been deleted, so it errs towards keeping rows.
//
// Properties are parsed when first needed, since a table may have thousands of sources and a batch asks about few.
type Registry struct {
	properties iceberg.Properties
	// sources holds the records that have been read or registered, by property.
	sources map[string]*Source
	// streams holds the records that have been read, by pipeline.
	streams map[string]*streams
	// writers is nil until the list is changed.
	writers []string
}

// Of returns the registry in a table's properties, which it never changes.
func Of(properties iceberg.Properties) *Registry {
	return &Registry{properties: properties, sources: map[string]*Source{}, streams: map[string]*streams{}}
}

func (r *Registry) read(key string) (*Source, error) {
	if s := r.sources[key]; s != nil {
		return s, nil
	}
	s, err := parseSource(key, r.properties[key])
	if err == nil {
		r.sources[key] = s
	}
	return s, err
}

// Registered reports whether a source has a record.
func (r *Registry) Registered(source change.Table) bool {
	key := Property(source)
	return r.sources[key] != nil || r.properties[key] != ""
}

// Find returns a source's record, or a blank one that Save ignores. The record is not nil even with an error.
func (r *Registry) Find(source change.Table) (*Source, error) {
	if !r.Registered(source) {
		return &Source{Version: sourceVersion, Pipeline: source.Server, Table: source.Qualified()}, nil
	}
	return r.read(Property(source))
}

// Register returns a source's record, after adding a blank one if it has none.
func (r *Registry) Register(source change.Table) (*Source, error) {
	s, err := r.Find(source)
	r.sources[Property(source)] = s
	return s, err
}

// All returns every record, in a fixed order.
func (r *Registry) All() ([]*Source, error) {
	for key := range r.properties {
		if !strings.HasPrefix(key, sourcePrefix) {
			continue
		}
		if _, err := r.read(key); err != nil {
			return nil, err
		}
	}
	var all []*Source
	for _, key := range slices.Sorted(maps.Keys(r.sources)) {
		all = append(all, r.sources[key])
	}
	return all, nil
}

// NoneRegistered reports whether no database input has written to the table.
func (r *Registry) NoneRegistered() bool {
	all, err := r.All()
	return err == nil && len(all) == 0
}

// Live reports whether a source is registered, and has been neither dropped nor renamed.
func (r *Registry) Live(source change.Table) bool {
	s, err := r.Find(source)
	return err == nil && r.Registered(source) && !s.Gone
}

// Watermark returns Source.WatermarkOf for the stream's source.
func (r *Registry) Watermark(stream *change.Stream) (uint64, error) {
	s, err := r.Find(change.Table{Server: stream.Pipeline, Name: stream.Name})
	return s.WatermarkOf(stream), err
}

// Save adds what has changed to the properties that a commit sets.
func (r *Registry) Save(set iceberg.Properties) {
	save := func(key string, value any) {
		text, _ := json.Marshal(value) // It holds nothing that can fail.
		if string(text) != r.properties[key] {
			set[key] = string(text)
		}
	}
	for key, s := range r.sources {
		save(key, s)
	}
	if r.writers != nil {
		save(WritersProperty, r.writers)
	}
}
