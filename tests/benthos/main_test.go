// Package benthos_test puts the components among Benthos's own, in this project's binary and in a plain one.
package benthos_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for the pipeline's timers.
	_ = flag.Set("test.parallel", "6")
	code := m.Run()
	mysqltest.StopShared()
	os.Exit(code)
}

var plainBinary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("DLC_PLAIN_BIN"); path != "" {
		return path, nil
	}
	return rig.Build("./tests/benthos/plain")
})

// lake is a warehouse, and the program that writes the table shop.t in it.
type lake struct {
	*testing.T
	program, dir string
}

// inEachBinary runs a test with each program, on a lake of its own.
func inEachBinary(t *testing.T, test func(l lake)) {
	t.Parallel()
	plain, err := plainBinary()
	require.NoError(t, err)
	for name, program := range map[string]string{"ours": rig.Binary(t), "plain": plain} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(lake{T: t, program: program, dir: t.TempDir()})
		})
	}
}

// iceberg returns the field dlc_iceberg of an output, with further settings.
func (l lake) iceberg(settings string) string {
	return fmt.Sprintf("dlc_iceberg: {catalog: {warehouse: %q}, namespace: shop, table: t, batching: {count: 50, period: 20ms}, %s}", l.dir, settings)
}

func (l lake) start(yaml string) *rig.Pipeline { return rig.StartProgram(l.T, l.program, yaml) }

// refuses requires that a pipeline ends with an error that holds the given text, and writes no table.
func (l lake) refuses(yaml, text string) {
	l.Helper()
	p := l.start(yaml)
	p.WaitMessage(text)
	require.ErrorContains(l, p.Await(rig.Patience), "exit status 1")
	_, err := rig.TryScan(l.T, l.config(), "shop.t")
	require.Error(l, err)
}

// config returns the path of a configuration by which commands find the lake.
func (l lake) config() string { return rig.Config(l.T, "output: {"+l.iceberg("")+"}") }

func (l lake) rows() []rig.Row { return rig.Scan(l.T, l.config(), "shop.t") }

// await waits until a running pipeline has brought the table to the given rows.
func (l lake) await(p *rig.Pipeline, want []rig.Row) {
	l.Helper()
	p.Config = l.config()
	p.WaitRows("shop.t", want)
}

// linesOf returns an input that reads rows from a file with dlc_lines.
func linesOf(t testing.TB, rows []rig.Row) string {
	path := rig.WriteFile(t, "rows.jsonl", strings.Join(spell(t, rows), "\n"))
	return fmt.Sprintf("input: {file: {paths: [%q], scanner: {dlc_lines: {}}}}\n", path)
}

func spell(t testing.TB, rows []rig.Row) (lines []string) {
	for _, row := range rows {
		line, err := json.Marshal(row)
		require.NoError(t, err)
		lines = append(lines, string(line))
	}
	return lines
}

func number(n int) json.Number { return json.Number(strconv.Itoa(n)) }
