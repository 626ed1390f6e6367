package output_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestScatteredBatchesShareCommitsAndKeepTheirOrderAndErrors(t *testing.T) {
	const batches, partitions = 60, 40
	s := newSite(t)
	var lines, want, bad []string
	for b := range batches {
		for p := range partitions {
			lines = append(lines, fmt.Sprintf(`{"id":%d,"p":%d,"n":%d}`, b%2, p, b))
		}
		// Each batch has its bad row in another place.
		bad = append(bad, fmt.Sprintf(`{"id":9,"p":0,"n":"bad %02d"}`, b))
		at := len(lines) - 1 - b%partitions
		lines = append(lines[:at+1], lines[at:]...)
		lines[at] = bad[b]
	}
	for p := range 2 * partitions {
		want = append(want, fmt.Sprintf(`{"id":%d,"p":%d,"n":%d}`, p%2, p/2, batches-2+p%2))
	}
	rejected := filepath.Join(t.TempDir(), "rejected.jsonl")
	s.start(s.lines(false, lines...) + fmt.Sprintf("output: {fallback: [%s, {file: {path: %q}}]}", s.iceberg(intoOrders+fmt.Sprintf(
		`write_mode: upsert, identifier_fields: [id, p], partition_by: [p], on_bad_row: reject, batching: {count: %d},
		columns: [{name: id, type: INT}, {name: p, type: INT}, {name: n, type: INT}]`, partitions+1)), rejected))()
	s.requireRows("shop.orders", want...)
	text, err := os.ReadFile(rejected)
	require.NoError(t, err)
	require.ElementsMatch(t, bad, strings.Split(strings.TrimSpace(string(text)), "\n"))
	require.Less(t, len(s.view("shop.orders").Metadata.Snapshots()), batches/2)
}
