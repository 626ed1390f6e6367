package order

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
)

// History is the durable order of one table's keys. Each job reads and writes it in a transaction of its own, under
// optimistic concurrency control:
//
//  1. Staging reads the store as the jobs ahead in the queue will leave it, and notes each value that it read.
//  2. The commit checks those values again, if the revision shows that they may have changed. If one has, the job is staged again.
//  3. The job's writes go into the same Iceberg commit as its rows.
type History struct {
	keyorder.Store
	// Committer returns the table's committer, and Queued what the jobs in its queue write, oldest first.
	Committer func() *commit.Committer
	Queued    func() []map[string]string
	// Expressions holds, as keys, the id of each text of `order_by` that the output has seen.
	Expressions *sync.Map
	// Used says that a job has had orders to store.
	Used atomic.Bool
	// restaged counts the jobs that were staged again.
	restaged atomic.Uint64
}

// revision brings the store up to date. The number that it returns changes whenever a queued job's reads may be stale.
func (h *History) revision(ctx context.Context) (uint64, error) {
	revision, err := h.Sync(ctx, h.Committer())
	return revision + h.restaged.Load(), err
}

// Begin starts a job's transaction. It sees the writes of the queued jobs, unless the job itself heads the queue.
func (h *History) Begin(ctx context.Context, heads bool) *Txn {
	l := &Txn{store: &h.Store, Written: map[string]string{}}
	l.revision, l.Err = h.revision(ctx)
	if !heads {
		l.Ahead = h.Queued()
	}
	return l
}

// Invalidate is called when a job has been staged again, as l. The jobs behind it must then check what they read of it.
func (h *History) Invalidate(l *Txn) {
	h.restaged.Add(1)
	if l != nil {
		l.revision++
	}
}

// Validate reports whether a transaction's reads still stand, given the writes of the jobs ahead of it in its commit.
func (h *History) Validate(ctx context.Context, l *Txn, ahead []map[string]string) (bool, error) {
	if l == nil {
		return true, nil
	}
	revision, err := h.revision(ctx)
	if err != nil || revision == l.revision || l.listed {
		return revision == l.revision, err
	}
	for _, read := range l.read {
		if value, err := lookUp(l.store, ahead, read.key); err != nil || value != read.value {
			return false, err
		}
	}
	return true, nil
}

// Plan adds the writes of some transactions, oldest first, to a commit. It returns nil if there are none.
func (h *History) Plan(ctx context.Context, base *commit.View, each []map[string]string, c *commit.Change) (*keyorder.Update, error) {
	if len(each) == 0 {
		return nil, nil
	}
	all := each[0]
	if len(each) > 1 {
		all = map[string]string{}
		for _, written := range each {
			maps.Copy(all, written)
		}
	}
	return h.Write(ctx, base, all, c)
}

// Reset makes a source's stored values of `order_by` void, in a commit that removes its rows.
func (h *History) Reset(ctx context.Context, base *commit.View, source string, c *commit.Change) error {
	if !keyorder.InUse(base) {
		return nil
	}
	l := h.Begin(ctx, true)
	l.Reset(source)
	if l.Err != nil {
		return l.Err
	}
	_, err := h.Write(ctx, base, l.Written, c)
	return err
}

// Obsolete returns a test for the stored memos that a reload or a truncate has made void. It finds none in a
// table with a source column, since a memo does not name its source.
func (h *History) Obsolete(sourceColumn string) func(key, value string) bool {
	if sourceColumn != "" {
		return nil
	}
	l := &Txn{store: &h.Store}
	resets := l.Resets("")
	// truncates holds, by the id of its domain, the last truncate. One that cannot be read counts as none.
	type truncate struct {
		StoredMemo
		in *Domain
	}
	truncates := map[uint64]truncate{}
	return func(key, value string) bool {
		if !strings.HasPrefix(key, rowKey) {
			return false
		}
		id, _ := binary.Uvarint([]byte(value[:min(len(value), binary.MaxVarintLen64)]))
		last, ok := truncates[id]
		if !ok {
			last.in = &Domain{ID: id}
			if m, err := DecodeMemo(l.Get(TruncateKeyOf(TruncateScope{Domain: last.in})), last.in); err == nil {
				last.StoredMemo = m
			}
			truncates[id] = last
		}
		m, err := DecodeMemo(value, last.in)
		if err != nil {
			return false
		}
		return id == OrderByID && m.Resets < resets || m.Before(last.Order) && m.Resets == last.Resets && m.Horizon <= last.Horizon
	}
}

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
