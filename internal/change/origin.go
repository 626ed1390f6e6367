package change

import "sync/atomic"

// OriginKey is the metadata key under which our inputs attach an *Origin to each message.
const OriginKey = "dlc_origin"

// Origin tells the output where a message of one of our inputs stands in its source. It is immutable.
type Origin struct {
	// Shape describes the rows. It is nil when the message's format does, as for Kafka records.
	Shape  *Shape
	Stream *Stream
	// Seq numbers the message's first row within Stream, and Count says how many numbers the message
	// takes. A packed message takes one for each row.
	Seq, Count uint64
	// Unused counts the numbers just below Seq that no message takes, such as those of Kafka's transaction markers.
	Unused uint64
	// Watermark says that every number below it had been acknowledged when the message was read.
	Watermark uint64
	// Ops gives each row's operation in a packed message. When nil, the `operation` metadata does.
	Ops []Op
	// MetadataOf, in a message of many Kafka records, returns the metadata that one row's record has of its own.
	MetadataOf func(row int) Metadata
	// Block is set if the message holds typed rows, and is their typed.Block. The body is the same bytes, so that a batch
	// policy counts them. They are only ever read from here, where nothing but an input of ours can put them.
	Block []byte
	// Marks gives, in order, the positions of a database's logged changes.
	Marks []Mark
	// Row is the row as it was read. It is set where the output must see what processors have made of it.
	Row []byte

	// Delivery.Place sets these.
	delivery *Delivery
	index    int
}

// Metadata is a message's metadata.
type Metadata interface {
	MetaGetMut(key string) (any, bool)
}

// Stream is a numbered run of changes: one table of a database, or one Kafka partition. Each commit
// records which numbers it holds, so an append table can skip them when they are read again.
type Stream struct {
	// Pipeline and Name identify the stream in the lake.
	Pipeline, Name string
	// Generation names one numbering. Within a generation a change has the same number on every replay.
	// A source picks a new one when that cannot hold, as when it reads a table afresh, and what the lake
	// recorded for the old one is then forgotten.
	Generation string
	// Replacement is the id of the reload whose rows the stream carries. It is empty if they are for the target itself.
	Replacement string
	// Epoch is the fencing token. It grows each time a process takes the stream over, and a table that has seen a
	// later one refuses this one.
	Epoch uint64
	// Movable says that the stream passes between running processes as a matter of course. The output then
	// acknowledges the changes that it drops as superseded, which would otherwise be logged and sent to a fallback.
	Movable bool
	Jump    Jump

	superseded atomic.Bool
	awaited    atomic.Uint64
}

// Await records that the changes numbered below end are waited for, so the output is not to hold them for a fuller batch.
func (s *Stream) Await(end uint64) { s.awaited.Store(end) }

// Awaited returns the number that Await was last given.
func (s *Stream) Awaited() uint64 { return s.awaited.Load() }

// Supersede records that a newer process owns the stream. The output writes none of its changes from then on.
func (s *Stream) Supersede() { s.superseded.Store(true) }

// Superseded reports whether a newer process is known to own the stream.
func (s *Stream) Superseded() bool { return s.superseded.Load() }

// Jump is the last time that reading did not continue from the saved position, as when a Kafka group's offsets
// are set by hand or expire. The zero value stands for none.
type Jump struct {
	// Epoch is that of the first owner after the jump, which began at the number To.
	Epoch uint64 `json:"epoch"`
	To    uint64 `json:"to"`
	// Unasked says that the saved position was missing, so changes may have been skipped, and that the user has not
	// agreed to that.
	Unasked bool `json:"unasked,omitempty"`
	// Unidentified says that the stream has a new Generation though it may be the same one, so changes could be stored
	// twice, and that the user has not agreed to that.
	Unidentified bool `json:"unidentified,omitempty"`
}
