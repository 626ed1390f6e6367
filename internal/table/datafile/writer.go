package datafile

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/cores"
)

const magic = "PAR1"

// largeDictionary is the size at which a dictionary ends its row group, and its column is plain for the rest of the file.
// It is one page, which every reader holds whole, and which arrow-go by default refuses above 64 MiB.
const largeDictionary = 16 << 20

// Writer writes one file. The Parquet library makes its footer and compresses its pages.
type Writer struct {
	maker     *Maker
	out       *counter
	path      string
	partition Partition

	footer  *metadata.FileMetaDataBuilder
	blooms  metadata.FileBloomFilterBuilder
	metrics []metrics
	splits  []int64
	rows    int64

	// chunks is the open row group, and groupRows the rows in it.
	chunks    []*chunk
	groupRows int
	// plain marks the columns that have had a large dictionary.
	plain []bool
}

// counter knows the offset in a file, and keeps the first error.
type counter struct {
	to     io.Writer
	offset int64
	err    error
}

func (c *counter) Tell() int64 { return c.offset }

func (c *counter) Write(b []byte) (n int, err error) {
	if c.err == nil && len(b) > 0 {
		n, c.err = c.to.Write(b)
		c.offset += int64(n)
	}
	return n, c.err
}

// NewWriter starts a file. It does not close out.
func (m *Maker) NewWriter(out io.Writer, path string, p Partition) *Writer {
	w := &Writer{
		maker: m, out: &counter{to: out}, path: path, partition: p, chunks: make([]*chunk, len(m.layout.leaves)),
		footer: metadata.NewFileMetadataBuilder(m.layout.schema, m.parquet, nil), blooms: metadata.FileBloomFilterBuilder{Schema: m.layout.schema},
		plain: make([]bool, len(m.layout.leaves)),
	}
	for _, l := range m.layout.leaves {
		w.metrics = append(w.metrics, newMetrics(l))
	}
	_, _ = io.WriteString(w.out, magic)
	return w
}

// Write adds rows, whose batches must hold the Maker's columns. It takes them in segments of about largeDictionary bytes,
// so that no dictionary grows far past that size before it is checked.
func (w *Writer) Write(all ...Rows) error {
	segment, size := make([]Rows, 0, len(all)), 0
	for _, rows := range all {
		rowSize := 1 + rows.Batch.Size()/max(rows.Batch.Len(), 1)
		for index := range slices.Chunk(rows.Index, 1+largeDictionary/rowSize) {
			rows.Index = index
			segment = append(segment, rows)
			size += rowSize * len(index)
			if size < largeDictionary {
				continue
			}
			if err := w.write(segment); err != nil {
				return err
			}
			segment, size = segment[:0], 0
		}
	}
	return w.write(segment)
}

// write adds a segment of rows, after which the row group may end.
func (w *Writer) write(all []Rows) error {
	const maxGroupRows, manyColumns = 1 << 20, 256
	count := (&Group{Rows: all}).Count()
	if count == 0 {
		return nil
	}
	w.groupRows += count
	wide := len(w.chunks) > manyColumns
	err := w.eachColumn(count, func(i int) error {
		if w.chunks[i] == nil {
			l := w.maker.layout.leaves[i]
			w.chunks[i] = w.maker.newChunk(l, !w.plain[i] && wantsDictionary(l, all))
		} else if wide {
			w.chunks[i].resume()
		}
		for _, rows := range all {
			if err := w.chunks[i].add(rows); err != nil {
				return err
			}
		}
		if wide {
			w.chunks[i].suspend()
		}
		return nil
	})
	if err != nil {
		return err
	}
	full := w.groupRows >= maxGroupRows || w.Size()-w.out.offset >= w.maker.RowGroupBytes
	for i, c := range w.chunks {
		if c.dictionary != nil && c.dictionary.values.Size() >= largeDictionary {
			w.plain[i], full = true, true
		}
	}
	if full {
		return w.endGroup()
	}
	return nil
}

