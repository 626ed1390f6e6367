package fault

import (
	"context"
	"math"
	"math/rand/v2"
	"time"
)

// Backoff gives the pauses between attempts. They double from Initial up to Max.
type Backoff struct {
	Initial time.Duration
	Max     time.Duration
}

// Reconnect is the backoff of a source that was lost, and of a batch that the pipeline sent back.
var Reconnect = Backoff{Initial: 100 * time.Millisecond, Max: 30 * time.Second}

// After returns the pause that follows an attempt, given how many had failed in a row before it.
// It varies by a quarter either way, so that processes which failed together do not come back together.
func (b Backoff) After(failures int) time.Duration {
	pause := min(math.Ldexp(float64(b.Initial), failures), float64(b.Max))
	jitter := 0.75 + rand.Float64()/2
	return time.Duration(pause * jitter)
}

// Sleep waits for d. If ctx ends first, it returns the cause.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
