package optimize

import (
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

func fileOf(rows, dead int64) *dataFile {
	const rowBytes, footer = 40, 2000
	f := &dataFile{File: &datafile.File{Rows: rows, Size: rows*rowBytes + footer}, all: roaring.New()}
	f.all.AddRange(0, uint64(dead))
	return f
}

func usual(effort Effort) policy {
	return policy{effort: effort, target: 128 << 20, minFiles: 10, share: 0.3}
}

func TestRowsAreRewrittenOnlyAFewTimes(t *testing.T) {
	for commitRows, most := range map[int64]float64{100: 5, 3000: 4, 100_000: 2} {
		const commits = 40_000
		var files []*dataFile
		var rewritten int64
		p, mostSmall := usual(Steady), 0
		for n := range commits {
			if files = append(files, fileOf(commitRows, 0)); n%10 != 0 {
				continue
			}
			for _, g := range p.pack(p.choose(slices.Clone(files))) {
				var rows int64
				for _, f := range g {
					rows += f.Rows
				}
				merged := fileOf(rows, 0)
				require.LessOrEqual(t, merged.Size, p.target)
				rewritten, files = rewritten+rows, append(slices.DeleteFunc(files, func(f *dataFile) bool { return slices.Contains(g, f) }), merged)
			}
			files = slices.DeleteFunc(files, func(f *dataFile) bool { return !p.small(f.Size) })
			mostSmall = max(mostSmall, len(files))
		}
		require.LessOrEqual(t, float64(rewritten)/float64(commits*commitRows), most, "commits of %d rows", commitRows)
		require.Less(t, mostSmall, 40)
	}
}

func TestEffortDecidesWhatIsWorthRewriting(t *testing.T) {
	const large, medium = 3_000_000, 1_000_000
	for name, c := range map[string]struct {
		files []*dataFile
		// want holds the number of files rewritten at each effort.
		want [3]int
	}{
		"one clean file":           {[]*dataFile{fileOf(10, 0)}, [3]int{0, 0, 0}},
		"a few tiny files":         {[]*dataFile{fileOf(10, 0), fileOf(20, 1)}, [3]int{0, 2, 2}},
		"a tiny and a medium file": {[]*dataFile{fileOf(10, 0), fileOf(medium, 0)}, [3]int{0, 0, 2}},
		"two large files":          {[]*dataFile{fileOf(large, 0), fileOf(large, 0)}, [3]int{0, 0, 0}},
		"one deleted row":          {[]*dataFile{fileOf(large, 1)}, [3]int{0, 0, 1}},
		"a third deleted":          {[]*dataFile{fileOf(large, large/3), fileOf(10, 0)}, [3]int{2, 2, 2}},
		"all deleted":              {[]*dataFile{fileOf(10, 10)}, [3]int{1, 1, 1}},
	} {
		for effort, want := range c.want {
			p := usual(Effort(effort))
			require.Len(t, slices.Concat(p.pack(p.choose(slices.Clone(c.files)))...), want, "%s, effort %d", name, effort)
		}
	}
}
