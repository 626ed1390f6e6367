package mirror

import (
	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// checkSpelling refuses a source whose name meets another only by being reduced. A name that has been dropped or
// renamed is in nobody's way.
func (t *target) checkSpelling(fellows []change.Table) error {
	registry := owners.Of(t.view.Properties)
	if registry.NoneRegistered() {
		if err := write.CheckSpelling(t.view.Properties, t.routed); err != nil {
			return &fault.Refusal{Err: err}
		}
	}
	for _, fellow := range fellows {
		other, _ := t.Route(fellow)
		if other == nil || other.Name != t.routed.Name {
			continue
		}
		if err := t.routed.CheckSpelling(other.Spelling); err != nil && registry.Live(fellow) {
			return &fault.Refusal{Err: err}
		}
	}
	return nil
}
