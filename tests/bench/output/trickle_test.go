package output

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/tests/bench"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// BenchmarkTrickle updates one row in each of many tables, round after round, so that each change needs a commit of
// its own. The first round, which creates the tables, counts too.
func BenchmarkTrickle(b *testing.B) {
	const rounds = 4
	tables := keys / 500
	warehouse := b.TempDir()
	catalog := laketest.LocalAt(b, warehouse)
	rig.Binary(b)
	began := time.Now()
	p := rig.Start(b, fmt.Sprintf(`
input: {stdin: {scanner: {dlc_lines: {}}}}
output: {dlc_iceberg: {catalog: {warehouse: %q}, format: maxwell, write_mode: upsert, identifier_fields: [id]}}`, warehouse))
	view := func(n int) (*commit.View, error) {
		return commit.Load(b.Context(), catalog, lake.Name{Namespace: "shop", Table: fmt.Sprint("t", n)})
	}
	for round := range rounds {
		start := time.Now()
		var lines strings.Builder
		for n := range tables {
			fmt.Fprintf(&lines, `{"database":"shop","table":"t%d","type":"insert","data":{"id":1,"round":%d}}`+"\n", n, round)
		}
		_, err := p.Stdin.Write([]byte(lines.String()))
		require.NoError(b, err)
		bench.Await(b, p.Process, func() bool {
			last, err := view(tables - 1)
			return err == nil && len(last.Metadata.Snapshots()) > round
		})
		b.Logf("round %d over %d tables: %.1f s", round+1, tables, time.Since(start).Seconds())
	}
	require.NoError(b, p.Stdin.Close())
	p.Wait()
	result := bench.Result{Rows: rounds * tables, Wall: time.Since(began), CPU: p.CPUTime(), PeakRSS: p.PeakRSS()}
	result.Log(b, "commits", result)
	for n := range tables {
		stored, err := view(n)
		require.NoError(b, err)
		require.Equal(b, []string{fmt.Sprintf(`{"id":1,"round":%d}`, rounds-1)}, tabletest.Rows(b, stored))
	}
}
