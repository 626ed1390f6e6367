package optimize

import (
	"context"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

func isRewrite(s *table.Snapshot) bool {
	return s.Summary != nil && s.Summary.Operation == table.OpReplace
}

// expired returns the snapshots that neither r nor the table's own settings, tags and branches keep.
func (r Retention) expired(view *commit.View, now time.Time) (ids []int64) {
	if !view.GCEnabled() {
		return nil
	}
	tableCount := view.Properties.GetInt("history.expire.min-snapshots-to-keep", 1)
	tableAge := int64(view.Properties.GetInt("history.expire.max-snapshot-age-ms", 0))
	age := func(s *table.Snapshot) int64 { return now.UnixMilli() - s.TimestampMs }
	kept, ancestors, held := map[int64]bool{}, map[int64]bool{}, commit.HeldFrom(view)
	for _, ref := range view.Metadata.Refs() {
		kept[ref.SnapshotID] = true
		if ref.SnapshotRefType != table.BranchRef {
			continue
		}
		leastCount, leastAge := max(r.MinCount, tableCount), tableAge
		if ref.MinSnapshotsToKeep != nil {
			leastCount = max(leastCount, *ref.MinSnapshotsToKeep)
		}
		if ref.MaxSnapshotAgeMs != nil {
			leastAge = max(leastAge, *ref.MaxSnapshotAgeMs)
		}
		history, _ := view.At(view.Metadata.SnapshotByID(ref.SnapshotID)).Since(0)
		for i, s := range history {
			ancestors[s.SnapshotID] = true
			if i < leastCount || (leastAge > 0 && age(s) < leastAge) || (i < r.MaxCount && age(s) < r.MaxAge.Milliseconds()) {
				kept[s.SnapshotID] = true
			}
		}
	}
	line, _ := view.Since(0)
	for _, s := range view.Metadata.Snapshots() {
		// One that is on no branch may be staged for a review, so it goes by age alone.
		mostAge := max(r.MaxAge.Milliseconds(), tableAge)
		// Not so another engine's compaction, which is cut off from the branch as the ingest expires its own snapshots.
		if isRewrite(&s) && len(line) > 0 && s.TimestampMs < line[len(line)-1].TimestampMs {
			mostAge = tableAge
		}
		staged := !ancestors[s.SnapshotID] && age(&s) < mostAge
		if !kept[s.SnapshotID] && !staged && s.TimestampMs < held {
			ids = append(ids, s.SnapshotID)
		}
	}
	return ids
}

func (p *pass) expireSnapshots(ctx context.Context) error {
	ids := p.config.Snapshots.expired(p.committer.View(), time.Now())
	if len(ids) > 0 && !p.dryRun {
		// The earlier steps can take long, and a REST catalog does not refuse an expiry for a tag made meanwhile.
		if _, err := p.committer.Refresh(ctx); err != nil {
			return err
		}
		err := p.persist(ctx, func(_ context.Context, base *commit.View) (*commit.Change, error) {
			if ids = p.config.Snapshots.expired(base, time.Now()); len(ids) == 0 {
				return nil, nil
			}
			return &commit.Change{Expire: ids}, nil
		})
		if err != nil {
			return err
		}
	}
	p.work.SnapshotsExpired += int64(len(ids))
	return nil
}
