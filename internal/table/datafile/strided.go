package datafile

import (
	"encoding/binary"
	"math/bits"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/huff0"
)

// The pages and values that stridedEncoder takes. A page fits one zstd block, and its count of sequences two bytes.
const (
	minStridedBytes = 1 << 10
	maxStridedBytes = 120 << 10
	maxStride       = 255
)

// stridedEncoder writes a page of equally wide values as a zstd frame (RFC 8878), without searching for matches.
//
// Neighbouring values mostly differ in the same few bytes: the low bytes of a number, or the digits of SKU-001234.
// Each value is then the same zstd sequence: those bytes as literals, and a copy of the rest from one value back. A
// block states that sequence once, in RLE mode, so only the literals are left to store. They get Huffman codes.
//
// Beside the zstd library's fastest level, a column of ids, amounts or codes takes about two fifths of the time. The
// whole tables of BenchmarkEncode take a fifth less (sysbench a seventh), and their files are 4% to 10% smaller.
//
// A run is a stretch of values that differ only in those bytes. Each run has blocks of its own.
type stridedEncoder struct {
	// Each value has width bytes, of which those from first up to first+varying may differ within a run.
	width, first, varying int

	literals []byte
	huffman  *huff0.Scratch
}

const (
	// minMatch is the shortest copy that zstd has.
	minMatch = 3
	// runCost is about how many bytes the headers and the whole first and last values of a run take.
	runCost = 32
)

// plan finds the bytes that vary, and reports whether enough others are left to copy.
func (e *stridedEncoder) plan(values []byte, width int) bool {
	e.width, e.first = width, 0
	if width == 8 {
		e.varying = cheapestLowBytes(values)
		return e.varying <= width-minMatch
	}
	constant := func(column int) bool {
		for i := column + width; i < len(values); i += width {
			if values[i] != values[column] {
				return false
			}
		}
		return true
	}
	for e.first < width-1 && constant(e.first) {
		e.first++
	}
	e.varying = width - e.first
	for e.varying > 1 && constant(e.first+e.varying-1) {
		e.varying--
	}
	return e.varying <= width-minMatch
}

// cheapestLowBytes returns how many low bytes of 64-bit numbers are best stored, given that a change in any higher
// byte starts a new run. So sorted numbers need fewer bytes than their range has.
func cheapestLowBytes(values []byte) (best int) {
	var reaching [9]int // By the highest byte in which a number differs from the one before.
	previous := binary.LittleEndian.Uint64(values)
	for rest := values; len(rest) >= 8; rest = rest[8:] {
		value := binary.LittleEndian.Uint64(rest)
		reaching[(bits.Len64(value^previous)+7)>>3]++
		previous = value
	}
	best, least, runs := 8, len(values), 0
	for low := 7; low >= 1; low-- {
		runs += reaching[low+1]
		if cost := len(values)/8*low + runs*runCost; cost < least {
			best, least = low, cost
		}
	}
	return best
}

// runLength returns the size in bytes of the run at the start of values.
func (e *stridedEncoder) runLength(values []byte) int {
	if e.width != 8 {
		return len(values)
	}
	first, limit := binary.LittleEndian.Uint64(values), uint64(1)<<(8*e.varying)
	n := 8
	for n < len(values) && binary.LittleEndian.Uint64(values[n:])^first < limit {
		n += 8
	}
	return n
}

// appendFrame adds the frame of a page, in which the planned values follow header bytes of anything else.
func (e *stridedEncoder) appendFrame(dst, page []byte, header int) []byte {
	const (
		magic = 0xfd2fb528
		// The frame is one segment, states its size in four bytes, and ends with a checksum.
		descriptor = 2<<6 | 1<<5 | 1<<2
		// spelledOut sequences give the offset. The later ones only say that it repeats, which takes no bits.
		spelledOut, repeatOffset = 8, 1
		shortestRun              = 2*spelledOut + 2
	)
	dst = append(binary.LittleEndian.AppendUint32(dst, magic), descriptor)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(page)))
	written, offsetKnown := 0, false
	var end int
	for start := header; start < len(page); start = end {
		end = start + e.runLength(page[start:])
		if end-start < shortestRun*e.width {
			continue
		}
		// The sequences go from the second value's varying bytes to the last one's.
		from, to := start+e.width+e.first, end-e.width+e.first
		dst = appendRawBlock(dst, page[written:from], false)
		if !offsetKnown {
			dst = e.appendBlock(dst, page[from:], spelledOut, e.width+3)
			from += spelledOut * e.width
			offsetKnown = true
		}
		dst = e.appendBlock(dst, page[from:], (to-from)/e.width, repeatOffset)
		written = to
	}
	dst = appendRawBlock(dst, page[written:], true)
	return binary.LittleEndian.AppendUint32(dst, uint32(xxhash.Sum64(page)))
}

