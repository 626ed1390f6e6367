package park

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/klauspost/compress/zstd"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/mirror"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

const segmentVersion = 1

// Message is a message as it reached the output, after the processors.
type Message struct {
	Origin *change.Origin `json:"-"`
	// Body is the record's own bytes, or a database's rows as JSON.
	Body []byte `json:"-"`
	// Metadata holds the values that JSON can, and Binary the text that is not UTF-8.
	Metadata map[string]any    `json:"metadata,omitempty"`
	Binary   map[string][]byte `json:"binary,omitempty"`
	// Hints names the Iceberg types that some values had before they were spelled as JSON.
	Hints map[string]string `json:"hints,omitempty"`
	// Failure is the error of a processor that failed on the message.
	Failure string `json:"failure,omitempty"`
}

// segment is one file of a spool: one batch's messages for a table, or one call. It is stored in zstd, as a line of
// JSON and then the messages' bodies. Streams and shapes are referred to by their place in the lists, from 1.
type segment struct {
	Version   int    `json:"version"`
	Namespace string `json:"namespace"`
	Table     string `json:"table"`
	// Sources lists the database tables that this segment or an earlier one is of.
	Sources  []source `json:"sources,omitempty"`
	Streams  []stream `json:"streams"`
	Shapes   []shape  `json:"shapes,omitempty"`
	Messages []entry  `json:"messages,omitempty"`
	Call     *call    `json:"call,omitempty"`

	// places holds the place of each *change.Stream and *change.Shape that has been added.
	places map[any]int
	// original is what Call was made of.
	original mirror.Call
}

// source is a database table. Its rows in the segments before Reloaded are needless, and all of it before Dropped.
type source struct {
	Pipeline string `json:"pipeline"`
	Database string `json:"database"`
	Name     string `json:"name"`
	Reloaded string `json:"reloaded,omitempty"`
	Dropped  string `json:"dropped,omitempty"`
}

func (s source) table() change.Table {
	return change.Table{Server: s.Pipeline, Database: s.Database, Name: s.Name}
}

type stream struct {
	Pipeline    string      `json:"pipeline"`
	Name        string      `json:"name"`
	Generation  string      `json:"generation"`
	Replacement string      `json:"replacement,omitempty"`
	Epoch       uint64      `json:"epoch"`
	Movable     bool        `json:"movable,omitempty"`
	Jump        change.Jump `json:"jump,omitzero"`
}

// shape is that of a database's table, whose values are always spelled in the canonical way.
type shape struct {
	Source source   `json:"source"`
	Fields []field  `json:"fields"`
	Key    []string `json:"key,omitempty"`
}

type field struct {
	Name       string `json:"name"`
	SourceType string `json:"source_type,omitempty"`
	// Typed is there for its type alone, which Iceberg's library reads only as part of a field.
	Typed *iceberg.NestedField `json:"typed,omitempty"`
}

// entry is a message, and which of its changes are for the segment's table.
type entry struct {
	Message
	Size      int           `json:"size"`
	Stream    int           `json:"stream,omitempty"`
	Shape     int           `json:"shape,omitempty"`
	Seq       uint64        `json:"seq"`
	Count     uint64        `json:"count"`
	Watermark uint64        `json:"watermark,omitempty"`
	Ops       []change.Op   `json:"ops,omitempty"`
	Marks     []change.Mark `json:"marks,omitempty"`
	// Unchanged is a row of the columns that an update left out, if processors may have changed what stands for them.
	Unchanged []byte `json:"unchanged,omitempty"`
	// Changes is how many the message had, of which Runs are for the table, but for those in DeadLettered.
	Changes      int   `json:"changes"`
	Runs         []run `json:"runs"`
	DeadLettered []int `json:"dead_lettered,omitempty"`
}

// run is a write.Part's changes.
type run struct {
	First int    `json:"first"`
	Count int    `json:"count"`
	Piece uint64 `json:"piece,omitempty"`
}

