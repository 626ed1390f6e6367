package cli

import (
	"context"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/mirror"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/cdc"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/pipeline"
)

// checkIdentities says which pipeline each database input would run as, and whether another writes its tables.
func (t icebergOutput) checkIdentities(ctx context.Context, p *pipeline.Pipeline, report *check.Report) {
	inputs, err := cdc.InputsOf(p)
	// Both the source and the catalog are needed, and what is wrong with them has been said.
	if err != nil || len(inputs) == 0 || report.Count(check.Failure) > 0 {
		return
	}
	cat, err := catalog.Open(ctx, t.config.Catalog)
	if !report.Passed("catalog", err) {
		return
	}
	for _, in := range inputs {
		if in.Cache == "" && (in.OutputLabel == "" || in.OutputLabel == t.Label) {
			report.Passed("source identity", t.checkIdentity(ctx, cat, in, report))
		}
	}
	report.Passed("catalog", cat.Close())
}

func (t icebergOutput) checkIdentity(ctx context.Context, cat lake.Catalog, in *cdc.Configured, report *check.Report) error {
	if err := in.Locate(ctx, cat); err != nil {
		return err
	}
	report.OK("source identity", "it is read by pipeline %q", in.Settings.Pipeline)
	shapes, err := in.Source.Tables(ctx)
	for _, shape := range shapes {
		report.Passed("table "+shape.Table.Qualified(), mirror.Route(t.config.TargetOf).CheckShared(ctx, cat, shape.Table))
	}
	return err
}
