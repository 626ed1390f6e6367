package verify

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/jsonscan"
)

const (
	// recheckKeys is how many keys are looked at again together.
	recheckKeys = 50_000
	// maxRounds is how often a key is looked at before it is given up as busy.
	maxRounds = 4
	// maxTexts is how many of one key's rows are kept to describe it. An append table may have any number.
	maxTexts = 16
)

// version is the rows that one side has for a key.
type version struct {
	hashes []uint64 // Sorted, once the side has been read.
	// texts holds JSON by hash, for a key that may become an example.
	texts map[uint64][]byte
	// refusal, unless nil, says why the table cannot hold one of the rows.
	refusal error
}

// surplus returns the rows of v that are left when those of other are taken away.
func (v version) surplus(other version) (left []uint64) {
	rest := other.hashes
	for _, hash := range v.hashes {
		i, found := slices.BinarySearch(rest, hash)
		rest = rest[i:]
		if found {
			rest = rest[1:]
		} else {
			left = append(left, hash)
		}
	}
	return left
}

// reading is what one side has for some keys.
type reading struct {
	// keys says for each key whether its rows' text is kept.
	keys  map[string]bool
	found map[string]version
}

func newReading(keys map[string]bool) reading { return reading{keys, map[string]version{}} }

// sighting is one row of a wanted key. Its text is nil unless that is wanted too.
type sighting struct {
	key     string
	hash    uint64
	text    []byte
	refusal error
}

func (l reading) sight(r row) (s sighting, wanted bool) {
	key := r.key()
	keepText, wanted := l.keys[string(key)]
	if !wanted {
		return s, false
	}
	s = sighting{key: string(key), hash: r.hash(), refusal: r.refusal}
	if keepText && len(l.found[s.key].texts) < maxTexts {
		s.text = r.json()
	}
	return s, true
}

func (l reading) keep(s sighting) {
	v := l.found[s.key]
	v.hashes = append(v.hashes, s.hash)
	v.refusal = cmp.Or(v.refusal, s.refusal)
	if s.text != nil {
		if v.texts == nil {
			v.texts = map[uint64][]byte{}
		}
		v.texts[s.hash] = s.text
	}
	l.found[s.key] = v
}

func (l reading) add(r row) error {
	if s, wanted := l.sight(r); wanted {
		l.keep(s)
	}
	return nil
}

func (l reading) sorted() map[string]version {
	for _, v := range l.found {
		slices.Sort(v.hashes)
	}
	return l.found
}

func (c *comparison) inSources(ctx context.Context, v *projection, keys map[string]bool) (map[string]version, error) {
	found, err := c.readSources(ctx, v, keys, v.canLookUp)
	if err != nil {
		// A key that only the lake has need not be a value that the source can parse.
		return c.readSources(ctx, v, keys, nil)
	}
	return found, nil
}

func (c *comparison) readSources(ctx context.Context, v *projection, keys map[string]bool, byKey func(*change.Shape) bool) (map[string]version, error) {
	l := newReading(keys)
	for _, s := range c.Sources {
		visit := v.sourceRows(s, l.add, func(error) {}) // The first pass has reported these.
		var err error
		if byKey != nil && byKey(s.Shape) {
			var own [][]byte
			for key := range keys {
				own = append(own, project([]byte(key), s.Shape.Key))
			}
			slices.SortFunc(own, bytes.Compare)
			err = s.Input.Lookup(ctx, s.Shape, slices.CompactFunc(own, bytes.Equal), visit)
		} else {
			err = s.Input.Scan(ctx, s.Shape, visit)
		}
		if err != nil {
			return nil, err
		}
	}
	return l.sorted(), nil
}

