package status

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

const (
	// heartbeat is how often a process writes when nothing has changed.
	heartbeat = 30 * time.Second
	// silence is how long a process may go without writing before it is taken to have died.
	silence = 3 * heartbeat
	// answersKept is how long a finished request stays for its command to read.
	answersKept = 10 * time.Minute
)

// document is what the lake holds for one pipeline.
type document struct {
	// Processes holds the last report of each process, by an id of its own making.
	Processes map[string]process `json:"processes,omitempty"`
	// Left holds the tables that only processes which have ended reported.
	Left     Report  `json:"left"`
	Requests []entry `json:"requests,omitempty"`
	LastID   uint64  `json:"last_id,omitempty"`
}

type process struct {
	Report
	Epoch   uint64    `json:"epoch,omitempty"`
	Written time.Time `json:"written"`
	Stopped bool      `json:"stopped,omitempty"`
}

func (p process) running(now time.Time) bool { return !p.Stopped && now.Sub(p.Written) < silence }

// entry is a request as it is stored.
type entry struct {
	ID uint64 `json:"id"`
	// Token lets a command that did not hear the outcome of its commit find its request.
	Token     string      `json:"token"`
	Kind      Kind        `json:"kind"`
	Namespace string      `json:"namespace"`
	Table     string      `json:"table"`
	Sources   [][2]string `json:"sources,omitempty"`
	KeysFile  string      `json:"keys_file,omitempty"`
	// Answers holds, for each process that has handled the request, its refusal or "".
	Answers map[string]string `json:"answers,omitempty"`
	// Finished is when every running process had answered.
	Finished time.Time `json:"finished,omitzero"`
}

func (e entry) target() lake.Name { return lake.Name{Namespace: e.Namespace, Table: e.Table} }

// request returns the request without its keys.
func (e entry) request(pipeline string) Request {
	r := Request{ID: e.ID, Pipeline: pipeline, Kind: e.Kind, Target: e.target()}
	for _, s := range e.Sources {
		r.Sources = append(r.Sources, change.Table{Server: pipeline, Database: s[0], Name: s[1]})
	}
	return r
}

func (e entry) open() bool { return e.Finished.IsZero() }

// refusal returns the first of the refusals among the answers, or "".
func (e entry) refusal() string { return cmp.Or(slices.Sorted(maps.Values(e.Answers))...) }

// superseded reports whether a later owner of the pipeline has written.
func (d *document) superseded(epoch uint64) bool {
	for _, p := range d.Processes {
		if p.Epoch > epoch {
			return true
		}
	}
	return false
}

// put stores a process's report, and removes the processes that have ended or that it has superseded.
func (d *document) put(id string, own process) {
	for otherID, other := range d.Processes {
		if otherID != id && (other.Epoch < own.Epoch || !other.running(own.Written)) {
			d.Left.Sources = slices.Concat(other.Sources, d.Left.Sources)
			d.Left.Targets = slices.Concat(other.Targets, d.Left.Targets)
			delete(d.Processes, otherID)
		}
	}
	if len(own.Sources) > 0 {
		// A database's pipeline lists all its tables once it has reached the database.
		d.Left = Report{}
	}
	reported := map[lake.Name]bool{}
	for _, t := range own.Targets {
		reported[t.Name()] = true
	}
	d.Left.Targets = slices.DeleteFunc(d.Left.Targets, func(t Target) bool {
		known := reported[t.Name()]
		reported[t.Name()] = true
		return known
	})
	if d.Processes == nil {
		d.Processes = map[string]process{}
	}
	d.Processes[id] = own
}

// answer stores a process's answers, by request id. It returns the key files of the requests that this finishes.
func (d *document) answer(id string, answers map[uint64]string, now time.Time) (spent []string) {
	d.Requests = slices.DeleteFunc(d.Requests, func(e entry) bool { return !e.open() && now.Sub(e.Finished) > answersKept })
	for i := range d.Requests {
		e := &d.Requests[i]
		if !e.open() {
			continue
		}
		if refusal, answered := answers[e.ID]; answered {
			if e.Answers == nil {
				e.Answers = map[string]string{}
			}
			e.Answers[id] = refusal
		}
		if d.answeredByAll(*e, now) {
			e.Finished = now
			if e.KeysFile != "" {
				spent = append(spent, e.KeysFile)
			}
		}
	}
	return spent
}

func (d *document) answeredByAll(e entry, now time.Time) bool {
	for id, p := range d.Processes {
		if _, answered := e.Answers[id]; !answered && p.running(now) {
			return false
		}
	}
	return len(e.Answers) > 0
}
