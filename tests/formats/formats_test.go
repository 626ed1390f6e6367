// Package formats runs each message format through the dlc-connect binary and reads the tables back.
package formats

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/mysqltest"
)

func TestMain(m *testing.M) {
	code := m.Run()
	mysqltest.StopShared()
	os.Exit(code)
}

// warehouse is a local catalog that several pipelines write to in turn.
type warehouse struct {
	t   *testing.T
	dir string
}

func newWarehouse(t *testing.T) warehouse { return warehouse{t, t.TempDir()} }

// config joins an input to the output, whose settings are the members of a YAML flow mapping.
func (w warehouse) config(input, settings string) string {
	return fmt.Sprintf("input: %s\noutput:\n  dlc_iceberg: {catalog: {warehouse: %q}, %s}\n", input, w.dir, settings)
}

func (w warehouse) run(input, settings string) *rig.Pipeline {
	w.t.Helper()
	p := rig.Start(w.t, w.config(input, settings))
	w.finish(p)
	return p
}

// finish requires that a pipeline ends. One that holds a bad row never would.
func (w warehouse) finish(p *rig.Pipeline) {
	w.t.Helper()
	p.Until("it ends or blocks", func() bool { return p.Exited() || p.Saw(rig.BlockedOnBadRow) })
	require.True(w.t, p.Exited(), "the pipeline is blocked")
	p.Wait()
}

// refuse requires that the pipeline logs each of the texts, and then ends it.
func (w warehouse) refuse(input, settings string, texts ...string) {
	w.t.Helper()
	p := rig.Start(w.t, w.config(input, settings))
	for _, text := range texts {
		p.WaitMessage(text)
	}
	p.Kill()
}

func (w warehouse) rows(table string) []rig.Row {
	w.t.Helper()
	return rig.Scan(w.t, rig.Config(w.t, w.config("{stdin: {}}", "")), table)
}

// holds requires that a table has exactly the rows of some JSON Lines.
func (w warehouse) holds(table, rows string) {
	w.t.Helper()
	rig.RequireRows(w.t, rig.Rows(w.t, rows), w.rows(table))
}

// file returns an input that reads a file with the named scanner.
func file(path, scanner string) string {
	return fmt.Sprintf("{file: {paths: [%q], scanner: {%s: {}}}}", path, scanner)
}

// lines returns an input of one message that holds the given lines.
func (w warehouse) lines(lines ...string) string {
	return file(rig.WriteFile(w.t, "input.jsonl", strings.Join(lines, "\n")), "dlc_lines")
}

// record is a message with its metadata, as a Kafka input would deliver it.
type record struct {
	Meta  map[string]string `json:"meta"`
	Value string            `json:"value"`
}

// recordFile returns an input that replays a file of records.
func recordFile(path string) string {
	return fmt.Sprintf(`{file: {paths: [%q], scanner: {lines: {max_buffer_size: 10000000}}}, processors: [{mapping: "meta = this.meta\nroot = this.value"}]}`, path)
}

func (w warehouse) records(records ...record) string {
	var text strings.Builder
	for _, r := range records {
		require.NoError(w.t, json.NewEncoder(&text).Encode(r))
	}
	return recordFile(rig.WriteFile(w.t, "records.jsonl", text.String()))
}