func (c *comparison) recheckAll(ctx context.Context, v *projection, all *spillFile) error {
	var batch []string
	err := all.unmatched(matchRecords, c.allowsExtra(v), func(key string) (err error) {
		if c.result.differences() > 0 && !c.repairs() {
			c.result.Unconfirmed++
			return nil
		}
		batch = append(batch, key)
		if len(batch) == recheckKeys {
			err = c.settle(ctx, v, batch)
			batch = nil
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.settle(ctx, v, batch)
}

func (c *comparison) allowsExtra(v *projection) bool { return c.AllowHistory && v.stored.Append }

func (c *comparison) agree(v *projection, source, lake version) bool {
	return source.surplus(lake) == nil && (c.allowsExtra(v) || len(source.hashes) == len(lake.hashes))
}

// suspect is a difference that has been seen once. That is not enough: the source's row may have changed,
// and changed back, between the two looks at it.
type suspect struct{ source, lake []uint64 }

// recheck records the keys that differ. It returns them, and those of them whose rows the table can hold. It decides
// each key in rounds:
//
//  1. Read the source's rows, and wait until the pipeline has passed that moment.
//  2. Read the lake's rows. A key that now agrees is done.
//  3. Read the source's again. If they stood still, the key is a suspect, and a second such round records it.
func (c *comparison) recheck(ctx context.Context, inLake *finder, pending []string) (differing, storable []string, err error) {
	v := inLake.projection
	suspects := map[string]suspect{}
	for round := 0; round < maxRounds && len(pending) > 0; round++ {
		// Suspects come first, and short keys before long ones, which puts numbers in order.
		slices.SortFunc(pending, func(a, b string) int {
			rank := func(key string) int {
				if _, ok := suspects[key]; ok {
					return 0
				}
				return 1
			}
			return cmp.Or(rank(a)-rank(b), len(a)-len(b), cmp.Compare(a, b))
		})
		keys := map[string]bool{}
		for i, key := range pending {
			keys[key] = i < 4*c.Examples
		}
		before, err := c.inSources(ctx, v, keys)
		if err == nil {
			err = c.catchUp(ctx)
		}
		if err != nil {
			return nil, nil, err
		}
		lake, err := inLake.find(ctx, keys)
		if err != nil {
			return nil, nil, err
		}
		maps.DeleteFunc(keys, func(key string, _ bool) bool { return c.agree(v, before[key], lake[key]) })
		if len(keys) == 0 {
			return differing, storable, nil
		}
		after, err := c.inSources(ctx, v, keys)
		if err != nil {
			return nil, nil, err
		}

		pending = slices.DeleteFunc(pending, func(key string) (decided bool) {
			source, stored := after[key], lake[key]
			last, suspected := suspects[key]
			delete(suspects, key)
			switch _, open := keys[key]; {
			case !open || c.agree(v, source, stored):
			case c.behind || suspected && slices.Equal(last.source, source.hashes) && slices.Equal(last.lake, stored.hashes):
				c.record(v, key, source, stored, keys[key])
				differing = append(differing, key)
				if source.refusal == nil {
					storable = append(storable, key)
				}
			default:
				if slices.Equal(before[key].hashes, source.hashes) {
					suspects[key] = suspect{source.hashes, stored.hashes}
				}
				return false
			}
			return true
		})
	}
	c.result.Busy += int64(len(pending))
	return differing, storable, nil
}

func (c *comparison) record(v *projection, key string, source, lake version, hasText bool) {
	d := Difference{Key: []byte(key), SourceRows: len(source.hashes), LakeRows: len(lake.hashes)}
	lacking, extra := source.surplus(lake), lake.surplus(source)
	count := int64(1)
	if v.key == nil {
		// The key is the row, so only one side has a surplus.
		d.Key = append(source.text(lacking), lake.text(extra)...)
		count = int64(len(lacking) + len(extra))
	}
	switch {
	case source.refusal != nil:
		d.Kind, d.Reason = Unstorable, source.refusal.Error()
		c.result.Unstorable++
	case extra == nil:
		d.Kind = Missing
		c.result.Missing += count
	case lacking == nil:
		d.Kind = Extra
		c.result.Extra += count
	default:
		d.Kind = Changed
		c.result.Changed++
		d.Columns = differingColumns(source.text(lacking), lake.text(extra))
	}
	if hasText && len(c.result.Examples) < c.Examples {
		c.result.Examples = append(c.result.Examples, d)
	}
}

// text returns the JSON of one of the given rows, or nil if none was kept.
func (v version) text(hashes []uint64) []byte {
	for _, hash := range hashes {
		if text := v.texts[hash]; text != nil {
			return text
		}
	}
	return nil
}

// differingColumns takes two rows of one projection.
func differingColumns(source, lake []byte) (columns []Values) {
	if source == nil || lake == nil {
		return nil
	}
	_ = jsonscan.Members(source, func(name, value []byte) error {
		columns = append(columns, Values{Name: string(name), Source: value})
		return nil
	})
	i := 0
	_ = jsonscan.Members(lake, func(_, value []byte) error {
		columns[i].Lake = value
		i++
		return nil
	})
	return slices.DeleteFunc(columns, func(v Values) bool { return bytes.Equal(v.Source, v.Lake) })
}
