package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"hash/maphash"
	"iter"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// A Recipe describes a JSON Lines file of orders: one row for each key, then as many updates to random
// keys. The same recipe always gives the same bytes.
type Recipe struct {
	Keys int
	// Wide makes rows of 60 columns instead of 12.
	Wide bool
	// Regions, if set, is the number of values of the region column, in place of six.
	Regions int
	// TextKey makes each id a UUID in a string. Tenants, if set, adds a column that joins the key.
	TextKey bool
	Tenants int
	// Debezium wraps the rows in envelopes, and skews the updates towards a few keys.
	Debezium bool
	// Tables, if set, spreads the envelopes over that many tables.
	Tables int
}

// Workload is the file of a recipe.
type Workload struct {
	Recipe
	Path string
	// Appended and Upserted are what the tables must hold after each way of writing the file.
	Appended, Upserted Digest
}

// NewWorkload writes the file of plain orders.
func NewWorkload(t testing.TB, keys int) Workload { return Recipe{Keys: keys}.Write(t) }

// Write makes the recipe's file.
func (r Recipe) Write(t testing.TB) Workload {
	w := Workload{Recipe: r, Appended: Digest{Rows: 2 * r.Keys}, Upserted: Digest{Rows: r.Keys}}
	latest := make([]uint64, r.Keys)
	w.Path = writeFile(t, filepath.Join(t.TempDir(), "orders.jsonl"), func(out *bufio.Writer) {
		for l := range r.lines() {
			_, _ = out.Write(l.text)
			hash := hashRow(l.row)
			w.Appended.Sum += hash
			w.Upserted.Sum += hash - latest[l.key]
			latest[l.key] = hash
		}
	})
	return w
}

// Split writes the same lines as n files, with each key in only one, and returns their folder.
func (r Recipe) Split(t testing.TB, n int) string {
	dir, parts := t.TempDir(), make([][]byte, n)
	for l := range r.lines() {
		parts[l.key%n] = append(parts[l.key%n], l.text...)
	}
	for i, part := range parts {
		writeFile(t, filepath.Join(dir, fmt.Sprint(i, ".jsonl")), func(out *bufio.Writer) { _, _ = out.Write(part) })
	}
	return dir
}

// Table names the table, in the namespace shop, that holds a key.
func (r Recipe) Table(key int) string {
	if r.Tables == 0 {
		return "orders"
	}
	return fmt.Sprint("orders_", key%r.Tables)
}

type line struct {
	key       int
	row, text []byte
}

// unquoteAmount spells the amount as a number. To Debezium, a decimal in a string is base64.
func unquoteAmount(row []byte) []byte {
	return bytes.Replace(bytes.Replace(row, []byte(`"amount":"`), []byte(`"amount":`), 1), []byte(`","discount"`), []byte(`,"discount"`), 1)
}

func (r Recipe) lines() iter.Seq[line] {
	return func(yield func(line) bool) {
		random := rand.New(rand.NewPCG(1, 2))
		skewed := rand.NewZipf(random, 1.1, 1000, uint64(r.Keys-1))
		lastLine := make([]int, r.Keys)
		var l line
		for i := range 2 * r.Keys {
			op, before := "c", []byte("null")
			switch {
			case i < r.Keys:
				l.key = i
			case r.Debezium:
				l.key = int(skewed.Uint64())
				op, before = "u", r.appendOrder(nil, l.key, lastLine[l.key])
			default:
				l.key = random.IntN(r.Keys)
			}
			lastLine[l.key] = i
			l.row = r.appendOrder(l.row[:0], l.key, i)
			l.text = append(append(l.text[:0], l.row...), '\n')
			if r.Debezium {
				l.text = fmt.Appendf(l.text[:0], `{"before":%s,"after":%s,"source":{"connector":"mysql","name":"shop","db":"shop",`+
					`"table":"%s","file":"binlog.000001","pos":%d},"op":"%s","ts_ms":1700000000000}`+"\n",
					unquoteAmount(before), unquoteAmount(l.row), r.Table(l.key), i, op)
			}
			if !yield(l) {
				return
			}
		}
	}
}

func writeFile(t testing.TB, path string, fill func(*bufio.Writer)) string {
	file, err := os.Create(path)
	require.NoError(t, err)
	out := bufio.NewWriterSize(file, 1<<20)
	fill(out)
	require.NoError(t, out.Flush())
	// Synced, so that writing it back is not charged to the first run.
	require.NoError(t, file.Sync())
	require.NoError(t, file.Close())
	return path
}

// Digest stands for a multiset of rows: every value counts, and the order of rows and columns does not.
// Digests can be compared only within one process.
type Digest struct {
	Rows int
	Sum  uint64
}

var digestSeed = maphash.MakeSeed()

// hashRow relies on no value holding a comma.
func hashRow(row []byte) uint64 {
	var sum uint64
	for member := range bytes.SplitSeq(bytes.Trim(row, "{}"), []byte{','}) {
		sum += maphash.Bytes(digestSeed, member)
	}
	return maphash.Comparable(digestSeed, sum)
}

// ReadDigest scans tables of orders without holding them in memory.
func ReadDigest(t testing.TB, config string, tables ...string) Digest {
	t.Helper()
	var digest Digest
	for _, table := range tables {
		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), rig.Binary(t), "table", "scan", "--json", config, table)
		cmd.Stderr = &stderr
		stdout, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		rows := bufio.NewScanner(stdout)
		for rows.Scan() {
			digest.Rows++
			digest.Sum += hashRow(rows.Bytes())
		}
		require.NoError(t, rows.Err())
		err = cmd.Wait()
		require.NoError(t, err, stderr.String())
	}
	return digest
}
