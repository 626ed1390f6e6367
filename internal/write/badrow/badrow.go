// Package badrow describes the changes that cannot be stored, and sorts them by their `on_bad_row` policy: block the
// pipeline, reject the message, or send the row to the dead-letter table.
package badrow

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/format"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// Row is a change that cannot be stored.
type Row struct {
	part.Item
	Err error
}

// List collects the bad rows that staging finds.
type List struct {
	Rows []Row
	// Tainted says that a bad row has affected what was staged, so that the job must be staged again without it.
	Tainted bool
}

// Add notes a bad row that has been left out.
func (l *List) Add(it part.Item, err error) { l.Rows = append(l.Rows, Row{it, err}) }

// Taint notes a bad row that was found too late to be left out.
func (l *List) Taint(it part.Item, err error) {
	l.Tainted = true
	l.Add(it, err)
}

// Policy returns what is done with the bad rows of a table that has some settings.
type Policy func(*config.Settings) config.BadRowPolicy

// Blocking returns the rows whose policy is block.
func Blocking(rows []Row, policy Policy) []Row {
	return slices.DeleteFunc(slices.Clone(rows), func(row Row) bool { return policy(row.Target.Settings) != config.Block })
}

// Divert applies the other two policies. It returns why each message is rejected, by its index, and the rows for the
// dead-letter table, which it marks in their parts so that staging passes over them.
func Divert(rows []Row, policy Policy) (rejected map[int]error, letters []Row) {
	rejected = map[int]error{}
	for _, row := range rows {
		if policy(row.Target.Settings) == config.Reject {
			if rejected[row.Message] == nil {
				rejected[row.Message] = Describe([]Row{row})
			}
			continue
		}
		if row.DeadLettered == nil {
			row.DeadLettered = map[int32]bool{}
		}
		row.DeadLettered[row.Index] = true
		letters = append(letters, row)
	}
	return rejected, letters
}

// Error describes some bad rows by the first.
type Error struct {
	// Brief gives the row's table, key, position and column, but none of its other values.
	Brief string
	place string
	err   error
}

func (e *Error) Error() string { return e.place + ": " + e.err.Error() }

func (e *Error) Unwrap() error { return e.err }

var namedColumn = regexp.MustCompile(`^column "(?:[^"\\]|\\.)*"`)

// Describe names the first bad row's table, key, position and fault, and counts the others.
func Describe(rows []Row) error {
	first, place := rows[0], "bad row"
	if first.Target.Name != (lake.Name{}) {
		place += " for table " + first.Target.Name.String()
	}
	if key := first.key(); key != "" {
		place += " with the key " + key
	}
	if position := first.position(); position != "" {
		place += " at " + position
	}
	e := &Error{Brief: place, place: place, err: first.Err}
	if column := namedColumn.FindString(first.Err.Error()); column != "" {
		e.Brief += ", in " + column
	}
	if len(rows) > 1 {
		e.place += fmt.Sprintf(" (the first of %d)", len(rows))
	}
	return e
}

// key spells the values that the row has of its table's key, as `id=7`.
func (r Row) key() string {
	c := r.Change()
	columns := r.Target.Settings.Key
	if len(columns) == 0 && c.Shape != nil {
		columns = c.Shape.Key
	}
	// A row on which a processor has failed may have the very values that it was to hide.
	if len(columns) == 0 || c.Err != nil || c.Row == nil {
		return ""
	}
	var values []string
	_ = jsonscan.Members(typed.AsJSON(*c).Row, func(name, value []byte) error { // One that is not well formed shows what it can.
		if config.HasName(columns, string(name)) {
			values = append(values, fmt.Sprintf("%s=%s", name, jsonscan.Excerpt(value)))
		}
		return nil
	})
	return strings.Join(values, ", ")
}

// position says where the row stands in its source's own terms. It is empty for a row of a load.
func (r Row) position() string {
	if r.Origin != nil && r.Origin.Shape != nil {
		return r.Origin.PositionOf(r.Number())
	}
	return r.Position()
}

// letter is a row of the dead-letter table.
type letter struct {
	FailedAt       time.Time         `json:"failed_at"`
	Target         string            `json:"target,omitempty"`
	SourceDatabase string            `json:"source_database,omitempty"`
	SourceTable    string            `json:"source_table,omitempty"`
	Operation      string            `json:"operation,omitempty"`
	Position       string            `json:"position,omitempty"`
	Error          string            `json:"error"`
	Record         []byte            `json:"record"`
	Metadata       map[string]string `json:"metadata"`
}

var letterShape = &change.Shape{Fields: []change.Field{
	{Name: "failed_at", Type: iceberg.PrimitiveTypes.TimestampTz},
	{Name: "target", Type: iceberg.PrimitiveTypes.String},
	{Name: "source_database", Type: iceberg.PrimitiveTypes.String},
	{Name: "source_table", Type: iceberg.PrimitiveTypes.String},
	{Name: "operation", Type: iceberg.PrimitiveTypes.String},
	{Name: "position", Type: iceberg.PrimitiveTypes.String},
	{Name: "error", Type: iceberg.PrimitiveTypes.String},
	{Name: "record", Type: iceberg.PrimitiveTypes.Binary},
	{Name: "metadata", Type: &iceberg.MapType{KeyType: iceberg.PrimitiveTypes.String, ValueType: iceberg.PrimitiveTypes.String}},
}}

// DeadLettersProperty marks a dead-letter table, and holds the version of its columns.
const DeadLettersProperty = "dlc-connect.dead-letters.version"

// DeadLetterTarget returns the target that writes the dead-letter table with a name.
func DeadLetterTarget(name lake.Name) *route.Target {
	settings := config.Defaults()
	settings.Properties = map[string]string{DeadLettersProperty: "1"}
	return &route.Target{Name: name, Settings: &settings}
}

// DeadLetters turns rows into parts for the dead-letter table. They keep their numbers, so that table's ledger drops them in a replay.
func DeadLetters(target *route.Target, rows []Row, originOf func(Row) *change.Origin) (parts []*part.Part, err error) {
	for _, row := range rows {
		if row.Failed != nil {
			continue
		}
		body, err := json.Marshal(newLetter(row))
		if err != nil {
			return nil, err
		}
		parts = append(parts, &part.Part{
			Target: target, Changes: []change.Change{{Row: body, Shape: letterShape}},
			Origin: originOf(row), PerRow: row.PerRow, First: row.First + int(row.Index), Watermark: row.Watermark, Piece: row.Piece + uint64(row.Index),
		})
	}
	return parts, nil
}

func newLetter(row Row) letter {
	c := row.Change()
	l := letter{
		FailedAt: time.Now().UTC().Truncate(time.Microsecond), SourceDatabase: c.Shape.Table.Database, SourceTable: c.Shape.Table.Name,
		Position: row.position(), Error: row.Err.Error(), Record: format.Replayable(*c),
		Metadata: row.ReplayMetadata(),
	}
	format.KeepHalf(l.Metadata, *c)
	if row.Target.Name != (lake.Name{}) {
		l.Target = row.Target.Name.String()
	}
	if c.Op == change.Delete && c.Record == nil {
		// A tombstone's record is its key, which a replay would otherwise write as a row.
		l.Metadata["operation"] = c.Op.String()
	}
	if c.Err == nil || c.Op != change.Write {
		l.Operation = c.Op.String()
	}
	return l
}
