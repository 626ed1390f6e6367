package keyorder_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/internal/write/keyorder"
)

// tableBucket shows its tables as those of a service that sweeps them.
type tableBucket struct{ lake.Catalog }

func (b tableBucket) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	t, err := b.Catalog.Commit(ctx, base, reqs, updates)
	if err == nil {
		t.ServerCleans = true
	}
	return t, err
}

// process commits one more key at a time.
type process struct {
	t         *testing.T
	store     *keyorder.Store
	committer *commit.Committer
	now       time.Time
	keys      int
}

func start(t *testing.T, catalog lake.Catalog) *process {
	created, err := catalog.Create(t.Context(), tabletest.Name, lake.Definition{
		Schema: iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64}),
		Spec:   iceberg.NewPartitionSpec(),
	})
	require.NoError(t, err)
	p := &process{t: t, store: &keyorder.Store{Catalog: catalog}, now: time.Now()}
	p.committer = commit.NewCommitter(t.Context(), catalog, commit.NewView(created))
	p.committer.Clock = func() time.Time { return p.now }
	t.Cleanup(p.committer.Wait)
	return p
}

// write returns the files that the table then needs.
func (p *process) write(commits int) []string {
	for range commits {
		var update *keyorder.Update
		_, err := p.committer.Commit(p.t.Context(), fault.Policy{}, func(ctx context.Context, base *commit.View) (*commit.Change, error) {
			_, err := p.store.Sync(ctx, p.committer)
			require.NoError(p.t, err)
			c := &commit.Change{}
			update, err = p.store.Write(ctx, base, map[string]string{fmt.Sprint(p.keys): "v"}, c)
			require.NoError(p.t, err)
			return c, nil
		})
		require.NoError(p.t, err)
		p.store.Landed(update)
		p.keys++
	}
	files, err := keyorder.Files(p.committer.View())
	require.NoError(p.t, err)
	return files
}

// requireWhole checks that a new process finds every key.
func (p *process) requireWhole() {
	store := &keyorder.Store{Catalog: p.store.Catalog}
	store.Strict.Store(true)
	_, err := store.Sync(p.t.Context(), p.committer)
	require.NoError(p.t, err)
	keys := 0
	require.NoError(p.t, store.Each("", func(_, _ string) { keys++ }))
	require.Equal(p.t, p.keys, keys)
}

func TestARunningProcessWritesSweptFilesAnew(t *testing.T) {
	for name, goOn := range map[string]func(*process){
		"at a merge":   func(p *process) { p.write(12) },
		"after a time": func(p *process) { p.now = p.now.Add(time.Hour); p.write(1) },
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, laketest.Local(t))
			p.store.Strict.Store(true)
			files := p.write(3)
			require.NoError(t, p.committer.View().Store.Remove(t.Context(), files...))
			goOn(p)
			p.requireWhole()
		})
	}
}

func TestFilesInATableBucketAreRenewedBeforeItsSweep(t *testing.T) {
	p := start(t, tableBucket{laketest.Local(t)})
	first := p.write(1)[0]
	require.Contains(t, p.write(1), first)
	p.now = p.now.Add(20 * time.Hour)
	require.NotContains(t, p.write(1), first)
	p.requireWhole()
}
