package datafile

import (
	"bytes"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

var codecs = map[string]compress.Compression{
	"zstd": compress.Codecs.Zstd, "gzip": compress.Codecs.Gzip, "snappy": compress.Codecs.Snappy,
	"brotli": compress.Codecs.Brotli, "uncompressed": compress.Codecs.Uncompressed, "none": compress.Codecs.Uncompressed,
	"lz4_raw": compress.Codecs.Lz4Raw,
	// Parquet has two codecs of this name. Presto cannot read LZ4_RAW, nor DuckDB the deprecated LZ4.
	// Every engine reads Snappy, which makes the same trade of size for speed.
	"lz4": compress.Codecs.Snappy,
}

// Codec returns the compression that a table's properties ask for.
func Codec(properties iceberg.Properties) (compress.Compression, error) {
	const key = "write.parquet.compression-codec"
	codec, ok := codecs[strings.ToLower(properties.Get(key, "zstd"))]
	if !ok {
		return codec, fault.Refuse("the table property %s is %q; set it to zstd, snappy, gzip, lz4, brotli or uncompressed", key, properties[key])
	}
	const levelKey = "write.parquet.compression-level"
	// The Parquet library panics on any other.
	if level := properties.GetInt(levelKey, 0); codec == compress.Codecs.Gzip && (level < -1 || level > 9) {
		return codec, fault.Refuse("the table property %s is %d; for gzip, set it to a level from 0 to 9", levelKey, level)
	}
	return codec, nil
}

// Maker makes files of one kind and one list of columns for a table. It is safe for concurrent use.
type Maker struct {
	// SortOrderID, if not 0, is recorded as the order of the files' rows.
	SortOrderID int
	// RowGroupBytes is the size at which a row group, which is held in memory, ends. It starts as the table's setting.
	RowGroupBytes int64
	// Serial has a Writer encode on its caller's goroutine alone.
	Serial bool

	meta       table.Metadata
	schema     *iceberg.Schema
	properties iceberg.Properties
	content    iceberg.ManifestEntryContent
	columns    []iceberg.NestedField
	layout     *layout
	parquet    *parquet.WriterProperties
	codec      compress.Codec
	level      int
	// strided says that pages of equally wide values may go to stridedEncoder. A higher level asks for zstd's own search.
	strided   bool
	pageBytes int
}

// NewMaker returns a Maker. For equality deletes, the columns are the ones compared.
func NewMaker(meta table.Metadata, content iceberg.ManifestEntryContent, columns []iceberg.NestedField) (*Maker, error) {
	m := &Maker{meta: meta, schema: meta.CurrentSchema(), properties: meta.Properties(), content: content, columns: columns}
	m.RowGroupBytes = int64(m.properties.GetInt("write.parquet.row-group-size-bytes", 128<<20))
	m.pageBytes = min(max(m.properties.GetInt("write.parquet.page-size-bytes", 64<<10), 1<<10), 64<<20)
	compression, err := Codec(m.properties)
	if err != nil {
		return nil, err
	}
	m.level = compress.DefaultCompressionLevel
	if compression == compress.Codecs.Zstd {
		m.level = 1
	}
	m.level = m.properties.GetInt("write.parquet.compression-level", m.level)
	m.strided = compression == compress.Codecs.Zstd && m.level == 1
	m.parquet = parquet.NewWriterProperties(parquet.WithCreatedBy("dlc-connect version 1 (build parquet-go)"),
		parquet.WithVersion(parquet.V1_0), parquet.WithCompression(compression))
	m.codec, _ = compress.GetCodec(compression) // The library has each of our codecs.
	m.layout, err = newLayout(columns, m.properties)
	return m, err
}

// compress returns a page in the table's codec. It reuses the memory of buffer.
func (m *Maker) compress(buffer, page []byte) []byte {
	return m.codec.EncodeLevel(slices.Grow(buffer[:0], int(m.codec.CompressBound(int64(len(page))))), page, m.level)
}

// Path returns a new file's location. Names sort by time, which keeps the path bounds of position deletes narrow.
func (m *Maker) Path(p Partition) string {
	name := uuid.Must(uuid.NewV7()).String()
	if m.content != iceberg.EntryContentData {
		name += "-deletes"
	}
	dir := m.properties.Get(table.WriteDataPathKey, lake.Join(m.meta.Location(), "data"))
	return lake.Join(dir, append(directory(m.spec(p), m.schema, p), name+".parquet")...)
}

func (m *Maker) spec(p Partition) iceberg.PartitionSpec {
	if spec := m.meta.PartitionSpecByID(p.SpecID); spec != nil {
		return *spec
	}
	return iceberg.NewPartitionSpecID(p.SpecID) // The spec of global deletes, which their commit adds.
}

// Encode makes one file in memory, for the caller to store at its FilePath.
func (m *Maker) Encode(group *Group) (iceberg.DataFile, []byte, error) {
	var out bytes.Buffer
	w := m.NewWriter(&out, m.Path(group.Partition), group.Partition)
	if err := w.Write(group.Rows...); err != nil {
		return nil, nil, err
	}
	out.Grow(int(w.Size()))
	f, err := w.Close()
	return f, out.Bytes(), err
}
