package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/dlc-iceberg/dlc-connect/internal/change/typed"
)

const (
	// defaultChunkPages is about how many pages one query of a load reads, which is 16 MiB as a rule.
	defaultChunkPages = 2048
	// maxChunkShares keeps a chunk from taking only a few pages of each of very many partitions.
	maxChunkShares = 16

	blockSize = 1 << 20
	// blockSlack is room for the row that fills a block.
	blockSlack = 16 << 10
)

// loadSettings keeps the server from passing a load's rows through workers, which only adds to the work.
var loadSettings = map[string]string{"max_parallel_workers_per_gather": "0"}

// chunk is the pages from first up to end, of a table or of each of its partitions. An end of 0 stands for no limit.
type chunk struct{ first, end int64 }

func (c chunk) where() string {
	switch {
	case c.end > 0:
		return fmt.Sprintf(" WHERE ctid >= '(%d,0)' AND ctid < '(%d,0)'", c.first, c.end)
	case c.first > 0:
		return fmt.Sprintf(" WHERE ctid >= '(%d,0)'", c.first)
	}
	return ""
}

// tableSize is how large a table is, with its partitions.
type tableSize struct {
	// rows is the server's estimate.
	rows int64
	// longest is the most pages that any one partition has.
	pages, longest int64
	// divisible says that the server can read a range of pages without the rest, as it can from version 14.
	divisible bool
}

func measure(ctx context.Context, conn *pgx.Conn, def *definition) (size tableSize, err error) {
	parts := make([]uint32, len(def.Parts))
	for i, p := range def.Parts {
		parts[i] = p.OID
	}
	err = conn.QueryRow(ctx, `
		SELECT coalesce(sum(greatest(reltuples, 0)::int8), 0)::int8, coalesce(sum(pages), 0)::int8, coalesce(max(pages), 0),
		       current_setting('server_version_num')::int >= 140000 AND coalesce(bool_and(heap), false)
		FROM (SELECT reltuples, pg_relation_size(oid) / current_setting('block_size')::int AS pages,
		             relam IN (SELECT oid FROM pg_am WHERE amname = 'heap') AS heap
		      FROM pg_class WHERE oid = ANY($1) AND relkind IN ('r', 'f')) leaves`, parts).
		Scan(&size.rows, &size.pages, &size.longest, &size.divisible)
	return size, err
}

// chunks divides the table into chunks of about so many pages.
func (s tableSize) chunks(pages int64) []chunk {
	if !s.divisible || s.pages <= pages {
		return []chunk{{}}
	}
	step := max(pages*s.longest/s.pages, pages/maxChunkShares, 1)
	var chunks []chunk
	for first := int64(0); first < s.longest; first += step {
		chunks = append(chunks, chunk{first, first + step})
	}
	chunks[len(chunks)-1].end = 0
	return chunks
}

// blocks gathers the rows that queries give, and emits them a block at a time.
type blocks struct {
	layout *layout
	emit   func(block typed.Block, rows int) error

	block typed.Block
	rows  int
	// large says that a block has been filled. Until then the table may be tiny, so the block grows as it needs.
	large bool
}

func (b *blocks) add(values []byte) error {
	if b.large && b.block == nil {
		b.block = make(typed.Block, 0, blockSize)
	}
	b.block = b.block.Close(b.layout.appendQueried(b.block.Open(), values))
	b.rows++
	if len(b.block) < blockSize-blockSlack {
		return nil
	}
	b.large = true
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
