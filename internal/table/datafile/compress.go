package datafile

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/parquet"
)

// pagesPerTrial is how many pages of a chunk follow one choice of compressor.
const pagesPerTrial = 16

// compress fills compressed from raw, whose last plainBytes are plain values.
func (c *chunk) compress(plainBytes int) {
	if width := c.stride(plainBytes); width > 0 {
		header, values := len(c.raw)-plainBytes, c.raw[len(c.raw)-plainBytes:]
		if c.untilTrial == 0 {
			c.useStride = c.strideWins(values, width)
			c.untilTrial = pagesPerTrial
		}
		c.untilTrial--
		if c.useStride && c.strided.plan(values, width) {
			c.compressed = c.strided.appendFrame(c.compressed[:0], c.raw, header)
			return
		}
	}
	c.compressed = c.maker.compress(c.compressed, c.raw)
}

// stride returns the width that the plain values at the end of raw seem to share, or 0 if stridedEncoder is not for them.
func (c *chunk) stride(plainBytes int) int {
	if !c.maker.strided || plainBytes < minStridedBytes || len(c.raw) > maxStridedBytes || c.leaf.column.PhysicalType() == parquet.Types.Boolean {
		return 0
	}
	width := c.leaf.length
	if c.leaf.column.PhysicalType() == parquet.Types.ByteArray {
		width = 4 + int(binary.LittleEndian.Uint32(c.raw[len(c.raw)-plainBytes:]))
	}
	if width > maxStride || plainBytes%width != 0 {
		return 0
	}
	return width
}

// strideWins compresses a sample both ways. zstd's own search does better where whole values recur. It must do better
// by an eighth to be worth its time.
func (c *chunk) strideWins(values []byte, width int) bool {
	const sampleValues = 512
	sample := values[:min(len(values), sampleValues*width)]
	if !c.strided.plan(sample, width) {
		return false
	}
	c.compressed = c.strided.appendFrame(c.compressed[:0], sample, 0)
	size := len(c.compressed)
	c.compressed = c.maker.compress(c.compressed, sample)
	return size <= len(c.compressed)+len(c.compressed)/8
}
