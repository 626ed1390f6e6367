package optimize

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

var textEscapes = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

func quoteText(text string) string { return "'" + textEscapes.Replace(text) + "'" }

// compactOnSpark has Spark rewrite files if any are due. It chooses them itself, by the same thresholds.
func compactOnSpark(ctx context.Context, p *pass) error {
	inv, err := p.inventory(ctx)
	if err != nil {
		return err
	}
	// The ingest adds an empty file to a commit of only deletes, which is no reason to rewrite anything.
	empty := func(f *dataFile) bool { return f.Rows == 0 }
	groups := slices.DeleteFunc(p.policy.groups(inv, anyFile), func(g group) bool {
		return !slices.ContainsFunc(g, func(f *dataFile) bool { return !empty(f) })
	})
	minFiles, minDeletes := p.policy.minFiles, p.policy.minFiles
	if p.policy.effort != Steady {
		minFiles = 2
	}
	if p.policy.effort == Full || slices.ContainsFunc(slices.DeleteFunc(slices.Concat(groups...), empty), p.policy.needsRewrite) {
		minDeletes = 1
	}
	if len(groups) == 0 && len(inv.equality)+len(inv.deletes) < minDeletes {
		return nil
	}
	if p.dryRun {
		for _, g := range groups {
			p.work.countRewrites([]*rewrite{newRewrite(g)})
		}
		p.work.countDeletes(inv.equality, nil)
		return nil
	}
	view, server := inv.view, p.config.Spark
	const retriesKey = "commit.retry.num-retries"
	err = p.setProperties(ctx, iceberg.Properties{
		commit.HoldKey: commit.Hold(view, time.Now().Add(server.Timeout)),
		// Iceberg's four tries are too few to get a commit in between those of a stream.
		retriesKey: view.Properties.Get(retriesKey, "20"), "commit.retry.max-wait-ms": view.Properties.Get("commit.retry.max-wait-ms", "2000"),
	})
	if err != nil {
		return err
	}
	strategy := "sort"
	if view.Metadata.SortOrder().IsUnsorted() {
		strategy = "binpack"
	}
	name := quoteName(server.Catalog)
	for part := range strings.SplitSeq(view.Name.Namespace, ".") {
		name += "." + quoteName(part)
	}
	name += "." + quoteName(view.Name.Table)
	call := func(procedure string) string {
		return fmt.Sprintf("CALL %s.system.%s(table => %s, ", quoteName(server.Catalog), procedure, quoteText(name))
	}
	// Spark would otherwise fill in ${variables}, even within quotes.
	statements := []string{"SET spark.sql.variable.substitute=false", "REFRESH TABLE " + name, call("rewrite_data_files") +
		fmt.Sprintf("strategy => '%s', options => map('target-file-size-bytes', '%d', 'min-file-size-bytes', '%d', "+
			"'min-input-files', '%d', 'delete-file-threshold', '%d'))", strategy, p.policy.target, p.policy.target/2, minFiles, minDeletes)}
	if len(inv.deletes) > 0 {
		statements = append(statements, call("rewrite_position_delete_files")+"options => map('rewrite-all', 'true'))")
	}
	err = server.session(ctx, func(run statement) error {
		for _, sql := range statements {
			row, err := run(sql)
			if err != nil {
				return err
			}
			p.work.countSpark(row)
		}
		return nil
	})
	if err == nil {
		err = dropSpentEquality(ctx, p)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	return errors.Join(err, p.setProperties(ctx, iceberg.Properties{commit.HoldKey: ""}))
}

// countSpark counts the result of one of Iceberg's procedures.
func (w *Work) countSpark(row map[string]any) {
	for column, total := range map[string]*int64{
		"rewritten_data_files_count": &w.FilesRewritten, "rewritten_delete_files_count": &w.DeleteFilesRewritten,
		"added_data_files_count": &w.FilesWritten, "added_delete_files_count": &w.FilesWritten, "rewritten_bytes_count": &w.BytesRead,
	} {
		switch n := row[column].(type) {
		case int32:
			*total += int64(n)
		case int64:
			*total += n
		}
	}
}
