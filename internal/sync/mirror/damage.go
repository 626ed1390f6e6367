package mirror

import (
	"cmp"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

var _ feed.Watcher = (*Group)(nil)

// Damage implements feed.Watcher.
func (m *Mirror) Damage(table change.Table) string {
	target := m.sources.of(table).target
	if target == nil {
		return ""
	}
	return damageTo(m.Sink.Watch(target.Name), table)
}

// Damage implements feed.Watcher.
func (g *Group) Damage(table change.Table) string {
	damage := g.Mirror.Damage(table)
	for _, m := range g.Others {
		damage = cmp.Or(damage, m.Damage(table))
	}
	return damage
}

// damageTo describes the damage to a table, which may be nil, unless the source's rows have been loaded since.
func damageTo(view *commit.View, source change.Table) string {
	if view == nil {
		return ""
	}
	damage := view.Damage()
	if damage == (commit.Damage{}) {
		return ""
	}
	registry := owners.Of(view.Properties)
	record, _ := registry.Find(source) // A damaged record stops the next commit.
	if record.Mended == damage.After || !registry.HasRows(record) {
		return ""
	}
	return write.DescribeDamage(view.Name, damage)
}
