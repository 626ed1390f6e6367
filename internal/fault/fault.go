// Package fault sorts errors into those that pass and those that need a person, and tries work again with backoff.
package fault

import (
	"errors"
	"fmt"
)

// ErrConflict says that a commit lost a race. It is planned again on the newer table.
var ErrConflict = errors.New("another writer changed the table")

// ErrSuperseded is the error of a process that has lost its pipeline.
var ErrSuperseded = errors.New("a newer process has taken over")

// Superseded returns ErrSuperseded with its explanation.
func Superseded(pipeline string) error {
	return fmt.Errorf("%w pipeline %q, so this one stops; if the two are different pipelines, give each its own pipeline_id",
		ErrSuperseded, pipeline)
}

// Refusal is an error that retrying cannot mend until a person acts. Its text names the remedy.
//
// What follows is up to the caller. A command gives up and a database reader stops. The writer, and whatever saves
// a checkpoint, hold work that must not be lost, so they wait for the person, or park the table.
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

type ofPipeline struct{ error }

func (e ofPipeline) Unwrap() error { return e.error }

// OfPipeline marks an error that shows at one table, but is mended at the pipeline's input or in its processors.
// Parking that table would put its changes beyond the reach of the remedy.
func OfPipeline(err error) error { return ofPipeline{err} }

// IsOfPipeline reports whether err has been through OfPipeline.
func IsOfPipeline(err error) bool {
	_, ok := errors.AsType[ofPipeline](err)
	return ok
}

// Transient keeps only the text of a refusal, so that a caller which would stop at it tries again.
// It returns any other error as it is.
func Transient(err error) error {
	if IsRefusal(err) {
		return errors.New(err.Error())
	}
	return err
}
