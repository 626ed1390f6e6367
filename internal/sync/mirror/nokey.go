package mirror

import (
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/follow"
)

// mode is what `on_no_key` makes of a source table.
type mode struct {
	skip bool
	// keyless says that the target, as it is now, is appended to although the settings ask for upserts.
	keyless bool
}

// modeOf takes a nil table for a target that is yet to be created.
func modeOf(t *lake.Table, s *config.Settings, shape *change.Shape) (m mode, err error) {
	if !s.Upserts() || len(s.Key) > 0 {
		return m, nil
	}
	noKey := len(shape.Key) == 0
	m.keyless = noKey
	if t != nil {
		follows, err := follow.FollowsKey(t, shape.Table)
		if err != nil {
			return m, err
		}
		keyed := len(schema.OwnKey(t)) > 0
		// In a replay the table may have the key of a later shape.
		m.keyless = !keyed && (noKey || follows) && !strings.EqualFold(t.Property("write.upsert.enabled"), "true")
		noKey = noKey && (follows || !keyed)
	}
	if noKey && s.OnNoKey == config.NoKeyFail {
		return m, fault.Refuse("%s has no key, and on_no_key is fail: give it a primary key, name a key in a route's identifier_fields, "+
			"or set on_no_key to append or skip", shape.Table.Qualified())
	}
	m.skip = noKey && s.OnNoKey == config.NoKeySkip
	return m, nil
}

// SettingsFor returns the settings with which a source table is written to t, which is nil if it is yet to be
// created. They are nil if `on_no_key` skips the table.
func SettingsFor(t *lake.Table, s *config.Settings, shape *change.Shape) (*config.Settings, error) {
	switch m, err := modeOf(t, s, shape); {
	case err != nil || m.skip:
		return nil, err
	case m.keyless:
		return appending(s), nil
	}
	return s, nil
}

// appending returns the settings of a keyless target.
func appending(s *config.Settings) *config.Settings {
	appends := *s
	appends.Mode = config.Append
	return &appends
}

// What a user is told of a source table with no key, after its name.
const (
	KeylessProblem = "has no key, so its rows are appended, and an update or a delete is a bad row"
	KeylessRemedy  = "give it a primary key, name a key in a route's identifier_fields, or set on_no_key: skip"
)
