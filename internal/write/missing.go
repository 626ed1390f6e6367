package write

import (
	"context"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// missing is Missing, unless the table is there but unfinished, so that CREATE TABLE would not help.
func (t *table) missing(ctx context.Context) error {
	if _, err := t.sink.options.Catalog.Load(ctx, t.name); lake.IsUnfinished(err) {
		// Only the text is kept, since an ErrNoTable would have the job staged again.
		return fault.Refuse("%s", err.Error())
	}
	return Missing(t.name)
}
