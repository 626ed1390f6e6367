package commit

import (
	"context"
	"fmt"
	"time"
)

// A writer whose commits follow each other without pause wins every race against a slower one in another process.
// The slower one asks for a gap, through a file in the table's metadata folder. That is only a courtesy: no
// commit's correctness rests on it, so errors are passed over.
const (
	// PauseFile is that file's name. Table buckets take few names there, but any with this ending.
	PauseFile = "dlc-connect-gap.stats"
	gapFormat = "v1 until %d"
	// gapRequest is how long a request stands if its maker dies.
	gapRequest = 30 * time.Second
	// gapPace is the least time that a busy writer goes on between looking for requests, and that it then waits.
	gapPace = time.Second
)

// gaps is what a Committer knows of its own pace. Its turn guards it.
type gaps struct {
	looked, ended time.Time
	took          time.Duration
}

// request follows the races that one commit loses.
type request struct {
	conflicts int
	madeIn    *View
}

// lost asks the table's other writers to pause after every few races, since another may have withdrawn the request.
func (r *request) lost(ctx context.Context, view *View) {
	const few = 4
	if r.conflicts++; r.conflicts%few == 0 {
		r.madeIn = view
		_ = view.Store.Put(ctx, view.MetadataPath(PauseFile), fmt.Appendf(nil, gapFormat, time.Now().Add(gapRequest).UnixMilli()))
	}
}

func (r *request) withdraw(ctx context.Context) {
	if r.madeIn != nil {
		_ = r.madeIn.Store.Remove(ctx, r.madeIn.MetadataPath(PauseFile))
	}
}

// leaveGap pauses a busy writer if it has been asked to, and returns a function to call when its commit ends.
func (c *Committer) leaveGap(ctx context.Context) (ended func()) {
	const slowerBy = 5
	g, view := &c.gaps, c.View()
	pace := max(gapPace, slowerBy*g.took)
	if time.Since(g.ended) < slowerBy*g.took && time.Since(g.looked) > pace {
		ctx, cancel := context.WithTimeout(ctx, pace)
		for gapWanted(ctx, view) && ctx.Err() == nil {
			time.Sleep(20 * time.Millisecond)
		}
		cancel()
		g.looked = time.Now()
	}
	began := time.Now()
	// A commit that waited out a fault says nothing of the writer's pace.
	return func() { g.ended, g.took = time.Now(), min(time.Since(began), time.Second) }
}

func gapWanted(ctx context.Context, view *View) bool {
	var until int64
	text, err := view.Store.Get(ctx, view.MetadataPath(PauseFile))
	if err == nil {
		_, err = fmt.Sscanf(string(text), gapFormat, &until)
	}
	return err == nil && time.Now().UnixMilli() < until
}
