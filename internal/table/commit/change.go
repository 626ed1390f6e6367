package commit

import (
	"context"
	"errors"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

// ErrAbandon, wrapped in a plan's error, ends a commit at once instead of trying again.
var ErrAbandon = errors.New("the commit no longer applies")

// Change is what one commit does. It makes a snapshot if it adds or removes files, or has a Summary.
type Change struct {
	Add    []iceberg.DataFile
	Remove []*datafile.File
	// Seq holds, by path, the data sequence numbers of added files that do not take the new snapshot's.
	Seq map[string]int64
	// Replace says that the table's rows stay the same.
	Replace bool
	Summary iceberg.Properties
	// Properties are set on the table.
	Properties iceberg.Properties
	// Updates are other changes to the metadata. They apply first.
	Updates []table.Update
	// Expire lists snapshots to forget. Files that only they need are then removed in the background.
	Expire []int64
	// Scratch lists files that were stored for this attempt alone. They are removed if it is known to have failed.
	Scratch []string
	// Obsolete lists files that no snapshot names, and that are removed once the change has landed, if the table GCEnabled.
	Obsolete []string
	// Amends names a property whose new value is made from the base's. The attempt fails if that has been changed.
	Amends string

	// requires adds to the requirements that every commit has.
	requires []table.Requirement
}

// Plan works out a change for a version of the table, or returns nil if there is nothing to do. It is called
// again whenever an attempt fails. A change without a snapshot leaves no id to look for, so its plan must see
// for itself that an earlier attempt has landed.
type Plan func(ctx context.Context, base *View) (*Change, error)

// Landed describes a commit.
type Landed struct {
	// Change is the one that landed, or nil if there was nothing to do.
	Change *Change
	// Snapshot is the snapshot that it made, if any. The view may be of a later one.
	Snapshot *table.Snapshot
	View     *View
}
