package observe

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// blockedError is what /ready says of a failure. Anyone who reaches the port can read that, and an error may quote
// a row, or a path that holds a partition's value. So it gives only the kind of error. The retry loop has logged the rest.
func blockedError(f failure) error {
	if f.table == "" {
		return fmt.Errorf("the output is blocked: %s; the log has the details", f.kind())
	}
	return fmt.Errorf("table %s is blocked: %s; the log has the details", f.table, f.kind())
}

// Parked is told why a table is parked, and with nil that it no longer is.
func (m *Monitor) Parked(name lake.Name, cause error) {
	if cause == nil {
		m.parked.Delete(name)
		return
	}
	m.parked.Store(name, failure{table: label(name), err: cause})
}

// Parking is what /ready says of the parked tables, or nil if there are none.
func (m *Monitor) Parking() error {
	var all []string
	for _, value := range m.parked.Range {
		f := value.(failure)
		all = append(all, fmt.Sprintf("table %s is parked: %s", f.table, f.kind()))
	}
	if len(all) == 0 {
		return nil
	}
	slices.Sort(all)
	return fmt.Errorf("%s; the log has the details", strings.Join(all, "; "))
}

// kind returns the first of some fixed phrases that the error has.
func (f failure) kind() string {
	phrases := []string{
		"bad row",
		"table " + f.table + " does not exist",
		"no space left on device: free space on the warehouse's disk",
		"read-only file system: mount the warehouse for writing",
		"permission denied",
		"it is catching up with its spool",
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
