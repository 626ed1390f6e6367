package format

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// dialect is what the spelling of Debezium's values depends on, beside their schema.
type dialect struct {
	connector                    string
	textDecimals, base64Decimals bool
}

func (d dialect) isMySQL() bool { return d.connector == "mysql" || d.connector == "mariadb" }

// mayPadDeletes is false for the connectors that send whole old rows. Any other may be built on
// PostgreSQL's connector, which pads them; see standIns.
func (d dialect) mayPadDeletes() bool {
	return !d.isMySQL() && d.connector != "oracle" && d.connector != "sqlserver"
}

// connectNode is a node of a Kafka Connect schema.
type connectNode struct {
	Type       string                     `json:"type"`
	Name       string                     `json:"name"`
	Field      string                     `json:"field"`
	Default    json.RawMessage            `json:"default"`
	Parameters map[string]json.RawMessage `json:"parameters"`
	Fields     []connectNode              `json:"fields"`
	Items      *connectNode               `json:"items"`
	Keys       *connectNode               `json:"keys"`
	Values     *connectNode               `json:"values"`
}

func (n *connectNode) child(name string) *connectNode {
	if i := slices.IndexFunc(n.Fields, func(f connectNode) bool { return f.Field == name }); i >= 0 {
		return &n.Fields[i]
	}
	return nil
}

func (n *connectNode) number(parameter string) int {
	value, _ := strconv.ParseInt(textOf(n.Parameters[parameter]), 10, 32)
	return int(value)
}

// rowOf returns the node of the row in the schema of an envelope, of a flattened record or of a key.
func rowOf(schema []byte) (*connectNode, error) {
	row := &connectNode{}
	if err := json.Unmarshal(schema, row); err != nil {
		return nil, fmt.Errorf("the record's `schema` is not a Kafka Connect schema: %w", err)
	}
	if image := cmp.Or(row.child("after"), row.child("before")); image != nil && image.Type == "struct" && row.child("op") != nil {
		return image, nil
	}
	row.Fields = slices.DeleteFunc(row.Fields, func(f connectNode) bool {
		return isAdded(f.Field) || f.Field == "__dbz__physicalTableIdentifier"
	})
	return row, nil
}

// sourceType is the source's own name for the type, which the connector states only with column.propagate.source.type.
func (n *connectNode) sourceType() string {
	return strings.ToLower(textOf(n.Parameters["__debezium.source.column.type"]))
}

// wrapsAround reports whether the node is of a BIGINT UNSIGNED that is sent as a signed number.
func (n *connectNode) wrapsAround() bool {
	words := strings.Fields(n.sourceType())
	big := slices.Contains(words, "bigint") || slices.Contains(words, "int8")
	return n.Type == "int64" && (big && (slices.Contains(words, "unsigned") || slices.Contains(words, "zerofill")) || slices.Contains(words, "serial"))
}

func (d dialect) fields(n *connectNode) []change.Field {
	var fields []change.Field
	for _, child := range n.Fields {
		field := d.field(&child)
		field.Name, field.SourceType = child.Field, child.sourceType()
		fields = append(fields, field)
	}
	return fields
}

var connectTypes = map[string]iceberg.Type{
	"int8": types.Int32, "int16": types.Int32, "int32": types.Int32, "int64": types.Int64,
	"float": types.Float32, "float32": types.Float32, "double": types.Float64, "float64": types.Float64,
	"boolean": types.Bool, "string": types.String, "bytes": types.Binary,
}

// logicalTypes holds the logical types that take no parameters, without the prefix of their names.
// One that is not here, such as Json, Enum or MicroDuration, is stored as its plain type.
var logicalTypes = map[string]change.Field{
	"Date":      {Type: types.Date, Rewrite: countedDate},
	"Time":      {Type: types.Time, Rewrite: countedTime(millis)},
	"Timestamp": {Type: types.Timestamp, Rewrite: countedTimestamp(vector.Timestamp, millis)},

	"time.Date":           {Type: types.Date, Rewrite: countedDate},
	"time.Time":           {Type: types.Time, Rewrite: countedTime(millis)},
	"time.MicroTime":      {Type: types.Time, Rewrite: countedTime(micros)},
	"time.NanoTime":       {Type: types.Time, Rewrite: countedTime(nanos)},
	"time.Timestamp":      {Type: types.Timestamp, Rewrite: countedTimestamp(vector.Timestamp, millis)},
	"time.MicroTimestamp": {Type: types.Timestamp, Rewrite: countedTimestamp(vector.Timestamp, micros)},
	"time.NanoTimestamp":  {Type: types.Timestamp, Rewrite: countedTimestamp(vector.Timestamp, nanos)},
	"time.ZonedTimestamp": {Type: types.TimestampTz},
	"time.IsoDate":        {Type: types.Date, Rewrite: dropZ},
	"time.IsoTime":        {Type: types.Time, Rewrite: dropZ},
	"time.IsoTimestamp":   {Type: types.Timestamp, Rewrite: dropZ},

	"time.StructuredDate":           {Type: types.Date, Rewrite: structuredTime(vector.Date)},
	"time.StructuredTime":           {Type: types.Time, Rewrite: structuredTime(vector.Time)},
	"time.StructuredTimestamp":      {Type: types.Timestamp, Rewrite: structuredTime(vector.Timestamp)},
	"time.StructuredZonedTimestamp": {Type: types.TimestampTz, Rewrite: structuredTime(vector.TimestampTz)},

	"data.Uuid":                 {Type: types.UUID},
	"data.VariableScaleDecimal": {Type: types.String, Rewrite: variableDecimal},
	"data.geometry.Geometry":    {Type: types.Binary, Rewrite: wellKnownBinary},
	"data.geometry.Geography":   {Type: types.Binary, Rewrite: wellKnownBinary},
	"data.geometry.Point":       {Type: types.Binary, Rewrite: wellKnownBinary},
}

// field returns a node's type and rewrite.
func (d dialect) field(n *connectNode) change.Field {
	if n == nil {
		return change.Field{}
	}
	name, logical := strings.CutPrefix(n.Name, "io.debezium.")
	if !logical {
		name, logical = strings.CutPrefix(n.Name, "org.apache.kafka.connect.data.")
	}
	if field, known := logicalTypes[name]; logical && known {
		return field
	}
	switch {
	case logical && name == "Decimal":
		precision, scale := n.number("connect.decimal.precision"), n.number("scale")
		if precision == 0 && scale == 0 && d.isMySQL() {
			precision = change.Uint64Type.Precision() // Only BIGINT UNSIGNED comes without one.
		}
		return change.Field{Type: change.DecimalType(precision, scale), Rewrite: fixedDecimal(scale)}
	case logical && name == "data.Bits":
		return bitsField(n.number("length"), d)
	case n.wrapsAround():
		return change.Field{Type: change.Uint64Type, Rewrite: unsigned}
	case n.Type == "array":
		return listOf(d.field(n.Items))
	case n.Type == "map":
		return mapOf(d.field(n.Keys), d.field(n.Values))
	case n.Type == "struct":
		return structOf(d.fields(n))
	}
	return change.Field{Type: connectTypes[n.Type]}
}
