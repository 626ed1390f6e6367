package writetest

import (
	"context"
	"fmt"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/pointer"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/sqlcat"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/storage/disk"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/leaktest"
)

func TestMain(m *testing.M) { leaktest.Main(m) }

// stale shows a table as it was before its second snapshot, once it has one.
type stale struct {
	lake.Catalog
	shown *lake.Table
}

func (s *stale) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	next, err := s.Catalog.Commit(ctx, base, reqs, updates)
	if err == nil && len(next.Metadata.Snapshots()) == 2 {
		s.shown = base
	}
	return next, err
}

func (s *stale) Load(ctx context.Context, name lake.Name) (*lake.Table, error) {
	if s.shown != nil {
		return s.shown, nil
	}
	return s.Catalog.Load(ctx, name)
}

func TestRowsThatDifferAreAFailure(t *testing.T) {
	registry, err := sqlcat.OpenLocal(t.Context(), t.TempDir(), sqlcat.DefaultName)
	require.NoError(t, err)
	defer registry.Close()

	var report check.Report
	Run(t.Context(), &stale{Catalog: pointer.New(registry, disk.Store{})}, "shop", &report)
	require.Equal(t, 1, report.Count(check.Failure), "%v", report)
	require.Regexp(t, `compare them: the table holds .*to be deleted.* instead of`, fmt.Sprint(report))
}
