package cli

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/cdc"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/consumergroup"
)

// A destination is an output with its open catalog.
type destination struct {
	icebergOutput
	catalog lake.Catalog
}

func (d destination) targetOf(source change.Table) (lake.Name, bool) {
	target, err := d.config.TargetOf(source)
	if err != nil || target == nil {
		return lake.Name{}, false
	}
	return target.Name, true
}

// A tracked input is one of ours, which keeps its status in the lake.
type tracked struct {
	status.Place
	// database is nil for dlc_kafka.
	database *cdc.Configured
	// outputs are those of its outputs that the command is about.
	outputs []destination
}

// A site is a configuration's outputs and our inputs to them.
type site struct {
	// outputs are those that the command is about, and opened all whose catalogs are open.
	outputs, opened []destination
	inputs          []tracked
}

// withSite opens the catalogs that the configuration writes to, and finds where each input keeps its status.
func (c *call) withSite(ctx context.Context, use func(*site) error) error {
	s := &site{}
	err := s.open(ctx, c)
	if err == nil {
		err = use(s)
	}
	for _, d := range s.opened {
		if closeErr := d.catalog.Close(); err == nil {
			err = closeErr
		}
	}
	return err
}

func (s *site) open(ctx context.Context, c *call) error {
	p, all, err := c.allOutputs()
	if err != nil {
		return err
	}
	chosen, err := c.choose(all)
	if err != nil {
		return err
	}
	for _, output := range chosen {
		d, err := s.destination(ctx, output)
		if err != nil {
			return err
		}
		s.outputs = append(s.outputs, d)
	}
	databases, err := cdc.InputsOf(p)
	if err != nil {
		return err
	}
	for _, in := range databases {
		if err := s.trackDatabase(ctx, in, all); err != nil {
			return err
		}
	}
	groups, err := consumergroup.Of(p)
	for _, group := range groups {
		for _, d := range s.outputs {
			place := group.Status(d.catalog)
			if !slices.ContainsFunc(s.inputs, func(in tracked) bool { return in.Place == place }) {
				s.inputs = append(s.inputs, tracked{Place: place, outputs: []destination{d}})
			}
		}
	}
	return err
}

// destination opens an output's catalog, unless another output has the same.
func (s *site) destination(ctx context.Context, output icebergOutput) (destination, error) {
	for _, d := range s.opened {
		if reflect.DeepEqual(d.config.Catalog, output.config.Catalog) {
			return destination{output, d.catalog}, nil
		}
	}
	cat, err := output.openCatalog(ctx)
	if err != nil {
		return destination{}, err
	}
	d := destination{output, cat}
	s.opened = append(s.opened, d)
	return d, nil
}

// trackDatabase looks for an input's status beside its position, in the catalog of the output that keeps that.
func (s *site) trackDatabase(ctx context.Context, in *cdc.Configured, all []icebergOutput) error {
	i := slices.IndexFunc(all, func(o icebergOutput) bool { return in.OutputLabel == "" || o.Label == in.OutputLabel })
	if i < 0 {
		return fmt.Errorf("output_label: no dlc_iceberg output has the label %q", in.OutputLabel)
	}
	keeper, err := s.destination(ctx, all[i])
	if err != nil {
		return err
	}
	if in.Cache == "" {
		if err := in.Locate(ctx, keeper.catalog); err != nil {
			return err
		}
	}
	s.inputs = append(s.inputs, tracked{Place: in.Status(keeper.catalog), database: in, outputs: s.outputs})
	return nil
}

var errUntracked = errors.New("only pipelines that read dlc_mysql_cdc, dlc_postgres_cdc or dlc_kafka have a status and take requests")

// A placed table is one of an input's, in the catalog of one output.
type placed struct {
	*status.Table
	input   tracked
	catalog lake.Catalog
}

// tables lists each of the input's targets once.
func (in tracked) tables(view status.View) (all []placed) {
	type key struct {
		lake.Catalog
		lake.Name
	}
	listed := map[key]bool{}
	for _, d := range in.outputs {
		for _, t := range view.Tables(d.targetOf) {
			// A parked target is reported by its name alone, and is another output's if no source leads to it here.
			foreign := in.database != nil && len(t.Sources) == 0 && len(view.Sources) > 0
			if !foreign && !listed[key{d.catalog, t.Name}] {
				listed[key{d.catalog, t.Name}] = true
				all = append(all, placed{t, in, d.catalog})
			}
		}
	}
	return all
}
