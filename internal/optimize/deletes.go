package optimize

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/table/deletes"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
)

// mergeDeletes rewrites position delete files that are many, or that mostly name files which are gone.
func mergeDeletes(ctx context.Context, p *pass) error {
	if p.dryRun {
		return nil // What is due depends on the rewrites before it.
	}
	inv, err := p.inventory(ctx)
	if err != nil {
		return err
	}
	var merged []*datafile.File
	positions := datafile.Positions{}
	for _, part := range inv.partitions {
		for _, f := range p.policy.deletesToMerge(part) {
			merged = append(merged, f.File)
			for target, deleted := range f.targets {
				if positions[target.File] == nil {
					positions[target.File] = roaring.New()
				}
				positions[target.File].Or(deleted)
			}
		}
	}
	if len(merged) == 0 {
		return nil
	}
	files, err := deletes.StorePositions(ctx, inv.view, positions)
	if err != nil {
		return err
	}
	err = p.commit(ctx, files, func(_ context.Context, now *inventory) (*commit.Change, error) {
		for _, f := range merged {
			if now.deletes[f.Path] == nil {
				continue // The commit abandons a change that removes a missing file.
			}
			for target := range now.deletes[f.Path].targets {
				if inv.data[target.Path] == nil {
					return nil, abandon("a rollback restored %s", target.Path)
				}
			}
		}
		return &commit.Change{Add: files, Remove: merged, Replace: true}, nil
	})
	if err == nil {
		p.work.countDeletes(merged, files)
	}
	return err
}

// convertEquality replaces the inventory's equality deletes by position deletes, as many at a time as fit in
// memory, and returns the inventory after that.
func convertEquality(ctx context.Context, p *pass, inv *inventory) (*inventory, error) {
	const bytesPerKey = 96
	if p.dryRun {
		p.work.countDeletes(inv.equality, nil)
		return inv, nil
	}
	for left := inv.equality; len(left) > 0; {
		n, size := 0, int64(0)
		for ; n < len(left) && size < p.config.Memory/2; n++ {
			size += left[n].Rows*bytesPerKey + 2*left[n].Size
		}
		err := convert(ctx, p, inv, left[:n])
		if err == nil {
			left = left[n:]
			inv, err = p.inventory(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	return inv, nil
}

// convert replaces some equality delete files by the positions of the rows that they remove.
func convert(ctx context.Context, p *pass, inv *inventory, equality []*datafile.File) error {
	data := inv.reachedBy(equality)
	paced, pace := p.budget.pacer(ctx, inv.view)
	loaded, err := deletes.Load(ctx, paced, equality, data)
	if err != nil {
		return err
	}
	positions := datafile.Positions{}
	for _, f := range data {
		hit := roaring.New()
		err := scan.File(ctx, paced, f, loaded, nil, func(b scan.Batch) error {
			live := b.Index
			for i := range int32(b.Batch.Len()) {
				if len(live) > 0 && live[0] == i {
					live = live[1:]
				} else {
					hit.Add(uint32(b.First) + uint32(i))
				}
			}
			return pace()
		})
		if err != nil {
			return err
		}
		positions[f] = roaring.AndNot(hit, inv.data[f.Path].deleted())
	}
	files, err := deletes.StorePositions(ctx, inv.view, positions)
	if err != nil {
		return err
	}
	// This is no replace, though the rows stay the same. A compaction by Iceberg's Java library looks for new
	// position deletes in other kinds of snapshot only, and would lose these.
	err = p.commit(ctx, files, func(_ context.Context, now *inventory) (*commit.Change, error) {
		changed := func(f *datafile.File) bool {
			before := inv.data[f.Path]
			return before == nil || !now.data[f.Path].stillDeletes(before.deleted())
		}
		if slices.ContainsFunc(now.reachedBy(equality), changed) {
			return nil, abandon("another writer rewrote files that equality deletes apply to")
		}
		return &commit.Change{Add: files, Remove: equality}, nil
	})
	if err == nil {
		p.work.countDeletes(equality, files)
	}
	return err
}

// dropSpentEquality removes the equality delete files that apply to nothing, which Spark's procedures leave behind.
func dropSpentEquality(ctx context.Context, p *pass) error {
	var spent []*datafile.File
	err := p.commit(ctx, nil, func(_ context.Context, now *inventory) (*commit.Change, error) {
		spent = now.spentEquality()
		if len(spent) == 0 {
			return nil, nil
		}
		return &commit.Change{Remove: spent, Replace: true}, nil
	})
	if err == nil {
		p.work.countDeletes(spent, nil)
	}
	return err
}
