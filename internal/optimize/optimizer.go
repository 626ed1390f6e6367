package optimize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/internal/catalog/dlc"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/deletes"
)

// Optimizer optimizes the tables of one catalog, all within one budget.
type Optimizer struct {
	config Config
	budget *budget
	log    *slog.Logger
	// dlc is set for that engine.
	dlc *dlc.Client
}

// New checks the settings, and makes no request.
func New(c Config, lakeConfig catalog.Config, log *slog.Logger) (*Optimizer, error) {
	err := c.Validate()
	if err != nil {
		return nil, err
	}
	o := &Optimizer{config: c, budget: newBudget(c), log: log}
	if c.Engine == DLC {
		if lakeConfig.Type != catalog.DLC {
			return nil, errors.New("optimize.engine dlc needs catalog.type dlc; for other catalogs use engine embedded or spark")
		}
		o.dlc, err = lakeConfig.DLCClient()
	}
	return o, err
}

// Check reaches the outside engine, changes nothing, and describes what it found.
func (o *Optimizer) Check(ctx context.Context) (string, error) {
	switch o.config.Engine {
	case Spark:
		return "Spark answers", o.config.Spark.session(ctx, func(run statement) error {
			_, err := run("SHOW NAMESPACES IN " + quoteName(o.config.Spark.Catalog))
			return err
		})
	case DLC:
		resource, err := o.dlcResource(ctx)
		return fmt.Sprintf("DLC has the Spark %s engine %s", resource.ResourceType, resource.Name), err
	}
	return "the settings are valid", nil
}

// Options says how Run works.
type Options struct {
	Effort Effort
	// DryRun changes nothing, and counts what would be done.
	DryRun bool
	// Progress, if set, is told of the work so far after each round of rewrites but the last.
	Progress func(Work)
	// unasked confines the work to compacting a table that is our own.
	unasked bool
}

// Run does all that is due on a table, and leaves what is committed meanwhile for the next run. A step that
// fails does not keep the others from running.
func (o *Optimizer) Run(ctx context.Context, committer *commit.Committer, options Options) (Work, error) {
	return o.run(ctx, &tableState{committer: committer}, options)
}

// tableState is what is remembered of a table from one pass to the next.
type tableState struct {
	committer *commit.Committer
	cache     deletes.Cache
	// outdated is what findOutdated found at the start of a full run.
	outdated map[string]bool
	// The times of the last attempts at the steps that have a pace of their own.
	lifecycle, expiry, orphans, policy time.Time
}

func (o *Optimizer) run(ctx context.Context, t *tableState, options Options) (work Work, err error) {
	if _, err := t.committer.Refresh(ctx); err != nil {
		return work, err
	}
	upTo := t.committer.View().Metadata.LastSequenceNumber()
	if options.Effort == Full {
		t.outdated, err = findOutdated(ctx, t.committer.View())
	}
	for {
		done, more, failed := o.visit(ctx, t, options, upTo)
		work.Add(done)
		err = cmp.Or(err, failed)
		if !more {
			return work, err
		}
		if options.Progress != nil {
			options.Progress(work)
		}
	}
}

// anyFile is the sequence number of a pass that leaves no file for later.
const anyFile = math.MaxInt64

// visit makes one round of rewrites and takes the other steps that are due. It reports whether more rounds are.
func (o *Optimizer) visit(ctx context.Context, t *tableState, options Options, upTo int64) (work Work, more bool, err error) {
	c, view := o.config, t.committer.View()
	if options.unasked && !IsOwn(view) {
		return work, false, nil
	}
	if view.Metadata.Version() > 2 {
		return work, false, fault.Refuse("%s has format version %d, and only 1 and 2 can be optimized", view.Name, view.Metadata.Version())
	}
	p := &pass{
		config: c, budget: o.budget, committer: t.committer, cache: &t.cache,
		policy: newPolicy(c, view, options.Effort), dryRun: options.DryRun, upTo: upTo,
	}
	p.policy.outdated = t.outdated
	var errs []error
	// step runs do if its last run is at least every ago. A step that runs at each visit is given a new time.
	step := func(what string, last *time.Time, every time.Duration, do func(context.Context, *pass) error) {
		if time.Since(*last) < every || ctx.Err() != nil {
			return
		}
		if err := safely(func() error { return do(ctx, p) }); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", what, err))
			// The time is set back, so that the next try comes sooner than usual, but not at every visit.
			*last = time.Now().Add(min(every, max(c.Interval, every/24)) - every)
		} else {
			*last = time.Now()
		}
	}
	compactHere := func(ctx context.Context, p *pass) (err error) {
		more, err = compact(ctx, p)
		more = more && err == nil
		return err
	}
	if options.unasked {
		step("compact", new(time.Time), 0, compactHere)
		return p.work, more && ctx.Err() == nil, cmp.Or(errors.Join(errs...), ctx.Err())
	}
	if options.Effort == Full {
		step("write the metadata again", new(time.Time), 0, rewriteEmptyMetadata)
	}
	// Spark and DLC choose files by their size and deletes, and would pass over the outdated ones.
	anyOutdated := len(t.outdated) > 0
	if c.Engine == DLC {
		if anyOutdated {
			step("compact", new(time.Time), 0, compactHere)
		}
		step("set DLC's optimizer policy", &t.policy, time.Hour, o.setPolicy)
		return p.work, more && ctx.Err() == nil, errors.Join(errs...)
	}
	// A key index that finds rows removed and delete files dropped at once is rebuilt. So during an ingest the
	// lifecycle comes last, and the delete files that it makes useless go at the next visit.
	lifecycle := func(now bool) {
		if now && c.Lifecycle.Covers(view.Name) {
			step("expire rows", &t.lifecycle, c.lifecycleInterval(), expireRows)
		}
	}
	lifecycle(options.Effort != Steady)
	if c.Engine == Spark && !anyOutdated {
		step("compact", new(time.Time), 0, compactOnSpark)
	} else {
		step("compact", new(time.Time), 0, compactHere)
	}
	lifecycle(options.Effort == Steady)
	// Snapshots expire ahead of their time at the end of a run, and when there are twice as many as are wanted.
	if (options.Effort != Steady && !more) || len(t.committer.View().Metadata.Snapshots())/2 > c.Snapshots.MaxCount {
		t.expiry = time.Time{}
	}
	step("expire snapshots", &t.expiry, c.Interval, expireSnapshots)
	// During an ingest more rounds may be due for ever.
	if c.Orphans.Interval > 0 && (!more || options.Effort == Steady) {
		step("remove orphans", &t.orphans, c.Orphans.Interval, removeOrphans)
	}
	return p.work, more && ctx.Err() == nil, cmp.Or(errors.Join(errs...), ctx.Err())
}

// lifecycleInterval is how late a row may be removed.
func (c Config) lifecycleInterval() time.Duration {
	return max(c.Interval, min(time.Hour, c.Lifecycle.MaxAge/10))
}
