// Package tablestate is the state machine of one source table's sync. It does no I/O and keeps nothing: package feed
// gathers the facts, keeps each table's State, and acts on the results.
//
// Next holds every transition. Decide, in reload.go, is the one place that decides whether a target needs its table
// loaded again. A reader also starts a load unasked, when its own log cannot give a table's changes.
//
// A State is not saved. Each run of a reader starts every table as Unannounced, and Decide works out from the
// saved position whether its target is still in step.
package tablestate

// State is where a table's sync stands.
type State string

// The states.
const (
	// Unannounced is a table that the reader has not described in this run. A row of it is an error.
	Unannounced State = "unannounced"
	// Skipped is a table that the output leaves out. Its rows are dropped.
	Skipped State = "skipped"
	// Following is a table whose changes are sent as the log brings them. A new table also waits here for its
	// first load, which the reader begins unasked.
	Following State = "following"
	// Loading is a table whose existing rows are being read into its target, where queries see them come.
	Loading State = "loading"
	// Reloading is a table whose rows are being read into a replacement. Queries see the old ones until the swap.
	Reloading State = "reloading"
	// Parked is a table that the reader cannot read. Its target stays as it is until it is announced and loaded again.
	Parked State = "parked"
	// AwaitingReload is a table whose stored rows no longer match the source's. The reader has been asked to load it
	// again, and is reminded at each schema change until it begins.
	AwaitingReload State = "awaiting reload"
)

// Event is something that happens to a table.
type Event string

// The events. The first three are the outcomes of Decide, after an announcement or a schema change.
const (
	// Accepted says that the target takes the table's changes as it is.
	Accepted Event = "accepted"
	// LeftOut says that a route, or `on_no_key`, gives the table no target.
	LeftOut Event = "left out"
	// ReloadNeeded says that the target must be filled afresh.
	ReloadNeeded Event = "reload needed"
	// LoadBegan says that the target is ready for the first row of a load.
	LoadBegan Event = "load began"
	// ReloadBegan says that a replacement is.
	ReloadBegan Event = "reload began"
	// LoadEnded says that the last row of a load has been read, and that any replacement has been swapped in.
	LoadEnded Event = "load ended"
	// Unreadable says that the reader has parked the table.
	Unreadable Event = "unreadable"
	// Removed says that the source has dropped the table, or given it another name.
	Removed Event = "removed"
	// Restarted says that the reader is about to run from the last checkpoint.
	Restarted Event = "restarted"
)

// Next returns the state that follows an event. An event that does not apply leaves the state as it is. In particular,
// the end of a load does not settle a reload that was asked for during it.
func Next(state State, event Event) State {
	switch {
	case event == Removed, event == Restarted:
		return Unannounced
	case event == LeftOut:
		return Skipped
	case event == Unreadable:
		return Parked
	case event == ReloadNeeded:
		return AwaitingReload
	case event == LoadBegan && state.HasTarget():
		return Loading
	case event == ReloadBegan && state.HasTarget():
		return Reloading
	case event == Accepted && !state.Loads(), event == LoadEnded && state.Loads():
		return Following
	}
	return state
}

// HasTarget reports whether a target is open for the table's rows.
func (s State) HasTarget() bool { return s != Unannounced && s != Skipped && s != Parked }

// Loads reports whether a load is under way.
func (s State) Loads() bool { return s == Loading || s == Reloading }
