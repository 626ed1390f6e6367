package mirror

import (
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// Separable implements feed.Watcher.
func (m *Mirror) Separable(table change.Table) bool {
	target := m.sources.of(table).target
	if target == nil {
		return true
	}
	view := m.Sink.Seen(target.Name)
	return view == nil || separable(view, target.Settings, table)
}

// Separable implements feed.Watcher.
func (g *Group) Separable(table change.Table) bool {
	return g.Mirror.Separable(table) && !slices.ContainsFunc(g.Others, func(m *Mirror) bool { return !m.Separable(table) })
}
