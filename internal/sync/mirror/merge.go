package mirror

import (
	"context"
	"errors"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/write/ledger"
)

// checkFellows refuses a target that is shared by accident.
func (r Route) checkFellows(t *lake.Table, own route.Placed, fellows []change.Table) error {
	epoch := func(source change.Table) uint64 { return ledger.LastEpoch(t, source) }
	for _, fellow := range route.Current(own.Source, fellows, epoch) {
		other := route.Placed{Source: fellow, Target: own.Target}
		// If these routes do not lead it here, it came by another configuration.
		if routed, _ := r(fellow); routed != nil && routed.Name == own.Name {
			other.Target = routed
		}
		if err := route.CheckMerge(own, other); err != nil {
			return &fault.Refusal{Err: err}
		}
	}
	return nil
}

// CheckShared refuses ahead of a run a target that another pipeline writes, unless the merge is asked for. A source
// of the same pipeline may be the table under an earlier name, which only a run can tell.
func (r Route) CheckShared(ctx context.Context, catalog lake.Catalog, source change.Table) error {
	routed, err := r(source)
	if routed == nil {
		return err
	}
	t, err := catalog.Load(ctx, routed.Name)
	if errors.Is(err, lake.ErrNoTable) {
		return nil
	}
	if err != nil {
		return err
	}
	all, err := owners.Of(t.Metadata.Properties()).All()
	if err != nil {
		return err
	}
	var fellows []change.Table
	for _, other := range all {
		if other.Pipeline != source.Server && !other.Gone {
			fellows = append(fellows, other.Name())
		}
	}
	return r.checkFellows(t, route.Placed{Source: source, Target: routed}, fellows)
}
