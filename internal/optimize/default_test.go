package optimize

import (
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
)

func TestOnlyOurOwnTablesAreCompactedUnasked(t *testing.T) {
	for name, c := range map[string]struct {
		created   bool
		commits   int
		wantFiles int
	}{
		"ours, with a backlog":    {true, backlogCommits, 1},
		"ours, in a short job":    {true, 20, 20},
		"created by someone else": {false, backlogCommits, backlogCommits},
	} {
		t.Run(name, func(t *testing.T) {
			tb, told, config := newTable(t, false), &reports{}, Defaults()
			config.Unset, config.FinishWithin = true, time.Minute
			config.Snapshots.MaxAge = time.Nanosecond
			if c.created {
				setProperty(tb, commit.CreatedKey, commit.CreatedVersion)
			}
			for id := range c.commits {
				tb.Append(order(id, 0))
			}
			b := newOptimizer(t, config).Start(told.add)
			b.Notify(tabletest.Name, tb.Committer)
			b.Finish(t.Context(), nil)

			require.Empty(t, told.errs)
			require.Equal(t, c.wantFiles, health(t, tb).DataFiles)
			requireSame(t, orders(0, c.commits, 1, 0), tb.Rows())
			require.GreaterOrEqual(t, len(tb.Fresh().Metadata.Snapshots()), c.commits, "no snapshot expires by its age")
		})
	}
}

func TestATableThatAnotherEngineCompactsIsNotOurOwn(t *testing.T) {
	tb := newTable(t, false)
	setProperty(tb, commit.CreatedKey, commit.CreatedVersion)
	tb.Append(order(1, 0))
	view := tb.Fresh()
	require.True(t, IsOwn(view))

	view.Snapshot.Summary = &table.Summary{Operation: table.OpReplace}
	require.False(t, IsOwn(view))
}
