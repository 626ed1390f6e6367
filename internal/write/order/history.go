package order

import (
	"context"
	"encoding/binary"
	"maps"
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
