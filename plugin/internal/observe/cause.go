package observe

import (
	"fmt"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// blockedError is what /ready says of a failure. Anyone who reaches the port can read that, and an error may quote
// a row, or a path that holds a partition's value. So it gives only the kind of error. The retry loop has logged the rest.
func blockedError(f failure) error {
	if f.table == "" {
		return fmt.Errorf("the output is blocked: %s; the log has the details", f.kind())
	}
	return fmt.Errorf("table %s is blocked: %s; the log has the details", f.table, f.kind())
}

// kind returns the first of some fixed phrases that the error has.
func (f failure) kind() string {
	phrases := []string{
		"bad row",
		"table " + f.table + " does not exist",
		"no space left on device: free space on the warehouse's disk",
		"read-only file system: mount the warehouse for writing",
		"permission denied",
	}
	text := f.err.Error()
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			return phrase
		}
	}
	if fault.IsRefusal(f.err) {
		return "a write was refused"
	}
	return "the catalog or storage fails"
}
