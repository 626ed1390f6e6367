package datafile

import (
	"encoding/binary"
	"math/bits"

	"github.com/apache/arrow-go/v18/parquet"
)

// The page types of Parquet's Thrift definition.
const (
	dataPage       = 0
	dictionaryPage = 2
)

// appendPageHeader adds a PageHeader in Thrift's compact protocol.
func appendPageHeader(dst []byte, kind, size, compressed, count int, encoding parquet.Encoding) []byte {
	// A field starts with how far its id is from the last one's, and its type.
	const nextInt, dataHeader, dictionaryHeader, stop = 0x15, 0x2c, 0x4c, 0
	ints := func(values ...int) {
		for _, n := range values {
			dst = binary.AppendVarint(append(dst, nextInt), int64(n))
		}
	}
	ints(kind, size, compressed)
	if kind == dataPage {
		dst = append(dst, dataHeader)
		ints(count, int(encoding), int(parquet.Encodings.RLE), int(parquet.Encodings.RLE))
	} else {
		dst = append(dst, dictionaryHeader)
		ints(count, int(encoding))
	}
	return append(dst, stop, stop)
}

// appendLevels adds a page's levels after their length. A column whose greatest level is 0 has none.
func appendLevels(dst []byte, levels []uint32, greatest int16) []byte {
	if greatest == 0 {
		return dst
	}
	start := len(dst)
	dst = appendHybrid(append(dst, 0, 0, 0, 0), levels, bits.Len16(uint16(greatest)))
	binary.LittleEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}

// appendHybrid adds values of the given width in bits in Parquet's RLE encoding, which mixes runs with bit-packed groups of eight.
func appendHybrid(dst []byte, values []uint32, width int) []byte {
	// Parquet's Java writer packs no more than this under one header, so no reader has had to take more.
	const group, maxPacked = 8, 63 * 8
	for len(values) > 0 {
		if n := runLength(values); n >= group {
			dst = binary.AppendUvarint(dst, uint64(n)<<1)
			dst = binary.LittleEndian.AppendUint32(dst, values[0])[:len(dst)+(width+7)/8]
			values = values[n:]
			continue
		}
		n := group
		for n < min(len(values), maxPacked) && runLength(values[n:min(n+group, len(values))]) < group {
			n += group
		}
		dst = append(dst, byte(n/group<<1|1))
		end := len(dst) + n/group*width
		var pending uint64
		var pendingBits uint
		n = min(n, len(values))
		for _, value := range values[:n] {
			pending |= uint64(value) << (pendingBits & 63)
			pendingBits += uint(width)
			if pendingBits >= 32 {
				dst = binary.LittleEndian.AppendUint32(dst, uint32(pending))
				pending >>= 32
				pendingBits -= 32
			}
		}
		for len(dst) < end {
			dst = append(dst, byte(pending))
			pending >>= 8
		}
		values = values[n:]
	}
	return dst
}

func runLength(values []uint32) int {
	n := 0
	for n < len(values) && values[n] == values[0] {
		n++
	}
	return n
}

// appendBits adds booleans, given as a byte each, in Parquet's PLAIN encoding.
func appendBits(dst, booleans []byte) []byte {
	for i, b := range booleans {
		if i%8 == 0 {
			dst = append(dst, 0)
		}
		dst[len(dst)-1] |= b << (i % 8)
	}
	return dst
}
