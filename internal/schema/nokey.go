package schema

import (
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
)

// KeyMode is what `on_no_key` makes of a source table.
type KeyMode struct {
	Skip bool
	// Keyless says that the target, as it is now, is appended to although the settings ask for upserts.
	Keyless bool
}

// ModeOf applies `on_no_key` to a source table. t is nil if its target is yet to be created.
func ModeOf(t *lake.Table, s *config.Settings, shape *change.Shape) (m KeyMode, err error) {
	if !s.Upserts() || len(s.Key) > 0 {
		return m, nil
	}
	noKey := len(shape.Key) == 0
	m.Keyless = noKey
	if t != nil {
		source, err := owners.Of(t.Metadata.Properties()).Find(shape.Table)
		if err != nil {
			return m, err
		}
		keyed := len(OwnKey(t)) > 0
		// In a replay the table may have the key of a later shape.
		m.Keyless = !keyed && (noKey || source.FollowsKey) && !upsertEnabled(t)
		noKey = noKey && (source.FollowsKey || !keyed)
	}
	if noKey && s.OnNoKey == config.NoKeyFail {
		return m, fault.Refuse("%s has no key, and on_no_key is fail: give it a primary key, name a key in a route's identifier_fields, "+
			"or set on_no_key to append or skip", shape.Table.Qualified())
	}
	m.Skip = noKey && s.OnNoKey == config.NoKeySkip
	return m, nil
}

// SettingsFor returns the settings that follow from ModeOf. They are nil if the table is skipped.
func SettingsFor(t *lake.Table, s *config.Settings, shape *change.Shape) (*config.Settings, error) {
	switch m, err := ModeOf(t, s, shape); {
	case err != nil || m.Skip:
		return nil, err
	case m.Keyless:
		return s.Appending(), nil
	}
	return s, nil
}

// Keyless reports whether a table lacks a key because its source does.
func Keyless(t *lake.Table) bool {
	sources, _ := owners.Of(t.Metadata.Properties()).All() // A record that cannot be read stops the rows.
	return len(t.Metadata.CurrentSchema().IdentifierFieldIDs) == 0 && slices.ContainsFunc(sources, func(s *owners.Source) bool { return s.FollowsKey })
}

// What a user is told of a source table with no key, after its name.
const (
	KeylessProblem = "has no key, so its rows are appended, and an update or a delete is a bad row"
	KeylessRemedy  = "give it a primary key, name a key in a route's identifier_fields, or set on_no_key: skip"
)
