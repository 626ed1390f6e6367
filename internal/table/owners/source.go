package owners

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

const (
	sourcePrefix  = "dlc-connect.source."
	sourceVersion = 1
)

// Source is what a table records of one source table of a database input. It is a table property, set in the same
// commit as the schema change that it describes.
type Source struct {
	Version  int    `json:"version"`
	Pipeline string `json:"pipeline"`
	Table    string `json:"table"`

	// The schema changes of Generation that are numbered below Watermark have been applied. If StaleFrom is not 0,
	// the change numbered StaleFrom-1 left the rows stale, and a replay of it or a later one must say so again.
	Generation string `json:"generation,omitempty"`
	Watermark  uint64 `json:"settled,omitempty"`
	StaleFrom  uint64 `json:"reload_from,omitempty"`
	// Load is the id of the last load whose rows went, or were swapped, into the table itself.
	Load string `json:"load,omitempty"`
	// Mended is commit.Damage.After of the table's last damage before that load.
	Mended int64 `json:"mended,omitempty"`

	// Aliases gives the field ids of the source's columns that do not go where their names would. 0 is nowhere.
	Aliases map[string]int `json:"aliases,omitempty"`
	// Dropped lists the fields that the table keeps of columns that the source has lost.
	Dropped []int `json:"dropped,omitempty"`
	// FollowsKey says that the table's key, or its lack of one, is the source's and changes with it.
	FollowsKey bool `json:"follows_key,omitempty"`
	// FoundRows says that the table held rows of unknown origin when this source was registered.
	FoundRows bool `json:"guest,omitempty"`
	// Gone says that the source table was dropped or renamed.
	Gone bool `json:"gone,omitempty"`
	// After a rename within one target, the old name has GaveRows and the new name has TookRows.
	GaveRows bool `json:"disowned,omitempty"`
	TookRows bool `json:"heir,omitempty"`
}

// Name returns the source table's name. It takes the database's to end at the first dot.
func (s *Source) Name() change.Table {
	database, name, _ := strings.Cut(s.Table, ".")
	return change.Table{Server: s.Pipeline, Database: database, Name: name}
}

// SetAlias sends a column's values to the field with the given id.
func (s *Source) SetAlias(name string, id int) {
	if s.Aliases == nil {
		s.Aliases = map[string]int{}
	}
	s.Aliases[name] = id
}

// WatermarkOf returns the number after the last schema change of a stream that has been applied. All the changes
// before that one were stored first, and none may be written again: the table may have been truncated since.
func (s *Source) WatermarkOf(stream *change.Stream) uint64 {
	if s.Generation != stream.Generation {
		return 0
	}
	return s.Watermark
}

// Property returns the name of the table property that holds a source's record.
func Property(source change.Table) string { return sourcePrefix + Hash(source) }

// Hash stands for a source in the names of properties.
func Hash(source change.Table) string {
	sum := sha256.Sum256([]byte(source.Server + "\x00" + source.Qualified()))
	return hex.EncodeToString(sum[:8])
}

func parseSource(key, text string) (*Source, error) {
	s := &Source{}
	err := json.Unmarshal([]byte(text), s)
	if s.Version > sourceVersion {
		return s, fault.Refuse("table property %s has version %d, and this program reads up to %d: run a newer release", key, s.Version, sourceVersion)
	}
	if err != nil {
		return s, fault.Refuse("table property %s is damaged (%w): restore or unset it", key, err)
	}
	return s, nil
}

// Aliases returns, for each source that has any, the field ids of the columns that are not to be matched by name,
// as after a rename that was ignored or that only some shards have made. The id 0 leaves a column out.
func Aliases(meta table.Metadata, shapes []*change.Shape) (map[change.Table]map[string]int, error) {
	all := map[change.Table]map[string]int{}
	registry := Of(meta.Properties())
	for _, shape := range shapes {
		s, err := registry.Find(shape.Table)
		if err != nil {
			return nil, err
		}
		if len(s.Aliases) == 0 {
			continue
		}
		current := meta.CurrentSchema()
		maps.DeleteFunc(s.Aliases, func(_ string, id int) bool {
			_, exists := current.FindFieldByID(id)
			return id != 0 && !exists
		})
		all[shape.Table] = s.Aliases
	}
	return all, nil
}
