package format

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// flatEvent is a record that ExtractNewRecordState has reduced to its row. The transform can add the
// envelope's members to the row or to the headers, each with the prefix __.
type flatEvent struct {
	schema, row []byte
	added       map[string][]byte
	meta        Metadata
}

// isAdded reports whether a member is one of those that the transform adds to say what happened and where.
// They are not stored. Any other, such as __source_ts_ms, is a column like the rest.
func isAdded(name string) bool {
	switch strings.TrimPrefix(name, "__source_") {
	case "__op", "__deleted", "__table", "__db", "__schema", "__snapshot":
		return true
	case "table", "db", "schema", "snapshot":
		return strings.HasPrefix(name, "__")
	}
	return false
}

func parseFlat(record []byte, meta Metadata) (e flatEvent, err error) {
	e.meta = meta
	e.schema, e.row = unwrap(record)
	if !isObject(e.row) || !bytes.Contains(e.row, []byte(`"__`)) {
		return e, nil
	}
	e.added = map[string][]byte{}
	e.row, err = mapMembers(make([]byte, 0, len(e.row)), e.row, func(name, value []byte) ([]byte, error) {
		if bytes.HasPrefix(name, []byte("__")) {
			e.added[string(name)] = value
			if isAdded(string(name)) {
				return nil, nil
			}
		}
		return value, nil
	})
	return e, err
}

// get returns the first of the given members or headers that is set.
func (e *flatEvent) get(names ...string) string {
	for _, name := range names {
		if text := textOf(e.added[name]); text != "" {
			return text
		}
	}
	// Depending on its converter, a header is plain text, JSON, or JSON with a schema around it.
	header := []byte(metaText(e.meta, names...))
	if isObject(header) {
		_, header = unwrap(header)
	}
	if string(header) == "null" {
		return ""
	}
	return strings.Trim(string(header), `"`)
}

// table finds the source table in what was added, else in the metadata, else in the topic's or the schema's name.
func (e *flatEvent) table(key recordKey) change.Table {
	added := change.Table{Database: e.get("__schema", "__source_schema", "__db", "__source_db"), Name: e.get("__table", "__source_table")}
	t := orTable(orTable(added, metaTable(e.meta)), key.table)
	if topic := metaText(e.meta, "kafka_topic"); topic != "" {
		return orTable(t, dottedTable(topic))
	}
	name := textOf(member(e.schema, "name"))
	if table, found := strings.CutSuffix(name, ".Value"); found {
		return orTable(t, dottedTable(table))
	}
	return orTable(t, dottedTable(strings.TrimSuffix(name, ".Key")))
}

// connectorHeader is set on every record by Debezium's recent versions.
const connectorHeader = "__debezium.context.connectorName"

// source adds the connector, on which the spelling of some values depends.
func (e *flatEvent) source(table change.Table) debeziumSource {
	return debeziumSource{table: table, connector: []byte(e.get("__connector", "__source_connector", connectorHeader))}
}

// isNotice recognizes the heartbeats, transaction markers and schema changes that the transform lets through.
func isNotice(row []byte) bool {
	has := func(name string) bool { return bytes.Contains(row, []byte(name)) && member(row, name) != nil }
	const longestHeartbeat = len(`{ "ts_ms" : 1700000000000 }`)
	return has("data_collections") && has("event_count") || has("tableChanges") && has("ddl") ||
		len(row) <= longestHeartbeat && has("ts_ms") && bytes.IndexByte(row, ',') < 0
}

func (d *debezium) readFlat(dst []change.Change, record []byte, meta Metadata, key recordKey) ([]change.Change, change.Table, error) {
	e, err := parseFlat(record, meta)
	switch {
	case err != nil:
		return nil, change.Table{}, err
	case string(e.row) == "null":
		return d.readTombstone(dst, record, meta, key)
	case isNotice(e.row):
		return dst, change.Table{}, nil
	case mayBeEnvelope(e.row) && recognize(e.row) == formatDebezium:
		return nil, change.Table{}, fmt.Errorf("`format_options.flattened` is set, but the record is a whole Debezium envelope; unset it: %s", jsonscan.Excerpt(record))
	case mayBeEnvelope(e.row) && recognize(e.row) != "":
		return nil, change.Table{}, wrongFormat(formatDebezium, record, "is not a row")
	}
	c := change.Change{Row: e.row, Record: record}
	table := e.table(key)
	if op := e.get("__op"); op != "" {
		c.Op, err = debeziumOp([]byte(op), []byte(e.get("__snapshot", "__source_snapshot")))
		if err != nil || c.Op == notRow {
			return dst, table, err
		}
	}
	if e.get("__deleted") == "true" {
		c.Op = change.Delete
	}
	if c.Op == change.Truncate {
		c.Row = nil
	}
	c.Shape, err = d.shape(e.source(table), e.schema, key)
	if err != nil {
		return nil, table, err
	}
	d.markUnavailable(&c, meta)
	return append(dst, c), table, nil
}

// readTombstone reads a record with no value. Debezium sends one after each delete, so it is usually passed over.
// It is read as a delete where it may be the only sign of one: among flattened records, or where compaction may have
// removed the delete before it.
func (d *debezium) readTombstone(dst []change.Change, record []byte, meta Metadata, key recordKey) ([]change.Change, change.Table, error) {
	e := flatEvent{schema: key.schema, meta: meta}
	table := e.table(key)
	origin := OriginOf(meta)
	// Unused offsets just before the tombstone are the sign of compaction, and a topic named server.database.table that of Debezium.
	alone := origin != nil && origin.Unused > 0 && table.Server != "" && !d.options.AppendsOnly && !d.options.Audit.Enabled
	if !d.options.Flattened && !d.options.DeleteOnTombstone && !alone || metaText(meta, "kafka_key") == "" {
		return dst, change.Table{}, nil
	}
	if key.row == nil {
		return nil, table, errors.New("the tombstone's Kafka key is not a JSON object of the key columns; set key.converter to JsonConverter")
	}
	shape, err := d.shape(e.source(table), key.schema, key)
	return append(dst, change.Change{Row: key.row, Record: record, Shape: shape, Op: change.Delete}), table, err
}