// eachColumn shares the columns among the cores, if they have enough rows for that to pay.
func (w *Writer) eachColumn(rows int, work func(i int) error) error {
	const manyRows = 4096
	inTurn := func() (err error) {
		for i := 0; i < len(w.chunks) && err == nil; i++ {
			err = work(i)
		}
		return err
	}
	switch {
	case w.maker.Serial:
		return inTurn()
	case rows < manyRows:
		return cores.Use(inTurn)
	}
	return cores.Each(len(w.chunks), work)
}

func (w *Writer) endGroup() error {
	if w.groupRows == 0 {
		return nil
	}
	_ = w.eachColumn(w.groupRows, func(i int) error {
		w.chunks[i].finish()
		return nil
	})
	group, filters := w.footer.AppendRowGroup(), map[string]metadata.BloomFilterBuilder{}
	group.SetNumRows(w.groupRows)
	w.splits = append(w.splits, w.out.offset)
	w.rows += int64(w.groupRows)
	w.groupRows = 0
	for i, c := range w.chunks {
		start := w.out.offset
		if err := c.describe(group.NextColumnChunk(), start); err != nil {
			return err
		}
		_, _ = w.out.Write(c.head)
		_, _ = w.out.Write(c.pages)
		w.metrics[i].add(c.metrics)
		w.metrics[i].bytes += w.out.offset - start
		if c.bloom != nil {
			filters[c.leaf.column.Path()] = c.bloom
		}
		c.release()
	}
	clear(w.chunks)
	w.blooms.AppendRowGroup(group, filters)
	return cmp.Or(w.out.err, group.Finish(0, int16(len(w.splits)-1)))
}

// Size returns about how many bytes the file has so far.
func (w *Writer) Size() int64 {
	size := w.out.offset
	for _, c := range w.chunks {
		if c != nil {
			size += c.size()
		}
	}
	return size
}

// Close ends the file, and returns its manifest entry.
func (w *Writer) Close() (iceberg.DataFile, error) {
	if err := w.end(); err != nil {
		return nil, fmt.Errorf("write %s: %w", w.path, err)
	}
	return w.describe()
}

func (w *Writer) end() error {
	if err := w.endGroup(); err != nil {
		return err
	}
	if err := w.blooms.WriteTo(w.out); err != nil {
		return err
	}
	footer, err := w.footer.Finish()
	if err != nil {
		return err
	}
	addLegacyAnnotations(footer)
	length, err := footer.WriteTo(w.out, nil)
	_, _ = w.out.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(length)), magic...))
	return cmp.Or(w.out.err, err)
}

func (w *Writer) describe() (iceberg.DataFile, error) {
	m := w.maker
	b, err := iceberg.NewDataFileBuilder(m.spec(w.partition), m.content, w.path, iceberg.ParquetFile,
		w.partition.Values, nil, nil, w.rows, w.out.offset)
	if err != nil {
		return nil, err
	}
	sizes := map[int]int64{}
	for i, l := range m.layout.leaves {
		if l.metricsMode != noMetrics {
			sizes[l.field.ID] = w.metrics[i].bytes
		}
	}
	b.ColumnSizes(sizes).SplitOffsets(w.splits).BlockSizeInBytes(64 << 20)
	if m.content != iceberg.EntryContentEqDeletes {
		record(b, m.layout.leaves, w.metrics)
	} else {
		// Up to Iceberg 1.8.1, Spark's copy-on-write DELETE passes over an equality delete file whose metrics
		// rule out its condition, and so brings the deleted rows back. These files therefore state none.
		var ids []int
		for _, c := range m.columns {
			ids = append(ids, c.ID)
		}
		b.EqualityFieldIDs(ids)
	}
	if m.content != iceberg.EntryContentPosDeletes {
		b.SortOrderID(m.SortOrderID)
	}
	return b.Build(), nil
}
