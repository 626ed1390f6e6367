package write

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

// job is one batch's share for one table.
type job struct {
	table    *table
	parts    []*Part
	staged   *staged
	recalled recollection
	queued   bool
	// renamed holds, by field id, the names that the last attempt at the job's statement gave to columns.
	renamed map[int]string

	// ordersWritten is what the job writes to the table's stored orders. The table's mu guards it.
	ordersWritten map[string]string

	// stored is closed once the data files are stored, or stale says that the job must be staged again.
	stored chan struct{}
	stale  bool
	// offered says that a commit may have named the files.
	offered bool

	done chan struct{}
	err  error
}

// dropSuperseded fails the parts whose streams a newer process owns, and reports whether there were any.
func (j *job) dropSuperseded() (dropped bool) {
	for _, p := range j.parts {
		if stream := p.stream(); stream != nil && p.failed == nil && stream.Superseded() {
			p.failed, dropped = superseded(stream), true
		}
	}
	return dropped
}

// landed waits for a job, which may be nil, and reports whether all of it was written.
func (j *job) landed() bool {
	if j == nil {
		return true
	}
	<-j.done
	return j.err == nil && !slices.ContainsFunc(j.parts, func(p *Part) bool { return p.failed != nil })
}

// enqueue starts storing a staged job's files, and gives it its place among the table's commits. It is not
// committed before the job of its dead letters, if there is one, since its commit says that they are dealt with.
func (t *table) enqueue(j, letters *job) {
	j.queued, j.stored, j.done = true, make(chan struct{}), make(chan struct{})
	if t.settings.Upserts() {
		t.memory.learn(j.staged)
		j.ordersWritten = j.staged.lasting.writes()
	}
	t.sink.workers.Go(func() {
		defer close(j.stored)
		j.stale = t.store(j.staged) != nil
		if !letters.landed() {
			j.stale = true
		}
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queue = append(t.queue, j); len(t.queue) == 1 {
		t.sink.workers.Go(t.work)
	}
}

func (t *table) store(st *staged) error {
	if len(st.groups) == 0 {
		return nil
	}
	st.storedAt = t.committer.Load().Clock()
	maker, err := datafile.NewMaker(st.view.Metadata, iceberg.EntryContentData, st.view.Schema.Fields())
	if err == nil {
		st.files, err = maker.Store(t.sink.life, st.view.Store, t.sink.patientFor(t.name), st.groups)
	}
	// The job may wait long for its commit, which needs only the keys.
	st.groups = nil
	for _, c := range st.chunks {
		c.batch, c.entries = nil, nil
	}
	return err
}

// drain waits until no job is queued. Only the table's owner may call it.
func (t *table) drain(ctx context.Context) error {
	t.mu.Lock()
	queue := slices.Clone(t.queue)
	t.mu.Unlock()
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
func (t *table) work() {
	for more := true; more; {
		t.mu.Lock()
		head := t.queue[0]
		t.mu.Unlock()
		<-head.stored
		n, err := t.commitNext(head)
		if err != nil {
			// Only the sink's end gets here. Later jobs fail too, and so overtake nothing.
			t.sink.end()
			n = 1
		}
		t.mu.Lock()
		for _, j := range t.queue[:n] {
			if report := t.sink.options.OnSkipped; report != nil && err == nil && j.staged.skipped > 0 {
				report(t.name, j.staged.skipped)
			}
			j.err, j.staged = err, nil
			close(j.done)
		}
		t.queue = slices.Delete(t.queue, 0, n)
		more = len(t.queue) > 0
		t.mu.Unlock()
	}
}

// commitNext commits the first job and perhaps some after it, and returns how many.
func (t *table) commitNext(head *job) (n int, err error) {
	ctx := t.sink.life
	for ctx.Err() == nil {
		if head.stale {
			if err := t.sink.patientFor(t.name).Do(ctx, func() error { return t.restage(ctx, head) }); err != nil {
				return 0, err
			}
		}
		if len(head.staged.items) == 0 {
			return 1, nil
		}
		n, err = t.commit(ctx, t.readyJobs)
		if head.stale = errors.Is(err, commit.ErrAbandon) || errors.Is(err, lake.ErrNoTable); !head.stale {
			return n, err
		}
	}
	return 0, ctx.Err()
}

// readyJobs returns the first job and those that can share its commit.
func (t *table) readyJobs() []*job {
	t.mu.Lock()
	defer t.mu.Unlock()
	for n, j := range t.queue[1:] {
		select {
		case <-j.stored:
			if !j.stale && len(j.staged.items) > 0 && !j.staged.patched && len(j.staged.clears) == 0 {
				continue
			}
		default:
		}
		return slices.Clone(t.queue[:n+1])
	}
	return slices.Clone(t.queue)
}

// restage works a job out again, after the table has changed under it. Rows that have turned bad meet their policy.
func (t *table) restage(ctx context.Context, j *job) error {
	if st := j.staged; st != nil && !j.offered {
		for _, f := range st.files {
			if f != nil {
				_ = st.view.Store.Remove(ctx, f.FilePath()) // Left behind, it is only an orphan.
			}
		}
	}
	j.offered, j.staged = false, nil
	b := &Batch{sink: t.sink, jobs: []*job{j}}
	if err := t.sink.patientFor(t.name).Do(ctx, b.prepare); err != nil {
		return err
	}
	t.replaceLasting(j)
	letters, err := b.queueLetters(ctx)
	if err != nil {
		return err
	}
	if !letters.landed() {
		return errors.New("its dead letters were not stored")
	}
	return t.store(j.staged)
}
