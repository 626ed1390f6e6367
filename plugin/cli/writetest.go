package cli

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/check/writetest"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

const writeTestFlag = "write-test"

func (t icebergOutput) writeTest(ctx context.Context, cat lake.Catalog, shapes []*change.Shape, report *check.Report) {
	if report.Count(check.Failure) > 0 {
		report.Warn(writetest.Subject, "skipped, since an earlier check has failed", "mend that, and run it again")
		return
	}
	// The first interrupt leaves time to drop the table, and the second ends the process.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	name, _ := version()
	where := strings.TrimSpace(t.config.Catalog.Type + " " + t.config.Catalog.Region)
	report.OK(writetest.Subject, "by dlc-connect %s on %s/%s, in the catalog %s", name, runtime.GOOS, runtime.GOARCH, where)
	writetest.Run(ctx, cat, t.scratchNamespace(shapes), report)
}

// scratchNamespace prefers one that the pipeline writes to, since rights differ from one to the next.
func (t icebergOutput) scratchNamespace(shapes []*change.Shape) string {
	tables, namespaces, _ := t.config.Routes.Reach() // The other checks report what is wrong with routes.
	if len(tables) > 0 {
		return tables[0].Namespace
	}
	for _, shape := range shapes {
		if target, _ := t.config.TargetOf(shape.Table); target != nil {
			return target.Name.Namespace
		}
	}
	for _, namespace := range namespaces {
		if namespace != "" {
			return namespace
		}
	}
	deadLetters, _ := t.config.DeadLetters()
	return deadLetters.Namespace
}
