package kafka

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/source/ack"
)

// recordCost is about what the client and Benthos hold in memory for a record, beside its key and value.
const recordCost = 1000

// Batch is records of one partition, in the order of their offsets.
type Batch struct {
	Records []*kgo.Record
	Stream  *change.Stream
	// Watermark says that every offset below it had been acknowledged when the batch was read.
	Watermark uint64
	// From follows the last record of the batch before. Transactions and compaction leave offsets without records.
	From uint64

	ack.Status
	partition *partition
	// end is the partition's position once this batch and those before it are acknowledged.
	end     position
	written time.Time
	cost    int
}

type partitionID struct {
	topic string
	index int32
}

func (id partitionID) String() string { return fmt.Sprintf("%s/%d", id.topic, id.index) }

// partition is one assignment of a partition to this member.
type partition struct {
	id      partitionID
	topicID string
	stream  *change.Stream
	// watermark is the offset below which every record of the stream has been acknowledged.
	watermark int64
	// from is the next batch's From.
	from int64
	// read follows the last record fetched, reached the unbroken run of acknowledged ones, and committed is
	// what the group is known to hold.
	read, reached, committed position
	// window holds each batch until it and all before it are acknowledged.
	window ack.Window[*Batch]
	// inFlight counts the batches that Next has returned and whose fate is not yet known.
	inFlight int
	// leaving says that the partition is being given up, so no more of its batches go out.
	leaving bool

	// end is where the partition ended at the last fetch.
	end int64
	// resetTo is where the client last went back to because the broker had lost records.
	resetTo int64
	// behindStart says that the log was seen to start past read, which has not moved since.
	behindStart bool
	// gone is the error that showed the topic to be deleted.
	gone error
}

func newPartition(pipeline string, id partitionID, at position) *partition {
	return &partition{id: id, topicID: at.TopicID, watermark: at.Offset, from: at.Offset, read: at, reached: at, committed: at,
		stream: newStream(pipeline, id, at)}
}

func newStream(pipeline string, id partitionID, at position) *change.Stream {
	return &change.Stream{Pipeline: pipeline, Name: id.String(), Generation: at.Generation, Epoch: at.Owner, Movable: true, Jump: at.Jump}
}

// renumber starts a generation at an offset that has been used before. Its name follows from where the log
// diverged, so an owner that comes upon the same place after a crash chooses the same one.
func (p *partition) renumber(offset int64) {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s@%d", p.read.Generation, offset))
	p.read.Generation = fmt.Sprintf("%x", sum[:8])
	p.read.Jump = change.Jump{}
	p.watermark, p.from = offset, offset
	p.stream = newStream(p.stream.Pipeline, p.id, p.read)
	p.skipTo(offset)
}

// skipTo moves the position to an offset without reading records, as when the topic no longer has those before it.
func (p *partition) skipTo(offset int64) {
	p.read.EpochOffset = kgo.EpochOffset{Epoch: -1, Offset: offset}
	p.mark()
}

// mark has the group take the position read, once the batches before it are acknowledged.
func (p *partition) mark() {
	b := &Batch{Stream: p.stream, partition: p, end: p.read}
	p.window = append(p.window, b)
	p.ack(b) // It frees nothing, since any batch before it is unacknowledged.
}

// maySend reports whether a batch may go out.
func (b *Batch) maySend() bool {
	p := b.partition
	// A table remembers one generation of a partition, and would forget what it holds at each switch between two.
	// So a new one waits until the group has it, and no owner can return to the old.
	if b.Stream.Generation != p.committed.Generation {
		return false
	}
	return p.window.MaySend(b)
}

// add makes a batch of the next records fetched. It has no Records if all were transaction markers.
func (p *partition) add(records []*kgo.Record) *Batch {
	last := records[len(records)-1]
	p.read.EpochOffset = kgo.EpochOffset{Epoch: last.LeaderEpoch, Offset: last.Offset + 1}
	p.behindStart = false
	b := &Batch{Stream: p.stream, Watermark: uint64(p.watermark), From: uint64(p.from), partition: p, end: p.read, written: records[0].Timestamp}
	if b.written.UnixMilli() <= 0 {
		b.written = time.Now()
	}
	b.Records = make([]*kgo.Record, 0, len(records))
	for _, r := range records {
		if r.Attrs.IsControl() {
			continue
		}
		b.Records = append(b.Records, r)
		p.from = r.Offset + 1
		b.cost += recordCost + len(r.Key) + len(r.Value)
		for _, h := range r.Headers {
			b.cost += len(h.Key) + len(h.Value)
		}
	}
	p.window = append(p.window, b)
	return b
}

// ack returns the cost that it frees. A batch counts until those before it are acknowledged, which bounds
// how far reading runs ahead of one that keeps failing, and so what a table must remember.
func (p *partition) ack(b *Batch) (freed int) {
	p.window.Ack(b)
	p.window.Retire(func(oldest *Batch) bool {
		p.reached = oldest.end
		freed += oldest.cost
		if oldest.Stream == p.stream {
			p.watermark = oldest.end.Offset
		}
		return true
	})
	return freed
}

// abandon has the output drop what it still holds of the partition, and returns the cost that this frees.
func (p *partition) abandon() (freed int) {
	p.stream.Supersede() // Even with nothing in flight, this lets the output forget the stream.
	for _, b := range p.window {
		b.Stream.Supersede()
		freed += b.cost
	}
	p.leaving = true
	p.window = nil
	return freed
}
