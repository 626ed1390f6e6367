package mirror

import (
	"context"
	"errors"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
	"github.com/dlc-iceberg/dlc-connect/internal/write/ledger"
)

// checkMerge refuses a target that a source shares with others by accident.
func (r Route) checkMerge(t *lake.Table, own route.Placed, others []change.Table) error {
	epoch := func(source change.Table) uint64 { return ledger.LastEpoch(t, source) }
	for _, sharer := range route.Current(own.Source, others, epoch) {
		other := route.Placed{Source: sharer, Target: own.Target}
		// If these routes do not lead it here, it came by another configuration.
		if routed, _ := r(sharer); routed != nil && routed.Name == own.Name {
			other.Target = routed
		}
		err := route.CheckMerge(own, other)
		switch {
		case err == nil:
		case sharer.Server != own.Source.Server:
			// It may well be the same database under another pipeline_id.
			return fault.OfPipeline(&fault.Refusal{Err: err})
		default:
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
	var others []change.Table
	for _, other := range all {
		if other.Pipeline != source.Server && !other.Gone {
			others = append(others, other.Name())
		}
	}
	return r.checkMerge(t, route.Placed{Source: source, Target: routed}, others)
}

// checkSpelling refuses a source whose name meets another only by being reduced. A name that has been dropped or
// renamed is in nobody's way.
func (t *lockedTable) checkSpelling(others []change.Table) error {
	registry := owners.Of(t.view.Properties)
	if registry.NoneRegistered() {
		if err := write.CheckSpelling(t.view.Properties, t.routed); err != nil {
			return &fault.Refusal{Err: err}
		}
	}
	for _, sharer := range others {
		other, _ := t.Route(sharer)
		if other == nil || other.Name != t.routed.Name {
			continue
		}
		if err := t.routed.CheckSpelling(other.Spelling); err != nil && registry.Live(sharer) {
			return &fault.Refusal{Err: err}
		}
	}
	return nil
}
