package source

import (
	"errors"
	"fmt"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// Finding is the result of one test that `check` makes.
type Finding struct {
	// Subject is what was tested, such as "binlog_format".
	Subject string
	// Problem is empty when all is well.
	Problem, Remedy string
	// Warning marks a problem that does not stop a run.
	Warning bool
}

// Require returns a finding that has its problem and remedy only if ok is false.
func Require(ok bool, subject, problem, remedy string) Finding {
	if ok {
		return Finding{Subject: subject}
	}
	return Finding{Subject: subject, Problem: problem, Remedy: remedy}
}

// Advise is Require for a problem that does not stop a run.
func Advise(ok bool, subject, problem, remedy string) Finding {
	f := Require(ok, subject, problem, remedy)
	f.Warning = !ok
	return f
}

// String describes a finding that has a problem.
func (f Finding) String() string { return fmt.Sprintf("%s: %s; %s", f.Subject, f.Problem, f.Remedy) }

// Unmet returns the first problem that stops a run as a Permanent error, or nil.
func Unmet(findings []Finding) error {
	for _, f := range findings {
		if f.Problem != "" && !f.Warning {
			return fault.Permanent(errors.New(f.String()))
		}
	}
	return nil
}
