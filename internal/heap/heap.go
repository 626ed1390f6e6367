// Package heap paces the garbage collector of the program that imports it, unless GOGC is set.
//
// Batches in flight are most of the heap. While they are few, collecting seldom saves CPU time. Once
// they are many, Go's default would let the heap grow to twice their size.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// This runs early, since the libraries' own initialization would otherwise take several collections.
func init() {
	if os.Getenv("GOGC") == "" {
		pace(struct{}{})
	}
}

// pace sets the size at which the next collection starts, and is called again after that one.
func pace(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(percentFor(live[0].Value.Uint64()))
	runtime.AddCleanup(new(*byte), pace, struct{}{})
}

// percentFor lets a heap double, as far as ample, and any grow by 60%.
func percentFor(live uint64) int {
	const least, small, ample = 4 << 20, 64 << 20, 256 << 20
	live = max(live, least)
	goal := min(max(2*live, small), ample)
	return max(int(100*goal/live)-100, 60) //nolint:gosec // It is at most 1,600.
}
