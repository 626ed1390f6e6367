package verify

import (
	"context"
	"maps"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
)

// finder looks a shrinking set of keys up in the lake, again and again. A data file never changes, so each is read
// whole only once. After that one column tells which of the rows that were found in it are still live.
type finder struct {
	*projection
	// files holds the rows of the keys, by their file's path and their position in it.
	files map[string]map[int64]sighting
}

func newFinder(v *projection) *finder {
	return &finder{projection: v, files: map[string]map[int64]sighting{}}
}

// find takes keys that were all in the previous call. Each says whether the text of its rows is wanted.
func (f *finder) find(ctx context.Context, keys map[string]bool) (map[string]version, error) {
	maps.DeleteFunc(f.files, func(_ string, rows map[int64]sighting) bool { return lacksText(rows, keys) })
	choose := func(path string) ([]iceberg.NestedField, bool) {
		if rows, known := f.files[path]; known {
			return f.columns[:1], len(rows) > 0
		}
		return f.columns, true
	}
	l := newReading(keys)
	fresh := map[string]map[int64]sighting{}
	err := f.stored.Scan(ctx, choose, func(b scan.Batch) error {
		if rows, known := f.files[b.File.Path]; known {
			for _, i := range b.Index {
				if s, found := rows[b.First+int64(i)]; found {
					l.keep(s)
				}
			}
			return nil
		}
		if fresh[b.File.Path] == nil {
			fresh[b.File.Path] = map[int64]sighting{}
		}
		for _, i := range b.Index {
			if s, wanted := l.sight(row{projection: f.projection, batch: b.Batch, index: int(i)}); wanted {
				fresh[b.File.Path][b.First+int64(i)] = s
				l.keep(s)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	maps.Copy(f.files, fresh)
	return l.sorted(), nil
}

func lacksText(rows map[int64]sighting, keys map[string]bool) bool {
	for _, s := range rows {
		if keys[s.key] && s.text == nil {
			return true
		}
	}
	return false
}
