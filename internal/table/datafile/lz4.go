package datafile

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/parquet/compress"
)

// Spark writes Parquet's deprecated codec LZ4 to a table that asks for lz4, and the Parquet library lacks it.
func init() {
	raw, _ := compress.GetCodec(compress.Codecs.Lz4Raw) // The library always has this one.
	compress.RegisterCodec(compress.Codecs.Lz4, hadoopLZ4{raw})
}

// hadoopLZ4 is LZ4 in Hadoop's framing. A frame is its size when decoded, followed by as many blocks as fill that,
// each after its own size.
type hadoopLZ4 struct{ raw compress.Codec }

// lz4SizeBytes is the width of each size, which is big-endian.
const lz4SizeBytes = 4

func (c hadoopLZ4) CompressBound(size int64) int64 { return 2*lz4SizeBytes + c.raw.CompressBound(size) }

func (c hadoopLZ4) EncodeLevel(dst, src []byte, _ int) []byte { return c.Encode(dst, src) }

func (c hadoopLZ4) Encode(dst, src []byte) []byte {
	block := c.raw.Encode(nil, src)
	dst = binary.BigEndian.AppendUint32(dst[:0], uint32(len(src)))
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(block)))
	return append(dst, block...)
}

// Decode panics on damage, as the library's codecs do. Its reader turns that into an error.
func (c hadoopLZ4) Decode(dst, src []byte) []byte {
	if size, ok := c.decodeFrames(dst, src); ok {
		return dst[:size]
	}
	// Early versions of Parquet's C++ library wrote a bare block under the same name.
	return c.raw.Decode(dst, src)
}

func (c hadoopLZ4) decodeFrames(dst, src []byte) (size int, ok bool) {
	frameEnd := 0
	for len(src) >= lz4SizeBytes {
		length := int(binary.BigEndian.Uint32(src))
		src = src[lz4SizeBytes:]
		if size == frameEnd {
			frameEnd += length
			continue
		}
		if frameEnd > len(dst) || length > len(src) {
			return 0, false
		}
		block, err := compress.Decode(c.raw, dst[size:frameEnd], src[:length])
		if err != nil {
			return 0, false
		}
		size += len(block)
		src = src[length:]
	}
	return size, size == frameEnd && len(src) == 0
}
