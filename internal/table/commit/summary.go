package commit

import (
	"maps"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

// engineKey and engine mark, in a snapshot's summary, the snapshots that we made.
const engineKey, engine = "engine-name", "dlc-connect"

// Ours reports whether this program made a snapshot.
func Ours(s *table.Snapshot) bool {
	return s.Summary != nil && s.Summary.Properties[engineKey] == engine
}

// IsRewrite reports whether a snapshot only moved rows to other files, as a compaction does.
func IsRewrite(s *table.Snapshot) bool {
	return s.Summary != nil && s.Summary.Operation == table.OpReplace
}

// counters are the figures of a summary that have a running total, under the names that Iceberg gives them.
var counters = []struct {
	added, removed, total string
	of                    func(*datafile.File) int64
}{
	{"added-data-files", "deleted-data-files", "total-data-files", files(iceberg.EntryContentData)},
	{"added-records", "deleted-records", "total-records", rows(iceberg.EntryContentData)},
	{"added-delete-files", "removed-delete-files", "total-delete-files", files(iceberg.EntryContentPosDeletes, iceberg.EntryContentEqDeletes)},
	{"added-position-deletes", "removed-position-deletes", "total-position-deletes", rows(iceberg.EntryContentPosDeletes)},
	{"added-equality-deletes", "removed-equality-deletes", "total-equality-deletes", rows(iceberg.EntryContentEqDeletes)},
	{"added-files-size", "removed-files-size", "total-files-size", func(f *datafile.File) int64 { return f.Size }},
}

func files(contents ...iceberg.ManifestEntryContent) func(*datafile.File) int64 {
	return func(f *datafile.File) int64 {
		if slices.Contains(contents, f.Content) {
			return 1
		}
		return 0
	}
}

func rows(content iceberg.ManifestEntryContent) func(*datafile.File) int64 {
	count := files(content)
	return func(f *datafile.File) int64 { return count(f) * f.Rows }
}

func summarize(base *View, c *Change) *table.Summary {
	added := make([]*datafile.File, len(c.Add))
	for i, f := range c.Add {
		added[i] = &datafile.File{Content: f.ContentType(), Rows: f.Count(), Size: f.FileSizeBytes()}
	}
	properties := iceberg.Properties{engineKey: engine}
	maps.Copy(properties, c.Summary)
	for _, counter := range counters {
		sum := func(key string, files []*datafile.File) (n int64) {
			for _, f := range files {
				n += counter.of(f)
			}
			if n > 0 {
				properties[key] = strconv.FormatInt(n, 10)
			}
			return n
		}
		growth := sum(counter.added, added) - sum(counter.removed, c.Remove)
		if total, ok := base.Total(counter.total); ok {
			properties[counter.total] = strconv.FormatInt(total+growth, 10)
		}
	}
	addsData := slices.ContainsFunc(added, (*datafile.File).IsData)
	deletes := len(c.Remove) > 0 || properties["added-delete-files"] != ""
	operation := table.OpAppend
	switch {
	case c.Replace:
		operation = table.OpReplace
	case deletes && addsData:
		operation = table.OpOverwrite
	case deletes:
		operation = table.OpDelete
	}
	return &table.Summary{Operation: operation, Properties: properties}
}

// Total returns one of the running totals in the snapshot's summary, such as total-records, if it has it.
func (v *View) Total(key string) (int64, bool) {
	if v.Snapshot == nil || v.Snapshot.Summary == nil {
		return 0, v.Snapshot == nil
	}
	n, err := strconv.ParseInt(v.Snapshot.Summary.Properties[key], 10, 64)
	return n, err == nil
}
