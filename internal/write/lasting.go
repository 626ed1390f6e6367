package write

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
)

// The first byte of a key in a table's keyorder.Store says what it is.
const (
	// rowKey is followed by the ids of the key's columns and a row's key, and truncateKey by a domain's id and a
	// source. Their values are storedMemos.
	rowKey      = "k"
	truncateKey = "t"
	// eraKey is followed by a source. It counts the times that the source's rows were removed by something with no value of
	// `order_by`, such as a reload. The values from before then say nothing about the rows after.
	eraKey = "e"
)

// lasting is a job's transaction on its table's stored orders. Staging reads them as the jobs ahead will leave them,
// and the commit checks that those were right.
type lasting struct {
	store *keyorder.Store
	// ahead holds what the jobs ahead in the queue write, in their order.
	ahead    []map[string]string
	revision uint64

	read []pair
	// listed says that the job has read all keys.
	listed  bool
	written map[string]string
	// err is the first error of a read.
	err error
}

type pair struct{ key, value string }

// orderRevision syncs the stored orders. What it returns changes whenever a queued job may have read them wrongly.
func (t *table) orderRevision(ctx context.Context) (uint64, error) {
	revision, err := t.orders.Sync(ctx, t.committer.Load())
	return revision + t.restaged.Load(), err
}

func (t *table) warnOfLostOrder(err error) {
	t.sink.warnings.warn(t.name, "lost order", "Table %s has lost part of the stored order of its keys (%v), so a change from before now "+
		"that comes late may replace a newer one: have whatever removes its orphan files spare metadata/_order-*.stats", t.name, err)
}

// beginLasting starts the transaction of a job that comes after those in the queue, or that heads it.
func (t *table) beginLasting(ctx context.Context, heads bool) *lasting {
	l := &lasting{store: &t.orders, written: map[string]string{}}
	l.revision, l.err = t.orderRevision(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, j := range t.queue {
		if !heads && j.ordersWritten != nil {
			l.ahead = append(l.ahead, j.ordersWritten)
		}
	}
	return l
}

// replaceLasting has the jobs behind one that was staged again check what they have read of it.
func (t *table) replaceLasting(j *job) {
	t.mu.Lock()
	j.ordersWritten = j.staged.lasting.writes()
	t.mu.Unlock()
	t.restaged.Add(1)
	if l := j.staged.lasting; l != nil {
		l.revision++
	}
}

func (l *lasting) writes() map[string]string {
	if l == nil {
		return nil
	}
	return l.written
}

func (l *lasting) get(key string) string {
	if value, ok := l.written[key]; ok || l.err != nil {
		return value
	}
	var value string
	value, l.err = lookUp(l.store, l.ahead, key)
	l.read = append(l.read, pair{key, value})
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

// each calls visit with the rows' keys and values. A key may come again, with a later value.
func (l *lasting) each(prefix string, visit func(key, value string)) {
	l.listed = true
	if l.err == nil {
		l.err = l.store.Each(prefix, visit)
	}
	for _, written := range l.ahead {
		for key, value := range written {
			if strings.HasPrefix(key, prefix) {
				visit(key, value)
			}
		}
	}
}

func (l *lasting) era(source string) uint64 {
	era, _ := strconv.ParseUint(l.get(eraKey+source), 10, 64) // A source that has none is in era 0.
	return era
}

func (l *lasting) newEra(source string) {
	l.written[eraKey+source] = strconv.FormatUint(l.era(source)+1, 10)
}

func rowKeyPrefix(ids []int) string {
	prefix := binary.AppendUvarint([]byte(rowKey), uint64(len(ids)))
	for _, id := range ids {
		prefix = binary.AppendVarint(prefix, int64(id))
	}
	return string(prefix)
}

// readRightly reports whether a job read the orders as they are once the jobs ahead in its commit are applied.
func (t *table) readRightly(ctx context.Context, l *lasting, ahead []*job) (bool, error) {
	if l == nil {
		return true, nil
	}
	revision, err := t.orderRevision(ctx)
	if err != nil || revision == l.revision || l.listed {
		return revision == l.revision, err
	}
	written := ordersWrittenBy(ahead)
	for _, read := range l.read {
		if value, err := lookUp(l.store, written, read.key); err != nil || value != read.value {
			return false, err
		}
	}
	return true, nil
}

func ordersWrittenBy(jobs []*job) (all []map[string]string) {
	for _, j := range jobs {
		if written := j.staged.lasting.writes(); len(written) > 0 {
			all = append(all, written)
		}
	}
	return all
}

// planOrders adds the orders that an attempt's jobs write to its commit.
func (t *table) planOrders(ctx context.Context, a *attempt) (err error) {
	each := ordersWrittenBy(a.jobs)
	if len(each) == 0 {
		return nil
	}
	all := each[0]
	if len(each) > 1 {
		all = map[string]string{}
		for _, written := range each {
			maps.Copy(all, written)
		}
	}
	a.orders, err = t.orders.Write(ctx, a.base, all, a.change)
	return err
}

// planNewEra has a commit that removes a source's rows start a new era for it.
func (t *table) planNewEra(ctx context.Context, base *commit.View, source string, c *commit.Change) error {
	if !keyorder.InUse(base) {
		return nil
	}
	l := t.beginLasting(ctx, true)
	if l.newEra(source); l.err != nil {
		return l.err
	}
	_, err := t.orders.Write(ctx, base, l.written, c)
	return err
}
