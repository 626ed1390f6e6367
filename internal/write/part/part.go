// Package part defines what the writer takes in: a Part of a message, and an Item, which is one change of it.
// The Sequencer gives each part its order as it arrives.
package part

import (
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/format"
	"github.com/dlc-iceberg/dlc-connect/internal/write/order"
)

// Part is a run of one message's changes that have the same target and order. An Alter has one to itself.
// The caller sets the fields down to Hints, and the writer sets the rest.
type Part struct {
	// Message is the message's index in its batch.
	Message int
	// Metadata, which may be nil, is the message's.
	Metadata format.Metadata
	// MetadataOf is set if the part stands for several messages, from Message on, that have one change each. Such a part
	// has no order, and is for a table that rejects no message.
	MetadataOf func(change int) format.Metadata
	// Target has no Name if none could be found, and each change then has an Err.
	Target  *route.Target
	Changes []change.Change

	// Origin is set for a message from one of our inputs. With PerRow each of the message's changes has a
	// number of its own, and First is the index among them of Changes[0].
	Origin *change.Origin
	PerRow bool
	First  int
	// OrderBy is the value of `order_by`, as EncodeOrder gives it, and OrderExpression that field's text.
	OrderBy, OrderExpression string
	// Log and Offset place a message that another Kafka input has read. Written is its timestamp in milliseconds, or 0.
	Log             string
	Offset, Written uint64
	// Trail says that there is no Log, and that Offset and Written are a GoldenGate record's `pos` and `op_ts`.
	Trail bool
	// Hints, if set, reports the types that the message's values had before they were spelled as JSON.
	Hints func(hint func(column string, t iceberg.Type))

	Order order.Order
	// Horizon is the latest timestamp in the part's log, as far as that has come.
	Horizon uint64
	// Watermark says that the stream's numbers below it are acknowledged, and Gap that some above it and below the
	// part's have not come yet.
	Watermark uint64
	Gap       bool
	// Redelivered says that the message has come before. Our inputs send one again only when all before it are acknowledged.
	Redelivered bool
	// Piece counts the rows that came before the part's and share its number.
	Piece uint64
	// DeadLettered holds the changes that go to the dead-letter table.
	DeadLettered map[int32]bool
	// Failed says why the part is not written.
	Failed error
}

// Messages returns how many messages the part stands for.
func (p *Part) Messages() int {
	if p.MetadataOf != nil {
		return len(p.Changes)
	}
	return 1
}

// Stream returns nil unless the part comes from one of our inputs.
func (p *Part) Stream() *change.Stream {
	if p.Origin == nil {
		return nil
	}
	return p.Origin.Stream
}

// HandedOver reports whether another process has taken the part's stream, as when a Kafka group rebalances. The input
// expects that, so the part is dropped without an error.
func (p *Part) HandedOver() bool {
	stream := p.Stream()
	return stream != nil && stream.Movable && stream.Superseded()
}

// Numbers returns the range of its stream's numbers that the part takes.
func (p *Part) Numbers() (from, to uint64) {
	if p.PerRow {
		from = p.Origin.Seq + uint64(p.First)
		return from, from + uint64(len(p.Changes))
	}
	return p.Origin.Seq, p.Origin.Seq + max(p.Origin.Count, 1)
}

// CountPieces sets Piece. Processors can split a message into many that share its number, and those are told apart by the
// order in which they reach one output. It must be called in that order.
func (p *Part) CountPieces(output any) {
	if p.Origin == nil || p.PerRow {
		return
	}
	var counted bool
	p.Piece, counted = p.Origin.Tally(output, len(p.Changes))
	if !counted {
		p.Piece = uint64(p.First)
	}
}

// Item is one change of a part.
type Item struct {
	*Part
	Index int32
}

// Change returns the change itself.
func (i Item) Change() *change.Change { return &i.Changes[i.Index] }

// ReplayMetadata returns the metadata under which the change, sent again, means the same.
func (i Item) ReplayMetadata() map[string]string {
	if i.MetadataOf != nil {
		return format.ReplayMetadata(i.MetadataOf(int(i.Index)), 0)
	}
	return format.ReplayMetadata(i.Metadata, i.First+int(i.Index))
}

// EmptiesTable reports whether the change removes all the rows of its source.
func (i Item) EmptiesTable() bool {
	return i.Change().Op == change.Truncate || i.Change().Op == change.Clear
}

// Number returns the change's sequence number. The part must have an Origin.
func (i Item) Number() uint64 {
	if i.PerRow {
		return i.Origin.Seq + uint64(i.First) + uint64(i.Index)
	}
	return i.Origin.Seq
}

// ID names the change within its stream. The part must have an Origin.
func (i Item) ID() RowID {
	if i.PerRow {
		return RowID{Number: i.Number()}
	}
	return RowID{i.Number(), i.Piece + uint64(i.Index)}
}

// ExactOrder is the part's order, refined for a stream to this very change.
func (i Item) ExactOrder() order.Order {
	o := i.Order
	if o.Domain != nil && o.Domain.Stream != nil {
		id := i.ID()
		o.Number, o.Minor = id.Number, id.Piece
		if !i.Change().Replaced {
			o.Minor |= 1 << 63 // It follows the old row that shares its number, in whichever order they arrive.
		}
	}
	return o
}

// Position says where the change stands in its source, or is empty if that is unknown.
func (i Item) Position() string {
	switch {
	case i.Stream() != nil:
		return i.Stream().Name + "@" + strconv.FormatUint(i.Number(), 10)
	case i.Log != "":
		return i.Log + "@" + strconv.FormatUint(i.Offset, 10)
	}
	return ""
}

// StreamName is what all of a stream's generations and owners share.
// A table's own stream and that of its replacement run side by side, and so have two.
type StreamName struct {
	pipeline, name string
	replacement    bool
}

// StreamNameOf returns the name of a stream.
func StreamNameOf(s *change.Stream) StreamName {
	return StreamName{s.Pipeline, s.Name, s.Replacement != ""}
}

// RowID names a row of a stream: the number of its message, and its place among the rows made of that message.
type RowID struct{ Number, Piece uint64 }
