package format

import (
	"encoding/binary"
	"sync"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// A generation of the cache ends at whichever of these it reaches first.
const (
	generationShapes = 20000
	generationBytes  = 32 << 20
)

// shapes interns shapes by the bytes that describe them. It keeps two generations, so a shape that is in
// use stays the same pointer while those of tables long gone are forgotten.
type shapes struct {
	mu         sync.RWMutex
	young, old map[string]*change.Shape
	youngBytes int
}

var keyBuffers = sync.Pool{New: func() any { return new([]byte) }}

// intern returns the shape of a table that the parts describe, building it if it is new. Callers that
// describe shapes in different ways must differ in kind.
func (s *shapes) intern(kind string, table change.Table, build func(*change.Shape) error, parts ...[]byte) (*change.Shape, error) {
	buffer := keyBuffers.Get().(*[]byte)
	defer keyBuffers.Put(buffer)
	key := (*buffer)[:0]
	for _, part := range [...]string{kind, table.Server, table.Database, table.Name} {
		key = append(binary.AppendUvarint(key, uint64(len(part))), part...)
	}
	for _, part := range parts {
		key = append(binary.AppendUvarint(key, uint64(len(part))), part...)
	}
	*buffer = key

	s.mu.RLock()
	shape := s.young[string(key)]
	s.mu.RUnlock()
	if shape != nil {
		return shape, nil
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if raced := s.young[string(key)]; raced != nil {
		return raced, nil
	}
	shape = s.old[string(key)]
	if shape == nil {
		shape = &change.Shape{Table: table}
		if err := build(shape); err != nil {
			return nil, err
		}
	}
	if s.young == nil || len(s.young) >= generationShapes || s.youngBytes >= generationBytes {
		s.old, s.young, s.youngBytes = s.young, map[string]*change.Shape{}, 0
	}
	s.young[string(key)] = shape
	s.youngBytes += len(key)
	return shape, nil
}

// named returns a shape that says only which table it is.
func (s *shapes) named(table change.Table) *change.Shape {
	shape, _ := s.intern("", table, func(*change.Shape) error { return nil })
	return shape
}

// bare returns the shape of a message that cannot be read.
func (s *shapes) bare(meta Metadata) *change.Shape {
	if origin := OriginOf(meta); origin != nil && origin.Shape != nil {
		return origin.Shape
	}
	return s.named(metaTable(meta))
}

// recordReader appends the changes of one record. With an error it returns the record's table, if it got that far.
type recordReader func(dst []change.Change, record []byte) ([]change.Change, change.Table, error)

// each appends the changes that read finds in each record. A record that it refuses gives one bad row and nothing else.
func (s *shapes) each(dst []change.Change, m message, read recordReader) []change.Change {
	for _, record := range m.records {
		if string(record) == "null" {
			continue
		}
		more, table, err := read(dst, record)
		if err == nil {
			dst = more
			continue
		}
		shape := s.bare(m.meta)
		if table.Name != "" {
			shape = s.named(table)
		}
		dst = append(dst, change.Change{Shape: shape, Record: record, Err: err})
	}
	return dst
}
