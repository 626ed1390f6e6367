package format

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

// debezium reads Debezium's JSON, with or without Kafka Connect's schema around it.
type debezium struct {
	common
	unavailable *placeholder
}

func newDebezium(c common) reader {
	marker := cmp.Or(c.options.UnavailableValue, "__debezium_unavailable_value")
	return &debezium{common: c, unavailable: debeziumPlaceholder(marker)}
}

var errNoImage = errors.New("the delete has no `before` and no Kafka key, so the row to delete is unknown; " +
	"give the source table a primary key or, on PostgreSQL, run ALTER TABLE ... REPLICA IDENTITY FULL")

// debeziumEvent holds the raw JSON of an envelope's members.
type debeziumEvent struct {
	schema, payload           []byte
	op, before, after, source []byte
	members                   int
	// heartbeat is set by the one member that a heartbeat has, and notice by those of transaction markers and schema changes.
	heartbeat, notice bool
}

func (e *debeziumEvent) set(name, value []byte) {
	e.members++
	switch string(name) {
	case "schema":
		e.schema = object(value)
	case "payload":
		e.payload = value
	case "op":
		e.op = value
	case "before":
		e.before = value
	case "after":
		e.after = value
	case "source":
		e.source = object(value)
	case "ts_ms":
		e.heartbeat = true
	case "event_count", "data_collections", "ddl", "tableChanges":
		e.notice = true
	}
}

func parseDebezium(record []byte) (e debeziumEvent, err error) {
	err = visitMembers(record, e.set)
	if err == nil && e.op == nil && isObject(e.payload) {
		e.members = 0
		err = visitMembers(e.payload, e.set)
	}
	return e, err
}

// debeziumSource is what an envelope's `source` says.
type debeziumSource struct {
	table               change.Table
	connector, snapshot []byte
}

func parseSource(source []byte) (s debeziumSource) {
	if source == nil {
		return s
	}
	var db, schema []byte
	_ = visitMembers(source, func(name, value []byte) {
		switch string(name) {
		case "name":
			s.table.Server = textOf(value)
		case "db":
			db = bytesOf(value)
		case "schema":
			schema = bytesOf(value)
		case "table":
			s.table.Name = textOf(value)
		case "connector":
			s.connector = bytesOf(value)
		case "snapshot":
			s.snapshot = bytesOf(value)
		}
	})
	if len(schema) > 0 {
		db = schema
	}
	s.table.Database = string(db)
	return s
}

// debeziumOp reads `op` together with `source.snapshot`: old connectors load with "c", and an incremental
// snapshot's rows come among the changes, so they are no load.
func debeziumOp(op, snapshot []byte) (change.Op, error) {
	switch string(op) {
	case "r", "c":
		switch {
		case string(snapshot) == "incremental":
			return change.Write, nil
		case op[0] == 'c' && (len(snapshot) == 0 || string(snapshot) == "false"):
			return change.Insert, nil
		}
		return change.Load, nil
	case "u":
		return change.Update, nil
	case "d":
		return change.Delete, nil
	case "t":
		return change.Truncate, nil
	case "m":
		return notRow, nil
	}
	return 0, fmt.Errorf("the record's `op` is %q, which is none of Debezium's r, c, u, d, t and m", jsonscan.Excerpt(op))
}

func (d *debezium) read(dst []change.Change, m message) []change.Change {
	key := keyOf(m.meta, "kafka_key")
	if len(m.records) > 1 {
		key.row = nil // It cannot be the key of them all.
	}
	if m.isTombstone() {
		m.records = [][]byte{{}}
	}
	return d.shapes.each(dst, m, func(dst []change.Change, record []byte) ([]change.Change, change.Table, error) {
		switch {
		case len(record) == 0:
			return d.readTombstone(dst, record, m.meta, key)
		case d.options.Flattened:
			return d.readFlat(dst, record, m.meta, key)
		}
		return d.readEnvelope(dst, record, m.meta, key)
	})
}

