package format

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// commonNode is a node of Benthos's common schema, which Redpanda Connect's inputs attach as metadata `schema`.
// Benthos's own parser refuses the types that newer hosts send.
type commonNode struct {
	Type        string       `json:"type"`
	Name        string       `json:"name"`
	Children    []commonNode `json:"children"`
	Precision   int          `json:"precision"`
	Scale       int          `json:"scale"`
	Unit        string       `json:"unit"`
	AdjustToUTC *bool        `json:"adjust_to_utc"`
}

// commonSchemaOf returns the schema in the metadata, if any, and bytes that tell it from every other.
// It is a map, or its JSON where it has come through a Kafka header.
func commonSchemaOf(meta Metadata) (schema any, identity []byte) {
	value, _ := meta.MetaGetMut("schema")
	switch value := value.(type) {
	case map[string]any:
		if fingerprint, _ := value["fingerprint"].(string); fingerprint != "" {
			return value, []byte(fingerprint)
		}
		identity, _ = json.Marshal(value)
	case string:
		identity = []byte(value)
	case []byte:
		identity = value
	}
	if !isObject(identity) {
		return nil, nil
	}
	return json.RawMessage(identity), identity
}

func commonFields(schema any) ([]change.Field, error) {
	var root commonNode
	text, err := json.Marshal(schema)
	if err == nil {
		err = json.Unmarshal(text, &root)
	}
	if err != nil {
		return nil, fmt.Errorf("metadata `schema` is not a Benthos common schema (%w); remove it to have the types inferred", err)
	}
	return root.fields(), nil
}

func (n *commonNode) fields() []change.Field {
	var fields []change.Field
	for _, child := range n.Children {
		field := child.field()
		field.Name, field.SourceType = child.Name, strings.ToLower(child.Type)
		fields = append(fields, field)
	}
	return fields
}

var commonTypes = map[string]iceberg.Type{
	"BOOLEAN": types.Bool, "INT32": types.Int32, "INT64": types.Int64, "FLOAT32": types.Float32, "FLOAT64": types.Float64,
	"STRING": types.String, "BYTE_ARRAY": types.Binary, "DATE": types.Date, "UUID": types.UUID,
	"BIG_DECIMAL": types.String, "ANY": types.String,
}

var commonUnits = map[string]unit{"SECONDS": seconds, "MILLIS": millis, "MICROS": micros, "NANOS": nanos}

// field returns the node's type and rewrite. A type that it does not know is left to inference.
func (n *commonNode) field() change.Field {
	unit, counted := commonUnits[n.Unit]
	switch n.Type {
	case "DECIMAL":
		return change.Field{Type: change.DecimalType(n.Precision, n.Scale)}
	case "TIMESTAMP":
		field, kind := change.Field{Type: types.TimestampTz}, vector.TimestampTz
		if n.AdjustToUTC != nil && !*n.AdjustToUTC {
			field.Type, kind = types.Timestamp, vector.Timestamp
		}
		if counted {
			field.Rewrite = countedTimestamp(kind, unit)
		}
		return field
	case "TIME_OF_DAY":
		return change.Field{Type: types.Time, Rewrite: func(buf, value []byte) ([]byte, error) {
			// A Go time.Time brings a date along.
			if _, clock, dated := bytes.Cut(value, []byte{'T'}); dated && isString(value) {
				return append(append(buf, '"'), clock...), nil
			}
			if counted {
				return countedTime(unit)(buf, value)
			}
			return value, nil
		}}
	case "OBJECT":
		return structOf(n.fields())
	case "ARRAY", "MAP", "UNION":
		var members []change.Field
		for _, child := range n.Children {
			if child.Type != "NULL" {
				members = append(members, child.field())
			}
		}
		switch {
		case len(members) != 1:
			return change.Field{Type: types.String}
		case n.Type == "ARRAY":
			return listOf(members[0])
		case n.Type == "MAP":
			return mapOf(change.Field{Type: types.String}, members[0])
		}
		return members[0]
	}
	return change.Field{Type: commonTypes[n.Type]}
}
