package optimize_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/optimize"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

type optimized struct {
	Table         string
	Before, After *optimize.Health
	Work          optimize.Work
	Error         string
}

func runOptimize(t *testing.T, args ...string) ([]optimized, error) {
	t.Helper()
	out, err := rig.Command(t, append([]string{"optimize", "--json"}, args...)...)
	var result struct{ Tables []optimized }
	if out != "" {
		require.NoError(t, json.Unmarshal([]byte(out), &result))
	}
	return result.Tables, err
}

func TestCommandSaysWhatItWouldDoAndWhatItDid(t *testing.T) {
	config := finite(t, upserts(t.TempDir()), threeCommits...).Config
	before := show(t, config, orders)
	tables, err := runOptimize(t, "--dry-run", config)
	require.NoError(t, err)
	require.EqualValues(t, 3, tables[0].Work.FilesRewritten)
	require.Nil(t, tables[0].After)
	require.Equal(t, before, show(t, config, orders))

	out, err := rig.Command(t, "optimize", config)
	require.NoError(t, err)
	require.Regexp(t, `(?s)^shop.orders: files rewritten: 3 .*Before +After\n +data files +3 +1\n.*deleted rows +25.0% +0.0%\n`, out)
	rig.RequireRows(t, rig.Rows(t, threeRows), rig.Scan(t, config, orders))

	out, err = rig.Command(t, "optimize", config)
	require.NoError(t, err)
	require.Contains(t, out, "shop.orders: nothing to do")
}

func TestCommandKeepsToThePipelinesTables(t *testing.T) {
	warehouse := t.TempDir()
	tabletest.Create(t, laketest.LocalAt(t, warehouse), tabletest.Orders(false))
	output := func(namespace string) string {
		return fmt.Sprintf(`catalog: {warehouse: %q}, namespace: %s, table: '${! json("kind") }'`, warehouse, namespace)
	}
	finite(t, output("logs"), `{"kind":"other"}`)
	config := finite(t, output("shop"), `{"kind":"a"}`, `{"kind":"b"}`).Config
	names := func(args ...string) (names []string) {
		tables, err := runOptimize(t, args...)
		require.NoError(t, err)
		for _, table := range tables {
			names = append(names, table.Table)
		}
		return names
	}
	require.Equal(t, []string{"a", "b"}, names(config))
	require.Equal(t, []string{"orders"}, names("--table", orders, config))
	_, err := runOptimize(t, "--table", "shop.missing", config)
	require.ErrorContains(t, err, "--table shop.missing: no such table")

	aging := func(tables string) string {
		return rig.Config(t, "output: {dlc_iceberg: {"+output("shop")+", optimize: {lifecycle: {column: at, max_age: 1d, tables: '"+tables+"'}}}}")
	}
	_, err = runOptimize(t, aging(""))
	require.ErrorContains(t, err, "set optimize.lifecycle.tables")
	tables, err := runOptimize(t, aging(`shop\.a`))
	require.ErrorContains(t, err, "exit status 1")
	require.Contains(t, tables[0].Error, `shop.a has no column "at"`)
	require.Empty(t, tables[1].Error)
}

func TestCommandFinishesBesideCommitsThatNeverPause(t *testing.T) {
	s, m := serve(t, upserts(t.TempDir())), newModel(1, 5000)
	require.NoError(t, s.Send(m.Load()))
	require.NoError(t, s.Send(m.Next(100)))
	command, err := rig.Spawn(exec.Command(rig.Binary(t), "optimize", "--full", s.Config))
	require.NoError(t, err)
	defer command.Kill()
	for deadline := time.Now().Add(rig.Patience); !command.Exited() && time.Now().Before(deadline); {
		require.NoError(t, s.Send(m.Next(100)))
	}
	require.NoError(t, command.Await(time.Second), command.Log())
	require.Contains(t, command.Log(), "files rewritten")
	require.NoError(t, s.Send(m.Next(100)))
	rig.RequireRows(t, m.Want(t), rig.Scan(t, s.Config, orders))
}
