package optimize

import (
	"context"
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

// Health describes how well a table reads.
type Health struct {
	DataFiles int `json:"data_files"`
	// SmallFiles counts the data files below half the target size that share their partition with another such.
	SmallFiles  int   `json:"small_files"`
	DeleteFiles int   `json:"delete_files"`
	Bytes       int64 `json:"bytes"`
	// Rows counts the rows in data files, of which position deletes remove DeletedRows.
	Rows         int64   `json:"rows"`
	DeletedRows  int64   `json:"deleted_rows"`
	DeletedShare float64 `json:"deleted_share"`
	// EqualityDeletes counts keys, each of which may or may not remove a row.
	EqualityDeletes int64 `json:"equality_deletes"`
	Manifests       int   `json:"manifests"`
	Snapshots       int   `json:"snapshots"`
	// LastOptimized is by any engine, as far as the table's history shows.
	LastOptimized time.Time `json:"last_optimized,omitzero"`
	// DLCOptimizer says that DLC's own optimizer is on.
	DLCOptimizer bool `json:"dlc_optimizer"`
}

// Examine reads a table's manifests and position deletes.
func Examine(ctx context.Context, c Config, view *commit.View) (Health, error) {
	inv, err := takeInventory(ctx, view, nil)
	if err != nil {
		return Health{}, err
	}
	manifests, err := view.Manifests(ctx)
	h := Health{
		DataFiles: len(inv.data), DeleteFiles: len(inv.deletes) + len(inv.equality),
		Manifests: len(manifests), Snapshots: len(view.Metadata.Snapshots()),
		LastOptimized: lastOptimized(view), DLCOptimizer: view.OptimizedByDLC(),
	}
	policy := newPolicy(c, view, Steady)
	for _, part := range inv.partitions {
		small := 0
		for _, f := range part.data {
			h.Bytes += f.Size
			h.Rows += f.Rows
			h.DeletedRows += f.dead()
			if policy.small(f.Size) {
				small++
			}
		}
		if small > 1 {
			h.SmallFiles += small
		}
		h.Bytes += sum(part.deletes, func(f *deleteFile) int64 { return f.Size })
	}
	for _, f := range inv.equality {
		h.EqualityDeletes += f.Rows
		h.Bytes += f.Size
	}
	h.DeletedShare = float64(h.DeletedRows) / float64(max(h.Rows, 1))
	return h, err
}

func lastOptimized(view *commit.View) time.Time {
	last, _ := time.Parse(time.RFC3339, view.Properties[lastKey])
	history, _ := view.Since(0)
	i := slices.IndexFunc(history, commit.IsRewrite)
	if i >= 0 && history[i].TimestampMs > last.UnixMilli() {
		last = time.UnixMilli(history[i].TimestampMs).UTC().Truncate(time.Second)
	}
	return last
}
