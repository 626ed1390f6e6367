package commit

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"
)

const (
	// HeadKey is the table property that names the last snapshot of a watched commit. Properties outlast a rollback,
	// so it shows one. Unsetting it accepts the table as it is.
	HeadKey = "dlc-connect.head.v1"
	// AllowDeletesKey is the table property that, set to true, lets other engines delete and overwrite rows.
	AllowDeletesKey = "dlc-connect.allow-deletes"
	// dlcLifecycleKey shows that DLC removes the table's old rows.
	dlcLifecycleKey = "smart-optimizer.lifecycle.enable"
)

// Watch says what counts as damage to a table.
type Watch uint8

// Each watches for more than the one before it.
const (
	Unwatched Watch = iota
	WatchRollbacks
	WatchRows
)

// Damage is the last time that a table lost rows which we had committed. The zero value stands for none.
type Damage struct {
	// After is our last snapshot before it, which tells it from any other.
	After int64 `json:"after"`
	// RolledBack is false if another engine deleted or overwrote rows.
	RolledBack bool `json:"rolled_back,omitempty"`
}

// head is the value of HeadKey. Each watched commit hands the Damage on, since later ones no longer look that far back.
type head struct {
	Snapshot int64  `json:"snapshot"`
	Sequence int64  `json:"sequence,omitempty"`
	TimeMs   int64  `json:"time"`
	Watch    Watch  `json:"watch"`
	Damage   Damage `json:"damage,omitzero"`
}

// headAfter returns the value of HeadKey for a snapshot on base.
func headAfter(base *View, s *table.Snapshot, watch Watch) string {
	text, _ := json.Marshal(head{s.SnapshotID, s.SequenceNumber, s.TimestampMs, watch, base.Damage()}) // It holds nothing that can fail.
	return string(text)
}

// Damage returns what the table has lost. It cannot see what was done in snapshots that have since expired.
func (v *View) Damage() Damage {
	var h head
	if json.Unmarshal([]byte(v.Properties[HeadKey]), &h) != nil {
		return Damage{}
	}
	later, unbroken := v.Since(h.Snapshot)
	if !unbroken && !v.mayDescendFrom(h, later) {
		return Damage{After: h.Snapshot, RolledBack: true}
	}
	allowed := v.Properties.GetBool(AllowDeletesKey, false) || strings.EqualFold(v.Property(dlcLifecycleKey), "enable")
	switch {
	case allowed && !h.Damage.RolledBack:
		return Damage{}
	case !allowed && h.Watch == WatchRows && slices.ContainsFunc(later, removesRows):
		return Damage{After: h.Snapshot}
	}
	return h.Damage
}

// mayDescendFrom reports whether an expiry explains why what is left of the history does not reach a head.
func (v *View) mayDescendFrom(h head, history []*table.Snapshot) bool {
	if len(history) == 0 {
		return false
	}
	oldest := history[len(history)-1]
	switch {
	case oldest.ParentSnapshotID == nil && v.Metadata.SnapshotByID(h.Snapshot) != nil:
		return false // REPLACE TABLE starts a new history.
	case h.Sequence > 0:
		return oldest.SequenceNumber > h.Sequence
	}
	return oldest.TimestampMs > h.TimeMs // Format version 1 has no sequence numbers.
}

// removesRows reports whether a snapshot is another engine's delete or overwrite. Iceberg's Java library also commits
// those that match no row.
func removesRows(s *table.Snapshot) bool {
	if s.Summary == nil || Ours(s) || s.Summary.Properties["changed-partition-count"] == "0" {
		return false
	}
	return s.Summary.Operation == table.OpDelete || s.Summary.Operation == table.OpOverwrite
}
