package pipeline

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

const direct = "input: {stdin: {}}\noutput: {dlc_iceberg: {}}\n"

func started(args ...string) *configs { return &configs{command: parseCommandLine(args)} }

func TestTheConfigurationIsFoundInEachSpellingOfACommandLine(t *testing.T) {
	main := rig.WriteFile(t, "main.yaml", direct+"pipeline: {processors: [noop: {}]}")
	for line, parallel := range map[string]bool{
		"run MAIN":       true,
		"-c MAIN":        true,
		"--config=MAIN":  true,
		"-e run -c MAIN": true,
		"run --secrets env: --log.level debug MAIN": true,
		"run -s pipeline.threads=1 MAIN":            false,
		"--set=pipeline.threads=1 run MAIN":         false,
	} {
		p := started(strings.Fields(strings.Replace(line, "MAIN", main, 1))...).around("", "output", OutputName)
		require.NotNil(t, p, line)
		require.Equal(t, parallel, p.Parallel, line)
	}
	for _, args := range [][]string{nil, {"run"}, {"serve", main}, {"run", os.DevNull}, {"streams", main}} {
		require.Nil(t, started(args...).around("", "output", OutputName), args)
	}
	require.Nil(t, started("run", main).around("", "input", "dlc_kafka"), "the file does not hold the component")
}

func TestAStreamThatTheAPIReplacesIsNotTakenForItsFile(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "shop"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "shop", "orders.yml"), []byte(direct), 0o600))
	c := started("streams", dir)
	require.Nil(t, c.around("orders", "output", OutputName))
	require.NotNil(t, c.around("shop_orders", "output", OutputName))
	require.Nil(t, c.around("shop_orders", "output", OutputName))
}

func TestAPipelineIsJudgedOnceHoweverManyComponentsAsk(t *testing.T) {
	defer RegisterNeeds(needsOf)
	accepted.Store(nil)
	judged := 0
	RegisterNeeds(func(Component) (Needs, error) {
		judged++
		return Needs{Upserts: true, Arrival: true}, nil
	})
	main := rig.WriteFile(t, "main.yaml", direct)
	c := started("run", main)
	require.NoError(t, c.around("", "input", "stdin").Refusal())
	require.NoError(t, c.around("", "output", OutputName).Refusal())
	require.Equal(t, 1, judged)

	require.NoError(t, os.WriteFile(main, []byte(direct+"pipeline: {processors: [noop: {}]}"), 0o600))
	require.ErrorIs(t, c.around("", "output", OutputName).Refusal(), ErrThreads)
}