type call struct {
	Step      mirror.Step       `json:"step"`
	Stream    int               `json:"stream"`
	Seq       uint64            `json:"seq"`
	CanReload bool              `json:"can_reload,omitempty"`
	Lost      bool              `json:"lost,omitempty"`
	TakenOver bool              `json:"taken_over,omitempty"`
	Old       int               `json:"old,omitempty"`
	New       int               `json:"new,omitempty"`
	Renamed   map[string]string `json:"renamed,omitempty"`
	Filled    []string          `json:"filled,omitempty"`
	Constants map[string]string `json:"constants,omitempty"`
	Lossless  []string          `json:"lossless,omitempty"`
	Rewritten bool              `json:"rewritten,omitempty"`
	Truncated bool              `json:"truncated,omitempty"`
}

// addMessage adds a message that has so many changes, of which the parts hold those for the table.
func (s *segment) addMessage(m Message, changes int, parts []*write.Part) {
	e := entry{Message: m, Size: len(m.Body), Changes: changes, Watermark: parts[0].Watermark}
	if o := m.Origin; o != nil {
		e.Stream, e.Shape = s.addStream(o.Stream), s.addShape(o.Shape)
		e.Seq, e.Count, e.Ops, e.Marks, e.Unchanged = o.Seq, o.Count, o.Ops, o.Marks, o.Row
	}
	for _, p := range parts {
		e.Runs = append(e.Runs, run{p.First, len(p.Changes), p.Piece})
		for _, i := range slices.Sorted(maps.Keys(p.DeadLettered)) {
			e.DeadLettered = append(e.DeadLettered, p.First+int(i))
		}
	}
	s.Messages = append(s.Messages, e)
}

func (s *segment) setCall(c mirror.Call) {
	s.original = c
	s.Call = &call{
		Step: c.Step, Stream: s.addStream(c.Stream), Seq: c.Seq, CanReload: c.CanReload, Lost: c.Lost, Old: s.addShape(c.Old), New: s.addShape(c.New),
		Renamed: c.Renamed, Filled: c.Filled, Constants: c.Constants, Lossless: c.Lossless, Rewritten: c.Rewritten, Truncated: c.Truncated,
		TakenOver: c.TakenOver,
	}
}

// place returns where an object is in its list. If it is new, add appends it and returns the list's length.
func (s *segment) place(object any, add func() int) int {
	if s.places == nil {
		s.places = map[any]int{}
	}
	if s.places[object] == 0 {
		s.places[object] = add()
	}
	return s.places[object]
}

func (s *segment) addStream(st *change.Stream) int {
	return s.place(st, func() int {
		s.Streams = append(s.Streams, stream{st.Pipeline, st.Name, st.Generation, st.Replacement, st.Epoch, st.Movable, st.Jump})
		return len(s.Streams)
	})
}

func (s *segment) addShape(sh *change.Shape) int {
	if sh == nil {
		return 0
	}
	return s.place(sh, func() int {
		stored := shape{Source: source{Pipeline: sh.Table.Server, Database: sh.Table.Database, Name: sh.Table.Name}, Key: sh.Key}
		for _, f := range sh.Fields {
			own := field{Name: f.Name, SourceType: f.SourceType}
			if f.Type != nil {
				own.Typed = &iceberg.NestedField{ID: 1, Name: "value", Type: f.Type}
			}
			stored.Fields = append(stored.Fields, own)
		}
		s.Shapes = append(s.Shapes, stored)
		return len(s.Shapes)
	})
}

// Neither can fail with these options.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil)
		return d
	})
)

func (s *segment) encode() ([]byte, error) {
	s.Version = segmentVersion
	data, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	data = append(data, '\n')
	for i := range s.Messages {
		data = append(data, s.Messages[i].Body...)
	}
	return compressor().EncodeAll(data, nil), nil
}

var errDamaged = errors.New("it is damaged; `table drop` forgets the spool with the table")

