package optimize

import (
	"context"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

// expireSnapshots removes the snapshots that the retention no longer keeps. The committer then removes their files.
func expireSnapshots(ctx context.Context, p *pass) error {
	ids := p.config.Snapshots.Expired(p.committer.View(), time.Now())
	if len(ids) > 0 && !p.dryRun {
		// The earlier steps can take long, and a REST catalog does not refuse an expiry for a tag made meanwhile.
		if _, err := p.committer.Refresh(ctx); err != nil {
			return err
		}
		err := p.commitPatiently(ctx, func(_ context.Context, base *commit.View) (*commit.Change, error) {
			ids = p.config.Snapshots.Expired(base, time.Now())
			if len(ids) == 0 {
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
