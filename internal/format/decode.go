// Package format turns messages into changes, in each of the formats that the output accepts.
//
// A decoder only finds the rows in a message and says, through their Shape, how the format spells values.
// Package column converts them.
package format

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// MaxMessage is the size in bytes of the largest message.
const MaxMessage = 256 << 20

// Metadata is a message's metadata.
type Metadata interface {
	MetaGetMut(key string) (any, bool)
}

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

// Formats lists the names that New accepts.
var Formats = []string{formatRow, formatDebezium, formatCanal, formatMaxwell, formatOGG}

// format reads the records of one kind of message.
type format interface {
	// read appends the changes of a message.
	read(dst []change.Change, m message) []change.Change
	// stamp says when and where the record of a change that read has returned was made.
	stamp(c change.Change, meta Metadata) stamp
}

// message is a message cut into its records.
type message struct {
	body    []byte
	records [][]byte
	meta    Metadata
}

type decoder struct {
	format format
	shapes *shapes
}

// New returns the decoder for a format.
func New(opts Options) (Decoder, error) {
	d := &decoder{shapes: &shapes{}}
	ddl := statements{wanted: opts.Statements && !opts.Audit.Enabled, shapes: d.shapes}
	switch opts.Format {
	case formatRow:
		d.format = newRows(opts, d.shapes)
	case formatDebezium:
		d.format = newDebezium(opts, d.shapes)
	case formatCanal:
		d.format = canal{opts, d.shapes, ddl}
	case formatMaxwell:
		d.format = maxwell{d.shapes, ddl}
	case formatOGG:
		d.format = newGoldenGate(opts, d.shapes)
	default:
		return nil, fmt.Errorf("format: %q is not one of %s", opts.Format, strings.Join(Formats, ", "))
	}
	if opts.Audit.Enabled {
		d.format = newAuditor(opts.Audit, d.format)
	}
	return d, nil
}

func (d *decoder) Decode(dst []change.Change, body []byte, meta Metadata) []change.Change {
	if meta == nil {
		meta = noMetadata{}
	}
	if err := checkMessage(body); err != nil {
		return append(dst, change.Change{Shape: d.shapes.bare(meta), Record: body, Err: err})
	}
	lines := min(bytes.Count(body, []byte{'\n'}), len(body)/jsonscan.ShortRow) + 1
	records, err := jsonscan.Rows(make([][]byte, 0, lines), body)
	if err != nil {
		return append(dst, change.Change{Shape: d.shapes.bare(meta), Record: body, Err: err})
	}
	return d.format.read(slices.Grow(dst, len(records)), message{body: body, records: records, meta: meta})
}

// each appends the changes that read finds in each record. A record that it refuses gives one bad row and
// nothing else, under the table that read returns with the error, if it got that far.
func (s *shapes) each(dst []change.Change, m message, read func(dst []change.Change, record []byte) ([]change.Change, change.Table, error)) []change.Change {
	for _, record := range m.records {
		if string(record) == "null" {
			continue
		}
		more, table, err := read(dst, record)
		if err == nil {
			dst = more
			continue
		}
		shape := s.bare(m.meta)
		if table.Name != "" {
			shape = s.named(table)
		}
		dst = append(dst, change.Change{Shape: shape, Record: record, Err: err})
	}
	return dst
}
