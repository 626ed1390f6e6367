package write

import (
	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

// LastEpoch returns the epoch of the newest process that has committed to a table for a source, or 0 if none is
// on record. Epochs follow the clock, so those of different pipelines can be compared.
func LastEpoch(t *lake.Table, source change.Table) uint64 {
	book := &ledger{view: &commit.View{Table: t, Properties: t.Metadata.Properties()}}
	record, err := book.record(source.Server)
	if err != nil || record.Streams[source.Qualified()] == nil {
		return 0
	}
	return record.Streams[source.Qualified()].Epoch
}
