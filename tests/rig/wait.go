package rig

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience bounds every wait of the rig. It is generous because it only turns a hang into a failure.
const Patience = 3 * time.Minute

// Poll calls done until it is true, and reports whether that took less than Patience. It suits a cheap look at a mock
// or a server, from any goroutine. The caller must assert the result.
func Poll(done func() bool) bool {
	deadline := time.Now().Add(Patience)
	for !done() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(20 * time.Millisecond)
	}
	return true
}

// WaitServing waits until a server that is starting is ready. It fails the test at once if the process ends first.
func (p *Process) WaitServing(t testing.TB, name string, ready func() bool) {
	t.Helper()
	inTime := Poll(func() bool { return p.Exited() || ready() })
	require.True(t, inTime && !p.Exited(), "%s did not start:\n%s", name, p.Tail(40))
}

// Until polls done until it is true. It fails the test at once if the pipeline ends first.
func (p *Pipeline) Until(what string, done func() bool) {
	p.t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		exited := p.Exited()
		if done() {
			return
		}
		require.False(p.t, exited, "the pipeline ended before %s", what)
		require.True(p.t, time.Now().Before(deadline), "timed out waiting until %s", what)
		time.Sleep(pause)
	}
}

// Count returns how often an event has happened so far.
func (p *Process) Count(event Event) int { return strings.Count(p.Log(), string(event)) }

// Saw reports whether an event has happened.
func (p *Process) Saw(event Event) bool { return p.Count(event) > 0 }

// WaitFor waits until any of the events has happened.
func (p *Pipeline) WaitFor(events ...Event) {
	p.t.Helper()
	p.Until(fmt.Sprintf("one of %q happens", events), func() bool { return slices.ContainsFunc(events, p.Saw) })
}

// WaitCount waits until an event has happened at least n times.
func (p *Pipeline) WaitCount(event Event, n int) {
	p.t.Helper()
	p.Until(fmt.Sprintf("%q happens %d times", event, n), func() bool { return p.Count(event) >= n })
}

// WaitLaunch waits until the HTTP API is safe to call, or the pipeline has ended. Benthos adds routes while it
// already serves them, with no lock, so the race detector reports an earlier request.
func (p *Pipeline) WaitLaunch() {
	p.t.Helper()
	p.Until("it has launched", func() bool { return p.Exited() || p.Saw(Launched) })
}

// WaitMessage waits until the log holds text. It is for a test of what an error or a warning tells the user, or for a
// line that the test's own config logs. To learn how far a pipeline has got, wait for state or for an Event.
func (p *Pipeline) WaitMessage(text string) {
	p.t.Helper()
	p.Until("the log holds "+text, func() bool { return strings.Contains(p.Log(), text) })
}
