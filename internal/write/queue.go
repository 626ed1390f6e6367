package write

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/write/ledger"
)

// queue commits one table's jobs in the order in which they were staged. It holds that:
//
//  1. Files are stored side by side, but no job is committed before those ahead of it.
//  2. A job leaves the queue only when it is durable, in the table or a spool, or the sink has ended. No fault drops one.
//  3. Whenever it is not empty, exactly one goroutine runs work.
type queue struct {
	table *table
	// unrecorded belongs to the goroutine that commits.
	unrecorded ledger.Unrecorded
	// early belongs to the table's owner, and holds the parts that have overtaken others.
	early []*Part
	// shape is that of some recent row, and rejoined says that the table has been parked.
	shape    atomic.Pointer[change.Shape]
	rejoined atomic.Bool

	mu   sync.Mutex
	jobs []*job
}

// enqueue starts storing a staged job's files, and gives it its place among the table's commits. It is not
// committed before the job of its dead letters, if there is one, since its commit says that they are dealt with.
func (q *queue) enqueue(j, letters *job) {
	j.queued = true
	if j.window != nil {
		j.window.Detach()
	}
	j.stored, j.done = make(chan struct{}), make(chan struct{})
	if q.table.settings.Upserts() && !j.diverted {
		j.staged.Remember(&q.table.window)
		j.ordersWritten = j.staged.Txn.Writes()
	}
	q.table.sink.workers.Go(func() {
		defer close(j.stored)
		j.stale = q.store(j.staged) != nil
		if !letters.landed() {
			j.stale = true
		}
	})
	q.mu.Lock()
	defer q.mu.Unlock()
	q.jobs = append(q.jobs, j)
	if len(q.jobs) == 1 {
		q.table.sink.workers.Go(q.work)
	}
}

func (q *queue) store(st *staged) error {
	if len(st.Groups) == 0 {
		return nil
	}
	st.storedAt = q.table.committer.Load().Clock()
	maker, err := datafile.NewMaker(st.View.Metadata, iceberg.EntryContentData, st.View.Schema.Fields())
	if err == nil {
		st.files, err = maker.Store(q.table.sink.life, st.View.Store, q.table.sink.untilDone(q.table.name), st.Groups)
	}
	// The job may wait long for its commit, which needs only the keys.
	st.Groups = nil
	for _, c := range st.Chunks {
		c.Batch.Release()
		c.Batch, c.Entries = nil, nil
	}
	return err
}

// drain waits until no job is queued. Only the table's owner may call it.
func (q *queue) drain(ctx context.Context) error {
	q.mu.Lock()
	queue := slices.Clone(q.jobs)
	q.mu.Unlock()
	for _, j := range queue {
		select {
		case <-j.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// work commits the queued jobs in order, as many at a time as are ready, and ends when there are none.
func (q *queue) work() {
	for more := true; more; {
		q.mu.Lock()
		head := q.jobs[0]
		q.mu.Unlock()
		<-head.stored
		n, err := q.commitNext(head)
		if fault.IsGivenUp(err) || errors.Is(err, errHeld) {
			q.divert(head, err)
			n, err = 1, q.spool(head)
		}
		if err != nil {
			// Only the sink's end gets here. Later jobs fail too, and so overtake nothing.
			q.table.sink.end()
			n = 1
		}
		q.mu.Lock()
		for _, j := range q.jobs[:n] {
			if report := q.table.sink.options.OnSkipped; report != nil && err == nil && j.staged.Skipped > 0 {
				report(q.table.name, j.staged.Skipped)
			}
			j.err = err
			j.staged = nil
			close(j.done)
		}
		q.jobs = slices.Delete(q.jobs, 0, n)
		more = len(q.jobs) > 0
		q.mu.Unlock()
	}
}

// commitNext commits the first job and perhaps some after it, and returns how many. It returns errHeld if the job
// is to be spooled.
func (q *queue) commitNext(head *job) (n int, err error) {
	ctx := q.table.sink.life
	for ctx.Err() == nil {
		if head.stale && !q.held(head) {
			if err := q.table.sink.untilDone(q.table.name).Do(ctx, func() error { return q.restage(ctx, head) }); err != nil {
				return 0, err
			}
		}
		if q.held(head) {
			return 0, errHeld
		}
		if len(head.staged.Items) == 0 {
			return 1, nil
		}
		n, err = q.commit(ctx)
		head.stale = errors.Is(err, commit.ErrAbandon) || errors.Is(err, lake.ErrNoTable)
		if !head.stale {
			return n, err
		}
	}
	return 0, ctx.Err()
}

// readyJobs returns the first job and those that can share its commit.
func (q *queue) readyJobs() []*job {
	q.mu.Lock()
	defer q.mu.Unlock()
	for n, j := range q.jobs[1:] {
		select {
		case <-j.stored:
			if !j.stale && len(j.staged.Items) > 0 && !j.staged.Patched && len(j.staged.Clears) == 0 {
				continue
			}
		default:
		}
		return slices.Clone(q.jobs[:n+1])
	}
	return slices.Clone(q.jobs)
}

// restage works a job out again, after the table has changed under it. Rows that have turned bad meet their policy.
func (q *queue) restage(ctx context.Context, j *job) error {
	q.discardFiles(ctx, j)
	j.mayHaveLanded = false
	j.staged = nil
	b := &Batch{sink: q.table.sink, jobs: []*job{j}}
	if err := b.prepareAll(ctx); err != nil {
		return err
	}
	if !j.diverted {
		q.mu.Lock()
		j.ordersWritten = j.staged.Txn.Writes()
		q.mu.Unlock()
		q.table.orders.Invalidate(j.staged.Txn)
	}
	letters, err := b.queueLetters(ctx)
	if err != nil {
		return err
	}
	if !letters.landed() {
		return errors.New("its dead letters were not stored")
	}
	return q.store(j.staged)
}

// discardFiles removes a job's data files, unless a commit may have named them.
func (q *queue) discardFiles(ctx context.Context, j *job) {
	if st := j.staged; st != nil && !j.mayHaveLanded {
		for _, f := range st.files {
			if f != nil {
				_ = st.View.Store.Remove(ctx, f.FilePath()) // Left behind, it is only an orphan.
			}
		}
	}
}

// ordersWritten returns the durable orders that the queued jobs write, oldest first.
func (q *queue) ordersWritten() (all []map[string]string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, j := range q.jobs {
		if j.ordersWritten != nil {
			all = append(all, j.ordersWritten)
		}
	}
	return all
}
