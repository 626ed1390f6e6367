package duckdb

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/bench"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// answer is what DuckDB made of the last of some statements.
type answer struct {
	Rows    [][]string
	Wall    time.Duration
	CPU     time.Duration
	PeakRSS int64
}

// ask runs statements in a new DuckDB that has the given extensions, which are separated by spaces.
func ask(t testing.TB, extensions string, statements ...string) answer {
	t.Helper()
	bench.Install(t, "duckdb")
	var out bytes.Buffer
	cmd := exec.Command(rig.Tools("duckdb-peer", "bin", "python"), append([]string{"peer.py", extensions}, statements...)...)
	cmd.Stdout = &out
	p, err := rig.Spawn(cmd)
	require.NoError(t, err)
	err = p.Await(30 * time.Minute)
	require.NoError(t, err, p.Log())
	a := answer{PeakRSS: p.PeakRSS()}
	require.NoError(t, json.Unmarshal(out.Bytes(), &a))
	return a
}
