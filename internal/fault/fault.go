// Package fault sorts errors into those that pass and those that need a person, and tries work again with backoff.
package fault

import (
	"errors"
	"fmt"
)

// ErrConflict says that a commit lost a race. It is planned again on the newer table.
var ErrConflict = errors.New("another writer changed the table")

// Refusal is an error that retrying cannot mend until a person acts. Its text names the remedy.
type Refusal struct{ Err error }

func (r *Refusal) Error() string { return r.Err.Error() }

func (r *Refusal) Unwrap() error { return r.Err }

// Refuse formats a Refusal as fmt.Errorf would.
func Refuse(format string, args ...any) error {
	return &Refusal{Err: fmt.Errorf(format, args...)}
}

// IsRefusal reports whether err holds a Refusal.
func IsRefusal(err error) bool {
	var r *Refusal
	return errors.As(err, &r)
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks an error that reconnecting cannot mend, so the input stops. Its text names the remedy.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

// IsPermanent reports whether err wraps an error that Permanent marked.
func IsPermanent(err error) bool { return errors.As(err, new(permanentError)) }
