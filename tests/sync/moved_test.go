package sync_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// The first release took a new address for a new pipeline, which loaded the tables over the old one's rows.
func TestPipelineThatHasReplacedAnotherResumes(t *testing.T) {
	onBoth(t, func(t *testing.T, d *database) {
		d.Run("CREATE TABLE t (id int PRIMARY KEY, n int)", "INSERT INTO t VALUES (1, 1)")
		named := func(suffix string) settings { return settings{input: "pipeline_id: " + d.Name + suffix} }
		rows := 1
		follow := func(s settings) *rig.Pipeline {
			rows++
			d.Run(fmt.Sprintf("INSERT INTO t VALUES (%d, 1)", rows))
			p := d.start(s)
			d.mirrored(p, "t")
			p.Stop()
			return p
		}
		follow(named("_old"))

		// This release does that only if it is asked to merge, and cannot tell that the source is the same.
		catalog := laketest.LocalAt(t, d.warehouse)
		place := progress.InLake{Catalog: catalog, Namespace: progress.DefaultNamespace, Pipeline: d.Name + "_old"}
		require.NoError(t, catalog.Drop(t.Context(), place.Name()))
		merging := named("_new")
		merging.output = "merge_sources: true"
		follow(merging)

		p := follow(named("_new"))
		out, err := rig.Command(t, "check", p.Config)
		require.NoError(t, err, out)
		d.fails(d.start(named("_old")), unasked, "set pipeline_id to", d.Name+"_new")
	})
}
