package catalogs

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/resttest"
)

// lockTests are for SeaweedFS, which can lose one of two commits that overlap.
func lockTests(t *testing.T, s site) {
	t.Run("commits never overlap", func(t *testing.T) {
		var commits, underWay, overlaps atomic.Int32
		watched := s.behind(t, resttest.Switch{Answer: func(c *resttest.Call) resttest.Reply {
			if c.Body["updates"] == nil {
				return c.Pass()
			}
			commits.Add(1)
			if underWay.Add(1) > 1 {
				overlaps.Add(1)
			}
			defer underWay.Add(-1)
			time.Sleep(20 * time.Millisecond) // Invites the others to overlap.
			return c.Pass()
		}})
		testRacingCommits(t, watched)
		require.Greater(t, commits.Load(), int32(1), "the commits went round the watch")
		require.Zero(t, overlaps.Load())
	})

	t.Run("a dead writer's lock lapses", func(t *testing.T) {
		t.Parallel()
		cat := s.open(t)
		base := create(t, cat, s.newName())
		dir := lake.Join(base.Metadata.Location(), "data", "dlc-connect-lock")
		require.NoError(t, base.Store.Put(t.Context(), lake.Join(dir, "killed.avro"), nil))
		_, err := addSnapshot(t.Context(), cat, base, "ours")
		require.NoError(t, err)
		require.Empty(t, list(t, base.Store, dir))
	})
}
