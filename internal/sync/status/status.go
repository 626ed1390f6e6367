// Package status is how a running pipeline and the commands talk, through the lake.
//
// Each process of a pipeline runs a Board, which asks the process's Parts how their tables stand, publishes that, and
// hands them the requests that commands have left. Commands use a Place. Rows never wait for either.
package status

import (
	"context"
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// Part is something in a process that knows how tables stand, and may act on requests.
type Part interface {
	// Report adds what the part knows of r.Pipeline. It does not block, and never changes a value that it has handed over.
	Report(r *Report)
	// Handle returns nil once the request's effect is durable, or if the request is not for this part. It is called for
	// one request of a target at a time, in their order. A fault.Refusal is the user's answer, and other errors are retried.
	// If the process ends before the answer is stored, the next one is handed the request again, with the same ID.
	Handle(ctx context.Context, r Request) error
}

// State is what a table is doing.
type State string

// The states.
const (
	Following State = "following"
	Loading   State = "loading"
	Reloading State = "reloading"
	Parked    State = "parked"
)

// Rank grows with the attention that a state needs. It is also the state's value as a metric.
func (s State) Rank() int { return slices.Index([]State{Following, Loading, Reloading, Parked}, s) }

// Report is how one process's tables stand.
type Report struct {
	Pipeline string `json:"-"`
	// Lag is how far the stored rows trail the source, or nil if that is unknown.
	Lag     *time.Duration `json:"lag_ns,omitempty"`
	Sources []Source       `json:"sources,omitempty"`
	Targets []Target       `json:"targets,omitempty"`
}

// Source is a table of a database.
type Source struct {
	Database string `json:"database"`
	Name     string `json:"name"`
	State    State  `json:"state"`
	// Load is set once a load has begun, and Trouble while the table is parked.
	Load    *Load    `json:"load,omitempty"`
	Trouble *Trouble `json:"trouble,omitempty"`
}

// Load is a load's progress.
type Load struct {
	// Rows counts those stored, and Estimate is the database's guess at them all, or 0.
	Rows     int64 `json:"rows"`
	Estimate int64 `json:"estimate"`
	// Rate is in rows a second.
	Rate int64 `json:"rate"`
}

// Left returns how long the load may still take, and whether that can be told.
func (l Load) Left() (time.Duration, bool) {
	if l.Rate <= 0 || l.Estimate < l.Rows {
		return 0, false
	}
	return time.Duration((l.Estimate-l.Rows)/l.Rate) * time.Second, true
}

// Target is a table in the lake.
type Target struct {
	Namespace string `json:"namespace"`
	Table     string `json:"table"`
	// Trouble is set while the table is parked.
	Trouble *Trouble `json:"trouble,omitempty"`
}

// Name returns the target's name in its catalog.
func (t Target) Name() lake.Name { return lake.Name{Namespace: t.Namespace, Table: t.Table} }

// Trouble is why a table is parked.
type Trouble struct {
	// Reason holds no secret, and no value of a row but its key.
	Reason string `json:"reason"`
	// Mend is the request that gets the table going, or "" if the reason says what to do.
	Mend  Kind      `json:"mend,omitempty"`
	Since time.Time `json:"since"`
}

// Kind is what a request asks for.
type Kind string

// The kinds of request.
const (
	// Reload loads the sources again.
	Reload Kind = "reload"
	// Skip sends the rows that block the target to the dead letters.
	Skip Kind = "skip"
	// Drop says that a command has dropped the target from its catalog.
	Drop Kind = "drop"
	// Repair reads the rows with the given keys afresh from the one source.
	Repair Kind = "repair"
)

// Request is something that a command has asked a pipeline to do.
type Request struct {
	// ID is greater than that of each earlier request to the pipeline.
	ID       uint64
	Pipeline string
	Kind     Kind
	Target   lake.Name
	// Sources are the database tables that feed the target. A Kafka pipeline has none.
	Sources []change.Table
	// Keys are JSON objects of the source's columns that are in the target's key, as source.Scanner's Lookup takes them.
	Keys [][]byte
}
