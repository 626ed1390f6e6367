package commit

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
)

// GCEnabled reports whether the table lets its snapshots expire and its files be removed. One that shares its files with
// another table does not. As in Iceberg's Java library, any value but "true" says no.
func (v *View) GCEnabled() bool {
	return strings.EqualFold(v.Properties.Get("gc.enabled", "true"), "true")
}

// Retention says how much of each branch's history is kept: the newest MinCount snapshots, and up to MaxCount that are
// younger than MaxAge. The zero value keeps only what the table itself asks for.
type Retention struct {
	MaxAge             time.Duration
	MinCount, MaxCount int
}

// Expired returns the snapshots that may be removed. It is the one rule of retention, for the optimizer and for
// ordinary commits (see Surplus). A snapshot stays if any of this holds:
//  1. The table has gc.enabled=false.
//  2. A tag or a branch points at it.
//  3. It is in a branch's history, and r, the table's history.expire properties or the branch's own settings keep it.
//  4. It is on no branch and is young, since it may be staged for a review.
//  5. Another engine's compaction may need it (see Hold).
func (r Retention) Expired(v *View, now time.Time) (ids []int64) {
	if !v.GCEnabled() {
		return nil
	}
	tableCount := v.Properties.GetInt("history.expire.min-snapshots-to-keep", 1)
	tableAge := int64(v.Properties.GetInt("history.expire.max-snapshot-age-ms", 0))
	younger := func(s *table.Snapshot, ms int64) bool { return ms > 0 && now.UnixMilli()-s.TimestampMs < ms }

	kept, onBranch := map[int64]bool{}, map[int64]bool{}
	var mainBegins int64
	for name, ref := range v.Metadata.Refs() {
		kept[ref.SnapshotID] = true
		if ref.SnapshotRefType != table.BranchRef {
			continue
		}
		minCount := max(r.MinCount, tableCount, orZero(ref.MinSnapshotsToKeep))
		minAge := max(tableAge, orZero(ref.MaxSnapshotAgeMs))
		history, _ := v.At(v.Metadata.SnapshotByID(ref.SnapshotID)).Since(0)
		for i, s := range history {
			onBranch[s.SnapshotID] = true
			if i < minCount || younger(s, minAge) || (i < r.MaxCount && younger(s, r.MaxAge.Milliseconds())) {
				kept[s.SnapshotID] = true
			}
			if name == table.MainBranch {
				mainBegins = s.TimestampMs
			}
		}
	}

	holdBegins := holdStart(v)
	for _, s := range v.Metadata.Snapshots() {
		reviewTime := max(r.MaxAge.Milliseconds(), tableAge)
		// A compaction from before the main branch's history is not staged. It was cut off from the branch when
		// Surplus expired our snapshots around it.
		if IsRewrite(&s) && s.TimestampMs < mainBegins {
			reviewTime = tableAge
		}
		staged := !onBranch[s.SnapshotID] && younger(&s, reviewTime)
		if !kept[s.SnapshotID] && !staged && s.TimestampMs < holdBegins {
			ids = append(ids, s.SnapshotID)
		}
	}
	return ids
}

// Surplus returns the snapshots that an ordinary commit expires: those of ours on the main branch, beyond the newest
// keep, that the table does not ask for. Every commit rewrites the list of all snapshots, so without a bound commits
// would slow for as long as a pipeline runs. They expire a tenth of keep at a time, so most commits expire nothing.
func Surplus(v *View, keep int) []int64 {
	if keep == 0 {
		return nil
	}
	history, _ := v.Since(0)
	if len(history) <= keep+keep/10 {
		return nil
	}
	ours := map[int64]bool{}
	for _, s := range history[keep:] {
		ours[s.SnapshotID] = Ours(s)
	}
	expired := Retention{}.Expired(v, time.UnixMilli(v.Snapshot.TimestampMs))
	surplus := slices.DeleteFunc(expired, func(id int64) bool { return !ours[id] })
	if len(surplus) <= keep/10 {
		return nil
	}
	return surplus
}

// Iceberg's Java library commits a compaction only if it can see every snapshot since it began.
const (
	// HoldKey is the table property by which a job on another engine keeps those snapshots. Hold makes its value.
	HoldKey    = "dlc-connect.optimize.hold"
	holdFormat = "v1 from %d until %d"
	// dlcTaskLimit is how long a task of DLC's optimizer may run.
	dlcTaskLimit = 2 * time.Hour
)

// Hold asks that the view's snapshot and all later ones are kept for a while.
func Hold(v *View, until time.Time) string {
	return fmt.Sprintf(holdFormat, orZero(v.Snapshot).TimestampMs, until.UnixMilli())
}

// holdStart returns the time, in milliseconds, of the oldest snapshot that another engine's compaction may need.
func holdStart(v *View) int64 {
	var from, until int64
	if _, err := fmt.Sscanf(v.Properties[HoldKey], holdFormat, &from, &until); err != nil || until < time.Now().UnixMilli() {
		from = math.MaxInt64
	}
	if v.OptimizedByDLC() {
		from = min(from, time.Now().Add(-dlcTaskLimit).UnixMilli())
	}
	return from
}
