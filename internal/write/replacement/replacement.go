// Package replacement keeps the rows of a reload out of sight until they are whole.
//
// A replacement is a table that no catalog lists. Its files lie in its target's folder, and its Record is a property
// of the target. The ordinary writer fills it through a Catalog, and one commit to the target then swaps its files in.
// Start at Record.
package replacement

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
)

const (
	prefix  = "dlc-connect.replacement."
	version = 1
)

// Record is all that a target knows of the replacement of one source's rows. It holds that:
//
//  1. It changes only in a commit to the target, so whatever fences the target's writers fences its own.
//  2. Every field id in its files is on the target's record, so no other column can be given it.
type Record struct {
	Version int `json:"version"`
	// ID names the load that fills the replacement. It is empty until that begins.
	ID string `json:"id,omitempty"`
	// Frozen says that the old rows are past mending by logged changes.
	Frozen bool `json:"frozen,omitempty"`
	// Lost says that some of its files have been removed by others or outdated by a rewrite, so it must not be swapped in.
	Lost bool `json:"lost,omitempty"`
	// Former lists earlier names of the source, whose rows go with the swap too.
	Former []change.Table `json:"former,omitempty"`

	// Schema is set if the old rows cannot have the replacement's columns or key. It arrives with the swap, and so do
	// Properties. If it is nil, the replacement has whatever schema the target has.
	Schema     *iceberg.Schema    `json:"schema,omitempty"`
	Properties iceberg.Properties `json:"properties,omitempty"`

	// Snapshots, oldest first, and Written, the properties that were set with them, are what the writer has committed.
	Snapshots []table.Snapshot   `json:"snapshots,omitempty"`
	Written   iceberg.Properties `json:"written,omitempty"`

	key string
}

// Of returns a source's record, which is blank if the target has none.
func Of(target *commit.View, source change.Table) (*Record, error) {
	return parse(target, prefix+owners.Hash(source))
}

// All returns the records of all of a target's sources.
func All(target *commit.View) (all []*Record, err error) {
	for key := range target.Properties {
		if !strings.HasPrefix(key, prefix) {
			continue
		}
		r, err := parse(target, key)
		if err != nil {
			return nil, err
		}
		all = append(all, r)
	}
	return all, nil
}

func parse(target *commit.View, key string) (*Record, error) {
	r := &Record{Version: version, key: key}
	text := target.Properties[key]
	if text == "" {
		return r, nil
	}
	err := json.Unmarshal([]byte(text), r)
	if r.Version > version {
		return nil, fault.Refuse("table %s: its property %s has version %d, and this program reads up to %d: run a newer release", target.Name, key, r.Version, version)
	}
	if err != nil {
		return nil, fault.Refuse("table %s: its property %s is damaged (%w): restore it, or drop the table to have it loaded again", target.Name, key, err)
	}
	return r, nil
}

// Exists reports whether a replacement is being filled or is awaited.
func (r *Record) Exists() bool { return r.ID != "" || r.Frozen }

// Restart forgets the rows, and gives the replacement to another load.
func (r *Record) Restart(id string) {
	r.ID, r.Lost = id, false
	r.Snapshots, r.Written = nil, nil
}

// Inherit takes over what was awaited under the source's former name.
func (r *Record) Inherit(former *Record) {
	r.Frozen = r.Frozen || former.Exists()
	r.Former = slices.Concat(r.Former, former.Former)
	if former.Schema != nil {
		r.Schema, r.Properties = former.Schema, former.Properties
	}
}

// Defer has a schema, which may be nil, and properties arrive with the swap.
func (r *Record) Defer(s *iceberg.Schema, properties iceberg.Properties) {
	if s != nil {
		r.Schema = s
	}
	r.Properties = merged(r.Properties, properties)
}

// Save has a commit on target store the record, or remove one that does not exist.
func (r *Record) Save(target *commit.View, c *commit.Change) error {
	if !r.Exists() {
		r.Remove(target, c)
		return nil
	}
	if r.Schema != nil {
		// A schema that the table lists and does not use still reserves its field ids.
		updates := schema.Replace(target.Metadata, r.Schema.Fields(), r.Schema.IdentifierFieldIDs).Updates
		c.Updates = append(c.Updates, updates[:len(updates)-1]...)
	}
	text, err := json.Marshal(r)
	c.Properties = merged(c.Properties, iceberg.Properties{r.key: string(text)})
	return err
}

// Remove has a commit on target remove the record.
func (r *Record) Remove(target *commit.View, c *commit.Change) {
	if target.Properties[r.key] != "" {
		c.Updates = append(c.Updates, table.NewRemovePropertiesUpdate([]string{r.key}))
	}
}

func merged(under, over iceberg.Properties) iceberg.Properties {
	all := iceberg.Properties{}
	maps.Copy(all, under)
	maps.Copy(all, over)
	return all
}
