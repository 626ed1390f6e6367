package commit

import (
	"maps"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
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

// figures counts some files. Its arrays go by the files' content.
type figures struct {
	files, rows [3]int64
	bytes       int64
}

func (n *figures) add(content iceberg.ManifestEntryContent, rows, bytes int64) {
	n.files[content]++
	n.rows[content] += rows
	n.bytes += bytes
}

func summarize(base *View, c *Change) *table.Summary {
	const data, position, equality = iceberg.EntryContentData, iceberg.EntryContentPosDeletes, iceberg.EntryContentEqDeletes
	var added, removed figures
	for _, f := range c.Add {
		added.add(f.ContentType(), f.Count(), f.FileSizeBytes())
	}
	for _, f := range c.Remove {
		removed.add(f.Content, f.Rows, f.Size)
	}
	properties := iceberg.Properties{engineKey: engine}
	maps.Copy(properties, c.Summary)
	// Iceberg names a figure added-x, total-x, and either deleted-x or removed-x.
	record := func(name, removal string, added, removed int64) {
		if added > 0 {
			properties["added-"+name] = strconv.FormatInt(added, 10)
		}
		if removed > 0 {
			properties[removal+"-"+name] = strconv.FormatInt(removed, 10)
		}
		if total, ok := base.Total("total-" + name); ok {
			properties["total-"+name] = strconv.FormatInt(total+added-removed, 10)
		}
	}
	record("data-files", "deleted", added.files[data], removed.files[data])
	record("records", "deleted", added.rows[data], removed.rows[data])
	record("delete-files", "removed", added.files[position]+added.files[equality], removed.files[position]+removed.files[equality])
	record("position-deletes", "removed", added.rows[position], removed.rows[position])
	record("equality-deletes", "removed", added.rows[equality], removed.rows[equality])
	record("files-size", "removed", added.bytes, removed.bytes)

	deletes := len(c.Remove) > 0 || properties["added-delete-files"] != ""
	operation := table.OpAppend
	switch {
	case c.Replace:
		operation = table.OpReplace
	case deletes && added.files[data] > 0:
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
