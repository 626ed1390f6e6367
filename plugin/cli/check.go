package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	ucli "github.com/urfave/cli/v2"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

func checkCommand() *ucli.Command {
	return command("check", "", "Check a pipeline's sources, catalog, storage and tables before running it", func(ctx context.Context, c *call) error {
		var report check.Report
		c.check(ctx, &report)
		result := struct {
			OK       bool            `json:"ok"`
			Findings []check.Finding `json:"findings"`
		}{report.Count(check.Failure) == 0, report.Findings}
		if err := c.print(result, func(w io.Writer) { writeFindings(w, report.Findings) }); err != nil || result.OK {
			return err
		}
		return errors.New("the pipeline is not ready to run")
	}, &ucli.BoolFlag{Name: writeTestFlag, Usage: "also create a scratch table, append and upsert to it, read it back and drop it"})
}

func (c *call) check(ctx context.Context, report *check.Report) {
	const subject = "configuration"
	p, all, err := c.outputs()
	if !report.Passed(subject, err) {
		return
	}
	report.OK(subject, "%s is valid", c.args[0])
	shapes := p.CheckInputs(ctx, report)
	for _, t := range all {
		first := len(report.Findings)
		report.Passed("pipeline", p.Fit(t.Component, t.config.Needs()))
		t.check(ctx, shapes, c.flags.Bool(writeTestFlag), report)
		t.checkIdentities(ctx, p, report)
		t.checkOptimization(ctx, report)
		for i := first; i < len(report.Findings); i++ {
			finding := &report.Findings[i]
			finding.Message = t.config.Catalog.Redact(finding.Message)
			if len(all) > 1 {
				finding.Subject = fmt.Sprint(t, ": ", finding.Subject)
			}
		}
	}
}

func (t icebergOutput) check(ctx context.Context, shapes []*change.Shape, writeTest bool, report *check.Report) {
	cat, err := catalog.Open(ctx, t.config.Catalog)
	if !report.Passed("catalog", err) {
		return
	}
	t.config.Check(ctx, cat, shapes, report)
	if t.config.Catalog.Type == catalog.DLC {
		catalog.CheckCreation(ctx, cat, t.whyTablesAreCreated(ctx, cat, shapes), report)
	}
	if writeTest {
		t.writeTest(ctx, cat, shapes, report)
	}
	report.Passed("catalog", cat.Close())
}

// whyTablesAreCreated is empty if every table that a run can write to exists.
func (t icebergOutput) whyTablesAreCreated(ctx context.Context, cat lake.Catalog, shapes []*change.Shape) string {
	tables, namespaces, _ := t.config.Routes.Reach() // The other checks report what is wrong with routes.
	if deadLetters, used := t.config.DeadLetters(); used {
		tables = append(tables, deadLetters)
	}
	for _, name := range tables {
		if _, err := cat.Load(ctx, name); isAbsent(err) {
			return name.String() + " does not exist"
		}
	}
	switch {
	case len(namespaces) > 0:
		return "rows can name a table that does not exist"
	case len(shapes) > 0:
		return "a database input creates a table for its position on its first run"
	}
	return ""
}

func writeFindings(w io.Writer, findings []check.Finding) {
	for _, f := range findings {
		fmt.Fprintf(w, "%-8s %s: %s\n", f.Level, f.Subject, f.Message)
		if f.Remedy != "" {
			fmt.Fprintf(w, "%-8s remedy: %s\n", "", f.Remedy)
		}
	}
}
