package convert

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/vector"
	"github.com/dlc-iceberg/dlc-connect/internal/write/badrow"
	"github.com/dlc-iceberg/dlc-connect/internal/write/part"
)

// Chunk is a run of changes in columns. Batch has a row for each change but deletes, truncates and bad rows.
type Chunk struct {
	Batch   *vector.Vector
	Entries []Entry
	// Unchanged holds, by row, the indexes of the columns that keep their stored values.
	Unchanged map[int32][]int

	// keys holds the encoded keys one after another, and KeyRows, for equality deletes, their values.
	keys    []byte
	KeyEnds []int
	KeyRows *vector.Vector

	Bad []badrow.Row
	// Wider holds, by field id, the types that would take the values which did not fit.
	Wider map[int]iceberg.Type
	// Unknown says that some bad row has a column that the table lacks.
	Unknown bool
}

// Entry locates a change's row and keys within its chunk. Each is -1 if the change has none.
type Entry struct {
	part.Item
	Row int32
	// OldKey is set only if the change moves the row to another key.
	Key, OldKey int32
}

// Key returns the encoded key that an entry's Key or OldKey refers to.
func (c *Chunk) Key(i int32) []byte { return c.keys[c.KeyEnds[i]:c.KeyEnds[i+1]] }

// EntryKey returns the key of an entry, or nil if it has none.
func (c *Chunk) EntryKey(i int) []byte {
	if key := c.Entries[i].Key; key >= 0 {
		return c.Key(key)
	}
	return nil
}

// IsMove reports whether a change is a partial update that also changes its row's key.
func (c *Chunk) IsMove(e *Entry) bool { return e.OldKey >= 0 && c.Unchanged[e.Row] != nil }

// HasMove reports whether any of the chunk's changes is a move.
func (c *Chunk) HasMove() bool {
	return len(c.Unchanged) > 0 && slices.ContainsFunc(c.Entries, func(e Entry) bool { return c.IsMove(&e) })
}
