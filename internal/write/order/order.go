// Package order says which of two changes to a key is the later, whichever of them arrives first.
//
// Start with Order and Domain, in order.go. A Memo is what is known of a key's last change. Memos are kept in two places:
//
//   - The Window (window.go), in memory, is for our own inputs' streams. Their watermarks say when a memo can be dropped.
//   - The History (history.go), stored beside the table by package keyorder, is for `order_by`, other Kafka inputs and
//     GoldenGate. Nothing limits how late their changes come, so these orders are called durable.
package order

import (
	"cmp"
	"hash/fnv"
	"math/rand/v2"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// Domain is a set of changes whose orders can be compared: one stream, one Kafka partition, all values of `order_by`, or
// all GoldenGate positions. Between domains, the change that arrives later wins.
type Domain struct {
	// ID is set for a domain whose orders are durable: the table stores them, since a late change can come at any time.
	ID uint64
	// Watermark says that no change with a lower number can still come.
	Watermark uint64
	// Stream is set for one of our inputs' streams, and Seen then holds the numbers from watermark on that have come.
	Stream *change.Stream
	Seen   *roaring64.Bitmap
	// ChangesEnd is the number after the last that has come and may be anything but a row of a database's load.
	ChangesEnd uint64
	// Retired says that another generation has taken the stream's place.
	Retired bool
	// Reader, for a Kafka partition, tells this process from others, and Written is the latest timestamp that has come.
	Reader, Written uint64
}

// The ids of the domains of `order_by` and of GoldenGate's positions. Those of Kafka partitions are higher.
const (
	OrderByID = 1
	TrailID   = 2
)

// PartitionDomain returns the domain of a partition that another Kafka input reads.
func PartitionDomain(name string) *Domain {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return &Domain{ID: max(hash.Sum64(), TrailID+1), Reader: uint64(rand.Uint32())}
}

// OnlyLoads reports whether everything from the watermark on has arrived and is a row of one initial load. Such rows
// have distinct keys, so none can overtake another, and the window need not remember them.
func (d *Domain) OnlyLoads() bool {
	return d.Stream != nil && d.ChangesEnd <= d.Watermark && !d.Seen.IsEmpty() && d.Seen.Maximum()-d.Watermark < d.Seen.GetCardinality()
}

// Order is a change's place in its domain. The zero value has none.
type Order struct {
	Domain *Domain
	Number uint64
	Text   string
	// Minor is the piece among the rows that share a stream's number, or the time of a GoldenGate record.
	Minor uint64
}

// Compare is for orders of one domain.
func (a Order) Compare(b Order) int {
	if a.Number != b.Number {
		return cmp.Compare(a.Number, b.Number)
	}
	return cmp.Or(cmp.Compare(a.Text, b.Text), cmp.Compare(a.Minor, b.Minor))
}

// Before reports whether a is known to be older than b. Orders of different domains are never before each other.
func (a Order) Before(b Order) bool {
	switch {
	case a.Domain == nil || a.Domain != b.Domain:
		return false
	case a.Domain.ID == TrailID:
		// A trail can start again and a clock can go back, so a record is the older only if both say so.
		return a.Number < b.Number && a.Minor <= b.Minor
	}
	return a.Compare(b) < 0
}

// Reaches reports whether a is known to be b or later.
func (a Order) Reaches(b Order) bool { return a.Domain == b.Domain && !a.Before(b) }

// Durable reports whether the order is kept in the table's History, and not in its Window.
func (a Order) Durable() bool { return a.Domain != nil && a.Domain.ID != 0 }

// expired reports whether no earlier change of the same stream can still be written, so that the order can be forgotten.
func (a Order) expired() bool {
	return a.Number < a.Domain.Watermark || a.Domain.Retired || a.Domain.Stream.Superseded()
}

// See notes that a stream's numbers from one up to another have arrived. load says that they are all rows of an initial load.
func (d *Domain) See(origin *change.Origin, from, to uint64, load bool) {
	if origin.Watermark > d.Watermark {
		d.Watermark = origin.Watermark
		d.Seen.RemoveRange(0, d.Watermark)
	}
	if to > d.Watermark {
		d.Seen.AddRange(max(from-origin.Unused, d.Watermark), to)
	}
	if !load {
		d.ChangesEnd = max(d.ChangesEnd, to)
	}
}
