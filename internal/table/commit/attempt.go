package commit

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

// attempt is one try at a commit.
type attempt struct {
	base     *View
	change   *Change
	snapshot *snapshot
	// unknown says that the request was sent and no clear answer came, so it may land at any time.
	unknown bool
	// lost says that the table's history shows another snapshot in its place.
	lost bool
}

// requirements pins the head, so that of several attempts on one base only one can land.
func requirements(base *View) []table.Requirement {
	var head *int64
	if base.Snapshot != nil {
		head = &base.Snapshot.SnapshotID
	}
	return []table.Requirement{
		table.AssertTableUUID(base.Metadata.TableUUID()), table.AssertRefSnapshotID(table.MainBranch, head),
		table.AssertCurrentSchemaID(base.Schema.ID), table.AssertLastAssignedFieldID(base.Metadata.LastColumnID()),
		table.AssertDefaultSpecID(base.Spec.ID()),
	}
}

// landedIn reports whether the attempt is part of a later version of the table. It looks for, in this order:
//  1. The attempt's snapshot, or one that names it as its parent.
//  2. An unbroken history since the attempt's base, which shows that it has not landed.
//  3. The files that the attempt adds, since the snapshots that would tell may have expired.
func (a *attempt) landedIn(ctx context.Context, view *View) (bool, error) {
	if a.snapshot == nil {
		return false, nil
	}
	id := a.snapshot.SnapshotID
	later, unbroken := view.Since(a.base.SnapshotID())
	if view.Metadata.SnapshotByID(id) != nil || slices.ContainsFunc(later, func(s *table.Snapshot) bool { return orZero(s.ParentSnapshotID) == id }) {
		return true, nil
	}
	if unbroken && a.base.Snapshot != nil {
		a.lost = len(later) > 0
		return false, nil
	}
	files, err := view.Files(ctx)
	if err != nil {
		return false, fmt.Errorf("look for an earlier attempt: %w", err)
	}
	added := map[string]bool{}
	for _, f := range a.change.Add {
		added[f.FilePath()] = true
	}
	return slices.ContainsFunc(files, func(f *datafile.File) bool { return added[f.Path] }), nil
}

// files returns what was stored for this attempt alone.
func (a *attempt) files() []string {
	if a.snapshot == nil {
		return a.change.Scratch
	}
	return slices.Concat(a.change.Scratch, a.snapshot.written)
}

// prepare stores the attempt's manifests, and returns the updates to send to the catalog.
func (a *attempt) prepare(ctx context.Context, maxSnapshots int) ([]table.Update, error) {
	change := a.change
	updates := slices.Clone(change.Updates)
	if len(change.Add)+len(change.Remove)+len(change.Summary) > 0 {
		a.snapshot = newSnapshot(a.base)
		if err := a.snapshot.build(ctx, change); err != nil {
			return nil, err
		}
		updates = append(updates, a.snapshot.updates()...)
		if change.Expire == nil {
			change.Expire = Surplus(a.base, maxSnapshots)
		}
	}
	if len(change.Properties) > 0 {
		updates = append(updates, table.NewSetPropertiesUpdate(change.Properties))
	}
	if len(change.Expire) == 0 {
		return updates, nil
	}
	return withSchemaRemoval(ctx, a.base, append(updates, table.NewRemoveSnapshotsUpdate(change.Expire, false))), nil
}
