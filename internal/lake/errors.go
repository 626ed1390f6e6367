package lake

import (
	"errors"
	"fmt"
)

// UnfinishedError is the ErrNoTable of a table whose creation has stopped halfway. Catalog.Create finishes it.
type UnfinishedError struct{ Name Name }

func (e *UnfinishedError) Error() string {
	return fmt.Sprintf("table %s is unfinished: a SQL task made it, but its writer has not given it its definition; "+
		"the first rows of a pipeline with create_table: true finish it, or drop it to create it yourself", e.Name)
}

func (e *UnfinishedError) Unwrap() error { return ErrNoTable }

// IsUnfinished reports whether err holds an UnfinishedError.
func IsUnfinished(err error) bool {
	_, ok := errors.AsType[*UnfinishedError](err)
	return ok
}
