package typed

import (
	"encoding/binary"
	"iter"
)

const lengthSize = 4

// Block is rows one after another, each behind its length. Many rows travel in one with no work for each.
type Block []byte

// Append adds a row.
func (b Block) Append(row Row) Block {
	return append(binary.LittleEndian.AppendUint32(b, uint32(len(row))), row...)
}

// Open starts a row that is built in place, which saves copying it. The caller adds the values, and then calls Close.
func (b Block) Open() Row { return Row(append(b, 0, 0, 0, 0)) }

// Close returns the block with the row that Open started on it.
func (b Block) Close(row Row) Block {
	binary.LittleEndian.PutUint32(row[len(b):], uint32(len(row)-len(b)-lengthSize))
	return Block(row)
}

// Rows yields the rows in order.
func (b Block) Rows() iter.Seq[Row] {
	return func(yield func(Row) bool) {
		for rest := b; len(rest) > 0; {
			end := lengthSize + int(binary.LittleEndian.Uint32(rest))
			if !yield(Row(rest[lengthSize:end:end])) {
				return
			}
			rest = rest[end:]
		}
	}
}
