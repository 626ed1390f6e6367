package lake

import (
	"errors"
	"fmt"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// The errors that callers branch on. A file that does not exist is fs.ErrNotExist.
var (
	ErrNoTable = errors.New("no such table")
	ErrExists  = errors.New("table already exists")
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

// NotIceberg refuses a catalog entry of another kind, such as "a view".
func NotIceberg(name Name, kind string) error {
	return fault.Refuse("%s is %s, not an Iceberg table: DESC FORMATTED %s shows what it is; write to another name, or replace it with an Iceberg table",
		name, kind, name)
}
