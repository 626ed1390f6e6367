package format

import (
	"bytes"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// zeros holds what Debezium's converters put in a NOT NULL column that has neither a value nor a default.
var zeros = map[string]bool{
	"false": true, "": true, "AA==": true, "[]": true, "{}": true, "00000000-0000-0000-0000-000000000000": true,
	`{"scale":0,"value":"AA=="}`: true,
}

func isZero(value []byte) bool {
	text := textOf(value)
	if !isString(value) {
		text = string(bytes.Join(bytes.Fields(value), nil))
	}
	// Numbers, and dates and times at the epoch in any precision.
	return zeros[text] || strings.Trim(strings.TrimPrefix(text, "1970-01-01"), "0.:+TZ") == ""
}

// standIns returns a test for the values that PostgreSQL's connector may have made up. The server sends only the replica identity of
// a deleted row, and the connector fills each other NOT NULL column with its default or a zero. row is nil without a schema.
func standIns(row *connectNode) func(deleted []byte, column string) change.Doubt {
	defaults := map[string]string{}
	if row != nil {
		for _, f := range row.Fields {
			defaults[f.Field] = string(f.Default)
		}
	}
	typed := row != nil
	return func(deleted []byte, column string) (doubt change.Doubt) {
		_ = visitMembers(deleted, func(name, value []byte) {
			switch {
			case !strings.EqualFold(string(name), column):
			case isZero(value), string(value) == defaults[string(name)]:
				doubt = change.Suspect
			case !typed:
				doubt = change.Unsure
			}
		})
		return doubt
	}
}
