package datafile

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
)

// stridedValues makes values that differ in one range of their bytes, by few or many symbols.
func stridedValues(random *rand.Rand, width, count int) (values []byte) {
	value := make([]byte, width)
	for i := range value {
		value[i] = byte(random.Uint32())
	}
	first, symbols := random.IntN(width), []int{1, 2, 10, 256}[random.IntN(4)]
	end := first + random.IntN(width-first+1)
	for range count {
		for i := first; i < end; i++ {
			value[i] = byte(random.IntN(symbols))
		}
		values = append(values, value...)
	}
	return values
}

// risingNumbers makes sorted numbers, among which a few are far off.
func risingNumbers(random *rand.Rand, count int) (values []byte) {
	n, step := random.Uint64(), uint64(1)<<random.IntN(30)
	for range count {
		n += 1 + random.Uint64N(step)
		if random.IntN(300) == 0 {
			n = -n
		}
		values = binary.LittleEndian.AppendUint64(values, n)
	}
	return values
}

func TestStridedFramesDecodeToTheirPages(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	require.NoError(t, err)
	defer decoder.Close()
	var e stridedEncoder
	framed := 0
	for i := range 3000 {
		header := random.IntN(40)
		width := []int{8, 8, 4 + random.IntN(13), 4 + random.IntN(maxStride-3)}[i%4]
		count := min(minStridedBytes+width+random.IntN(1<<random.IntN(19)), maxStridedBytes-header) / width
		values := stridedValues(random, width, count)
		if i%4 == 0 {
			values = risingNumbers(random, count)
		}
		if !e.plan(values, width) {
			continue
		}
		framed++
		page := append(make([]byte, header), values...)
		decoded, err := decoder.DecodeAll(e.appendFrame(nil, page, header), nil)
		require.NoError(t, err, "case %d", i)
		require.True(t, bytes.Equal(page, decoded), "case %d", i)
	}
	require.Greater(t, framed, 2000)
}

// FuzzStrided makes each value from the one before, by adding the next of the given bytes to one byte in a window.
func FuzzStrided(f *testing.F) {
	f.Add([]byte("0123456789"), uint8(8), uint8(0), uint8(3), uint16(5000), uint8(7))
	f.Add([]byte{0, 255, 1}, uint8(200), uint8(150), uint8(40), uint16(500), uint8(0))
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	require.NoError(f, err)
	f.Cleanup(decoder.Close)
	f.Fuzz(func(t *testing.T, changes []byte, width, first, window uint8, count uint16, header uint8) {
		if len(changes) == 0 || width == 0 || window == 0 {
			return
		}
		page, value := make([]byte, header), make([]byte, width)
		for i := 0; len(page) < minStridedBytes+int(header) || i < int(count) && len(page)+len(value) <= maxStridedBytes; i++ {
			change := changes[i%len(changes)]
			value[(int(first)+int(change)%int(window))%len(value)] += change
			page = append(page, value...)
		}
		var e stridedEncoder
		if e.plan(page[header:], len(value)) {
			decoded, err := decoder.DecodeAll(e.appendFrame(nil, page, int(header)), nil)
			require.NoError(t, err)
			require.True(t, bytes.Equal(page, decoded))
		}
	})
}
