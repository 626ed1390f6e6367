package sqlcat

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

func TestAWarehouseOnNFSIsRefused(t *testing.T) {
	t.Cleanup(func() { statfs = syscall.Statfs })
	statfs = func(_ string, fs *syscall.Statfs_t) error {
		fs.Type = 0x6969
		return nil
	}
	dir := t.TempDir()
	_, err := OpenLocal(t.Context(), dir, DefaultName)
	require.ErrorContains(t, err, "is on NFS")
	require.ErrorContains(t, err, "move it to a local disk")
	require.True(t, fault.IsRefusal(err))
	require.NoFileExists(t, filepath.Join(dir, "catalog.db"))
}
