package write

import (
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/format"
)

// Part is a run of one message's changes that have the same target and order. An Alter has one to itself.
type Part struct {
	// Message is the message's index in its batch.
	Message int
	// Metadata, which may be nil, is the message's.
	Metadata format.Metadata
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

	order order
	// horizon is the latest timestamp in the part's log, as far as that has come.
	horizon uint64
	// floor says that the stream's numbers below it are acknowledged, and gap that some above it and below the
	// part's have not come yet.
	floor uint64
	gap   bool
	// again says that the message has come before. Our inputs send one again only when all before it are acknowledged.
	again bool
	// piece counts the rows that came before the part's and share its number.
	piece uint64
	// aside holds the changes that go to the dead-letter table.
	aside map[int32]bool
	// failed says why the part is not written.
	failed error
}

func (p *Part) stream() *change.Stream {
	if p.Origin == nil {
		return nil
	}
	return p.Origin.Stream
}

// handedOver reports whether the part was dropped in a way that its input expects, and learns of from the stream.
func (p *Part) handedOver() bool {
	stream := p.stream()
	return stream != nil && stream.Movable && stream.Superseded()
}

// numbers returns the range of its stream's numbers that the part takes.
func (p *Part) numbers() (from, to uint64) {
	if p.PerRow {
		from = p.Origin.Seq + uint64(p.First)
		return from, from + uint64(len(p.Changes))
	}
	return p.Origin.Seq, p.Origin.Seq + max(p.Origin.Count, 1)
}

// tally finds the part's place among the rows that share its number. It is called in the order of arrival.
func (p *Part) tally(output *Sink) {
	if p.Origin == nil || p.PerRow {
		return
	}
	var counted bool
	if p.piece, counted = p.Origin.Tally(output, len(p.Changes)); !counted {
		p.piece = uint64(p.First)
	}
}

// addTo adds the part's rows to a set.
func (p *Part) addTo(rows *rowSet) {
	if p.PerRow {
		rows.first.AddRange(p.numbers())
		return
	}
	rows.add(p.Origin.Seq, span{p.piece, p.piece + uint64(len(p.Changes))})
}

// item is one change of a part.
type item struct {
	*Part
	index int32
}

func (i item) change() *change.Change { return &i.Changes[i.index] }

func (i item) empties() bool {
	return i.change().Op == change.Truncate || i.change().Op == change.Clear
}

func (i item) number() uint64 {
	if i.PerRow {
		return i.Origin.Seq + uint64(i.First) + uint64(i.index)
	}
	return i.Origin.Seq
}

func (i item) id() rowID {
	if i.PerRow {
		return rowID{number: i.number()}
	}
	return rowID{i.number(), i.piece + uint64(i.index)}
}

func (i item) ordinal() order {
	o := i.order
	if o.domain != nil && o.domain.stream != nil {
		id := i.id()
		o.n, o.minor = id.number, id.piece
		if !i.change().Replaced {
			o.minor |= 1 << 63 // It follows the old row that shares its number, in whichever order they arrive.
		}
	}
	return o
}

// position says where the change stands in its source, or is empty if that is unknown.
func (i item) position() string {
	switch {
	case i.stream() != nil:
		return i.stream().Name + "@" + strconv.FormatUint(i.number(), 10)
	case i.Log != "":
		return i.Log + "@" + strconv.FormatUint(i.Offset, 10)
	}
	return ""
}

// badRow is a change that cannot be stored.
type badRow struct {
	item
	err error
}
