package order

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
)

// The first byte of a key in a table's keyorder.Store says what it is.
const (
	// rowKey is followed by the ids of the key's columns and a row's key, and truncateKey by a domain's id and a
	// source. Their values are StoredMemos.
	rowKey      = "k"
	truncateKey = "t"
	// resetsKey is followed by a source. It counts the times that the source's rows were removed by something with no value of
	// `order_by`, such as a reload. The values from before then say nothing about the rows after.
	resetsKey = "e"
)

// Txn is one job's transaction on the History. The first failed read is kept in Err, which the caller checks at the end.
type Txn struct {
	store *keyorder.Store
	// Ahead holds what the jobs ahead in the queue write, in their order.
	Ahead    []map[string]string
	revision uint64

	read []pair
	// listed says that the job has read all keys.
	listed  bool
	Written map[string]string
	// Err is the first error of a read.
	Err error
}

type pair struct{ key, value string }

// Writes returns what the transaction writes. The transaction may be nil.
func (tx *Txn) Writes() map[string]string {
	if tx == nil {
		return nil
	}
	return tx.Written
}

// Get returns a key's value, or "" if it has none, and notes the read for History.Validate.
func (tx *Txn) Get(key string) string {
	if value, ok := tx.Written[key]; ok || tx.Err != nil {
		return value
	}
	var value string
	value, tx.Err = lookUp(tx.store, tx.Ahead, key)
	tx.read = append(tx.read, pair{key, value})
	return value
}

func lookUp(store *keyorder.Store, ahead []map[string]string, key string) (string, error) {
	for _, written := range slices.Backward(ahead) {
		if value, ok := written[key]; ok {
			return value, nil
		}
	}
	return store.Get(key)
}

// Each calls visit with the rows' keys and values. A key may come again, with a later value.
func (tx *Txn) Each(prefix string, visit func(key, value string)) {
	tx.listed = true
	if tx.Err == nil {
		tx.Err = tx.store.Each(prefix, visit)
	}
	for _, written := range tx.Ahead {
		for key, value := range written {
			if strings.HasPrefix(key, prefix) {
				visit(key, value)
			}
		}
	}
}

// Resets returns how many times a source's values of `order_by` have been made void.
func (tx *Txn) Resets(source string) uint64 {
	resets, _ := strconv.ParseUint(tx.Get(resetsKey+source), 10, 64) // A source that has none has had none.
	return resets
}

// Reset makes void the values of `order_by` that are stored for a source.
func (tx *Txn) Reset(source string) {
	tx.Written[resetsKey+source] = strconv.FormatUint(tx.Resets(source)+1, 10)
}

// RowKeyPrefix returns what precedes a row's key in the store, given the field ids of the key's columns.
func RowKeyPrefix(ids []int) string {
	prefix := binary.AppendUvarint([]byte(rowKey), uint64(len(ids)))
	for _, id := range ids {
		prefix = binary.AppendVarint(prefix, int64(id))
	}
	return string(prefix)
}

// ExpressionID identifies a text of `order_by`. It is never 0.
func ExpressionID(expression string) uint64 {
	return uint64(crc32.ChecksumIEEE([]byte(expression))) + 1
}

// TruncateKeyOf returns the key under which the last truncate of a scope is stored.
func TruncateKeyOf(c TruncateScope) string {
	return string(binary.AppendUvarint([]byte(truncateKey), c.Domain.ID)) + c.Source
}