func decodeSegment(stored []byte) (*segment, error) {
	data, err := decompressor().DecodeAll(stored, nil)
	if err != nil {
		return nil, errDamaged
	}
	head, bodies, _ := bytes.Cut(data, []byte{'\n'})
	s := &segment{}
	decoder := json.NewDecoder(bytes.NewReader(head))
	decoder.UseNumber()
	err = decoder.Decode(s)
	if s.Version > segmentVersion {
		return nil, fmt.Errorf("it has version %d, and this program reads up to %d: run a newer release", s.Version, segmentVersion)
	}
	within := func(place, n int) bool { return place >= 0 && place <= n }
	if err != nil {
		return nil, errDamaged
	}
	if c := s.Call; c != nil && (!within(c.Stream-1, len(s.Streams)-1) || !within(max(c.Old, c.New), len(s.Shapes)) || min(c.Old, c.New) < 0) {
		return nil, errDamaged
	}
	for i := range s.Messages {
		e := &s.Messages[i]
		if !within(e.Size, len(bodies)) || !within(e.Stream, len(s.Streams)) || !within(e.Shape, len(s.Shapes)) || len(e.Runs) == 0 {
			return nil, errDamaged
		}
		e.Body, bodies = bodies[:e.Size:e.Size], bodies[e.Size:]
	}
	return s, nil
}

// objects gives equal streams and shapes of different segments one pointer, by which the writer knows them.
type objects struct {
	streams map[stream]*change.Stream
	shapes  map[string]*change.Shape
	// known holds the shapes of the segment that was last asked about.
	known   map[int]*change.Shape
	knownIn *segment
	// passGaps has tables take the records after a jump in a partition's offsets, which nobody can now be asked about.
	passGaps bool
}

func newObjects() *objects {
	return &objects{streams: map[stream]*change.Stream{}, shapes: map[string]*change.Shape{}}
}

func (o *objects) stream(s *segment, place int) *change.Stream {
	st := s.Streams[place-1]
	if o.passGaps {
		st.Jump.Unasked, st.Jump.Unidentified = false, false
	}
	if o.streams[st] == nil {
		o.streams[st] = &change.Stream{
			Pipeline: st.Pipeline, Name: st.Name, Generation: st.Generation, Replacement: st.Replacement,
			Epoch: st.Epoch, Movable: st.Movable, Jump: st.Jump,
		}
	}
	return o.streams[st]
}

func (o *objects) shape(s *segment, place int) *change.Shape {
	if o.knownIn != s {
		o.known, o.knownIn = map[int]*change.Shape{}, s
	}
	if place == 0 || o.known[place] != nil {
		return o.known[place]
	}
	stored := s.Shapes[place-1]
	text, _ := json.Marshal(stored) // It has just been decoded.
	if o.shapes[string(text)] == nil {
		sh := &change.Shape{Table: stored.Source.table(), Key: stored.Key}
		for _, f := range stored.Fields {
			own := change.Field{Name: f.Name, SourceType: f.SourceType}
			if f.Typed != nil {
				own.Type = f.Typed.Type
			}
			sh.Fields = append(sh.Fields, own)
		}
		o.shapes[string(text)] = sh
	}
	o.known[place] = o.shapes[string(text)]
	return o.known[place]
}

func (o *objects) message(s *segment, e *entry) Message {
	m := e.Message
	if e.Stream != 0 {
		m.Origin = &change.Origin{
			Stream: o.stream(s, e.Stream), Shape: o.shape(s, e.Shape),
			Seq: e.Seq, Count: e.Count, Watermark: e.Watermark, Ops: e.Ops, Marks: e.Marks, Row: e.Unchanged,
		}
	}
	return m
}

func (o *objects) call(s *segment) mirror.Call {
	c := s.Call
	return mirror.Call{Step: c.Step, TakenOver: c.TakenOver, Alteration: change.Alteration{
		Stream: o.stream(s, c.Stream), Seq: c.Seq, CanReload: c.CanReload, Lost: c.Lost,
		SchemaChange: change.SchemaChange{
			Old: o.shape(s, c.Old), New: o.shape(s, c.New), Renamed: c.Renamed, Filled: c.Filled,
			Constants: c.Constants, Lossless: c.Lossless, Rewritten: c.Rewritten, Truncated: c.Truncated,
		},
	}}
}
