package optimize

import (
	"context"
	"fmt"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

// findOutdated returns the paths of the data files that older engines cannot read. Manifests do not tell, so it reads
// each file's footer. A file that cannot be read does not keep the others from being found.
func findOutdated(ctx context.Context, view *commit.View) (map[string]bool, error) {
	const parallel = 8
	files, err := view.Files(ctx)
	if err != nil {
		return nil, err
	}
	var g errgroup.Group
	g.SetLimit(parallel)
	outdated := make([]bool, len(files))
	for i, f := range files {
		if !f.IsData() || f.Format != iceberg.ParquetFile || ctx.Err() != nil {
			continue
		}
		g.Go(func() (err error) {
			outdated[i], err = datafile.Outdated(ctx, view.Table, f)
			return err
		})
	}
	err = g.Wait()
	if err != nil {
		err = fmt.Errorf("look for files that older engines cannot read: %w", err)
	}
	found := map[string]bool{}
	for i, f := range files {
		if outdated[i] {
			found[f.Path] = true
		}
	}
	return found, err
}

// rewriteEmptyMetadata gives a table with no snapshot one commit, since its metadata file may lack fields that older
// engines require, and no row may ever come to mend that.
func rewriteEmptyMetadata(ctx context.Context, p *pass) error {
	view := p.committer.View()
	if p.dryRun || view.Snapshot != nil || view.Properties[lastKey] != "" {
		return nil
	}
	return p.setProperties(ctx, optimizedNow())
}
