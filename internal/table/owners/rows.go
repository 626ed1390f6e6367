package owners

import (
	"encoding/json"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

const (
	// WritersProperty lists, as a JSON array, the first two source tables that have written to a table, registered
	// or not. That is enough to tell whether it holds the rows of any other than a given one.
	WritersProperty = "dlc-connect.sources.v1"
	// StreamsPrefix, with a pipeline's id, names the property in which the writer's ledger records that pipeline's streams.
	StreamsPrefix = "dlc-connect.streams."
)

// streams is the one fact that is read from the ledger, which sets it in the commit of a stream's first change.
type streams struct {
	Streams map[string]struct {
		Stored bool `json:"stored"`
	} `json:"streams"`
	damaged bool
}

// HasStored reports whether any generation of a stream has stored a change. A ledger that cannot be read, which
// stops the next commit, is taken to say so.
func (r *Registry) HasStored(pipeline, stream string) bool {
	s := r.streams[pipeline]
	if s == nil {
		text := r.properties[StreamsPrefix+pipeline]
		s = &streams{}
		s.damaged = text != "" && json.Unmarshal([]byte(text), s) != nil
		r.streams[pipeline] = s
	}
	return s.damaged || s.Streams[stream].Stored
}

// HasRows reports whether a source has stored rows, under its name or an earlier one, that are still its own.
func (r *Registry) HasRows(s *Source) bool {
	return !s.GaveRows && (s.TookRows || r.HasStored(s.Pipeline, s.Table))
}

// Transfer gives the rows of a renamed source table to its new name.
func (r *Registry) Transfer(from, to *Source) {
	to.TookRows = r.HasRows(to) || r.HasRows(from)
	to.GaveRows = false
	from.GaveRows = true
}

// Writers returns the first two source tables that have written to the table, spelled as by change.Table.String.
func (r *Registry) Writers() []string {
	if r.writers != nil {
		return r.writers
	}
	var stored []string
	_ = json.Unmarshal([]byte(r.properties[WritersProperty]), &stored) // An empty or damaged list starts afresh.
	return stored
}

// AddWriters records that rows of the given shapes are stored.
func (r *Registry) AddWriters(shapes []*change.Shape) {
	writers := r.Writers()
	for _, shape := range shapes {
		name := shape.Table.String()
		if shape.Table.Name != "" && len(writers) < 2 && !slices.Contains(writers, name) {
			writers = append(writers, name)
			r.writers = writers
		}
	}
}

// SetOnlyWriter records that all of the table's rows now count as one source's.
func (r *Registry) SetOnlyWriter(source change.Table) { r.writers = []string{source.String()} }

// OtherWriter returns a writer other than the given one, or "". A source with no name cannot be told from any.
func (r *Registry) OtherWriter(source change.Table) string {
	for _, writer := range r.Writers() {
		if source.Name != "" && writer != source.String() {
			return writer
		}
	}
	return ""
}
