// Package laketest gives tests a catalog.
package laketest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog/pointer"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/sqlcat"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/storage/disk"
)

// Local returns an empty local catalog that lasts until the test ends.
func Local(t testing.TB) lake.Catalog {
	t.Helper()
	return LocalAt(t, t.TempDir())
}

// LocalAt opens the local catalog of a warehouse directory until the test ends.
func LocalAt(t testing.TB, warehouse string) lake.Catalog {
	t.Helper()
	registry, err := sqlcat.OpenLocal(t.Context(), warehouse, sqlcat.DefaultName)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, registry.Close()) })
	return pointer.New(registry, disk.Store{})
}
