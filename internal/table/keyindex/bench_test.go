//go:build unix

package keyindex

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// keyKinds holds keys as vector.Key encodes them. All are short, since Map leaves longer ones to Go's map.
var keyKinds = []struct {
	name   string
	encode func(n int) []byte
}{
	{"integer", func(n int) []byte { return binary.BigEndian.AppendUint32([]byte{0x84}, uint32(1<<24+n)) }},
	{"string", func(n int) []byte { return fmt.Appendf([]byte{15}, "order-%08d", n) }},
}

// shuffledKeys returns n keys in a random order. They lie one after another in memory, as a batch's do.
func shuffledKeys(n int, seed uint64, encode func(int) []byte) [][]byte {
	var all []byte
	for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(n) {
		all = append(all, encode(i)...)
	}
	return slices.Collect(slices.Chunk(all, len(all)/n))
}

// cpuTime returns the processor time that the process has used, which a busy machine disturbs less than the clock.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// A filler puts keys into a new map, and returns a function that counts how many of some keys the map has.
type filler func(keys [][]byte) (count func(keys [][]byte) int)

func fillOurs(keys [][]byte) func([][]byte) int {
	m := &Map[place]{}
	for i := range m.Warmed(len(keys), func(i int) []byte { return keys[i] }) {
		m.Set(keys[i], place{file: 1, position: uint32(i)})
	}
	return func(keys [][]byte) (found int) {
		for i := range m.Warmed(len(keys), func(i int) []byte { return keys[i] }) {
			p, _ := m.Get(keys[i])
			found += int(p.file)
		}
		return found
	}
}

// fillGoPadded is Go's map at its best, with keys of a fixed size that hold no pointer.
func fillGoPadded(keys [][]byte) func([][]byte) int {
	m := map[shortKey]place{}
	for i, key := range keys {
		m[pad(key)] = place{file: 1, position: uint32(i)}
	}
	return func(keys [][]byte) (found int) {
		for _, key := range keys {
			found += int(m[pad(key)].file)
		}
		return found
	}
}

func fillGoStrings(keys [][]byte) func([][]byte) int {
	m := map[string]place{}
	for i, key := range keys {
		m[string(key)] = place{file: 1, position: uint32(i)}
	}
	return func(keys [][]byte) (found int) {
		for _, key := range keys {
			found += int(m[string(key)].file)
		}
		return found
	}
}

// BenchmarkMap compares Map with Go's map, at the size of a batch and at two sizes of a table's index.
// The bytes for each key depend on how lately a map has grown.
func BenchmarkMap(b *testing.B) {
	for _, n := range []int{20_000, 1_400_000, 2_000_000} {
		for _, kind := range keyKinds {
			stored := shuffledKeys(n, 1, kind.encode)
			sought := shuffledKeys(n, 2, kind.encode)
			name := fmt.Sprintf("%d/%s/", n, kind.name)
			b.Run(name+"ours", func(b *testing.B) { benchmarkMap(b, fillOurs, stored, sought) })
			b.Run(name+"go-padded", func(b *testing.B) { benchmarkMap(b, fillGoPadded, stored, sought) })
			b.Run(name+"go-strings", func(b *testing.B) { benchmarkMap(b, fillGoStrings, stored, sought) })
		}
	}
}

func benchmarkMap(b *testing.B, fill filler, stored, sought [][]byte) {
	var setting, getting time.Duration
	var count func([][]byte) int
	before := liveHeap()
	for b.Loop() {
		start := cpuTime(b)
		count = fill(stored)
		filled := cpuTime(b)
		require.Equal(b, len(sought), count(sought))
		setting += filled - start
		getting += cpuTime(b) - filled
	}
	keys := float64(len(stored))
	b.ReportMetric(float64(setting)/keys/float64(b.N), "cpu-ns/set")
	b.ReportMetric(float64(getting)/keys/float64(b.N), "cpu-ns/get")
	b.ReportMetric((liveHeap()-before)/keys, "B/key")
	runtime.KeepAlive([]any{count, stored, sought})
}

// BenchmarkSort compares the radix sort of a spill with the standard library's sort.
func BenchmarkSort(b *testing.B) {
	const n = 2_000_000
	byKey := func(a, b entry[place]) int { return a.key.compare(b.key) }
	for _, kind := range keyKinds {
		var shuffled []entry[place]
		for _, key := range shuffledKeys(n, 1, kind.encode) {
			shuffled = append(shuffled, entry[place]{key: pad(key)})
		}
		run := func(name string, sort func([]entry[place])) {
			b.Run(kind.name+"/"+name, func(b *testing.B) {
				var sorting time.Duration
				for b.Loop() {
					entries := slices.Clone(shuffled)
					start := cpuTime(b)
					sort(entries)
					sorting += cpuTime(b) - start
					require.True(b, slices.IsSortedFunc(entries, byKey))
				}
				b.ReportMetric(float64(sorting)/n/float64(b.N), "cpu-ns/key")
			})
		}
		run("ours", func(entries []entry[place]) { sortEntries(entries, 0) })
		run("slices", func(entries []entry[place]) { slices.SortFunc(entries, byKey) })
	}
}
