package optimize

import (
	"cmp"
	"math"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

// Effort says how much rewriting a pass thinks worth while.
type Effort int

const (
	// Steady suits a table that is still being written: it waits until a rewrite pays.
	Steady Effort = iota
	// Tidy suits a table that is at rest: it also does whatever is cheap.
	Tidy
	// Full leaves no delete file, no two small files that fit into one, and no file that older engines cannot read.
	Full
)

// policy decides what to rewrite.
type policy struct {
	effort   Effort
	target   int64
	minFiles int
	share    float64
	// outdated holds the paths of files that are due whatever their size and deletes.
	outdated map[string]bool
}

func newPolicy(c Config, view *commit.View, effort Effort) policy {
	const usualTarget, tidyShare = 128 << 20, 0.1
	p := policy{effort: effort, minFiles: c.MinFiles, share: c.DeletedShare}
	p.target = max(cmp.Or(c.TargetFileSize, int64(view.Properties.GetInt(table.WriteTargetFileSizeBytesKey, usualTarget))), minFileSize)
	if effort == Tidy {
		p.share = min(p.share, tidyShare)
	}
	return p
}

func (p policy) small(size int64) bool { return size < p.target/2 }

// slight reports whether rewriting so many bytes costs too little to think about.
func (p policy) slight(size int64) bool { return size < p.target/16 }

// tier ranks files so that minFiles of one tier merge into a file of the next. A row thus meets one merge for
// each minFiles-fold growth of its file. Rows are counted, as a tiny file's bytes are mostly its footer.
func (p policy) tier(rows int64) (tier int) {
	for ; rows >= int64(p.minFiles); rows /= int64(p.minFiles) {
		tier++
	}
	return tier
}

// fullTier returns the highest tier that has minFiles files, or -1.
func (p policy) fullTier(rows []int64) int {
	full, counts := -1, map[int]int{}
	for _, n := range rows {
		tier := p.tier(n)
		counts[tier]++
		if counts[tier] >= p.minFiles {
			full = max(full, tier)
		}
	}
	return full
}

// needsRewrite reports whether a file is worth rewriting even alone, for its deleted rows or because it is outdated.
func (p policy) needsRewrite(f *dataFile) bool {
	const fewRows = 1000
	dead := f.dead()
	switch {
	case dead == f.Rows, p.outdated[f.Path]:
		return true
	case dead == 0:
		return false
	case p.effort == Full, p.effort == Tidy && p.slight(f.Size):
		return true
	}
	return float64(dead) >= p.share*float64(f.Rows) && (dead >= fewRows || p.effort == Tidy || !p.slight(f.Size))
}

// group is files of one partition that are rewritten together.
type group []*dataFile

func (g group) liveBytes() int64 { return sum(g, (*dataFile).liveBytes) }

func sum[T any](items []T, of func(T) int64) (total int64) {
	for _, item := range items {
		total += of(item)
	}
	return total
}

// worth is what rewriting the group saves a reader, for each byte that it costs.
func (g group) worth() float64 {
	const fileCost = 1 << 20
	deadBytes := sum(g, func(f *dataFile) int64 { return f.Size - f.liveBytes() })
	saved := int64(len(g)-1)*fileCost + deadBytes
	return float64(saved) / float64(g.liveBytes()+fileCost)
}

// groups returns the rewrites that are due among the files up to a sequence number, the most rewarding first.
func (p policy) groups(inv *inventory, upTo int64) (all []group) {
	for _, part := range inv.partitions {
		files := slices.DeleteFunc(slices.Clone(part.data), func(f *dataFile) bool {
			return f.Seq > upTo || f.Format != iceberg.ParquetFile
		})
		all = append(all, p.pack(p.choose(files))...)
	}
	worth := map[*dataFile]float64{}
	for _, g := range all {
		worth[g[0]] = g.worth()
	}
	slices.SortStableFunc(all, func(a, b group) int { return cmp.Compare(worth[b[0]], worth[a[0]]) })
	return all
}

// choose returns those of a partition's files that are due, in the order given: each that needsRewrite, and the small ones
// up to some number of rows. That number is the largest at which one of these holds:
//  1. The file's tier is full, or lies below a full one or below that of a file that needsRewrite.
//  2. The file and the smaller ones together reach the target size.
//  3. The effort is Full, or it is Tidy and merging the file costs little.
func (p policy) choose(files []*dataFile) []*dataFile {
	var small group
	var rows []int64
	top := -1
	for _, f := range files {
		if p.needsRewrite(f) {
			top = max(top, p.tier(f.live())-1) // Much smaller files come along at little cost.
		}
		if p.small(f.liveBytes()) {
			small = append(small, f)
			rows = append(rows, f.live())
		}
	}
	top = max(top, p.fullTier(rows))
	slices.SortStableFunc(small, func(a, b *dataFile) int { return cmp.Compare(a.live(), b.live()) })
	var smaller int64
	most := int64(-1)
	for i, f := range small {
		size := f.liveBytes()
		cheap := p.effort == Tidy && (p.slight(size) || size <= smaller)
		smaller += size
		if p.tier(f.live()) <= top || smaller >= p.target || (i > 0 && (cheap || p.effort == Full)) {
			most = f.live()
		}
	}
	return slices.DeleteFunc(files, func(f *dataFile) bool {
		return !p.needsRewrite(f) && (!p.small(f.liveBytes()) || f.live() > most)
	})
}

// pack cuts files into groups of up to the target size. Neighbours stay together, and so do rows of like age.
func (p policy) pack(files []*dataFile) (groups []group) {
	const mostFiles = 2000
	room := int64(math.MinInt64)
	for _, f := range files {
		if f.liveBytes() > room || len(groups[len(groups)-1]) == mostFiles {
			groups = append(groups, nil)
			room = p.target
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], f)
		room -= f.liveBytes()
	}
	return slices.DeleteFunc(groups, func(g group) bool { return len(g) == 1 && !p.needsRewrite(g[0]) })
}

// deletesToMerge returns those of a partition's position delete files that are due to become one, or none.
func (p policy) deletesToMerge(part *partition) []*deleteFile {
	// A file of this many positions is merged no further.
	const manyRows = 1 << 20
	live, rows := map[*deleteFile]int64{}, []int64{}
	for _, f := range part.deletes {
		live[f] = f.live()
		if live[f] < manyRows {
			rows = append(rows, live[f])
		}
	}
	top := p.fullTier(rows)
	if p.effort != Steady && len(rows) > 1 {
		top = math.MaxInt
	}
	return slices.DeleteFunc(slices.Clone(part.deletes), func(f *deleteFile) bool {
		stale := 2*live[f] <= f.Rows
		return !stale && (live[f] >= manyRows || p.tier(live[f]) > top)
	})
}
