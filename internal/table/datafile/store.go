package datafile

import (
	"context"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
)

// Store encodes and stores one file for each group, several at a time, and returns them in the groups' order.
func (m *Maker) Store(ctx context.Context, store lake.Store, policy fault.Policy, groups []*Group) ([]iceberg.DataFile, error) {
	const uploads = 16
	files := make([]iceberg.DataFile, len(groups))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(uploads)
	for i, group := range groups {
		g.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			f, data, err := m.Encode(group)
			if err != nil {
				return err
			}
			files[i] = f
			return policy.Do(ctx, func() error { return store.Put(ctx, f.FilePath(), data) })
		})
	}
	return files, g.Wait()
}
