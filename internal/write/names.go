package write

import "github.com/dlc-iceberg/dlc-connect/internal/lake"

// Opened lists the tables that the sink has opened for writing.
func (s *Sink) Opened() (names []lake.Name) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, t := range s.tables {
		if t.committer.Load() != nil && (s.deadLetters == nil || name != s.deadLetters.Name) {
			names = append(names, name)
		}
	}
	return names
}
