package tablestate

import "github.com/dlc-iceberg/dlc-connect/internal/change"

// NoTarget stands for a target's ID while a table's changes are passed over.
const NoTarget = "none"

// Reason says why a target's rows do not match its source's. It is one of the constants below, or the
// change.Staleness that the DDL planner has reported for a schema change.
type Reason string

// The reasons, in words that suit a log.
const (
	Requested      Reason = "a command asked for it"
	WasParked      Reason = "the table could not be read for a time"
	Interrupted    Reason = "a load was interrupted and cannot be resumed"
	WasLeftOut     Reason = "the table was left out for a time"
	TargetReplaced Reason = "the target is not the table that holds the earlier changes"
	CopyReplaced   Reason = "another output's target is not the table that holds the earlier changes"
)

// Missed reports whether the reason is that a target lacks changes which have been read.
func (r Reason) Missed() bool { return r == WasLeftOut || r == TargetReplaced || r == CopyReplaced }

// Facts is what is known of a table once the output has opened its target, or has followed a schema change there.
type Facts struct {
	// CanLoad is the input's `snapshot` setting.
	CanLoad bool
	// Change is nil at an announcement. Stale says why it has left the stored rows unlike the source's, if it has.
	Change *change.SchemaChange
	Stale  change.Staleness

	// Owed is the reason for a reload that was asked for earlier and has not begun. Frozen says that the target has
	// been sent no changes since, so that nothing but a load can bring it back into step.
	Owed   Reason
	Frozen bool
	// Damage says how others have made the target lose stored changes, if they have.
	Damage Reason

	// Skip says that the output leaves the table out.
	Skip bool
	// Target is the ID of the table that the rows go to now. SavedTarget is that of the one which holds the changes
	// so far. It is NoTarget if they were passed over, and empty if the table is new to the pipeline.
	Target, SavedTarget string
	// SeveralOutputs says that the pipeline has further outputs, and CopyLost that the target of one was replaced.
	SeveralOutputs, CopyLost bool

	// Append says that every target appends.
	Append bool
	// Keeps says that the target is meant to keep the rows that the source loses, and History that it has some.
	Keeps, History bool
}

// Decision is the outcome of Decide.
type Decision struct {
	// Event is Accepted, LeftOut or ReloadNeeded.
	Event Event
	// Reason is empty if the stored rows match the source's. With Accepted it says that they do not, but that a
	// reload would destroy history.
	Reason Reason
}

// Decide says whether a table is loaded again, and why. It returns change.ErrNoReload if the table would have to be,
// and loads are forbidden.
//
// A reload replaces the target's rows with all those of the source. It is needed when a schema change has altered rows
// without logging them, or when the target lacks changes that the log will not bring again. It is withheld when the
// target holds rows that the source has lost, since nothing could bring those back.
func Decide(f Facts) (Decision, error) {
	if f.Skip {
		return Decision{Event: LeftOut}, nil
	}
	// With loads forbidden, a renamed table simply starts empty under its new name, as a new table does.
	if !f.CanLoad && f.Stale != "" && f.Change != nil && !f.Change.Moved() {
		return Decision{}, change.ErrNoReload
	}
	reason := f.mismatch()
	if reason == "" || !f.Frozen && f.protectsHistory(reason) {
		return Decision{Accepted, reason}, nil
	}
	return Decision{ReloadNeeded, reason}, nil
}

// mismatch returns the first reason to load the table again, if there is one.
func (f Facts) mismatch() Reason {
	switch {
	case !f.CanLoad:
		return ""
	case f.Stale != "":
		return Reason(f.Stale)
	case f.Damage != "":
		return f.Damage
	case f.SavedTarget == "", f.Change != nil && f.Change.Old == nil:
		// A table that is new to the pipeline, or has just been created, has no changes to miss.
		return f.Owed
	case f.SavedTarget == NoTarget:
		return WasLeftOut
	case f.SavedTarget != f.Target:
		return TargetReplaced
	case f.CopyLost:
		return CopyReplaced
	}
	return f.Owed
}

// protectsHistory reports whether the rows that only the target still has outweigh the reason for a reload.
func (f Facts) protectsHistory(reason Reason) bool {
	// What one output keeps is no reason to leave another without its rows. The exception is a table that all of them
	// append to and that all have left out: none of them has lost anything that it had stored.
	if f.SeveralOutputs && reason.Missed() && (!f.Append || reason != WasLeftOut) {
		return false
	}
	return f.Keeps && f.History
}
