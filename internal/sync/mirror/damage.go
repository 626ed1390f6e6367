package mirror

import (
	"cmp"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/schema/ddlplan"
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
	// The replay of a spool finds for itself what has become of a parked table.
	if m.Parked(table) {
		return m.Parking.Damage(table)
	}
	view := m.Sink.Watch(target.Name)
	damage := damageTo(view, table)
	if damage != "" && !separable(view, target.Settings, table) {
		damage += ", and no reload can tell its source's rows from its others: empty or drop it to have it loaded again"
	}
	return damage
}

// Mendable implements feed.Watcher.
func (m *Mirror) Mendable(table change.Table) bool {
	target := m.sources.of(table).target
	if target == nil {
		return true
	}
	view := m.Sink.Seen(target.Name)
	return damageTo(view, table) == "" || separable(view, target.Settings, table)
}

// Mendable implements feed.Watcher.
func (g *Group) Mendable(table change.Table) bool {
	return g.Mirror.Mendable(table) && !slices.ContainsFunc(g.Others, func(m *Mirror) bool { return !m.Mendable(table) })
}

func separable(view *commit.View, settings *config.Settings, source change.Table) bool {
	files, known := view.Total("total-data-files")
	return ddlplan.Table{Table: view.Table, Settings: settings, Empty: known && files == 0}.Separable(source)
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
