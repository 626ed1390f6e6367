package lake

import (
	"context"
	"sync"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// Witness is a Catalog that notices when the one it wraps loses an acknowledged commit. That happens if a request that
// was given up on arrives after a later one, or if a server applies two commits to the same version. Without it a writer
// would take the table for one that somebody else has changed, and go on.
type Witness struct {
	Catalog
	// receipts maps a table's name to the receipt for our latest snapshot in it.
	receipts sync.Map
}

type receipt struct {
	table                      uuid.UUID
	snapshot, sequence, timeMs int64
}

// Commit implements Catalog, and remembers the snapshot that it makes.
func (w *Witness) Commit(ctx context.Context, base *Table, reqs []table.Requirement, updates []table.Update) (*Table, error) {
	t, err := w.Catalog.Commit(ctx, base, reqs, updates)
	if err != nil {
		return t, err
	}
	if head := t.Metadata.CurrentSnapshot(); head != nil && base.Metadata.SnapshotByID(head.SnapshotID) == nil {
		w.receipts.Store(t.Name, receipt{
			table: t.Metadata.TableUUID(), snapshot: head.SnapshotID, sequence: head.SequenceNumber, timeMs: head.TimestampMs,
		})
	}
	return t, nil
}

// Load implements Catalog, but refuses a version of the table that does not descend from our latest commit.
// A Resettable table is exempt, since its rollbacks look the same.
func (w *Witness) Load(ctx context.Context, name Name) (*Table, error) {
	// The receipt is read first: a commit that ends during the load need not be in what that returns.
	stored, _ := w.receipts.Load(name)
	t, err := w.Catalog.Load(ctx, name)
	if r, ok := stored.(receipt); ok && err == nil && !t.Resettable && r.lostFrom(t.Metadata) {
		return nil, fault.Refuse("the catalog has lost a commit that it acknowledged, snapshot %d of %s: "+
			"send that commit's rows again, or drop the table if a database input can load it anew, and restart", r.snapshot, name)
	}
	return t, err
}

// lostFrom tells a loss from an expiry or a rollback, after which a sequence number is never given out again.
func (r receipt) lostFrom(meta table.Metadata) bool {
	if meta.TableUUID() != r.table || meta.SnapshotByID(r.snapshot) != nil {
		return false
	}
	if r.sequence == 0 { // Format version 1 has no sequence numbers.
		return meta.LastUpdatedMillis() < r.timeMs
	}
	for _, s := range meta.Snapshots() {
		if s.SequenceNumber == r.sequence {
			return true
		}
	}
	return meta.LastSequenceNumber() < r.sequence
}