// appendLow adds the n low bytes of a little-endian number.
func appendLow(dst []byte, value, n int) []byte {
	return binary.LittleEndian.AppendUint64(dst, uint64(value))[:len(dst)+n]
}

func appendRawBlock(dst, content []byte, last bool) []byte {
	header := len(content) << 3
	if last {
		header |= 1
	}
	return append(appendLow(dst, header, 3), content...)
}

// appendBlock adds a block of count sequences, the first of whose literals start data. The offset is as zstd codes it.
func (e *stridedEncoder) appendBlock(dst, data []byte, count, offset int) []byte {
	const compressedBlock, allRLE = 2, 0b01_01_01_00
	start := len(dst)
	dst = e.appendLiterals(append(dst, 0, 0, 0), e.gather(data, count))
	if count >= 0x80 {
		dst = append(dst, 0x80|byte(count>>8))
	}
	literals := lengthCode(e.varying, 16, literalLengthBits)
	match := lengthCode(e.width-e.varying-minMatch, 32, matchLengthBits)
	offsetBits := bits.Len(uint(offset)) - 1
	dst = append(dst, byte(count), allRLE, literals.symbol, byte(offsetBits), match.symbol)

	// All that is left of a sequence is its codes' extra bits. A set bit ends the stream.
	extra := literals.extra | match.extra<<literals.bits | (offset-1<<offsetBits)<<(literals.bits+match.bits)
	extraBits := literals.bits + match.bits + offsetBits
	pending, pendingBits := 0, 0
	for i := 0; extraBits > 0 && i < count; i++ {
		pending |= extra << pendingBits
		pendingBits += extraBits
		dst = appendLow(dst, pending, pendingBits/8)
		pending >>= pendingBits &^ 7
		pendingBits &= 7
	}
	dst = append(dst, byte(pending|1<<pendingBits))

	header := (len(dst)-start-3)<<3 | compressedBlock<<1
	copy(dst[start:], []byte{byte(header), byte(header >> 8), byte(header >> 16)})
	return dst
}

// gather returns the varying bytes of count values.
func (e *stridedEncoder) gather(data []byte, count int) []byte {
	width, varying := e.width, e.varying
	if len(e.literals) < count*varying+8 {
		e.literals = make([]byte, len(data)+8)
	}
	literals, i := e.literals, 0
	for ; varying <= 8 && i < count && i*width+8 <= len(data); i++ {
		binary.LittleEndian.PutUint64(literals[i*varying:], binary.LittleEndian.Uint64(data[i*width:]))
	}
	for ; i < count; i++ {
		copy(literals[i*varying:], data[i*width:][:varying])
	}
	return literals[:count*varying]
}

func (e *stridedEncoder) appendLiterals(dst, literals []byte) []byte {
	// Both headers are the longest of their kind, which suits any size.
	const rawHeader, huffmanHeader = 0b11_00, 0b11_10
	// Below this size, a table takes longer to build than it is worth.
	const worthCoding = 1 << 10
	if len(literals) >= worthCoding {
		if e.huffman == nil {
			e.huffman = &huff0.Scratch{Reuse: huff0.ReusePolicyNone, WantLogLess: 5}
		}
		// An error says that the codes would save too little, or that there is only one symbol.
		if coded, _, err := huff0.Compress4X(literals, e.huffman); err == nil {
			dst = appendLow(dst, huffmanHeader|len(literals)<<4|len(coded)<<22, 5)
			return append(dst, coded...)
		}
	}
	return append(appendLow(dst, rawHeader|len(literals)<<4, 3), literals...)
}

// These are the extra bits of zstd's length codes, from the first that has any up to those for maxStride.
var (
	literalLengthBits = []int{1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7}
	matchLengthBits   = []int{1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7}
)

type code struct {
	symbol      byte
	extra, bits int
}

// lengthCode codes a length. Those below direct are their own symbols.
func lengthCode(length, direct int, extraBits []int) code {
	if length < direct {
		return code{symbol: byte(length)}
	}
	i, extra := 0, length-direct
	for ; extra >= 1<<extraBits[i]; i++ {
		extra -= 1 << extraBits[i]
	}
	return code{symbol: byte(direct + i), extra: extra, bits: extraBits[i]}
}
