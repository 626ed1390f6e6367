package catalogs

import (
	"context"
	"fmt"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
)

// landOrders makes commits that each store a key's order, and returns the files that the table then names.
func landOrders(t *testing.T, c *commit.Committer, commits int) []string {
	for i := range commits {
		_, err := c.Commit(t.Context(), fault.Policy{}, func(ctx context.Context, base *commit.View) (*commit.Change, error) {
			change := emptySnapshot(base)
			_, err := (&keyorder.Store{}).Write(ctx, base, map[string]string{fmt.Sprint("k", i): "v"}, change)
			return change, err
		})
		require.NoError(t, err)
	}
	c.Wait()
	files, err := keyorder.Files(c.View())
	require.NoError(t, err)
	return files
}

func testMergedOrderFilesStay(t *testing.T, s site) {
	c := newCommitter(t, s)
	atBranch := landOrders(t, c, 3)
	require.NotContains(t, landOrders(t, c, 10), atBranch[0])
	for _, path := range atBranch {
		_, err := c.View().Store.Get(t.Context(), path)
		require.NoError(t, err)
	}
}

func testOrderUnsetBesideAWriter(t *testing.T, s site) {
	c, other := newCommitter(t, s), s.open(t)
	old := landOrders(t, c, 2)
	unset := table.NewRemovePropertiesUpdate([]string{keyorder.Property})
	_, err := other.Commit(t.Context(), load(t, other, c.View().Name), nil, []table.Update{unset})
	require.NoError(t, err)
	require.NotContains(t, landOrders(t, c, 1), old[0])
}
