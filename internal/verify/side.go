package verify

import "slices"

// bucketBits is how many of a row hash's top bits choose its bucket.
const bucketBits = 16

// side is the first pass's record of the source or of the lake. Beside the records it keeps a checksum of each bucket
// of rows, so that the buckets in which both sides agree, as a rule nearly all, are never read back.
type side struct {
	*spillFile
	inLake bool
	// buckets holds the sum of each bucket's hashes.
	buckets []uint64
}

func newSide(inLake bool) (*side, error) {
	file, err := newSpillFile()
	return &side{spillFile: file, inLake: inLake, buckets: make([]uint64, 1<<bucketBits)}, err
}

func bucketOf(hash uint64) uint64 { return hash >> (64 - bucketBits) }

func (s *side) addRow(r row) error {
	hash := r.hash()
	s.buckets[bucketOf(hash)] += hash
	return s.add(record{r.key(), hash, s.inLake})
}

// disputed adds to a file the records of the buckets in which two sides differ.
func disputed(source, lake *side, to *spillFile) error {
	if slices.Equal(source.buckets, lake.buckets) {
		return nil
	}
	keep := func(r record) error {
		if bucket := bucketOf(r.hash); source.buckets[bucket] == lake.buckets[bucket] {
			return nil
		}
		return to.add(r)
	}
	if err := source.each(keep); err != nil {
		return err
	}
	return lake.each(keep)
}
