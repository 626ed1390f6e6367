package metastore

import (
	"context"
	"encoding/json"
	"maps"
	"strconv"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// How Iceberg's Java library registers a table.
const (
	MetadataLocation         = "metadata_location"
	PreviousMetadataLocation = "previous_metadata_location"

	ExternalTable = "EXTERNAL_TABLE"

	storageHandler = "storage_handler"
	// hiveClasses starts the names of the classes by which Hive itself queries an Iceberg table.
	hiveClasses = "org.apache.iceberg.mr.hive.HiveIceberg"
)

// maxParameterLength is the width of the column in metastores before Hive 2.3.
const maxParameterLength = 4000

// Entry is a metastore's record of a table.
type Entry struct {
	Type       string
	Location   string
	Parameters map[string]string
	// Columns is nil in an entry that was read, and stays so unless the columns are to be replaced.
	Columns []Column
	// Alter stores the fields above, with the rest of the record as it was read.
	// It returns an Unsettled error if it cannot tell whether that happened.
	Alter func(context.Context) error
}

// Formats returns the classes that a new entry's storage descriptor names.
func (e *Entry) Formats() (input, output, serDe string) {
	if e.Parameters[storageHandler] != "" {
		return hiveClasses + "InputFormat", hiveClasses + "OutputFormat", hiveClasses + "SerDe"
	}
	return "org.apache.hadoop.mapred.FileInputFormat", "org.apache.hadoop.mapred.FileOutputFormat",
		"org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"
}

// otherKind says what an entry is, unless it is a plain Iceberg table.
func (e *Entry) otherKind() string {
	is := func(key, part string) bool { return strings.Contains(strings.ToLower(e.Parameters[key]), part) }
	switch {
	case strings.Contains(strings.ToUpper(e.Type), "VIEW"), is("table_type", "view"):
		return "a view"
	case is("table_type", "mixed"), is("table-format", "mixed"), is("spark.sql.sources.provider", "mixed"),
		e.Parameters["mixed-format.table-store"] != "", is("arctic.enabled", "true"):
		return "a TC-Iceberg (mixed format) table"
	case is("table_type", "iceberg") && e.Parameters[MetadataLocation] != "":
		return ""
	case is("table_type", "iceberg"):
		return "a catalog entry with no Iceberg metadata"
	}
	for _, format := range []string{"Delta", "Hudi", "Paimon"} {
		if lower := strings.ToLower(format); is("table_type", lower) || is("spark.sql.sources.provider", lower) {
			return "a " + format + " table"
		}
	}
	return "a Hive table"
}

func newEntry(t *lake.Table) *Entry {
	e := &Entry{Type: ExternalTable, Parameters: map[string]string{}, Columns: Columns(t.Metadata.CurrentSchema())}
	e.mirror(nil, t)
	if t.Metadata.Properties().GetBool("engine.hive.enabled", false) {
		e.Parameters[storageHandler] = hiveClasses + "StorageHandler"
	}
	return e
}

// advance turns base's entry into next's.
func (e *Entry) advance(base, next *lake.Table) {
	// Iceberg's Java library copies every property to the parameters, where ours would outlive their removal.
	maps.DeleteFunc(e.Parameters, isOwn)
	e.mirror(base.Metadata.Properties(), next)
	e.Parameters[PreviousMetadataLocation] = base.MetadataLocation
	before, after := base.Metadata.CurrentSchema(), next.Metadata.CurrentSchema()
	if after.ID != before.ID || !after.Equals(before) {
		e.Columns = Columns(after)
	}
}

// mirror copies to the parameters what catalog browsers show. Of the properties it takes only those that differ
// from before, so a parameter that was set in the catalog alone keeps its value.
func (e *Entry) mirror(before map[string]string, t *lake.Table) {
	meta := t.Metadata
	changes := map[string]string{}
	for key := range before {
		changes[key] = ""
	}
	maps.Copy(changes, meta.Properties())
	maps.DeleteFunc(changes, func(key, value string) bool { return value == before[key] || isOwn(key, value) })
	if value, changed := changes["gc.enabled"]; changed {
		changes["external.table.purge"] = value // Hive's name for it.
		delete(changes, "gc.enabled")
	}

	maps.Copy(changes, map[string]string{
		"EXTERNAL": "TRUE", "table_type": "ICEBERG", "uuid": meta.TableUUID().String(),
		"current-schema": asJSON(meta.CurrentSchema()), "snapshot-count": strconv.Itoa(len(meta.Snapshots())),
		"current-snapshot-id": "", "current-snapshot-timestamp-ms": "", "current-snapshot-summary": "", "default-partition-spec": "",
	})
	if spec := meta.PartitionSpec(); !spec.IsUnpartitioned() {
		changes["default-partition-spec"] = asJSON(&spec)
	}
	if s := meta.CurrentSnapshot(); s != nil {
		changes["current-snapshot-id"] = strconv.FormatInt(s.SnapshotID, 10)
		changes["current-snapshot-timestamp-ms"] = strconv.FormatInt(s.TimestampMs, 10)
		if s.Summary != nil {
			totals := maps.Clone(s.Summary.Properties)
			maps.DeleteFunc(totals, isOwn)
			changes["current-snapshot-summary"] = asJSON(totals)
			changes["numFiles"], changes["numRows"], changes["totalSize"] = totals["total-data-files"], totals["total-records"], totals["total-files-size"]
		}
	}
	for key, value := range changes {
		if value == "" || len(value) > maxParameterLength {
			delete(e.Parameters, key)
		} else {
			e.Parameters[key] = value
		}
	}
	e.Parameters[MetadataLocation] = t.MetadataLocation
	e.Location = meta.Location()
}

// isOwn picks out the writer's bookkeeping, which changes with each commit and would count against the catalog's quotas.
func isOwn(key, _ string) bool { return strings.HasPrefix(key, "dlc-connect.") }

// asJSON is for parameters that are only shown to people, which are left out if they cannot be encoded.
func asJSON(v any) string {
	data, _ := json.Marshal(v)
	return string(data)
}

// DatabaseDir returns a database's directory in a warehouse, or "" if there is no warehouse.
func DatabaseDir(warehouse, database string) string {
	if warehouse == "" {
		return ""
	}
	return lake.Join(warehouse, lake.DirName(database)+".db")
}
