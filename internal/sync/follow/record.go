package follow

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

const (
	recordPrefix  = "dlc-connect.source."
	recordVersion = 1
)

// record is what a target remembers of one source table. It is a table property, set in the same commit as
// the change that it describes.
type record struct {
	Version  int    `json:"version"`
	Pipeline string `json:"pipeline"`
	Table    string `json:"table"`

	// The schema changes of Generation that are numbered below Settled have been followed. Those from
	// ReloadFrom-1 on, if that is not 0, ask for a reload when they are replayed.
	Generation string `json:"generation,omitempty"`
	Settled    uint64 `json:"settled,omitempty"`
	ReloadFrom uint64 `json:"reload_from,omitempty"`

	// Aliases gives the field ids of the source's columns that do not go where their names would. 0 is nowhere.
	Aliases map[string]int `json:"aliases,omitempty"`
	// Dropped lists the fields that the lake keeps of columns that the source has lost.
	Dropped []int `json:"dropped,omitempty"`
	// FollowsKey says that the target's key is the source's, and changes with it.
	FollowsKey bool `json:"follows_key,omitempty"`
	// Guest says that the target held rows of unknown origin when this source first came.
	Guest bool `json:"guest,omitempty"`
	// Gone says that the source table was dropped or renamed. After a rename within one target, the old
	// name's record is Disowned and the new name's is Heir to its rows.
	Gone     bool `json:"gone,omitempty"`
	Disowned bool `json:"disowned,omitempty"`
	Heir     bool `json:"heir,omitempty"`
}

func newRecord(source change.Table) *record {
	return &record{Version: recordVersion, Pipeline: source.Server, Table: source.Qualified()}
}

// source takes the database's name to end at the first dot.
func (r *record) source() change.Table {
	database, name, _ := strings.Cut(r.Table, ".")
	return change.Table{Server: r.Pipeline, Database: database, Name: name}
}

func recordKey(source change.Table) string {
	sum := sha256.Sum256([]byte(source.Server + "\x00" + source.Qualified()))
	return fmt.Sprintf("%s%x", recordPrefix, sum[:8])
}

func parseRecord(key, text string) (*record, error) {
	r := &record{}
	err := json.Unmarshal([]byte(text), r)
	if r.Version > recordVersion {
		return r, fault.Refuse("table property %s has version %d, and this program reads up to %d: run a newer release", key, r.Version, recordVersion)
	}
	if err != nil {
		return r, fault.Refuse("table property %s is damaged (%w): restore or unset it", key, err)
	}
	return r, nil
}

func parseRecords(properties iceberg.Properties) (map[string]*record, error) {
	records := map[string]*record{}
	for key, text := range properties {
		if strings.HasPrefix(key, recordPrefix) {
			var err error
			if records[key], err = parseRecord(key, text); err != nil {
				return nil, err
			}
		}
	}
	return records, nil
}

func (r *record) String() string {
	text, _ := json.Marshal(r) // It holds nothing that can fail.
	return string(text)
}

// Aliases returns the field ids of a source's columns that are not to be matched by name, as after a rename
// that was ignored or that only some shards have made. The id 0 leaves a column out.
func Aliases(t *lake.Table, source change.Table) (map[string]int, error) {
	all, err := AliasesOf(t.Metadata, []*change.Shape{{Table: source}})
	return all[source], err
}

// AliasesOf returns the Aliases of each source that has any.
func AliasesOf(meta table.Metadata, shapes []*change.Shape) (map[change.Table]map[string]int, error) {
	all, properties := map[change.Table]map[string]int{}, meta.Properties()
	for _, shape := range shapes {
		r, err := recordOf(properties, shape.Table)
		if err != nil {
			return nil, err
		}
		if len(r.Aliases) == 0 {
			continue
		}
		current := meta.CurrentSchema()
		maps.DeleteFunc(r.Aliases, func(_ string, id int) bool {
			_, exists := current.FindFieldByID(id)
			return id != 0 && !exists
		})
		all[shape.Table] = r.Aliases
	}
	return all, nil
}

// FollowsKey reports whether a table's key, or its lack of one, is the source's.
func FollowsKey(t *lake.Table, source change.Table) (bool, error) {
	r, err := recordOf(t.Metadata.Properties(), source)
	return r.FollowsKey, err
}

// Keyless reports whether a table lacks a key because its source does.
func Keyless(t *lake.Table) bool {
	records, _ := parseRecords(t.Metadata.Properties())
	return len(t.Metadata.CurrentSchema().IdentifierFieldIDs) == 0 &&
		slices.ContainsFunc(slices.Collect(maps.Values(records)), func(r *record) bool { return r.FollowsKey })
}

// Enrolled reports whether a source has a record in a table.
func Enrolled(t *lake.Table, source change.Table) bool { return t.Property(recordKey(source)) != "" }

// HasRows reports whether a source has stored rows in a table, under its name or an earlier one. stored is as in Target.
func HasRows(t *lake.Table, source change.Table, stored func(pipeline, table string) bool) bool {
	r, _ := recordOf(t.Metadata.Properties(), source) // A damaged record stops the next commit.
	return !r.Disowned && (r.Heir || stored(source.Server, source.Qualified()))
}

// Unclaimed reports whether no source has a record in a table.
func Unclaimed(t *lake.Table) bool {
	records, err := parseRecords(t.Metadata.Properties())
	return err == nil && len(records) == 0
}

// OtherPipelines lists the sources that write to a table from other pipelines than the given one.
func OtherPipelines(t *lake.Table, pipeline string) (sources []change.Table, err error) {
	records, err := parseRecords(t.Metadata.Properties())
	for _, key := range slices.Sorted(maps.Keys(records)) {
		if r := records[key]; r.Pipeline != pipeline && !r.Gone {
			sources = append(sources, r.source())
		}
	}
	return sources, err
}

func recordOf(properties iceberg.Properties, source change.Table) (*record, error) {
	key := recordKey(source)
	return parseRecord(key, cmp.Or(properties[key], "{}"))
}

// Founder returns the properties of a table that is created for a source.
func Founder(source change.Table, followsKey bool) iceberg.Properties {
	r := newRecord(source)
	r.FollowsKey = followsKey
	return iceberg.Properties{recordKey(source): r.String()}
}
