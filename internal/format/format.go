// Package format turns messages into changes, in each of the formats that the output accepts.
//
// A format only finds the rows in a message, and says through their change.Shape how it spells their values.
// Package vector converts the values later, so most rows stay slices of the message's body.
//
// Start at the table `formats` in this file, then read maxwell.go, which is the smallest format. A format's files
// start with its name. The others serve them all:
//
//   - audit.go wraps a format, so that each change becomes a row of an audit table.
//   - recognize.go tells which format a record looks like, for the error when `format` is set wrong.
//   - replay.go keeps what a dead letter needs to be sent again.
//   - shapes.go caches shapes, and statement.go reads the DDL that Canal and Maxwell pass on.
//   - json.go, metadata.go, time.go, types.go and unavailable.go read the parts of a record.
//
// # Adding a format
//
//  1. Write NAME.go, with a type that embeds common and implements reader. Get each shape from shapes.intern, and
//     let shapes.each turn a record's error into a bad row.
//  2. Add a line to `formats`. The output's `format` field takes its choices from there.
//  3. Teach recognize to tell its records from the others, and mayBeEnvelope the names that they start with.
//  4. Add any metadata that it reads to replayKeys. Add any settings to Options, and to `format_options` in
//     plugin/output.
//
// Decode cuts a message into JSON records before a reader sees it, so a binary format needs its own step in split.
package format

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// MaxMessage is the size in bytes of the largest message.
const MaxMessage = 256 << 20

// Metadata is a message's metadata.
type Metadata = change.Metadata

// Decoder reads one format. It is safe for concurrent use.
type Decoder interface {
	// Decode appends a message's changes to dst. Each has a Shape, which is the same pointer for as long as
	// the table's name and columns stay the same. A record that cannot be read is a change with Err set.
	Decode(dst []change.Change, body []byte, meta Metadata) []change.Change
}

// Options chooses a format and its settings. Those after Format are the fields of `format_options`.
type Options struct {
	Format string
	// UnavailableValue is the source's marker for a value that it did not send, if not the format's usual one.
	UnavailableValue string
	// TextDecimals says that Debezium runs with decimal.handling.mode=string, and Base64Decimals that it does not.
	TextDecimals, Base64Decimals bool
	// BinaryEncoding is how Canal's records spell bytes: BinaryRaw, BinaryHex, or empty if that is not stated.
	BinaryEncoding string
	// EnumNumbers stores the numbers that Canal's records have for an ENUM or SET whose labels they do not list.
	EnumNumbers bool
	// Flattened says that Debezium's records have been through ExtractNewRecordState.
	Flattened bool
	// DeleteOnTombstone makes a Kafka record with no value delete the row that its key names. Flattened implies it.
	DeleteOnTombstone bool
	// KeepEnvelopes lets format row store another format's change events as they are.
	KeepEnvelopes bool
	// Statements makes an Alter of DDL, which is otherwise passed over. The audit mode has no use for it.
	Statements bool
	// AppendsOnly says that every message is a new row of some table, whatever happened to it at its source.
	AppendsOnly bool
	Audit       Audit
}

// The names of the formats.
const (
	formatRow      = "row"
	formatDebezium = "debezium"
	formatCanal    = "canal"
	formatMaxwell  = "maxwell"
	formatOGG      = "ogg"
)

// formats is every format that exists, in the order in which the manual lists them.
var formats = []struct {
	name      string
	newReader func(common) reader
}{
	{formatRow, newRows},
	{formatDebezium, newDebezium},
	{formatCanal, func(c common) reader { return canal{c} }},
	{formatMaxwell, func(c common) reader { return maxwell{c} }},
	{formatOGG, newGoldenGate},
}

// Formats lists the names that New accepts.
var Formats = func() (names []string) {
	for _, f := range formats {
		names = append(names, f.name)
	}
	return names
}()

// common is what every reader is given.
type common struct {
	options Options
	shapes  *shapes
}

// notRow is the operation of a record that carries nothing to write, such as a heartbeat. It never leaves the package.
const notRow = change.Op(255)

// reader reads the messages of one format. It is safe for concurrent use.
type reader interface {
	// read appends the changes of a message. A record that it cannot read is a change with Err set.
	read(dst []change.Change, m message) []change.Change
	// stamp finds the source's time and position for a change that read has returned. Only the audit mode asks.
	stamp(c change.Change, meta Metadata) stamp
}

// message is a message cut into its records.
type message struct {
	body    []byte
	records [][]byte
	meta    Metadata
}

type decoder struct {
	reader reader
	shapes *shapes
	// takesTyped says that typed rows need not be printed for the reader.
	takesTyped bool
}

// New returns the decoder for a format.
func New(opts Options) (Decoder, error) {
	i := slices.Index(Formats, opts.Format)
	if i < 0 {
		return nil, fmt.Errorf("format: %q is not one of %s", opts.Format, strings.Join(Formats, ", "))
	}
	d := &decoder{shapes: &shapes{}, takesTyped: opts.Format == formatRow && !opts.Audit.Enabled}
	d.reader = formats[i].newReader(common{options: opts, shapes: d.shapes})
	if opts.Audit.Enabled {
		d.reader = newAuditor(opts.Audit, d.reader)
	}
	return d, nil
}

func (d *decoder) Decode(dst []change.Change, body []byte, meta Metadata) []change.Change {
	if meta == nil {
		meta = noMetadata{}
	}
	if origin := OriginOf(meta); origin != nil && origin.Block != nil {
		if d.takesTyped && len(origin.Block) <= MaxMessage {
			return appendTyped(dst, origin)
		}
		body = typed.PrinterOf(origin.Shape).Lines(origin.Block)
	}
	records, err := split(body)
	if err != nil {
		return append(dst, change.Change{Shape: d.shapes.bare(meta), Record: body, Err: err})
	}
	return d.reader.read(slices.Grow(dst, len(records)), message{body: body, records: records, meta: meta})
}

// split cuts a message into its records. It refuses one that is too large, or whose first bytes are not JSON text.
func split(body []byte) ([][]byte, error) {
	if len(body) > MaxMessage {
		return nil, fmt.Errorf("the message has %d bytes, and the limit is %d MiB; "+
			"cut the input into smaller messages, as the `dlc_lines` scanner does", len(body), MaxMessage>>20)
	}
	if len(body) >= 4 {
		switch string(body[:2]) {
		case "\xff\xfe", "\xfe\xff", "{\x00", "\x00{", "[\x00", "\x00[":
			return nil, errors.New("the message is UTF-16 text; save the input as UTF-8")
		case "\x1f\x8b":
			return nil, errors.New("the message is compressed with gzip; read it through the `decompress` scanner or processor")
		case "\x00\x00":
			return nil, errors.New("the message looks like Avro or Protobuf from a schema registry; have the producer send JSON, or decode it in a processor")
		}
	}
	lines := min(bytes.Count(body, []byte{'\n'}), len(body)/jsonscan.ShortRow) + 1
	return jsonscan.Rows(make([][]byte, 0, lines), body)
}

// isTombstone reports whether a message has no value.
func (m message) isTombstone() bool {
	return len(m.records) == 0 && len(m.body) == 0 || len(m.records) == 1 && string(m.records[0]) == "null"
}
