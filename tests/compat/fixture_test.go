package compat

import (
	"archive/zip"
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// Iceberg's metadata holds absolute paths, so a fixture is made and used at this place on every machine.
const placePrefix = "/tmp/dlc-connect-compat-"

const configFile = "pipeline.yaml"

// A fixture is a folder with a pipeline's YAML, its warehouse, and notes on its source.
type fixture struct {
	t   *testing.T
	dir string
}

// newFixture empties the scenario's folder, and keeps other test processes out of it until the test ends.
func newFixture(t *testing.T, name string) *fixture {
	f := &fixture{t: t, dir: placePrefix + name}
	lock, err := os.Open(f.dir + ".lock")
	if errors.Is(err, os.ErrNotExist) {
		lock, err = os.Create(f.dir + ".lock")
	}
	require.NoError(t, err)
	t.Cleanup(func() { _ = lock.Close() })
	require.NoError(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	require.NoError(t, os.RemoveAll(f.dir))
	require.NoError(t, os.Mkdir(f.dir, 0o700))
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(f.dir)) })
	return f
}

func (f *fixture) pack(archive string) {
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	require.NoError(f.t, w.AddFS(os.DirFS(f.dir)))
	require.NoError(f.t, w.Close())
	require.NoError(f.t, os.WriteFile(archive, packed.Bytes(), 0o644))
}

func (f *fixture) unpack(archive string) {
	r, err := zip.OpenReader(archive)
	require.NoError(f.t, err)
	defer r.Close()
	require.NoError(f.t, os.CopyFS(f.dir, r))
}

func (f *fixture) write(name, text string) {
	require.NoError(f.t, os.WriteFile(filepath.Join(f.dir, name), []byte(text), 0o600))
}

func (f *fixture) read(name string) string {
	text, err := os.ReadFile(filepath.Join(f.dir, name))
	require.NoError(f.t, err)
	return string(text)
}

// start runs the fixture's own YAML, with env ("NAME=value") for the variables in it.
func (f *fixture) start(env ...string) *rig.Pipeline {
	config := filepath.Join(f.dir, configFile)
	p := rig.StartCommand(f.t, exec.Command(rig.Binary(f.t), "run", config), env...)
	p.Config = config
	return p
}

// holds waits until a table has exactly the given JSON objects.
func (f *fixture) holds(p *rig.Pipeline, table, rows string) {
	f.t.Helper()
	p.WaitRows(table, rig.Rows(f.t, rows))
}

// stillHolds is holds for when no pipeline runs.
func (f *fixture) stillHolds(table, rows string) {
	f.t.Helper()
	rig.RequireRows(f.t, rig.Rows(f.t, rows), f.scan(table))
}

func (f *fixture) scan(table string) []rig.Row {
	return rig.Scan(f.t, filepath.Join(f.dir, configFile), table)
}