func (d *debezium) readEnvelope(dst []change.Change, record []byte, meta Metadata, key recordKey) ([]change.Change, change.Table, error) {
	e, err := parseDebezium(record)
	switch {
	case err != nil:
		return nil, change.Table{}, err
	case e.op != nil:
	case string(e.payload) == "null" && e.members <= 2:
		return d.readTombstone(dst, record, meta, key)
	case e.notice, e.heartbeat && e.members == 1:
		return dst, change.Table{}, nil
	default:
		return nil, change.Table{}, notEnvelope(record, e)
	}
	source := parseSource(e.source)
	if source.table.Name == "" {
		source.table = orTable(metaTable(meta), source.table)
	}
	c := change.Change{Record: record}
	c.Op, err = debeziumOp(bytesOf(e.op), source.snapshot)
	if err != nil || c.Op == notRow {
		return dst, source.table, err
	}
	c.Shape, err = d.shape(source, e.schema, key)
	if err != nil {
		return nil, source.table, err
	}
	switch c.Op {
	case change.Truncate:
	case change.Delete:
		c.Row = object(e.before)
		if c.Row == nil {
			c.Row = key.row
		}
		if c.Row == nil {
			return nil, source.table, errNoImage
		}
	default:
		if !isObject(e.after) {
			return nil, source.table, wrongFormat(formatDebezium, record, "has no row in `after`")
		}
		c.Row = e.after
		if c.Op == change.Update {
			c.Before = object(e.before)
		}
	}
	d.markUnavailable(&c, meta)
	return append(dst, c), source.table, nil
}

// markUnavailable replaces the placeholders in a change. Debezium sends a change of key as a delete and an
// insert; an insert with a placeholder is the second half of one, and takes its values from the old key's row.
func (d *debezium) markUnavailable(c *change.Change, meta Metadata) {
	var found bool
	c.Row, found = d.unavailable.replace(c.Row)
	if !found || c.Op != change.Insert && c.Op != change.Write {
		return
	}
	if old := keyOf(meta, "__debezium.oldkey"); old.row != nil {
		c.Op, c.Before = change.Update, old.row
	}
}

func notEnvelope(record []byte, e debeziumEvent) error {
	if other := recognize(record); other != "" && other != formatDebezium || e.before != nil || e.after != nil {
		return wrongFormat(formatDebezium, record, "has no `op`")
	}
	return fmt.Errorf("`format` is debezium, but the record has no `op` and looks like a plain row; "+
		"set `format_options.flattened: true` if it has been through ExtractNewRecordState, or else `format: row`: %s", jsonscan.Excerpt(record))
}

func (d *debezium) shape(source debeziumSource, schema []byte, key recordKey) (*change.Shape, error) {
	return d.shapes.intern(formatDebezium, source.table, func(shape *change.Shape) (err error) {
		shape.Key = namesOf(key.names)
		dialect := dialect{connector: string(source.connector), textDecimals: d.options.TextDecimals, base64Decimals: d.options.Base64Decimals}
		var row *connectNode
		if schema == nil {
			shape.Untyped, shape.Caveat = dialect.untyped, schemalessCaveat
		} else {
			row, err = rowOf(schema)
			if err != nil {
				return err
			}
			shape.Fields = dialect.fields(row)
		}
		if dialect.mayPadDeletes() {
			shape.StandIn = standIns(row)
		}
		return nil
	}, source.connector, schema, key.names)
}

func (d *debezium) stamp(c change.Change, meta Metadata) stamp {
	var get func(name string) string
	if d.options.Flattened {
		e, _ := parseFlat(c.Record, meta)
		get = func(name string) string {
			if name == "ts_ms" || name == "ts_us" { // Without the prefix these are the connector's times.
				return e.get("__source_" + name)
			}
			return e.get("__source_"+name, "__"+name)
		}
	} else {
		e, _ := parseDebezium(c.Record)
		source := map[string][]byte{}
		_ = visitMembers(e.source, func(name, value []byte) { source[string(name)] = value })
		get = func(name string) string { return textOf(source[name]) }
	}
	s := stamp{time: stampTime(micros, []byte(get("ts_us"))), position: cmp.Or(get("lsn"), get("scn"), get("lcr_position"), get("change_lsn"))}
	if s.time == nil {
		s.time = stampTime(millis, []byte(get("ts_ms")))
	}
	if file := get("file"); file != "" {
		s.position = file + ":" + get("pos") + ":" + cmp.Or(get("row"), "0")
	}
	s.before, _ = d.unavailable.replace(c.Before)
	return s
}
