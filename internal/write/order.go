package write

import (
	"cmp"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// domain is a set of changes whose orders can be compared. Between domains, the order of arrival rules.
type domain struct {
	// id is set for a domain whose orders last: the table stores them, since a late change can come at any time.
	id uint64
	// floor says that no change with a lower number can still come.
	floor uint64
	// stream is set for one of our inputs' streams, and seen then holds the numbers from floor on that have come.
	stream *change.Stream
	seen   *roaring64.Bitmap
	// changed is the number after the last that has come and may be anything but a row of a database's load.
	changed uint64
	// retired says that another generation has taken the stream's place.
	retired bool
	// reader, for a Kafka partition, tells this process from others, and written is the latest timestamp that has come.
	reader, written uint64
}

// The ids of the domains of `order_by` and of GoldenGate's positions. Those of Kafka partitions are higher.
const (
	orderByID = 1
	trailID   = 2
)

// logDomain returns the domain of a partition that another Kafka input reads.
func logDomain(name string) *domain {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return &domain{id: max(hash.Sum64(), trailID+1), reader: uint64(rand.Uint32())}
}

// onlyLoads reports whether all that can still come again, or late, from below the numbers seen is rows of one load.
// Those have keys of their own, so none can overtake another.
func (d *domain) onlyLoads() bool {
	return d.stream != nil && d.changed <= d.floor && !d.seen.IsEmpty() && d.seen.Maximum()-d.floor < d.seen.GetCardinality()
}

// order is a change's place in its domain. The zero value has none.
type order struct {
	domain *domain
	n      uint64
	text   string
	// minor is the piece among the rows that share a stream's number, or the time of a GoldenGate record.
	minor uint64
}

// compare is for orders of one domain.
func (a order) compare(b order) int {
	if a.n != b.n {
		return cmp.Compare(a.n, b.n)
	}
	return cmp.Or(cmp.Compare(a.text, b.text), cmp.Compare(a.minor, b.minor))
}

func (a order) before(b order) bool {
	switch {
	case a.domain == nil || a.domain != b.domain:
		return false
	case a.domain.id == trailID:
		// A trail can start again and a clock can go back, so a record is the older only if both say so.
		return a.n < b.n && a.minor <= b.minor
	}
	return a.compare(b) < 0
}

// reaches reports whether a is known to be b or later.
func (a order) reaches(b order) bool { return a.domain == b.domain && !a.before(b) }

func (a order) lasts() bool { return a.domain != nil && a.domain.id != 0 }

// settled reports whether no change before this one of a stream can still be written.
func (a order) settled() bool {
	return a.n < a.domain.floor || a.domain.retired || a.domain.stream.Superseded()
}

// streamName is what all of a stream's generations and owners share.
type streamName struct{ pipeline, name string }

func nameOf(s *change.Stream) streamName { return streamName{s.Pipeline, s.Name} }

// domains gives parts their orders.
type domains struct {
	orderBy, trail domain
	streams        map[*change.Stream]*domain
	// latest holds the stream that came last under each name.
	latest map[streamName]*change.Stream
	logs   map[string]*domain
}

func (d *domains) admit(parts []Part, empty []*change.Origin) {
	if d.streams == nil {
		d.streams, d.latest, d.logs = map[*change.Stream]*domain{}, map[streamName]*change.Stream{}, map[string]*domain{}
		d.orderBy.id, d.trail.id = orderByID, trailID
	}
	maps.DeleteFunc(d.streams, func(s *change.Stream, _ *domain) bool { return s.Superseded() })
	for i := range parts {
		parts[i].again = d.hasSeen(&parts[i])
	}
	for _, origin := range empty {
		d.see(&Part{Origin: origin})
	}
	for i := range parts {
		d.see(&parts[i])
	}
	now := uint64(time.Now().UnixMilli())
	for i := range parts {
		p := &parts[i]
		if s := p.order.domain; s != nil {
			from, _ := p.numbers()
			p.floor, p.gap = s.floor, from > s.floor && s.seen.Rank(from-1) < from-s.floor
		}
		switch {
		case p.OrderBy != "":
			p.order = order{domain: &d.orderBy, text: p.OrderBy}
		case p.order.domain != nil:
		case p.Trail:
			p.order = order{domain: &d.trail, n: p.Offset, minor: p.Written}
			p.horizon = p.Written
		case p.Log != "":
			if d.logs[p.Log] == nil {
				d.logs[p.Log] = logDomain(p.Log)
			}
			log := d.logs[p.Log]
			log.written = max(log.written, min(p.Written, now))
			p.order, p.horizon = order{domain: log, n: p.Offset}, max(log.written, p.Written)
		}
	}
}

// see puts a numbered part in its stream's domain.
func (d *domains) see(p *Part) {
	stream := p.stream()
	if stream == nil {
		return
	}
	if d.streams[stream] == nil {
		d.begin(stream)
	}
	p.order.domain = d.streams[stream]
	p.order.domain.see(p)
}

// begin gives a stream a domain, and retires that of its previous generation. An input has nothing of one
// generation in flight once it sends the next.
func (d *domains) begin(stream *change.Stream) {
	d.streams[stream] = &domain{stream: stream, seen: roaring64.New()}
	if stream.Superseded() {
		return
	}
	name := nameOf(stream)
	if previous := d.streams[d.latest[name]]; previous != nil && previous.stream.Generation != stream.Generation {
		previous.retired = true
		delete(d.streams, previous.stream)
	}
	d.latest[name] = stream
}

func (d *domains) hasSeen(p *Part) bool {
	s := d.streams[p.stream()]
	return s != nil && p.Origin.Seq < s.changed && s.seen.Contains(p.Origin.Seq)
}

func (d *domain) see(p *Part) {
	if p.Origin.Watermark > d.floor {
		d.floor = p.Origin.Watermark
		d.seen.RemoveRange(0, d.floor)
	}
	from, to := p.numbers()
	if to > d.floor {
		d.seen.AddRange(max(from-p.Origin.Unused, d.floor), to)
	}
	if p.Origin.Shape == nil || len(p.Changes) == 0 || slices.ContainsFunc(p.Changes, func(c change.Change) bool { return c.Op != change.Load }) {
		d.changed = max(d.changed, to)
	}
}
