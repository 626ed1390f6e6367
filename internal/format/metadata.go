package format

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

type noMetadata struct{}

func (noMetadata) MetaGetMut(string) (any, bool) { return nil, false }

// metaText returns the first of the given metadata values that is set, as text.
func metaText(meta Metadata, keys ...string) string {
	for _, key := range keys {
		var text string
		switch value, _ := meta.MetaGetMut(key); value := value.(type) {
		case nil:
		case string:
			text = value
		case []byte:
			text = string(value)
		default:
			text = fmt.Sprint(value)
		}
		if text != "" {
			return text
		}
	}
	return ""
}

// OriginOf returns nil if the message has no origin. Text under the origin's key, as from a header, is none.
func OriginOf(meta Metadata) *change.Origin {
	value, _ := meta.MetaGetMut(change.OriginKey)
	origin, _ := value.(*change.Origin)
	return origin
}

// metaTable returns the source table that the metadata names, in our spelling or Redpanda Connect's.
func metaTable(meta Metadata) change.Table {
	return change.Table{
		Database: metaText(meta, "database", "database_schema"),
		Name:     metaText(meta, "table", "table_name", "collection"),
	}
}

// orTable fills in the parts of a table's name that are unknown.
func orTable(t, other change.Table) change.Table {
	return change.Table{Server: cmp.Or(t.Server, other.Server), Database: cmp.Or(t.Database, other.Database), Name: cmp.Or(t.Name, other.Name)}
}

// dottedTable reads [server.[catalog.]][database.]table.
func dottedTable(name string) change.Table {
	dot := strings.LastIndexByte(name, '.')
	t := change.Table{Name: name[dot+1:]}
	rest := name[:max(dot, 0)]
	dot = strings.LastIndexByte(rest, '.')
	t.Database = rest[dot+1:]
	if dot >= 0 {
		t.Server, _, _ = strings.Cut(rest, ".")
	}
	return t
}

// recordKey is the key of a Kafka record, where that is a JSON object of the row's key columns.
type recordKey struct {
	row, schema []byte
	// names is the columns' names as the elements of a JSON array.
	names []byte
	// table is set where Debezium's topic routing has added it to the key.
	table change.Table
}

// keyOf reads the key in the metadata of a name. It returns the zero value unless that is a JSON object with members.
func keyOf(meta Metadata, name string) recordKey {
	text := strings.TrimSpace(metaText(meta, name))
	if !strings.HasPrefix(text, "{") {
		return recordKey{}
	}
	var key recordKey
	var payload []byte
	key.schema, payload = unwrap([]byte(text))
	key.row = append(make([]byte, 0, len(payload)), '{')
	key.names = append(make([]byte, 0, len(payload)), '[')
	err := jsonscan.Members(payload, func(name, value []byte) error {
		if string(name) == "__dbz__physicalTableIdentifier" {
			key.table = dottedTable(textOf(value))
			return nil
		}
		key.row = appendMember(key.row, name, value)
		key.names = jsonscan.Quote(separate(key.names), name)
		return nil
	})
	if err != nil || len(key.names) == 1 {
		return recordKey{}
	}
	key.row, key.names = append(key.row, '}'), append(key.names, ']')
	return key
}

// unwrap takes apart Kafka Connect's {schema, payload}. Anything else is its own payload.
func unwrap(record []byte) (schema, payload []byte) {
	schema, payload, ok := twoMembers(record, "schema", "payload")
	if !ok || payload == nil || !isObject(schema) && string(schema) != "null" {
		return nil, record
	}
	return object(schema), payload
}
