package write

import (
	"context"
	"encoding/json"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/format"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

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

const deadLettersProperty = "dlc-connect.dead-letters.version"

func deadLetterTarget(name lake.Name) *route.Target {
	settings := config.Defaults()
	settings.Properties = map[string]string{deadLettersProperty: "1"}
	return &route.Target{Name: name, Settings: &settings}
}

// queueLetters queues the rows that are set aside, or returns nil if there are none. They keep their numbers, so a
// replay does not set them aside twice.
func (b *Batch) queueLetters(ctx context.Context) (*job, error) {
	if len(b.letters) == 0 {
		return nil, nil
	}
	s := b.sink
	t, err := s.tableOf(s.deadLetters)
	if err != nil {
		return nil, err
	}
	j := &job{table: t}
	for _, row := range b.letters {
		if row.failed != nil {
			continue
		}
		body, err := json.Marshal(newLetter(row))
		if err != nil {
			return nil, err
		}
		j.parts = append(j.parts, &Part{
			Target: s.deadLetters, Changes: []change.Change{{Row: body, Shape: letterShape}},
			Origin: row.Origin, PerRow: row.PerRow, First: row.First + int(row.index), floor: row.floor, piece: row.piece + uint64(row.index),
		})
	}
	// A table that stages a job again comes here too, on its own goroutine.
	if err := t.owner.acquire(s.life); err != nil {
		return nil, err
	}
	defer t.owner.release()
	if err := s.patientFor(t.name).Do(ctx, func() error { return t.stageWhole(s.life, j) }); err != nil {
		return nil, err
	}
	t.enqueue(j, nil)
	return j, nil
}

func newLetter(row badRow) letter {
	c := row.change()
	l := letter{
		FailedAt: time.Now().UTC().Truncate(time.Microsecond), SourceDatabase: c.Shape.Table.Database, SourceTable: c.Shape.Table.Name,
		Position: row.position(), Error: row.err.Error(), Record: format.Replayable(*c),
		Metadata: format.ReplayMetadata(row.Metadata, row.First+int(row.index)),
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
