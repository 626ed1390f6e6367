package keyorder

import (
	"encoding/json"

	"github.com/google/uuid"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

// Property is the table property that lists the files. It is set in the commit of the rows that they describe.
const Property = "dlc-connect.order"

// version covers the property, the files, and the keys and values that the sink puts in them.
const version = 1

// FilePattern matches the files' names. Spark's sweep of orphans passes over names that start with an underscore,
// and table buckets take any that end in .stats.
const FilePattern = `_order-[0-9a-f-]{36}\.stats`

func newFileName() string { return "_order-" + uuid.NewString() + ".stats" }

type record struct {
	Version int `json:"version"`
	// Table is the table's UUID. A copy of a table has its properties, but no right to its files.
	Table uuid.UUID `json:"table"`
	// ID changes when the property is unset and set again.
	ID uuid.UUID `json:"id"`
	// Files is oldest first. A later file's entry replaces an earlier one's.
	Files []file `json:"files"`
}

type file struct {
	Path    string `json:"path"`
	Size    int64  `json:"size"`
	Entries int64  `json:"entries"`
	// Written is in seconds since 1970.
	Written int64 `json:"written"`
}

// recordOf returns the zero record for a table that has none.
func recordOf(view *commit.View) (record, error) {
	text := view.Properties[Property]
	if text == "" {
		return record{}, nil
	}
	var r record
	err := json.Unmarshal([]byte(text), &r)
	switch {
	case r.Version > version:
		return record{}, fault.Refuse("table %s: a newer dlc-connect has recorded the order of its keys, in format version %d: upgrade this one", view.Name, r.Version)
	case err != nil:
		return record{}, damaged(view, err)
	case r.Table != view.Metadata.TableUUID():
		return record{}, nil
	}
	return r, nil
}

// Forget returns the statement that makes a table forget the order of its keys.
func Forget(name lake.Name) string {
	return "ALTER TABLE " + schema.SQLName(name) + " UNSET TBLPROPERTIES ('" + Property + "')"
}

func damaged(view *commit.View, err error) error {
	return fault.Refuse("table %s: its record of the order of its keys cannot be read (%w): restore it, or run %s and accept that "+
		"a change from before then may replace a newer one", view.Name, err, Forget(view.Name))
}

// Files returns the paths of the files that a table needs.
func Files(view *commit.View) ([]string, error) {
	r, err := recordOf(view)
	return paths(r.Files), err
}

func paths(files []file) []string {
	all := make([]string, len(files))
	for i, f := range files {
		all[i] = f.Path
	}
	return all
}
