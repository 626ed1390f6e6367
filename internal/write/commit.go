package write

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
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
	// loading says that the table held only rows of a load whose keys are known.
	loading bool
	orders  *keyorder.Update
}

// commit commits the first of the ready jobs and as many of the others as still apply, and returns their number.
func (t *table) commit(ctx context.Context, ready func() []*job) (int, error) {
	slots := t.sink.commitSlots
	if err := slots.acquire(ctx); err != nil {
		return 0, err
	}
	defer slots.release()
	began, jobs := time.Now(), ready()
	// An earlier attempt may turn out to be the one that landed.
	attempts := map[*commit.Change]*attempt{}
	landed, err := t.committer.Load().Commit(ctx, t.sink.patientFor(t.name), func(ctx context.Context, base *commit.View) (*commit.Change, error) {
		a, err := t.plan(ctx, base, jobs)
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
	t.unrecorded.note(a)
	if a.orders != nil {
		t.orders.Landed(a.orders)
	}
	if landed.Snapshot != nil {
		t.advance(a, landed)
	}
	if report := t.sink.options.OnCommit; report != nil {
		r := Report{Table: t.name, Settings: t.settings, Committer: t.committer.Load(), Landed: landed, Took: time.Since(began), IndexKeys: t.index.Len()}
		for _, j := range a.jobs {
			for op, n := range j.staged.counts {
				r.Rows[op] += n
			}
		}
		report(r)
	}
	return len(a.jobs), nil
}

func (t *table) plan(ctx context.Context, base *commit.View, jobs []*job) (a *attempt, err error) {
	a = &attempt{base: base, change: &commit.Change{Properties: iceberg.Properties{}}}
	if jobs[0].staged.view.Metadata.TableUUID() != base.Metadata.TableUUID() {
		return nil, fmt.Errorf("%w: %s has been replaced", commit.ErrAbandon, t.name)
	}
	if a.layout, err = t.layout(base); err != nil {
		return nil, err
	}
	book := &ledger{view: base}
	registry := owners.Of(base.Properties)
	for _, j := range jobs {
		st := j.staged
		admitted, err := book.admits(st.claims)
		if admitted {
			admitted, err = t.readRightly(ctx, st.lasting, a.jobs)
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
		book.add(st.claims)
		registry.AddWriters(st.shapes)
		j.offered, a.jobs, a.change.Add = true, append(a.jobs, j), append(a.change.Add, st.files...)
	}
	if len(a.jobs) == 0 {
		return nil, fmt.Errorf("%w: %s has changed", commit.ErrAbandon, t.name)
	}
	if err := t.planDeletes(ctx, a); err != nil {
		return nil, err
	}
	if err := t.planOrders(ctx, a); err != nil {
		return nil, err
	}
	registry.Save(a.change.Properties)
	if len(a.change.Add)+len(a.change.Remove) == 0 {
		// Only a snapshot is committed on a condition, and a delete of a key with no row still has an order to store.
		if !book.fenced && a.orders == nil {
			a.change = nil
			return a, nil
		}
		a.change.Summary = iceberg.Properties{fenceKey: "true"}
	}
	t.unrecorded.addTo(book, a.jobs)
	return a, book.write(a.change.Properties)
}

// fits reports whether what was staged for one version of the table is right for another.
func (st *staged) fits(base *commit.View, layout schema.Layout) bool {
	if st.view.Metadata.TableUUID() != base.Metadata.TableUUID() ||
		layout.Equality != st.layout.Equality || !slices.Equal(layout.KeyIDs(), st.layout.KeyIDs()) ||
		st.patched && !base.OnlyRewrittenSince(st.view.SnapshotID()) {
		return false
	}
	if base.Schema.ID == st.view.Schema.ID {
		return true
	}
	for _, now := range base.Schema.Fields() {
		then, had := st.view.Schema.FindFieldByID(now.ID)
		// A column that was dropped and added again has a new id, under which nothing has been written.
		_, named := schema.Find(st.view.Schema, now.Name)
		if now.Required && !then.Required || named && !had || had && !now.Type.Equals(then.Type) {
			return false
		}
	}
	// A partition field whose column has been dropped can no longer be described.
	for _, field := range st.view.Spec.Fields() {
		if _, ok := base.Schema.FindFieldByID(field.SourceID()); !ok && base.Spec.ID() != st.view.Spec.ID() {
			return false
		}
	}
	return true
}
