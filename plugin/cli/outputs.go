package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/pipeline"
	"github.com/dlc-iceberg/dlc-connect/plugin/output"
)

// An icebergOutput is one dlc_iceberg output of a pipeline.
type icebergOutput struct {
	pipeline.Component
	config output.Config
}

// outputs reads the configuration file, and returns the outputs that the command is about: at least one.
func (c *call) outputs() (*pipeline.Pipeline, []icebergOutput, error) {
	p, all, err := c.allOutputs()
	if err != nil {
		return nil, nil, err
	}
	chosen, err := c.choose(all)
	return p, chosen, err
}

func (c *call) allOutputs() (*pipeline.Pipeline, []icebergOutput, error) {
	p, err := c.pipeline()
	if err != nil {
		return nil, nil, err
	}
	var all []icebergOutput
	for _, component := range pipeline.Named(p.Outputs, output.Name) {
		parsed, err := component.Parse(output.Spec())
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", component, err)
		}
		config, err := output.Parse(parsed)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", component, err)
		}
		all = append(all, icebergOutput{component, config})
	}
	if len(all) == 0 {
		return nil, nil, fmt.Errorf("%s has no dlc_iceberg output", c.args[0])
	}
	return p, all, nil
}

// choose applies --output.
func (c *call) choose(all []icebergOutput) ([]icebergOutput, error) {
	chosen := c.flags.String("output")
	if chosen == "" {
		return all, nil
	}
	i := slices.IndexFunc(all, func(t icebergOutput) bool { return t.Label == chosen || t.Path == chosen })
	if i < 0 {
		return nil, fmt.Errorf("--output %s is not one of %v", chosen, all)
	}
	return all[i : i+1], nil
}

// withCatalog opens the one catalog that the pipeline writes to.
func (c *call) withCatalog(ctx context.Context, use func(lake.Catalog) error) error {
	_, all, err := c.outputs()
	if err != nil {
		return err
	}
	config := all[0].config
	if slices.ContainsFunc(all, func(t icebergOutput) bool { return !reflect.DeepEqual(t.config.Catalog, config.Catalog) }) {
		return fmt.Errorf("%s writes to several catalogs: give --output and one of %v", c.args[0], all)
	}
	cat, err := all[0].openCatalog(ctx)
	if err != nil {
		return err
	}
	return errors.Join(use(cat), cat.Close())
}

func (t icebergOutput) openCatalog(ctx context.Context) (lake.Catalog, error) {
	config := t.config.Catalog
	// Opening a local catalog would make its folder.
	if dir := cmp.Or(config.Warehouse, catalog.DefaultWarehouse); !config.Remote() && !strings.HasPrefix(dir, "file:") {
		if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("there is no warehouse at %s: run the pipeline first, or run this command in the folder that it ran in", dir)
		}
	}
	return catalog.Open(ctx, config)
}
