package follow

import (
	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// Settled returns the number after the last schema change of a stream that a target has followed. All the changes
// before that one were stored first, and none may be written again: the table may have been truncated since.
func Settled(properties iceberg.Properties, stream *change.Stream) (uint64, error) {
	r, err := recordOf(properties, change.Table{Server: stream.Pipeline, Name: stream.Name})
	if err != nil || r.Generation != stream.Generation {
		return 0, err
	}
	return r.Settled, nil
}
