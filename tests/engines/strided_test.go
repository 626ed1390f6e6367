package engines

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// writeStrided writes columns whose values differ in a few bytes. We make such pages' zstd frames ourselves, and the
// engines have several decoders among them.
func writeStrided(l *lake) (*writer, []rig.Row) {
	random := rand.New(rand.NewPCG(1, 2))
	rows := make([]rig.Row, 3000)
	for i := range rows {
		rows[i] = rig.Row{
			"id": i, "rising": 1<<40 + i, "scattered": random.IntN(1 << 21),
			"ts":   time.Unix(random.Int64N(1<<17), 1e6).UTC().Format("2006-01-02T15:04:05.999"),
			"code": fmt.Sprintf("SKU-%07d", random.IntN(1e7)),
			"long": fmt.Sprintf("%060d%016x%016x", 0, random.Uint64(), random.Uint64()),
		}
		if i%100 == 7 {
			rows[i]["scattered"] = nil
		}
	}
	w := l.start(declare([]column{
		{name: "rising", declared: "BIGINT"}, {name: "scattered", declared: "BIGINT"}, {name: "ts", declared: "TIMESTAMP"},
		{name: "code", declared: "STRING"}, {name: "long", declared: "STRING"},
	}))
	w.commit(inserts(rows...))
	file, err := os.ReadFile(l.onlyFile())
	require.NoError(l.t, err)
	// The zstd library starts a frame of this size with another descriptor.
	require.GreaterOrEqual(l.t, bytes.Count(file, []byte("\x28\xb5\x2f\xfd\xa4")), 9, "our own frames")
	return w, rows
}

func TestEveryReaderReadsStridedPages(t *testing.T) {
	for _, r := range readers {
		t.Run(r.name, func(t *testing.T) {
			scan, l := r.start(t), newLake(t)
			w, want := writeStrided(l)
			got, err := scan(l, w.metadata())
			require.NoError(t, err)
			rig.RequireRows(t, want, got)
		})
	}
}

func TestPrestoReadsStridedPages(t *testing.T) {
	presto, l := prestoReader(t), newLake(t)
	_, rows := writeStrided(l)
	for name, kind := range map[string]string{"ts": "timestamp", "code": "varchar", "long": "varchar"} {
		var want []rig.Row
		for _, row := range rows {
			want = append(want, rig.Row{name: row[name]})
		}
		got, err := presto.Call(map[string]any{"file": l.onlyFile(), "column": name, "type": kind, "batch": false})
		require.NoError(t, err)
		rig.RequireRows(t, want, got)
	}
}
