package follow

import (
	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// Live reports whether a table's properties have a record of a source that has been neither dropped nor renamed.
func Live(properties iceberg.Properties, source change.Table) bool {
	r, err := recordOf(properties, source)
	return err == nil && r.Table != "" && !r.Gone
}
