package datafile

import (
	"fmt"
	"math/bits"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// chunk encodes one column of one row group.
//
// Pages are encoded here, straight from vectors, because the libraries' column writers take longer. On the orders of
// BenchmarkEncode, arrow-go's take twice as long without dictionaries and 3 times with them, and parquet-go's at least 1.6 times.
//
// Spark's vectorized reader, in the Iceberg release that DLC runs, reads only version 1 pages of plain or dictionary
// values. It gives wrong values for a chunk that gives up its dictionary part of the way through, so none does.
type chunk struct {
	*buffers
	maker *Maker
	leaf  *leaf
	// dictionary is nil for plain values, and bloom unless the table asks for one.
	dictionary *dictionary
	bloom      metadata.BloomFilterBuilder
	metrics    metrics

	// useStride says whether the latest trial favoured stridedEncoder, and untilTrial counts the pages to the next one.
	useStride  bool
	untilTrial int

	// head is the dictionary's page, once the chunk is finished.
	head      []byte
	pageCount int32
	// rawSize is that of all pages before compression.
	rawSize int64
}

// buffers is the memory that passes from one chunk to the next.
type buffers struct {
	// These three hold the page that is being filled.
	levels  levels
	plain   []byte
	indexes []uint32

	raw, compressed, pages []byte
	strided                stridedEncoder
}

// maxSpareBytes is the most memory that one chunk's buffers or dictionary keep for the next.
const maxSpareBytes = 4 << 20

var spareBuffers = sync.Pool{New: func() any { return new(buffers) }}

func (m *Maker) newChunk(l *leaf, withDictionary bool) *chunk {
	c := &chunk{buffers: spareBuffers.Get().(*buffers), maker: m, leaf: l, metrics: newMetrics(l)}
	if withDictionary {
		c.dictionary = newDictionary(l)
	}
	if l.bloom {
		const maxBytes, sizes, falsePositives = 1 << 20, 10, 0.01
		c.bloom = metadata.NewAdaptiveBlockSplitBloomFilter(maxBytes, sizes, falsePositives, l.column, memory.DefaultAllocator)
	}
	return c
}

func (c *chunk) add(rows Rows) error {
	const maxPageValues = 20_000
	path := c.leaf.vectors(rows.Batch)
	values := path[len(path)-1].Stored()
	// A page is filled in sixteenths and ends short of its size, since zstd is quicker on one that fits in a block.
	step, full := blockRows, c.maker.pageBytes/32*29
	if c.dictionary == nil {
		step = min(step, 1+c.maker.pageBytes/16*rows.Batch.Len()/(values.Size()+1))
	}
	for block := range slices.Chunk(rows.Index, step) {
		before := len(c.levels.definitions)
		present := c.levels.add(path, rows.within(c.leaf, block))
		count := len(c.levels.definitions) - before
		if len(present) < count && c.leaf.column.MaxDefinitionLevel() == 0 {
			return fmt.Errorf("column %q is NOT NULL, but a row has no value for it", c.leaf.name)
		}
		c.metrics.values += int64(count)
		c.metrics.nulls += int64(count - len(present))
		if c.dictionary == nil {
			c.plain = values.AppendPlain(c.plain, present, c.leaf.length)
		} else {
			c.indexes = c.dictionary.add(c.indexes, values, present)
		}
		if c.observesEach() {
			c.observe(values, present)
		}
		if len(c.plain) >= full || len(c.levels.definitions) >= maxPageValues {
			c.endPage()
		}
	}
	return nil
}

// observesEach reports whether the metrics need every value. A dictionary's distinct values give the same bounds, but
// not the count of NaNs.
func (c *chunk) observesEach() bool {
	return c.dictionary == nil || c.metrics.extremes.Kind == vector.Float || c.metrics.extremes.Kind == vector.Double
}

func (c *chunk) observe(values *vector.Vector, present []int32) {
	c.metrics.observe(values, present)
	for i := 0; c.bloom != nil && i < len(present); i++ {
		c.raw = c.leaf.appendBare(c.raw[:0], values, int(present[i]))
		c.bloom.InsertHash(c.bloom.Hasher().Sum64(c.raw))
	}
}

func (c *chunk) encoding() parquet.Encoding {
	if c.dictionary == nil {
		return parquet.Encodings.Plain
	}
	return parquet.Encodings.PlainDict
}

// endPage encodes and compresses the page that is being filled, unless it is empty.
func (c *chunk) endPage() {
	if len(c.levels.definitions) == 0 {
		return
	}
	c.raw = appendLevels(c.raw[:0], c.levels.repetitions, c.leaf.column.MaxRepetitionLevel())
	c.raw = appendLevels(c.raw, c.levels.definitions, c.leaf.column.MaxDefinitionLevel())
	switch {
	case c.dictionary != nil:
		width := bits.Len(uint(max(c.dictionary.values.Len()-1, 1)))
		c.raw = appendHybrid(append(c.raw, byte(width)), c.indexes, width)
	case c.metrics.extremes.Kind == vector.Bool:
		c.raw = appendBits(c.raw, c.plain)
	default:
		c.raw = append(c.raw, c.plain...)
	}
	c.pages = c.appendPage(c.pages, dataPage, len(c.levels.definitions), len(c.plain))
	c.pageCount++
	c.plain = c.plain[:0]
	c.indexes = c.indexes[:0]
	c.levels.reset()
}

// appendPage adds the bytes in raw as a page of count values. The last plainBytes of them are plain values.
func (c *chunk) appendPage(dst []byte, kind, count, plainBytes int) []byte {
	start := len(dst)
	c.compress(plainBytes)
	dst = appendPageHeader(dst, kind, len(c.raw), len(c.compressed), count, c.encoding())
	c.rawSize += int64(len(dst) - start + len(c.raw))
	if cap(dst)-len(dst) < len(c.compressed) {
		dst = slices.Grow(dst, len(dst)+len(c.compressed)) // Append grows a large slice by only a quarter.
	}
	return append(dst, c.compressed...)
}

// suspend ends the page and returns its scratch buffers to the pool. Thousands of columns could not each keep theirs.
func (c *chunk) suspend() {
	c.endPage()
	spare := *c.buffers
	spare.pages = nil
	*c.buffers = buffers{pages: c.pages}
	spareBuffers.Put(&spare)
}

// resume gives a suspended chunk new scratch buffers.
func (c *chunk) resume() {
	pages := c.pages
	c.buffers = spareBuffers.Get().(*buffers)
	c.pages = pages
}

// size returns about how many bytes the chunk will take.
func (c *chunk) size() int64 {
	size := len(c.pages) + len(c.plain)/2
	if c.dictionary != nil {
		size += c.dictionary.values.Size() / 2
	}
	return int64(size)
}

func (c *chunk) finish() {
	c.endPage()
	if c.dictionary == nil {
		return
	}
	values := c.dictionary.values
	all := values.All()
	if !c.observesEach() {
		c.observe(values, all)
	}
	c.raw = values.AppendPlain(c.raw[:0], all, c.leaf.length)
	c.head = c.appendPage(nil, dictionaryPage, len(all), len(c.raw))
}

// describe fills in the footer's entry for a finished chunk that starts at the given offset.
func (c *chunk) describe(entry *metadata.ColumnChunkMetaDataBuilder, offset int64) error {
	info := metadata.ChunkMetaInfo{
		NumValues: c.metrics.values, IndexPageOffset: -1, DataPageOffset: offset + int64(len(c.head)),
		CompressedSize: int64(len(c.head) + len(c.pages)), UncompressedSize: c.rawSize,
	}
	pages := metadata.EncodingStats{DataEncodingStats: map[parquet.Encoding]int32{c.encoding(): c.pageCount}}
	if c.dictionary != nil {
		info.DictPageOffset, pages.DictEncodingStats = offset, map[parquet.Encoding]int32{c.encoding(): 1}
	}
	entry.SetStats(c.metrics.statistics(c.leaf))
	return entry.Finish(info, c.dictionary != nil, false, pages)
}

// release ends the use of a finished chunk.
func (c *chunk) release() {
	if c.dictionary != nil {
		c.dictionary.release()
	}
	if cap(c.pages)+cap(c.raw) <= maxSpareBytes {
		c.pages = c.pages[:0]
		spareBuffers.Put(c.buffers)
	}
	c.buffers = nil
}
