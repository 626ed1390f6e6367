package write_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// keyed writes rows with short and long keys, and keeps a model of the table.
type keyed map[int]string

func (k keyed) row(id, n int) string {
	k[id] = fmt.Sprintf(`{"id":"%s%d","n":%d}`, strings.Repeat("x", id%2*20), id, n)
	return k[id]
}

func (k keyed) put(w *writer, from, to, n int) {
	var parts []write.Part
	for id := from; id < to; id++ {
		parts = append(parts, put(k.row(id, n)))
	}
	w.write(parts...)
}

func (k keyed) require(w *writer) { w.requireRows(slices.Collect(maps.Values(k))...) }

func TestARestartReadsOnlyWhatTheSavedIndexLacks(t *testing.T) {
	w, k := newSpillingWriter(t, upsertBy("id")), keyed{}
	k.put(w, 0, 100, 1)
	data, _ := w.outsider().Files()
	first := strings.TrimPrefix(data[0].Path, "file://")
	w.write(del(k[1]), put(k.row(2, 2)))
	delete(k, 1)
	require.NoError(t, os.Rename(first, first+".away"))
	for n, restart := range []func(*writer) *writer{(*writer).crash, (*writer).restart} {
		w = restart(w)
		w.outsider().Append(k.row(4, 0), k.row(4, 0), k.row(5, 0))
		k.put(w, 2, 6+n, 3+n)
	}
	require.NoError(t, os.Rename(first+".away", first))
	k.require(w)
}

func TestADamagedIndexIsMadeAnew(t *testing.T) {
	for _, pattern := range []string{"*.sst", "MANIFEST*"} {
		w, k := newSpillingWriter(t, upsertBy("id")), keyed{}
		k.put(w, 0, 500, 1)
		w = w.restart()
		paths, err := filepath.Glob(filepath.Join(w.keys.Directory, "0", "db", pattern))
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			copy(data[20:], "damage")
			require.NoError(t, os.WriteFile(path, data, 0o600))
		}
		k.put(w, 0, 500, 2)
		k.put(w, 0, 500, 3)
		k.require(w)
	}
}
