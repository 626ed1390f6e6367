package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/config/route"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/schema"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/owners"
	"github.com/dlc-iceberg/dlc-connect/internal/table/scan"
	"github.com/dlc-iceberg/dlc-connect/internal/vector"
)

// Plan groups source tables by their targets, in the order of the targets' names. It leaves out those that
// the pipeline skips.
func Plan(ctx context.Context, catalog lake.Catalog, targetOf func(change.Table) (*route.Target, error), sources []Source) ([]Table, error) {
	targets := map[lake.Name]*catalogTable{}
	for _, s := range sources {
		routed, err := targetOf(s.Shape.Table)
		if err != nil {
			return nil, fmt.Errorf("find the target of %s: %w", s.Shape.Table.Qualified(), err)
		}
		if routed == nil || skipsKeyless(ctx, catalog, routed.Name, routed.Settings, s.Shape) {
			continue
		}
		if targets[routed.Name] == nil {
			targets[routed.Name] = &catalogTable{catalog: catalog, name: routed.Name, settings: routed.Settings}
		}
		targets[routed.Name].sources = append(targets[routed.Name].sources, s)
	}
	var tables []Table
	for _, t := range targets {
		tables = append(tables, Table{Name: t.name, Sources: t.sources, Open: t.open})
	}
	slices.SortFunc(tables, func(a, b Table) int { return strings.Compare(a.Name.String(), b.Name.String()) })
	return tables, nil
}

// skipsKeyless leaves errors to the comparison, which meets them again and reports them with their table.
func skipsKeyless(ctx context.Context, catalog lake.Catalog, name lake.Name, s *config.Settings, shape *change.Shape) bool {
	if len(shape.Key) > 0 {
		return false
	}
	t, err := catalog.Load(ctx, name)
	if err != nil && !errors.Is(err, lake.ErrNoTable) {
		return false
	}
	s, err = schema.SettingsFor(t, s, shape)
	return s == nil && err == nil
}

// catalogTable is a table of a catalog, as the output writes it.
type catalogTable struct {
	catalog  lake.Catalog
	name     lake.Name
	settings *config.Settings
	sources  []Source
}

func (t *catalogTable) open(ctx context.Context) (*Stored, error) {
	opened, err := commit.Load(ctx, t.catalog, t.name)
	if errors.Is(err, lake.ErrNoTable) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	shapes := make([]*change.Shape, len(t.sources))
	for i, s := range t.sources {
		shapes[i] = s.Shape
	}
	aliases, err := owners.Aliases(opened.Metadata, shapes)
	if err != nil {
		return nil, err
	}
	written, err := schema.SettingsFor(opened.Table, t.settings, shapes[0])
	if err != nil {
		return nil, err
	}
	return &Stored{
		Columns: opened.Schema.Fields(),
		Key:     schema.KeyOf(opened.Table, t.settings, shapes[0].Key),
		Append:  written == nil || !written.Upserts(),
		Convert: vector.Options{Zone: t.settings.Zone, Precisions: t.settings.Precisions(), SourceColumn: t.settings.SourceColumn, Aliases: aliases},
		Scan: func(ctx context.Context, choose scan.Choice, visit func(scan.Batch) error) error {
			now, err := commit.Load(ctx, t.catalog, t.name)
			if err != nil {
				return err
			}
			if now.Metadata.TableUUID() != opened.Metadata.TableUUID() || now.Schema.ID != opened.Schema.ID {
				return errAltered
			}
			return scan.Some(ctx, now, choose, visit)
		},
	}, nil
}
