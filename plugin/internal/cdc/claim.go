package cdc

import (
	"context"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
)

// places returns where the pipeline of each id is kept.
type places func(pipeline string) progress.Place

func (c *Configured) inLake(catalog lake.Catalog) places {
	return func(pipeline string) progress.Place {
		return progress.InLake{Catalog: catalog, Namespace: c.Namespace, Pipeline: pipeline}
	}
}

func (c *Configured) identity(place places) feed.Identity {
	return feed.Identity{Address: c.address, Source: c.Source, Selection: c.Settings.Tables, Place: place}
}

// Locate gives an input that has no `pipeline_id` the id under which the catalog holds its source's position.
// It replaces Source.
func (c *Configured) Locate(ctx context.Context, catalog lake.Catalog) error {
	return c.locate(ctx, c.inLake(catalog))
}

func (c *Configured) locate(ctx context.Context, place places) error {
	if c.named {
		return nil
	}
	pipeline, err := c.identity(place).DefaultPipeline(ctx)
	if err != nil {
		return err
	}
	c.Settings.Pipeline = pipeline
	c.Source, err = c.newSource()
	return err
}

// claim takes the source's pipeline over, and has the feed read under its id. Trying again cannot mend a fault.Refusal.
func (in *input) claim(ctx context.Context, catalog lake.Catalog) (progress.Claim, error) {
	place := in.inLake(catalog)
	if in.Cache != "" {
		place = func(pipeline string) progress.Place {
			return progress.InCache{Cache: cache{in.res, in.Cache}, Pipeline: pipeline}
		}
	}
	if err := in.locate(ctx, place); err != nil {
		return progress.Claim{}, err
	}
	in.feed.Settings, in.feed.Reader, in.feed.Identity = in.Settings, in.Source, in.identity(place)
	return place(in.Settings.Pipeline).Claim(ctx)
}
