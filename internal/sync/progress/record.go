package progress

import (
	"context"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/register"
)

// The keys of a progress table's snapshot summary.
const (
	versionKey = "dlc-connect.progress.version"
	epochKey   = "dlc-connect.progress.epoch"
	stateKey   = "dlc-connect.progress.state"
)

// record is what a progress table holds. The zero value is that of a new table.
type record struct {
	epoch uint64
	// packed is the state in gzip and base64, or empty.
	packed string
}

func (r record) state() ([]byte, error) {
	if r.packed == "" {
		return nil, nil
	}
	state, err := register.Unpack(r.packed)
	if err != nil {
		return nil, fault.Refuse("the saved position is damaged: %w", err)
	}
	return state, nil
}

func readRecord(t *lake.Table) (record, error) {
	if t.Metadata.CurrentSnapshot() == nil {
		return record{}, nil
	}
	summary := register.Read(t, versionKey)
	if summary == nil {
		return record{}, fault.Refuse("%s was written by another program and holds no position: drop it to start afresh", t.Name)
	}
	r, err := parseRecord(summary)
	if err != nil {
		return r, fault.Refuse("read the position in %s: %w", t.Name, err)
	}
	return r, nil
}

func parseRecord(summary iceberg.Properties) (record, error) {
	found, err := strconv.Atoi(summary[versionKey])
	if err == nil {
		err = checkVersion(found)
	}
	if err != nil {
		return record{}, err
	}
	epoch, err := strconv.ParseUint(summary[epochKey], 10, 64)
	return record{epoch: epoch, packed: summary[stateKey]}, err
}

// writeRecord returns nil with any error.
func writeRecord(ctx context.Context, catalog lake.Catalog, base *lake.Table, r record) (*lake.Table, error) {
	return register.Write(ctx, catalog, base, iceberg.Properties{
		versionKey: strconv.Itoa(version),
		epochKey:   strconv.FormatUint(r.epoch, 10),
		stateKey:   r.packed,
	})
}
