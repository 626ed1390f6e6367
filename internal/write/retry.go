package write

import (
	"errors"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// tableError says which table an error of a whole batch is about.
type tableError struct {
	name lake.Name
	error
}

func (e tableError) Unwrap() error { return e.error }

func about(name lake.Name, err error) error {
	if err == nil {
		return nil
	}
	return tableError{name, err}
}

// untilDone returns the policy by which a table waits on a fault: it retries until the fault is mended, the sink ends,
// or the table can be parked.
// With an empty name it is for work on a whole batch, whose errors name their tables. There are two kinds of wait:
//
//   - Staging (Batch.submit, Batch.queueLetters) waits while it has the sink's turn, so every later batch waits too.
//   - Storing and committing (queue, deleteWriter) wait on the table's own goroutines. A commit keeps its slot meanwhile.
func (s *Sink) untilDone(name lake.Name) fault.Policy {
	policy := s.patiently(name)
	if s.options.Parking != nil {
		policy.GiveUp = s.parks(name)
	}
	return policy
}

// patiently is untilDone for work that parking cannot take the place of.
func (s *Sink) patiently(name lake.Name) fault.Policy {
	policy := s.forever
	if report := s.options.OnRetry; report != nil {
		policy.Watch = func(loop *fault.Loop, err error) {
			of := tableError{name: name}
			errors.As(err, &of)
			report(of.name, loop, err)
		}
	}
	return policy
}
