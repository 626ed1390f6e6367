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

// patientFor returns the policy for work on one table, or with an empty name for work whose errors name theirs.
func (s *Sink) patientFor(name lake.Name) fault.Policy {
	policy := s.patient
	if report := s.options.OnRetry; report != nil {
		policy.Watch = func(loop *fault.Loop, err error) {
			of := tableError{name: name}
			errors.As(err, &of)
			report(of.name, loop, err)
		}
	}
	return policy
}
