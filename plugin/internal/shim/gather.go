package shim

import (
	"context"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// Nothing can make Benthos's batcher send a batch early, and it is not told when its input has ended: the input first
// waits for its acknowledgements. So Benthos is given a short period, the tick, and the pieces that it sends are gathered
// here into the batches that the real policy asks for. Such a batch can be started as soon as it is waited for.

// Gathering is a batch policy whose batches start early when no more rows are to come.
type Gathering struct {
	// Count is 0 if there is no limit.
	Count, Bytes int
	Period       time.Duration
	// MayEnd says that the input may come to an end, and Database that it may be one that awaits its changes.
	MayEnd, Database bool
}

// Tick returns the period to give Benthos, and how many pieces that can add to those in flight.
func (g Gathering) Tick() (tick time.Duration, pieces int) {
	const shortest, long, mostInPeriod = 10 * time.Millisecond, 100 * time.Millisecond, 2000
	tick = max(shortest, min(g.Period/100, long), g.Period/mostInPeriod)
	// One batch is gathered while another is written.
	return min(tick, g.Period), 2 * int(g.Period/tick+1)
}

// Starter returns a Starter of pieces, which gives start whole batches. Once life has ended, none waits for more.
func (g Gathering) Starter(life context.Context, start Starter) Starter {
	tick, _ := g.Tick()
	return (&gatherer{Gathering: g, life: life, start: start, tick: tick, lastStart: time.Now()}).add
}

type gatherer struct {
	Gathering
	life  context.Context
	start Starter
	tick  time.Duration

	mu        sync.Mutex
	open      *gathered
	lastStart time.Time
	// count runs on from one full batch to the next, so that no message waits longer than under Benthos's own count.
	count int
	// nextLook is the earliest time at which to ask again whether the input has ended.
	nextLook time.Time
}

// gathered is a batch of pieces.
type gathered struct {
	messages service.MessageBatch
	bytes    int
	// streams holds the numbers that each database table's messages span.
	streams  map[*change.Stream]*span
	deadline time.Time
	// grown is when the last piece came. Only a pause after it shows that Benthos holds no more.
	grown  time.Time
	looks  int
	timer  *time.Timer
	unhook func() bool
	// begin starts the write, and started is closed once it has set result.
	begin   func() Result
	started chan struct{}
	result  Result
}

type span struct{ from, to uint64 }

func (g *gatherer) add(ctx context.Context, piece service.MessageBatch) Result {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open == nil {
		g.open = g.newBatch(ctx)
	}
	b := g.open
	offset := len(b.messages)
	b.add(piece, g.Database)
	g.count += len(piece)
	switch {
	case g.Count > 0 && g.count >= g.Count:
		excess := g.count % g.Count
		g.send()
		g.count = excess
	case b.bytes >= g.Bytes || b.awaited(false) || !b.grown.Before(b.deadline):
		g.send()
	default:
		b.timer.Reset(min(g.pause(), time.Until(b.deadline)))
	}
	return func() (map[int]error, error) { return b.resultOf(offset, len(piece)) }
}

// pause is how long a silence must last to be more than the time between two pieces.
func (g *gatherer) pause() time.Duration { return g.tick * 3 / 2 }

func (g *gatherer) newBatch(ctx context.Context) *gathered {
	b := &gathered{streams: map[*change.Stream]*span{}, started: make(chan struct{})}
	b.begin = func() Result { return g.start(ctx, b.messages) }
	// As in Benthos, periods run on from the last batch, with or without messages.
	idle := time.Since(g.lastStart)
	if idle >= g.Period {
		g.count = 0
	}
	b.deadline = time.Now().Add(g.Period - idle%g.Period)
	b.timer = time.AfterFunc(g.Period, func() { g.review(b) })
	b.unhook = context.AfterFunc(g.life, func() { g.review(b) })
	return b
}

// review starts a batch that has stopped growing, if there is no point in its waiting.
func (g *gatherer) review(b *gathered) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open != b {
		return
	}
	quiet := time.Since(b.grown) >= g.pause()
	if g.life.Err() != nil || !time.Now().Before(b.deadline) || quiet && (b.awaited(true) || g.inputEnded(b)) {
		g.send()
		return
	}
	b.timer.Reset(min(g.tick, time.Until(b.deadline)))
}

// inputEnded looks ever less often as a silence goes on, and spends at most a twentieth of the time on it.
func (g *gatherer) inputEnded(b *gathered) bool {
	began := time.Now()
	if !g.MayEnd || began.Before(g.nextLook) || began.Sub(b.grown) < g.tick<<b.looks {
		return false
	}
	b.looks++
	ended := InputsEnded()
	g.nextLook = began.Add(20 * time.Since(began))
	return ended
}

// send starts the open batch. That may block, which holds later pieces back.
func (g *gatherer) send() {
	b := g.open
	g.open, g.count, g.lastStart = nil, 0, time.Now()
	b.timer.Stop()
	b.unhook()
	b.result = b.begin()
	close(b.started)
}

func (b *gathered) add(piece service.MessageBatch, database bool) {
	b.messages = append(b.messages, piece...)
	for _, msg := range piece {
		body, _ := msg.AsBytes()
		b.bytes += len(body)
		if !database {
			continue
		}
		value, _ := msg.MetaGetMut(change.OriginKey)
		if origin, _ := value.(*change.Origin); origin != nil && origin.Shape != nil {
			b.note(origin)
		}
	}
	b.grown, b.looks = time.Now(), 0
}

func (b *gathered) note(origin *change.Origin) {
	s := b.streams[origin.Stream]
	if s == nil {
		s = &span{from: origin.Seq}
		b.streams[origin.Stream] = s
	}
	s.from, s.to = min(s.from, origin.Seq), max(s.to, origin.Seq+origin.Count)
}

// awaited reports whether the batch holds the last of the changes that an input waits for. After a silence any of
// them will do, since a processor may have dropped the last.
func (b *gathered) awaited(quiet bool) bool {
	for stream, s := range b.streams {
		if end := stream.Awaited(); s.from < end && (quiet || s.to >= end) {
			return true
		}
	}
	return false
}

// resultOf waits for the batch's write, and returns the part of its result that concerns one piece.
func (b *gathered) resultOf(offset, messages int) (map[int]error, error) {
	<-b.started
	all, err := b.result()
	failed := map[int]error{}
	for i, reason := range all {
		if i >= offset && i < offset+messages {
			failed[i-offset] = reason
		}
	}
	return failed, err
}
