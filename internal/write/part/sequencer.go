package part

import (
	"maps"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/write/order"
)

// Sequencer gives parts their orders, and tracks which numbers of each stream have arrived. The zero value is ready.
// It must see every batch once, in the order of arrival.
type Sequencer struct {
	orderBy, trail order.Domain
	streams        map[*change.Stream]*order.Domain
	// latest holds the stream that came last under each name.
	latest map[StreamName]*change.Stream
	logs   map[string]*order.Domain
}

// Admit sets the Order, Horizon, Watermark, Gap and Redelivered of a batch's parts. empty lists its numbered messages that gave no part.
func (q *Sequencer) Admit(parts []Part, empty []*change.Origin) {
	if q.streams == nil {
		q.streams, q.latest, q.logs = map[*change.Stream]*order.Domain{}, map[StreamName]*change.Stream{}, map[string]*order.Domain{}
		q.orderBy.ID, q.trail.ID = order.OrderByID, order.TrailID
	}
	maps.DeleteFunc(q.streams, func(s *change.Stream, _ *order.Domain) bool { return s.Superseded() })
	for i := range parts {
		parts[i].Redelivered = q.hasSeen(&parts[i])
	}
	for _, origin := range empty {
		q.see(&Part{Origin: origin})
	}
	for i := range parts {
		q.see(&parts[i])
	}
	now := uint64(time.Now().UnixMilli())
	for i := range parts {
		p := &parts[i]
		if s := p.Order.Domain; s != nil {
			from, _ := p.Numbers()
			p.Watermark = s.Watermark
			p.Gap = from > s.Watermark && s.Seen.Rank(from-1) < from-s.Watermark
		}
		switch {
		case p.OrderBy != "":
			p.Order = order.Order{Domain: &q.orderBy, Text: p.OrderBy}
		case p.Order.Domain != nil:
		case p.Trail:
			p.Order = order.Order{Domain: &q.trail, Number: p.Offset, Minor: p.Written}
			p.Horizon = p.Written
		case p.Log != "":
			if q.logs[p.Log] == nil {
				q.logs[p.Log] = order.PartitionDomain(p.Log)
			}
			log := q.logs[p.Log]
			log.Written = max(log.Written, min(p.Written, now))
			p.Order = order.Order{Domain: log, Number: p.Offset}
			p.Horizon = max(log.Written, p.Written)
		}
	}
}

// see puts a numbered part in its stream's domain.
func (q *Sequencer) see(p *Part) {
	stream := p.Stream()
	if stream == nil {
		return
	}
	if q.streams[stream] == nil {
		q.begin(stream)
	}
	p.Order.Domain = q.streams[stream]
	from, to := p.Numbers()
	changes := slices.ContainsFunc(p.Changes, func(c change.Change) bool { return c.Op != change.Load })
	p.Order.Domain.See(p.Origin, from, to, p.Origin.Shape != nil && len(p.Changes) > 0 && !changes)
}

// begin gives a stream a domain, and retires that of its previous generation. An input has nothing of one
// generation in flight once it sends the next.
func (q *Sequencer) begin(stream *change.Stream) {
	q.streams[stream] = &order.Domain{Stream: stream, Seen: roaring64.New()}
	if stream.Superseded() {
		return
	}
	name := StreamNameOf(stream)
	if previous := q.streams[q.latest[name]]; previous != nil && previous.Stream.Generation != stream.Generation {
		previous.Retired = true
		delete(q.streams, previous.Stream)
	}
	q.latest[name] = stream
}

func (q *Sequencer) hasSeen(p *Part) bool {
	s := q.streams[p.Stream()]
	return s != nil && p.Origin.Seq < s.ChangesEnd && s.Seen.Contains(p.Origin.Seq)
}
