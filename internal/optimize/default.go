package optimize

import (
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

// This file is what a pipeline does when `optimize.enabled` is not set: it compacts the tables that are plainly its own,
// and removes nothing that a query of the past could want.

const (
	// settleTime is how long a table is written before it is first compacted unasked. A short job is over by then, and
	// loses no time to compaction.
	settleTime = 30 * time.Second
	// backlogCommits is how many commits with no compaction show that only short jobs write a table. It then does not wait.
	backlogCommits = 100
)

// IsOwn reports whether we created a table, and no other optimizer is known to look after it.
func IsOwn(view *commit.View) bool {
	history, _ := view.Since(0)
	foreign := func(s *table.Snapshot) bool { return commit.IsRewrite(s) && !commit.Ours(s) }
	return view.CreatedByUs() && !view.OptimizedByDLC() && !slices.ContainsFunc(history, foreign)
}

// firstVisit returns the earliest time at which a table that has just been met is compacted unasked.
func firstVisit(view *commit.View) time.Time {
	history, _ := view.Since(0)
	if len(history) >= backlogCommits && !slices.ContainsFunc(history[:backlogCommits], commit.IsRewrite) {
		return time.Time{}
	}
	return time.Now().Add(settleTime)
}
