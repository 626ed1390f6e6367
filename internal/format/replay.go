package format

import (
	"cmp"
	"encoding/json"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
)

// Replayable returns the bytes that, sent again with the same metadata, repeat a change and no other.
func Replayable(c change.Change) []byte {
	if c.Record == nil {
		return typed.AsJSON(c).Row
	}
	if one := canalRecordOf(c); one != nil {
		return one
	}
	return c.Record
}

// halfKey is the metadata that confines a replayed update to one of the two rows that an audit table makes of it.
const halfKey = "dlc_audit_row"

var halfNames = map[change.Half]string{change.OldHalf: "old", change.NewHalf: "new"}

// KeepHalf adds to a change's replay metadata which row of its record it is, if the record gives two.
func KeepHalf(kept map[string]string, c change.Change) {
	if name := halfNames[c.Half]; name != "" {
		kept[halfKey] = name
	}
}

func appendUnlessOtherHalf(dst []change.Change, c change.Change, meta Metadata) []change.Change {
	if c.Half != 0 {
		if wanted := metaText(meta, halfKey); wanted != "" && wanted != halfNames[c.Half] {
			return dst
		}
	}
	return append(dst, c)
}

// replayKeys are the metadata keys that decide what a message's changes are. Others may hold secrets.
var replayKeys = []string{
	"operation", "database", "database_schema", "table", "table_name", "collection", "schema",
	"binlog_position", "lsn", "scn", "operation_time", "kafka_key", "kafka_topic", "kafka_offset", "kafka_timestamp_ms",
	connectorHeader, "__debezium.oldkey",
	"__op", "__deleted", "__db", "__schema", "__table", "__source_db", "__source_schema", "__source_table",
}

// ReplayMetadata returns the metadata under which the Replayable of a message's change, which has the given index
// among them, means the same again.
func ReplayMetadata(meta Metadata, index int) map[string]string {
	kept := map[string]string{}
	if meta == nil {
		return kept
	}
	own, origin := meta, OriginOf(meta)
	if origin != nil && origin.MetadataOf != nil {
		own = origin.MetadataOf(index)
	}
	for _, key := range replayKeys {
		if text := cmp.Or(metaText(own, key), metaText(meta, key)); text != "" {
			kept[key] = text
		}
	}
	if schema, _ := commonSchemaOf(meta); schema != nil {
		text, _ := json.Marshal(schema)
		kept["schema"] = string(text)
	}
	// In a packed message each row has its own operation.
	if origin != nil && index < len(origin.Ops) {
		kept["operation"] = origin.Ops[index].String()
	}
	return kept
}
