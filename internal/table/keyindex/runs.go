package keyindex

import (
	"cmp"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// minRun is the fewest rows that take less memory as a run than in the map.
const minRun = 64

// A run is adjacent rows of one file whose keys are small whole numbers in rising order, as a load by an
// auto-increment key leaves them. A key's rank in the run gives its position, so a row takes a few bits at most.
type run struct {
	first, last uint32
	start       place
	keys        *roaring.Bitmap
	// gone holds the keys whose rows have been deleted, or have moved to the map.
	gone *roaring.Bitmap
}

func newRun(keys []uint32, start place) run {
	r := run{first: keys[0], last: keys[len(keys)-1], start: start, keys: roaring.BitmapOf(keys...), gone: roaring.New()}
	r.keys.RunOptimize()
	return r
}

func (r *run) has(key uint32) bool { return r.keys.Contains(key) && !r.gone.Contains(key) }

func (r *run) place(key uint32) place {
	return place{r.start.file, r.start.position + uint32(r.keys.Rank(key)) - 1}
}

// size is the run's memory in bytes, once all of its rows are gone.
func (r *run) size() int64 {
	const overhead = 300
	return overhead + int64(r.keys.GetSizeInBytes()) + min(2*int64(r.keys.GetCardinality()), int64(r.last-r.first)/8)
}

// runs holds an index's runs in the order of their keys. It holds that:
//  1. No two of them overlap.
//  2. A key that a run has is nowhere else in the index, so finding it there ends the search.
//
// They stay in memory, and never spill.
type runs struct {
	sorted []run
	// size is in bytes, and rows counts those that are gone too.
	size, rows int64
}

// search returns the first run that ends at or after a key.
func (s *runs) search(key uint32) int {
	i, _ := slices.BinarySearchFunc(s.sorted, key, func(r run, key uint32) int { return cmp.Compare(r.last, key) })
	return i
}

// find returns the run that has an encoded key, or nil, and the key's number.
func (s *runs) find(encoded []byte) (*run, uint32) {
	if len(s.sorted) == 0 {
		return nil, 0
	}
	key, small := vector.SmallKey(encoded)
	if !small {
		return nil, 0
	}
	if i := s.search(key); i < len(s.sorted) && s.sorted[i].has(key) {
		return &s.sorted[i], key
	}
	return nil, 0
}

func (s *runs) overlaps(r run) bool {
	i := s.search(r.first)
	return i < len(s.sorted) && s.sorted[i].first <= r.last
}

func (s *runs) insert(r run) {
	s.sorted = slices.Insert(s.sorted, s.search(r.first), r)
	s.size += r.size()
	s.rows += int64(r.keys.GetCardinality())
}

// dropUnless keeps only the runs of the files that remain.
func (s *runs) dropUnless(files *dataFiles) {
	old := s.sorted
	*s = runs{}
	for _, r := range old {
		if files.byID[r.start.file] != nil {
			s.insert(r)
		}
	}
}

// rising returns the numbers of the keys at the start of a list, for as long as they are small and rise.
func rising(keys [][]byte, numbers []uint32) []uint32 {
	for _, key := range keys {
		n, small := vector.SmallKey(key)
		if !small || len(numbers) > 0 && n <= numbers[len(numbers)-1] {
			break
		}
		numbers = append(numbers, n)
	}
	return numbers
}

// addRows takes in adjacent rows of a file. live lists, in order, the indexes of those that are not deleted.
func (x *Index) addRows(keys [][]byte, live []int32, start place) error {
	var loose []int32
	var numbers []uint32
	for from := 0; from < len(keys); {
		numbers = rising(keys[from:], numbers[:0])
		to := from + max(len(numbers), 1)
		count := 0
		for count < len(live) && int(live[count]) < to {
			count++
		}
		added := false
		if len(numbers) >= minRun {
			r := newRun(numbers, place{start.file, start.position + uint32(from)})
			if count < len(numbers) {
				r.gone = r.keys.Clone()
				for _, row := range live[:count] {
					r.gone.Remove(numbers[int(row)-from])
				}
			}
			var err error
			added, err = x.tryRun(r, keys[from:to])
			if err != nil {
				return err
			}
		}
		if !added {
			loose = append(loose, live[:count]...)
		}
		live = live[count:]
		from = to
	}
	for n := range x.places.Warmed(len(loose), func(n int) []byte { return keys[loose[n]] }) {
		x.add(keys[loose[n]], place{start.file, start.position + uint32(loose[n])})
	}
	return nil
}

// tryRun adds a run, unless it saves no memory, there is no room, or one of its keys may have another row.
func (x *Index) tryRun(r run, keys [][]byte) (added bool, err error) {
	const mostBytesForARow = 10
	if r.size() > mostBytesForARow*int64(len(keys)) || !x.Pool.hasRoomForRuns(r.size()) || x.runs.overlaps(r) {
		return false, nil
	}
	contested := false
	contest := func(encoded []byte, p place) {
		key, _ := vector.SmallKey(encoded)
		contested = contested || x.files.live(p) != nil && r.has(key)
	}
	if x.places.Len() > 0 {
		for i := range x.places.Warmed(len(keys), func(i int) []byte { return keys[i] }) {
			x.inMemory(keys[i], func(p place) { contest(keys[i], p) })
		}
	}
	if x.spilled && !contested {
		err = x.Pool.placesBetween(x.table, keys[0], keys[len(keys)-1], contest)
	}
	if contested || err != nil {
		return false, err
	}
	x.runs.insert(r)
	x.account()
	return true, nil
}
