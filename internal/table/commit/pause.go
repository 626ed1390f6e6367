package commit

import (
	"context"
	"fmt"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// A writer whose commits follow each other closely wins every race against a slower one in another process. So:
//  1. The slower one, after a few lost races, writes PauseFile into the table's metadata folder.
//  2. The busy one looks for that file now and then, and waits a short while for it to go.
//  3. The slower one commits, and removes the file.
//
// That is only a courtesy. No commit's correctness rests on it, so errors are passed over.
const (
	// PauseFile is that file's name. Table buckets take few names there, but any with this ending.
	PauseFile   = "dlc-connect-gap.stats"
	pauseFormat = "v1 until %d"
	// pauseLifetime is how long a request stands if its maker dies.
	pauseLifetime = 30 * time.Second
)

// pauseRequest is the slower writer's side. It lasts for one commit.
type pauseRequest struct {
	conflicts int
	// madeIn is nil until the request has been made.
	madeIn *View
}

// lostRace asks the table's other writers to pause. It asks again after every few races, since another slow writer
// may have withdrawn the request.
func (r *pauseRequest) lostRace(ctx context.Context, view *View) {
	const few = 4
	r.conflicts++
	if r.conflicts%few == 0 {
		r.madeIn = view
		_ = view.Store.Put(ctx, view.MetadataPath(PauseFile), fmt.Appendf(nil, pauseFormat, time.Now().Add(pauseLifetime).UnixMilli()))
	}
}

func (r *pauseRequest) withdraw(ctx context.Context) {
	if r.madeIn != nil {
		_ = r.madeIn.Store.Remove(ctx, r.madeIn.MetadataPath(PauseFile))
	}
}

// pauser is the busy writer's side. The Committer's turn guards it.
type pauser struct {
	// looked is when it last looked for a request.
	looked time.Time
	// ended is when the last commit ended, and took how long that ran.
	ended time.Time
	took  time.Duration
}

// pauseIfAsked waits while another writer asks for that, if this one is busy enough to shut it out.
// It works for at least as long between two pauses as a pause may last.
func (p *pauser) pauseIfAsked(ctx context.Context, view *View) {
	const slowerBy, poll = 5, 20 * time.Millisecond
	slowCommit := slowerBy * p.took
	longest := max(time.Second, slowCommit)
	if time.Since(p.ended) >= slowCommit || time.Since(p.looked) <= longest {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	for ctx.Err() == nil && pauseWanted(ctx, view) {
		_ = fault.Sleep(ctx, poll)
	}
	p.looked = time.Now()
}

func (p *pauser) commitEnded(began time.Time) {
	p.ended = time.Now()
	// A commit that waited out a fault says nothing of the writer's pace.
	p.took = min(time.Since(began), time.Second)
}

func pauseWanted(ctx context.Context, view *View) bool {
	var until int64
	text, err := view.Store.Get(ctx, view.MetadataPath(PauseFile))
	if err == nil {
		_, err = fmt.Sscanf(string(text), pauseFormat, &until)
	}
	return err == nil && time.Now().UnixMilli() < until
}
