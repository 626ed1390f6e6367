package postgres

import (
	"context"
	"fmt"
	"iter"

	"github.com/jackc/pgx/v5"

	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
	"github.com/dlc-iceberg/dlc-connect/internal/source/load"
)

const (
	// defaultChunkPages is about how many pages one query of a load reads, which is 16 MiB as a rule.
	defaultChunkPages = 2048
	// maxChunkShares keeps a chunk from taking only a few pages of each of very many partitions.
	maxChunkShares = 16

	blockSize  = 1 << 20
	smallBlock = 16 << 10
	// blockSlack is room for the row that fills a block.
	blockSlack = 16 << 10
)

// chunk is the pages from first up to end, of a table or of each of its partitions.
type chunk struct {
	first, end int64
	last       bool
}

// tableSize is how large a table is, with its partitions.
type tableSize struct {
	// rows is the server's estimate.
	rows int64
	// longest is the most pages that any one partition has.
	pages, longest int64
	// perPage is the most rows that a page holds. It is 0 if some partition's rows are not in pages.
	perPage int64
	// scansRanges says that the server can read a range of pages without the rest, as it can from version 14.
	scansRanges bool
}

func measure(ctx context.Context, conn *pgx.Conn, def *definition) (size tableSize, err error) {
	parts := make([]uint32, len(def.Parts))
	for i, p := range def.Parts {
		parts[i] = p.OID
	}
	// A row takes at least a header and a pointer, which are 28 bytes.
	err = conn.QueryRow(ctx, `
		SELECT coalesce(sum(greatest(reltuples, 0)::int8), 0)::int8, coalesce(sum(pages), 0)::int8, coalesce(max(pages), 0),
		       CASE WHEN bool_and(heap) THEN current_setting('block_size')::int / 28 ELSE 0 END,
		       current_setting('server_version_num')::int >= 140000
		FROM (SELECT reltuples, pg_relation_size(oid) / current_setting('block_size')::int AS pages,
		             relam IN (SELECT oid FROM pg_am WHERE amname = 'heap') AS heap
		      FROM pg_class WHERE oid = ANY($1) AND relkind IN ('r', 'f')) leaves`, parts).
		Scan(&size.rows, &size.pages, &size.longest, &size.perPage, &size.scansRanges)
	return size, err
}

// rowsFrom estimates the rows from a page on.
func (s tableSize) rowsFrom(page int64) int64 {
	if page >= s.longest {
		return 0
	}
	return int64(float64(s.rows) * float64(s.longest-page) / float64(s.longest))
}

// chunkPages cuts the pages of a chunk down to what a limit on the rate lets one of several connections read soon.
func (s tableSize) chunkPages(pages int64, rowsPerSecond, connections int) int64 {
	if rowsPerSecond == 0 {
		return pages
	}
	perPage := max(s.perPage, 1)
	if s.rows > 0 && s.pages > 0 {
		perPage = max(s.rows/s.pages, 1)
	}
	rows := load.ChunkRows(int(pages*perPage), max(rowsPerSecond/connections, 1))
	return max(int64(rows)/perPage, 1)
}

// chunks divides the table, from a page on, into chunks of about so many pages. There is always one.
func (s tableSize) chunks(first, pages int64) iter.Seq[chunk] {
	step := s.longest
	if s.perPage > 0 && s.pages > pages {
		step = max(pages*s.longest/s.pages, pages/maxChunkShares, 1)
	}
	return func(yield func(chunk) bool) {
		for at := first; ; at += step {
			c := chunk{first: at, end: at + step, last: at+step >= s.longest}
			if !yield(c) || c.last {
				return
			}
		}
	}
}

// where returns the clause that selects a chunk. An older server is given every place on its pages that a row may have.
func (s tableSize) where(c chunk) string {
	switch {
	case c.first == 0 && c.last || s.perPage == 0:
		return ""
	case s.scansRanges:
		return fmt.Sprintf(" WHERE ctid >= '(%d,0)' AND ctid < '(%d,0)'", c.first, c.end)
	}
	return fmt.Sprintf(` WHERE ctid = ANY(ARRAY(SELECT ('(' || page || ',' || item || ')')::tid
		FROM generate_series(%d, %d) page, generate_series(1, %d) item))`, c.first, c.end-1, s.perPage)
}

// blocks gathers the rows that queries give, and emits them a block at a time.
type blocks struct {
	layout *layout
	emit   func(block typed.Block, rows int) error

	block typed.Block
	rows  int
	// used says that some row has come.
	used bool
}

func (b *blocks) add(values []byte) error {
	// A block starts small, since the feed counts its capacity and the chunk may be tiny.
	if len(b.block) > smallBlock && cap(b.block) < blockSize {
		b.block = append(make(typed.Block, 0, blockSize), b.block...)
	}
	b.block = b.block.Close(b.layout.appendQueried(b.block.Open(), values))
	b.rows++
	b.used = true
	if len(b.block) < blockSize-blockSlack {
		return nil
	}
	return b.flush()
}

func (b *blocks) flush() error {
	block, rows := b.block, b.rows
	if rows == 0 {
		return nil
	}
	b.block, b.rows = nil, 0
	return b.emit(block, rows)
}
