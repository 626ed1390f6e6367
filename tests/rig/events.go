package rig

// Event is a moment in a pipeline's life that only its log shows. Its value is part of the line that is logged.
//
// Prefer state where the product shows it: a table's rows, /ready, a metric, an offset or the exit status. Where it does
// not, name the event here, so that no test holds the wording. TestEveryEventIsInTheSource fails if the wording changes.
type Event string

// The events.
const (
	// Launched is logged by Benthos once it has added the routes of its HTTP API.
	Launched Event = "Launching "

	// StartedAfresh and Resumed say that a database input has looked for its saved position, and what it found.
	StartedAfresh Event = "No position is saved"
	Resumed       Event = "Resuming from the saved position"
	// LoadBegan and LoadEnded surround the reading of one table's rows, as opposed to its changes.
	LoadBegan Event = "Loading a table"
	LoadEnded Event = "Read all the rows of a table"
	// ReloadWithheld says that a table is not reloaded, since that would lose rows that only the lake has.
	ReloadWithheld Event = "is not loaded again"
	// ReadingWAL says that a PostgreSQL input has its slot, and so misses no later change.
	ReadingWAL Event = "Reading the log."

	// PartitionsAssigned says that a Kafka input has got partitions, and knows where to start in them.
	PartitionsAssigned Event = "Reading partitions"

	// BlockedOnBadRow says that the output waits for a person to deal with a row.
	BlockedOnBadRow Event = "on_bad_row is block"
	// Parked says that a table cannot go on and has been set aside, or that the reason has changed.
	Parked Event = "is parked: "
)
