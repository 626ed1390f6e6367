package optimize

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/deletes"
)

// compact makes one round of rewrites, and reports whether more are due. Rounds are short, so that new small
// files and other tables do not wait for all of a large table to be rewritten.
func compact(ctx context.Context, p *pass) (more bool, err error) {
	const mostGroups, quiet = 256, 5 * time.Minute
	inv, err := p.inventory(ctx)
	if err != nil || inv.view.Snapshot == nil {
		return false, err
	}
	// The new files take this sequence number, so that later equality deletes apply to them.
	seq := inv.view.Snapshot.SequenceNumber
	groups := p.policy.groups(inv, min(seq, p.upTo))
	// Equality deletes are converted before any rewrite, when they are many, and once the table is at rest.
	due := len(groups) > 0 || len(inv.equality) >= p.policy.minFiles || p.policy.effort != Steady ||
		time.Since(time.UnixMilli(inv.view.Snapshot.TimestampMs)) > quiet
	if len(inv.equality) > 0 && due {
		inv, err = convertEquality(ctx, p, inv)
		if err != nil {
			return false, err
		}
		groups = p.policy.groups(inv, min(seq, p.upTo))
	}
	var rewrites []*rewrite
	var size int64
	for _, g := range groups {
		size += g.liveBytes()
		full := size > int64(p.budget.workers)*p.policy.target || len(rewrites) == mostGroups
		if full && len(rewrites) > 0 && !p.dryRun {
			break
		}
		rewrites = append(rewrites, newRewrite(g))
	}
	if err := replace(ctx, p, inv.view, seq, rewrites, true); err != nil {
		return false, errors.Join(err, mergeDeletes(ctx, p))
	}
	return len(rewrites) < len(groups), mergeDeletes(ctx, p)
}

// replace runs rewrites and commits those that succeed. They must drop only deleted rows if sameRows is set.
func replace(ctx context.Context, p *pass, view *commit.View, seq int64, rewrites []*rewrite, sameRows bool) error {
	if p.dryRun || len(rewrites) == 0 {
		p.work.countRewrites(rewrites)
		return nil
	}
	var g errgroup.Group
	g.SetLimit(p.budget.workers)
	errs := make([]error, len(rewrites))
	for i, r := range rewrites {
		g.Go(func() error {
			errs[i] = safely(func() error { return r.run(ctx, view, p.budget, p.policy.target) })
			return nil
		})
	}
	_ = g.Wait() // One rewrite's failure does not waste the others.
	var done []*rewrite
	var outputs []iceberg.DataFile
	for i, r := range rewrites {
		if errs[i] == nil {
			done = append(done, r)
			outputs = append(outputs, r.outputs...)
		} else {
			discard(ctx, view, r.outputs)
		}
	}
	if len(done) == 0 {
		return errs[0]
	}
	err := p.commit(ctx, outputs, func(ctx context.Context, now *inventory) (*commit.Change, error) {
		return swap(ctx, now, seq, done, sameRows)
	})
	if err == nil {
		p.work.countRewrites(done)
	}
	return errors.Join(err, errors.Join(errs...))
}

// swap puts the rewrites' outputs in place of their inputs. Commits have gone on meanwhile:
//  1. Position deletes that landed on the inputs are written again, for the rows' new places.
//  2. Equality deletes after seq apply to the outputs by themselves. Earlier ones would not, so none may be left.
//  3. If an input is gone, or one of its deletes was undone, the rewrite no longer holds the table's rows.
func swap(ctx context.Context, now *inventory, seq int64, rewrites []*rewrite, sameRows bool) (*commit.Change, error) {
	c := &commit.Change{Replace: sameRows, Seq: map[string]int64{}}
	carried, removed := datafile.Positions{}, map[*dataFile]bool{}
	for _, r := range rewrites {
		if err := r.carry(now, carried); err != nil {
			return nil, err
		}
		for _, in := range r.inputs {
			c.Remove = append(c.Remove, in.File)
			removed[now.data[in.Path]] = true
		}
		for _, f := range r.outputs {
			c.Add = append(c.Add, f)
			c.Seq[f.FilePath()] = seq
		}
	}
	earlier := slices.DeleteFunc(slices.Clone(now.equality), func(f *datafile.File) bool { return f.Seq > seq })
	if slices.ContainsFunc(now.reachedBy(earlier), func(f *datafile.File) bool { return removed[now.data[f.Path]] }) {
		return nil, abandon("another writer added an earlier equality delete")
	}
	c.Remove = append(c.Remove, now.spentPositions(removed)...)
	files, err := deletes.StorePositions(ctx, now.view, carried)
	c.Add = append(c.Add, files...)
	c.Scratch = paths(files)
	return c, err
}

// findOutdated returns the paths of the data files that older engines cannot read. Manifests do not tell, so it reads
// each file's footer. A file that cannot be read does not keep the others from being found.
func findOutdated(ctx context.Context, view *commit.View) (map[string]bool, error) {
	const parallel = 8
	files, err := view.Files(ctx)
	if err != nil {
		return nil, err
	}
	var g errgroup.Group
	g.SetLimit(parallel)
	outdated := make([]bool, len(files))
	for i, f := range files {
		if !f.IsData() || f.Format != iceberg.ParquetFile || ctx.Err() != nil {
			continue
		}
		g.Go(func() (err error) {
			outdated[i], err = datafile.Outdated(ctx, view.Table, f)
			return err
		})
	}
	err = g.Wait()
	if err != nil {
		err = fmt.Errorf("look for files that older engines cannot read: %w", err)
	}
	found := map[string]bool{}
	for i, f := range files {
		if outdated[i] {
			found[f.Path] = true
		}
	}
	return found, err
}

// rewriteEmptyMetadata gives a table with no snapshot one commit, since its metadata file may lack fields that older
// engines require, and no row may ever come to mend that.
func rewriteEmptyMetadata(ctx context.Context, p *pass) error {
	view := p.committer.View()
	if p.dryRun || view.Snapshot != nil || view.Properties[lastKey] != "" {
		return nil
	}
	return p.setProperties(ctx, optimizedNow())
}
