// Package value turns MySQL's values into canonical JSON, from a query's text and from the binlog's
// stored form. Both give the same bytes for the same value.
package value

import (
	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/sqlddl"
)

// Fields returns a table's columns with their types in the lake.
func Fields(t *sqlddl.Table) []change.Field {
	fields := make([]change.Field, len(t.Columns))
	for i, c := range t.Columns {
		fields[i] = change.Field{Name: c.Name, Type: c.LakeType(), SourceType: c.Type}
	}
	return fields
}
