package cdc

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
)

// check reports on the server, and returns the tables that a run would read.
func (in Input) check(ctx context.Context, conf *service.ParsedConfig, report *check.Report) []*change.Shape {
	c, err := in.parse(conf)
	if !report.Passed(in.Name, err) {
		return nil
	}
	failures := report.Count(check.Failure)
	for _, f := range c.Source.Check(ctx) {
		f.Subject = "source " + f.Subject
		report.Findings = append(report.Findings, f)
	}
	const subject = "source tables"
	shapes, err := c.Source.Tables(ctx)
	switch {
	case err != nil && report.Count(check.Failure) > failures:
		// The cause has been named.
	case err != nil:
		report.Passed(subject, err)
	case len(shapes) == 0:
		report.Warn(subject, "no table is selected", "each pattern in `tables` must match the whole of database.table, as `shop\\..*` does")
	default:
		report.OK(subject, "%d selected", len(shapes))
	}
	return shapes
}
