// Package plugin registers all of dlc-connect's components with Benthos. Import it for its side effects, or
// import only plugin/output, which brings no database drivers with it.
//
// The packages below only adapt: they declare fields, parse them, and turn messages into changes and back. The work is
// done in the module's internal/ packages, which do not know of Benthos. To add
//
//   - a database input, implement source.Source in internal/source, and describe it to cdc.Register in a package
//     like plugin/postgres;
//   - any other input, make a package like plugin/kafka, which joins its pipeline through link.NewInput;
//   - a command, see plugin/cli;
//   - a workaround for something that Benthos lacks, see plugin/internal/shim.
//
// Import a new input here, and list it in plugin/internal/pipeline/flow.go if it numbers its messages.
package plugin

import (
	_ "github.com/dlc-iceberg/dlc-connect/internal/catalog/sqlcat/drivers"
	_ "github.com/dlc-iceberg/dlc-connect/plugin/kafka"
	_ "github.com/dlc-iceberg/dlc-connect/plugin/lines"
	_ "github.com/dlc-iceberg/dlc-connect/plugin/mysql"
	_ "github.com/dlc-iceberg/dlc-connect/plugin/output"
	_ "github.com/dlc-iceberg/dlc-connect/plugin/postgres"
)
