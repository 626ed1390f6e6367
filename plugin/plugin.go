// Package plugin registers all of dlc-connect's components with Benthos. Import it for its side effects, or
// import only plugin/output, which brings no database drivers with it.
package plugin

import (
	_ "github.com/dlc-iceberg/dlc-connect/internal/catalog/sqlcat/drivers"
	_ "github.com/dlc-iceberg/dlc-connect/plugin/kafka"
	_ "github.com/dlc-iceberg/dlc-connect/plugin/lines"
	_ "github.com/dlc-iceberg/dlc-connect/plugin/mysql"
	_ "github.com/dlc-iceberg/dlc-connect/plugin/output"
	_ "github.com/dlc-iceberg/dlc-connect/plugin/postgres"
)
