package write

import (
	"context"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/write/badrow"
	"github.com/dlc-iceberg/dlc-connect/internal/write/convert"
	"github.com/dlc-iceberg/dlc-connect/internal/write/fold"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
	"github.com/dlc-iceberg/dlc-connect/internal/write/ledger"
	"github.com/dlc-iceberg/dlc-connect/internal/write/order"
)

// job is one batch's share for one table. It is staged, queued, stored and committed, and goes back to being staged
// whenever the table changes under it.
type job struct {
	table  *table
	parts  []*Part
	staged *staged
	window *order.WindowReader
	queued bool
	// renamed holds, by field id, the names that the last attempt at the job's statement gave to columns.
	renamed map[int]string

	// ordersWritten is what the job writes to the table's stored orders. The queue's mu guards it.
	ordersWritten map[string]string

	// stored is closed once the data files are stored, or stale says that the job must be staged again.
	stored chan struct{}
	stale  bool
	// mayHaveLanded says that a commit may have named the files.
	mayHaveLanded bool

	// diverted says that the job goes to the parking, and cause why, unless it only follows others. The queue's mu guards them.
	diverted bool
	cause    error
	// overtakers are parts of earlier jobs that a spool needs beside the job's own.
	overtakers []*Part

	done chan struct{}
	err  error
}

// dropSuperseded fails the parts whose streams a newer process owns, and reports whether there were any.
func (j *job) dropSuperseded() (dropped bool) {
	for _, p := range j.parts {
		if stream := p.Stream(); stream != nil && p.Failed == nil && stream.Superseded() {
			p.Failed = ledger.Superseded(stream)
			dropped = true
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
	return j.err == nil && !slices.ContainsFunc(j.parts, func(p *Part) bool { return p.Failed != nil })
}

// stage works the job out. If it finds fault with a cached version of the table, it loads the table and looks again,
// since someone may have mended it.
func (j *job) stage(ctx context.Context) (*staged, error) {
	t := j.table
	// A statement is committed as it is staged, and must not overtake a job that is yet to be diverted.
	if !j.queued && len(j.parts) == 1 && j.parts[0].Changes[0].Op == change.Alter && t.sink.options.Parking != nil {
		if err := t.queue.drain(ctx); err != nil {
			return nil, err
		}
		if t.queue.held(j) {
			return nil, errHeld
		}
	}
	view, err := t.load(ctx, j.queued)
	if err != nil {
		return nil, err
	}
	st, err := j.stageOn(ctx, view)
	if j.queued || view == nil || err == nil && len(st.Bad.Rows) == 0 {
		return st, err
	}
	now, loadErr := t.load(ctx, true)
	if loadErr != nil {
		return nil, loadErr
	}
	if err == nil && now != nil && judgesAlike(now, st.View) {
		return st, nil
	}
	return j.stageOn(ctx, now)
}

// judgesAlike reports whether two versions of a table refuse the same rows.
func judgesAlike(a, b *commit.View) bool {
	return versionOf(a) == versionOf(b) && a.Metadata.Version() == b.Metadata.Version() && keyorder.InUse(a) == keyorder.InUse(b) && namedAlike(a, b)
}

// stageWhole stages a job of dead letters, whose own bad rows have nowhere to go and so are an error.
func (j *job) stageWhole(ctx context.Context) (err error) {
	j.dropSuperseded()
	j.staged, err = j.stage(ctx)
	if err == nil && len(j.staged.Bad.Rows) > 0 {
		err = &fault.Refusal{Err: badrow.Describe(j.staged.Bad.Rows)}
	}
	return err
}

// stageOn stages the job for one version of the table. With an error it returns no result, since the batch's next attempt
// would take any result for a finished one.
func (j *job) stageOn(ctx context.Context, view *commit.View) (*staged, error) {
	t := j.table
	if !j.queued {
		j.window = t.window.Reader()
	}
	options := &t.sink.options
	st := &staged{table: t, Input: fold.Input{
		Table: convert.Table{View: view, Settings: t.settings},
		Parts: j.parts, Queued: j.queued, Returns: options.Returns,
		Dedup:  ledger.NewDedup(view, options.Branch, t.settings.Upserts()),
		Window: j.window, Orders: &t.orders, Index: &t.deletes.index,
	}}
	st.Drained = st.settle
	if err := st.fill(ctx, j); err != nil {
		return nil, err
	}
	if st.Deferred {
		return j.stageOn(ctx, st.View)
	}
	return st, nil
}
