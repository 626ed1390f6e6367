package commit

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// GCEnabled reports whether the table lets its files be removed. One that shares them with another does not.
// As in Iceberg's Java library, any value but "true" says no.
func (v *View) GCEnabled() bool {
	return strings.EqualFold(v.Properties.Get("gc.enabled", "true"), "true")
}

// Surplus returns the oldest snapshots of the main branch beyond the newest keep. Every commit rewrites the
// list of all snapshots, so without a bound commits would slow for as long as a pipeline runs. It returns them a
// tenth at a time, and only those that we made and that no tag, branch or retention setting asks for.
func Surplus(v *View, keep int) []int64 {
	if keep == 0 || v.Snapshot == nil || !v.GCEnabled() {
		return nil
	}
	ref := v.Metadata.Ref()
	keep = max(keep, orZero(ref.MinSnapshotsToKeep), v.Properties.GetInt("history.expire.min-snapshots-to-keep", 1))
	age := max(orZero(ref.MaxSnapshotAgeMs), int64(v.Properties.GetInt("history.expire.max-snapshot-age-ms", 0)))
	history, _ := v.Since(0)
	if len(history) <= keep {
		return nil
	}
	named := map[int64]bool{}
	for _, ref := range v.Metadata.Refs() {
		named[ref.SnapshotID] = true
	}
	cutoff := min(v.Snapshot.TimestampMs-age, HeldFrom(v)-1)
	var surplus []int64
	for _, s := range history[keep:] {
		if Ours(s) && !named[s.SnapshotID] && s.TimestampMs <= cutoff {
			surplus = append(surplus, s.SnapshotID)
		}
	}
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

// HeldFrom returns the time, in milliseconds, of the oldest snapshot that another engine's compaction may need.
func HeldFrom(v *View) int64 {
	var from, until int64
	if _, err := fmt.Sscanf(v.Properties[HoldKey], holdFormat, &from, &until); err != nil || until < time.Now().UnixMilli() {
		from = math.MaxInt64
	}
	if v.OptimizedByDLC() {
		from = min(from, time.Now().Add(-dlcTaskLimit).UnixMilli())
	}
	return from
}
