package mirror

import (
	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/follow"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// checkSpelling refuses a source whose name meets another only by being reduced. A name that has been dropped or
// renamed is in nobody's way.
func (t *target) checkSpelling(fellows []change.Table) error {
	properties := t.view.Properties
	if follow.Unclaimed(t.view.Table) {
		if err := write.CheckSpelling(properties, t.routed); err != nil {
			return &fault.Refusal{Err: err}
		}
	}
	for _, fellow := range fellows {
		other, _ := t.Route(fellow)
		if other == nil || other.Name != t.routed.Name {
			continue
		}
		if err := t.routed.CheckSpelling(other.Spelling); err != nil && follow.Live(properties, fellow) {
			return &fault.Refusal{Err: err}
		}
	}
	return nil
}
