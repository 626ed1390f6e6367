package observe

import (
	"fmt"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// blockedError is what /ready says of a trouble. Anyone who reaches the port can read that, and an error may quote
// a row, or a path that holds a partition's value. So it gives only the kind of error. The retry loop has logged the rest.
func blockedError(t trouble) error {
	if t.table == "" {
		return fmt.Errorf("the output is blocked: %s; the log has the details", t.kind())
	}
	return fmt.Errorf("table %s is blocked: %s; the log has the details", t.table, t.kind())
}

// kind returns the first of some fixed phrases that the error has.
func (t trouble) kind() string {
	phrases := []string{
		"bad row",
		"table " + t.table + " does not exist",
		"no space left on device: free space on the warehouse's disk",
		"read-only file system: mount the warehouse for writing",
		"permission denied",
	}
	text := t.err.Error()
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			return phrase
		}
	}
	if fault.IsRefusal(t.err) {
		return "a write was refused"
	}
	return "the catalog or storage fails"
}
