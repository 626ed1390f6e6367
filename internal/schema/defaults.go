package schema

import (
	"encoding/json"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

// DefaultsProperty is the table property that holds the table's Defaults.
const DefaultsProperty = "dlc-connect.defaults.v1"

// Defaults holds the canonical JSON of the constants with which DDL in messages added columns. Rows from before that DDL
// can still come after it. It goes by field id, so a constant follows a rename and ends with its column.
type Defaults map[int]string

// DefaultsOf returns what a table's properties hold, which is nil for most tables.
func DefaultsOf(properties iceberg.Properties) (Defaults, error) {
	text := properties[DefaultsProperty]
	if text == "" {
		return nil, nil
	}
	var defaults Defaults
	if err := json.Unmarshal([]byte(text), &defaults); err != nil {
		return nil, fault.Refuse("the table property %s cannot be read (%w): restore it from an earlier metadata file, or unset it", DefaultsProperty, err)
	}
	return defaults, nil
}

// Properties returns the table properties that store the defaults.
func (d Defaults) Properties() iceberg.Properties {
	text, _ := json.Marshal(d) // A map of strings always has an encoding.
	return iceberg.Properties{DefaultsProperty: string(text)}
}
