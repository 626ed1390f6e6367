package order

import (
	"maps"

	"github.com/dlc-iceberg/dlc-connect/internal/table/keyindex"
)

// packedMemo is a memo of a stream's change, in little enough space that a look-up reads one cache line.
type packedMemo struct {
	domain        *Domain
	number, minor uint64
	// whole is set only where a partial update has left more than an order.
	whole *Memo
}

func (m Memo) pack() packedMemo {
	p := packedMemo{domain: m.Domain, number: m.Number, minor: m.Minor}
	if m.Older != nil || m.Departure != nil {
		p.whole = new(m)
	}
	return p
}

func (p packedMemo) unpack() Memo {
	if p.whole != nil {
		return *p.whole
	}
	return Memo{Order: Order{Domain: p.domain, Number: p.number, Minor: p.minor}}
}

// Window remembers the last change to each key from our own inputs' streams. Processors that run in parallel deliver
// changes out of order, and an older one must not replace a newer. A key is kept at least until the watermark passes it.
// Only the table's owner may use it.
type Window struct {
	keys keyindex.Map[packedMemo]
	// truncates holds the last truncate in each domain, by the source that it emptied or "".
	truncates map[TruncateScope]Order
	sweepAt   int
}

// TruncateScope is what a truncate applies to: the changes of one domain, and of one source table or, with "", of all.
type TruncateScope struct {
	Domain *Domain
	Source string
}

// Record takes in a job as it is queued: the truncates so far, and n keys. memoOf is nil for a key that the job left alone.
func (w *Window) Record(truncates map[TruncateScope]Order, n int, key func(int) []byte, memoOf func(int) *Memo) {
	var last *Domain
	needed := false
	for i := range w.keys.Warmed(n, key) {
		latest := memoOf(i)
		if latest == nil {
			continue
		}
		if latest.Domain != last {
			last = latest.Domain
			needed = last != nil && last.Stream != nil && !last.OnlyLoads()
		}
		if needed && latest.Number >= last.Watermark {
			w.keys.Set(key(i), latest.pack())
		}
	}
	w.truncates = truncates
	if w.Len() >= w.sweepAt {
		w.Sweep()
	}
}

// Sweep forgets the keys and truncates that no change can still come before.
func (w *Window) Sweep() {
	const leastGrowth = 1024
	w.keys.DeleteFunc(func(p packedMemo) bool { return p.unpack().expired() })
	w.sweepAt = w.Len() + max(w.Len()/4, leastGrowth)
	// Queued jobs share the map.
	w.truncates = maps.Clone(w.truncates)
	maps.DeleteFunc(w.truncates, func(_ TruncateScope, o Order) bool { return o.expired() })
}

// WindowReader is one job's view of the window, and keeps a copy of every answer. Once the job is queued, the window
// takes in its changes and those of later jobs. If the job is then staged again, it gets the answers that it got before.
type WindowReader struct {
	// live is nil once the job is queued.
	live      *Window
	keys      keyindex.Map[packedMemo]
	Truncates map[TruncateScope]Order
	newer     map[Order]*keyindex.Map[struct{}]
}

// Reader starts a job's reading of the window.
func (w *Window) Reader() *WindowReader {
	return &WindowReader{live: w, Truncates: w.truncates, newer: map[Order]*keyindex.Map[struct{}]{}}
}

// Detach has the reader answer from its own copies from now on.
func (r *WindowReader) Detach() { r.live = nil }

// Warm brings the entries of n keys into the processor's cache.
func (r *WindowReader) Warm(n int, key func(int) []byte) {
	if r.live != nil {
		r.live.keys.Warm(n, key)
	}
}

// Get returns what earlier jobs have done to a key, or the zero value.
func (r *WindowReader) Get(key []byte) Memo {
	if r.live == nil {
		m, _ := r.keys.Get(key)
		return m.unpack()
	}
	m, ok := r.live.keys.Get(key)
	if ok {
		r.keys.Set(key, m)
	}
	return m.unpack()
}

// Knows reports whether an earlier job may have changed a key. It is quick when the window is empty.
func (r *WindowReader) Knows(key []byte) bool {
	return (r.live == nil || r.live.Len() > 0) && r.Get(key).Domain != nil
}

// NewerThan returns the keys that earlier jobs have changed later than o.
func (r *WindowReader) NewerThan(o Order) *keyindex.Map[struct{}] {
	if r.newer[o] == nil {
		keys := &keyindex.Map[struct{}]{}
		if r.live != nil && o.Domain != nil {
			for key, m := range r.live.keys.All() {
				if o.Before(m.unpack().Order) {
					keys.Set(key, struct{}{})
				}
			}
		}
		r.newer[o] = keys
	}
	return r.newer[o]
}

// Len returns how many keys the window has.
func (w *Window) Len() int { return w.keys.Len() }
