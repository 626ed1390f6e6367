package optimize_test

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/tests/engines"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/optimizetest"
)

var digestSeed = maphash.MakeSeed()

func digest(rows []string) (sum uint64) {
	for _, row := range rows {
		sum += maphash.String(digestSeed, row)
	}
	return sum
}

// ageFiles makes whatever killed processes have left old enough to be an orphan.
func ageFiles(t *testing.T, warehouse string) {
	long := time.Now().Add(-100 * time.Hour)
	require.NoError(t, filepath.WalkDir(warehouse, func(file string, _ fs.DirEntry, err error) error {
		return cmp.Or(err, os.Chtimes(file, long, long))
	}))
}

// TestModel upserts while the pipeline, a second process or both optimize, and kills them at random moments.
// DLC_LIVES sets how often.
func TestModel(t *testing.T) {
	lives, _ := strconv.Atoi(os.Getenv("DLC_LIVES"))
	for seed, encoding := range []string{"position", "equality"} {
		t.Run(encoding, func(t *testing.T) {
			warehouse, m, random := t.TempDir(), newModel(seed, 40_000), rand.New(rand.NewPCG(uint64(seed), 1))
			output := func(enabled bool) string {
				return upserts(warehouse) + fmt.Sprintf(`, delete_encoding: %s, partition_by: ["bucket(2, id)"], max_snapshots: 8,
  table_properties: {read.split.target-size: "65536", read.split.open-file-cost: "1",
    write.parquet.row-group-size-bytes: "32768", write.parquet.page-size-bytes: "8192"},
  optimize: {enabled: %t, interval: 50ms, min_files: 3, deleted_share: 0.05}`, encoding, enabled)
			}
			s := serve(t, output(true))
			require.NoError(t, s.Send(m.Load()))
			s.Stop()
			tb := tabletest.Open(t, laketest.LocalAt(t, warehouse))
			states := map[uint64]bool{digest(m.Lines()): true}
			next := func() optimizetest.Changes {
				c := m.Next(1 + random.IntN(1500))
				states[digest(m.Lines())] = true
				return c
			}
			pending := next()
			for life := range max(lives, 6) {
				ageFiles(t, warehouse)
				inProcess, beside := life%3 != 1, life%3 != 0
				s = serve(t, output(inProcess))
				kill, began := s.Kill, tb.Fresh().Metadata.LastSequenceNumber()
				if beside {
					second, err := rig.Spawn(exec.Command(rig.Binary(t), "optimize", "--watch", s.Config))
					require.NoError(t, err)
					t.Cleanup(second.Kill)
					kill = func() { s.Kill(); second.Kill() }
				}
				// Each life lasts until something has been rewritten in it.
				for n, rewritten := 8+random.IntN(8), false; n > 0 || !rewritten; n-- {
					require.Greater(t, n, -1000, "nothing is rewritten")
					require.NoError(t, s.Send(pending))
					pending = next()
					for _, snapshot := range tb.Fresh().Metadata.Snapshots() {
						rewritten = rewritten || snapshot.SequenceNumber > began && snapshot.Summary.Properties["deleted-data-files"] != ""
					}
					time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond) // Paces the workload.
				}
				sent := make(chan error)
				go func() { sent <- s.Send(pending) }()
				time.Sleep(time.Duration(random.IntN(30)) * time.Millisecond) // Picks the moment of the kill.
				kill()
				<-sent

				view := tb.Fresh()
				for _, snapshot := range view.Metadata.Snapshots() {
					require.True(t, states[digest(tabletest.Rows(t, view.At(&snapshot)))], "life %d: a snapshot holds rows that the model never did", life)
				}
			}
			s = serve(t, output(false))
			require.NoError(t, s.Send(pending))
			require.NoError(t, s.Send(next()))
			s.Stop()
			want := m.Want(t)
			rig.RequireRows(t, want, rig.Scan(t, s.Config, orders))
			readByOthers := func(t *testing.T, pyiceberg bool) {
				rig.RequireRows(t, want, engines.LocalSpark(t, warehouse).Scan(orders))
				if pyiceberg {
					rig.RequireRows(t, want, engines.LocalPyIceberg(t, warehouse).Scan(orders))
					engines.LocalPyIceberg(t, warehouse).Audit(orders)
				}
			}
			t.Run("other engines, with deletes", func(t *testing.T) { readByOthers(t, encoding == "position") })

			ageFiles(t, warehouse)
			_, err := rig.Command(t, "optimize", "--full", s.Config)
			require.NoError(t, err)
			tb.RequireTidy()
			require.NoError(t, tb.Fresh().Entries(t.Context(), func(entry iceberg.ManifestEntry) {
				require.Greater(t, len(entry.DataFile().SplitOffsets()), 1)
			}))
			t.Run("other engines, compacted", func(t *testing.T) {
				readByOthers(t, true)
				splits := engines.LocalSpark(t, warehouse).SQL("SELECT DISTINCT spark_partition_id(), _file FROM %s", orders)
				data, _ := tb.Files()
				require.Greater(t, len(splits), len(data), "the files are split for scanning")
			})
		})
	}
}
