package change

import "sync"

// Delivery is one sending of a batch of messages. A batch that is sent again is a new delivery.
//
// Processors may make any number of rows of one message, and spread them over several batches. Those rows share the
// message's number, so each output tells them apart by counting them as they come. A replay gives the same counts.
type Delivery struct {
	size int

	mu sync.Mutex
	// counts holds, for each output and then each message, how many rows have come.
	counts map[any][]uint64
}

// Place adds a message to the delivery, and returns its origin. All messages are placed before any is sent.
func (d *Delivery) Place(origin Origin) Origin {
	origin.delivery, origin.index = d, d.size
	d.size++
	return origin
}

// Tally counts rows made of the message that have reached an output, and returns how many had come before them. It
// reports false for an origin that is in no delivery.
func (o *Origin) Tally(output any, rows int) (before uint64, ok bool) {
	d := o.delivery
	if d == nil {
		return 0, false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	counts := d.counts[output]
	if counts == nil {
		if d.counts == nil {
			d.counts = map[any][]uint64{}
		}
		counts = make([]uint64, d.size)
		d.counts[output] = counts
	}
	before = counts[o.index]
	counts[o.index] += uint64(rows) //nolint:gosec // A count is not negative.
	return before, true
}

// Reached reports whether a row made of the delivery's nth message has come to any output.
func (d *Delivery) Reached(n int) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, counts := range d.counts {
		if counts[n] > 0 {
			return true
		}
	}
	return false
}

// ReachedOutput is Reached for one output.
func (d *Delivery) ReachedOutput(output any, n int) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	counts := d.counts[output]
	return counts != nil && counts[n] > 0
}
