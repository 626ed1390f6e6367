// Package check holds what the check command finds out about a pipeline before it runs.
package check

import (
	"fmt"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// Level says how a finding bears on a run.
type Level string

// The levels. Only a Failure makes the command fail.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Failure Level = "failure"
)

// Finding is the result of one check. It never holds a secret.
type Finding struct {
	Level Level `json:"level"`
	// Subject is what was checked, such as "catalog" or "table shop.orders".
	Subject string `json:"subject"`
	Message string `json:"message"`
	// Remedy is empty when nothing is to be done, or when the message says what.
	Remedy string `json:"remedy,omitempty"`
}

// Require returns a Failure with its problem and remedy, unless ok is true.
func Require(ok bool, subject, problem, remedy string) Finding {
	if ok {
		return Finding{Level: OK, Subject: subject, Message: "as needed"}
	}
	return Finding{Level: Failure, Subject: subject, Message: problem, Remedy: remedy}
}

// Advise is Require for a problem that does not stop a run.
func Advise(ok bool, subject, problem, remedy string) Finding {
	f := Require(ok, subject, problem, remedy)
	if !ok {
		f.Level = Warning
	}
	return f
}

// String describes a finding that has a problem.
func (f Finding) String() string { return fmt.Sprintf("%s: %s; %s", f.Subject, f.Message, f.Remedy) }

// Unmet returns the first Failure as a fault.Refusal, or nil.
func Unmet(findings []Finding) error {
	for _, f := range findings {
		if f.Level == Failure {
			return fault.Refuse("%s", f)
		}
	}
	return nil
}

// Report collects findings in the order they are made. The zero value is ready for use.
type Report struct {
	Findings []Finding
}

// OK records something that was found to work.
func (r *Report) OK(subject, format string, args ...any) {
	r.Findings = append(r.Findings, Finding{Level: OK, Subject: subject, Message: fmt.Sprintf(format, args...)})
}

// Warn records something that the user should know, but that does not stop a run.
func (r *Report) Warn(subject, message, remedy string) {
	r.Findings = append(r.Findings, Finding{Level: Warning, Subject: subject, Message: message, Remedy: remedy})
}

// Fail records something that would stop a run, or make it go wrong.
func (r *Report) Fail(subject, message, remedy string) {
	r.Findings = append(r.Findings, Finding{Level: Failure, Subject: subject, Message: strings.TrimPrefix(message, subject+": "), Remedy: remedy})
}

// Passed records err, whose text names its own remedy, as a failure. It reports whether err is nil.
func (r *Report) Passed(subject string, err error) bool {
	if err != nil {
		r.Fail(subject, err.Error(), "")
	}
	return err == nil
}

// Count returns the number of findings at a level.
func (r *Report) Count(level Level) int {
	n := 0
	for _, f := range r.Findings {
		if f.Level == level {
			n++
		}
	}
	return n
}
