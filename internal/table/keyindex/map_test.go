package keyindex

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// textKey encodes n as a string key of up to 24 bytes, or 0 as a null.
func textKey(n int) []byte {
	text := binary.AppendUvarint(bytes.Repeat([]byte{byte(n % 3 * 0x7f)}, n%21), uint64(n))
	if n == 0 {
		return []byte{0}
	}
	return append([]byte{byte(len(text) + 1)}, text...)
}

func TestMapAgreesWithGos(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, keys := range []int{5, 100, 20_000} {
		var m Map[int]
		want := map[string]int{}
		for step := range 60_000 {
			key := textKey(random.IntN(keys))
			got, found := m.Get(key)
			if value, has := want[string(key)]; got != value || found != has {
				require.Failf(t, "wrong value", "key %x at step %d: %d, want %d", key, step, got, value)
			}
			switch n := random.IntN(10_000); {
			case n == 0:
				unwanted := func(v int) bool { return v%(1+step%3) == 0 }
				m.DeleteFunc(unwanted)
				maps.DeleteFunc(want, func(_ string, v int) bool { return unwanted(v) })
			case n < 3000:
				m.Delete(key)
				delete(want, string(key))
			default:
				m.Set(key, step)
				want[string(key)] = step
			}
		}
		require.Equal(t, len(want), m.Len())
		var short []int
		for _, key := range slices.Sorted(maps.Keys(want)) {
			if len(key) <= shortBytes {
				short = append(short, want[key])
			}
		}
		var sorted []int
		for _, e := range m.takeShort() {
			sorted = append(sorted, e.value)
		}
		require.Equal(t, short, sorted)
	}
}

func TestKeysCopiedFromAnotherMapStayNearTheirHomes(t *testing.T) {
	const keys = 200_000
	var from, to Map[int]
	for n := range keys {
		from.Set(binary.BigEndian.AppendUint64(nil, uint64(n)), n)
	}
	for key, n := range from.All() {
		if to.Set(key, n); to.Len() == keys/shards/4 {
			break
		}
	}
	s, steps := &to.short[0], 0
	for i, e := range s.entries {
		if e.key != (shortKey{}) {
			steps += (i - s.home(e.key.hash()) + len(s.entries)) % len(s.entries)
		}
	}
	require.Less(t, steps, 20*s.used)
}
