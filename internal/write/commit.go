package write

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
	"github.com/dlc-iceberg/dlc-connect/internal/write/ledger"
)

// fenceKey is in the summary of a snapshot that records a stream's new owner. Only a snapshot makes every
// catalog refuse the commits that an older process has already sent.
const fenceKey = "dlc-connect.fence"

// attempt is what one try at a commit holds.
type attempt struct {
	base   *commit.View
	layout schema.Layout
	jobs   []*job
	change *commit.Change
	// deltas is what the jobs add to the ledger, and written the durable orders that they write.
	deltas  []ledger.Deltas
	written []map[string]string
	// loading says that the table had only rows of a load whose keys are known.
	loading bool
	orders  *keyorder.Update
}

// add takes a job into the attempt.
func (a *attempt) add(j *job) {
	j.mayHaveLanded = true
	a.jobs = append(a.jobs, j)
	a.change.Add = append(a.change.Add, j.staged.files...)
	a.deltas = append(a.deltas, j.staged.Dedup.Deltas)
	if written := j.staged.Txn.Writes(); len(written) > 0 {
		a.written = append(a.written, written)
	}
}

// commit commits the first of the ready jobs and as many of the others as still apply, and returns their number.
func (q *queue) commit(ctx context.Context) (int, error) {
	t := q.table
	slots := t.sink.commitSlots
	if err := slots.acquire(ctx); err != nil {
		return 0, err
	}
	defer slots.release()
	began, jobs := time.Now(), q.readyJobs()
	// An earlier attempt may turn out to be the one that landed.
	attempts := map[*commit.Change]*attempt{}
	landed, err := t.committer.Load().Commit(ctx, t.sink.untilDone(t.name), func(ctx context.Context, base *commit.View) (*commit.Change, error) {
		a, err := q.plan(ctx, base, jobs)
		if err != nil {
			return nil, err
		}
		attempts[a.change] = a
		return a.change, nil
	})
	if err != nil {
		return 0, err
	}
	a := attempts[landed.Change]
	q.unrecorded.Note(a.deltas, a.change != nil)
	if a.orders != nil {
		t.orders.Landed(a.orders)
	}
	if landed.Snapshot != nil {
		t.deletes.advance(a, landed)
	}
	if report := t.sink.options.OnCommit; report != nil {
		r := Report{
			Table: t.name, Settings: t.settings, Committer: t.committer.Load(),
			Landed: landed, Took: time.Since(began), IndexKeys: t.deletes.index.Len(),
		}
		if target := t.replaces; target != nil {
			r.Settings, r.Committer = target.configured, target.committer.Load()
			r.View = r.Committer.View()
		}
		for _, j := range a.jobs {
			for op, n := range j.staged.Counts {
				r.Rows[op] += n
			}
		}
		report(r)
	}
	return len(a.jobs), nil
}

// plan builds one attempt at a commit on base, from the longest run of jobs that still apply to it. If even the first does
// not, it fails with commit.ErrAbandon, and that job is staged again.
func (q *queue) plan(ctx context.Context, base *commit.View, jobs []*job) (a *attempt, err error) {
	t := q.table
	a = &attempt{base: base, change: &commit.Change{Properties: iceberg.Properties{}}}
	if jobs[0].staged.View.Metadata.TableUUID() != base.Metadata.TableUUID() {
		return nil, fmt.Errorf("%w: %s has been replaced", commit.ErrAbandon, t.name)
	}
	a.layout, err = t.layout(base)
	if err != nil {
		return nil, err
	}
	book := ledger.Open(base)
	registry := owners.Of(base.Properties)
	for _, j := range jobs {
		st := j.staged
		if len(st.Dedup.Deltas) > 0 {
			a.change.Watch = t.watch()
		}
		if err := refuseDamaged(base, st.Dedup.Deltas); err != nil {
			return nil, err
		}
		admitted, err := book.Admits(st.Dedup.Deltas)
		if admitted {
			admitted, err = t.orders.Validate(ctx, st.Txn, a.written)
		}
		if err != nil {
			return nil, err
		}
		if !admitted || !st.fits(base, a.layout) || len(st.files) > 0 && t.committer.Load().TooOldToCommit(st.storedAt) {
			break
		}
		if !st.naming.fits(base.Properties, a.change.Properties) {
			break
		}
		st.naming.record(base.Properties, a.change.Properties)
		book.Add(st.Dedup.Deltas)
		registry.AddWriters(st.Shapes)
		a.add(j)
	}
	if len(a.jobs) == 0 {
		return nil, fmt.Errorf("%w: %s has changed", commit.ErrAbandon, t.name)
	}
	if err := t.deletes.plan(ctx, a); err != nil {
		return nil, err
	}
	a.orders, err = t.orders.Plan(ctx, base, a.written, a.change)
	if err != nil {
		return nil, err
	}
	registry.Save(a.change.Properties)
	if len(a.change.Add)+len(a.change.Remove) == 0 {
		// Only a snapshot is committed on a condition, and a delete of a key with no row still has an order to store.
		if !book.Fenced && a.orders == nil {
			a.change = nil
			return a, nil
		}
		a.change.Summary = iceberg.Properties{fenceKey: "true"}
	}
	q.unrecorded.AddTo(book, a.deltas)
	return a, book.Write(a.change.Properties)
}
