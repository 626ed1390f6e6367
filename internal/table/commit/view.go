package commit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
)

// parallelReads is how many manifests are fetched at a time.
const parallelReads = 8

// View is one version of a table. It is safe for concurrent use, and reads its manifests only when asked.
type View struct {
	*lake.Table
	Schema     *iceberg.Schema
	Spec       iceberg.PartitionSpec
	Properties iceberg.Properties
	// Snapshot is nil for a table that has none.
	Snapshot *table.Snapshot
	// Read is when the view was made.
	Read time.Time

	mu sync.Mutex
	// manifests are the snapshot's own once listed is set. Until then they are an older view's, whose contents need
	// not be read again.
	manifests []*manifest
	listed    bool
	// keepFiles says that somebody asks for Files, so that it pays to remember those of each manifest that we write.
	keepFiles atomic.Bool
}

// Load returns the table's current version.
func Load(ctx context.Context, catalog Catalog, name lake.Name) (*View, error) {
	t, err := catalog.Load(ctx, name)
	if err != nil {
		return nil, err
	}
	return NewView(t), nil
}

// NewView wraps a table that has been loaded.
func NewView(t *lake.Table) *View {
	m := t.Metadata
	return &View{Table: t, Schema: m.CurrentSchema(), Spec: m.PartitionSpec(), Properties: m.Properties(), Snapshot: m.CurrentSnapshot(), Read: time.Now()}
}

// At returns a view of one of the table's snapshots.
func (v *View) At(snapshot *table.Snapshot) *View {
	at := v.next(v.Table)
	at.Snapshot = snapshot
	return at
}

// Through returns the same view, with its files reached through another store.
func (v *View) Through(store lake.Store) *View {
	t := *v.Table
	t.Store = store
	through := v.next(&t)
	through.Snapshot = v.Snapshot
	return through
}

// next returns a view of a later version that shares what this one has read.
func (v *View) next(t *lake.Table) *View {
	next := NewView(t)
	next.keepFiles.Store(v.keepFiles.Load())
	v.mu.Lock()
	defer v.mu.Unlock()
	next.manifests = v.manifests
	return next
}

// SnapshotID returns the current snapshot's id, or 0 if there is none.
func (v *View) SnapshotID() int64 {
	if v.Snapshot == nil {
		return 0
	}
	return v.Snapshot.SnapshotID
}

// Since returns the snapshots after the one with the given id, newest first; an id of 0 stands for the empty
// table. It reports false if that snapshot is not known to be an ancestor, as after a rollback or an expiry.
func (v *View) Since(id int64) (later []*table.Snapshot, ok bool) {
	if v.SnapshotID() == id {
		return nil, true
	}
	for s := v.Snapshot; s != nil; s = v.Metadata.SnapshotByID(*s.ParentSnapshotID) {
		later = append(later, s)
		if s.ParentSnapshotID == nil {
			// Nessie shows only the newest snapshot, and without its parent.
			return later, id == 0 && s.SequenceNumber <= 1
		}
		if *s.ParentSnapshotID == id {
			return later, true
		}
	}
	return later, false
}

// OnlyRewrittenSince reports whether the table holds the same rows as at the snapshot with the given id.
func (v *View) OnlyRewrittenSince(id int64) bool {
	later, ok := v.Since(id)
	return ok && !slices.ContainsFunc(later, func(s *table.Snapshot) bool { return !IsRewrite(s) })
}

// Manifests returns the snapshot's manifests.
func (v *View) Manifests(ctx context.Context) ([]iceberg.ManifestFile, error) {
	manifests, err := v.list(ctx)
	files := make([]iceberg.ManifestFile, len(manifests))
	for i, m := range manifests {
		files[i] = m.ManifestFile
	}
	return files, err
}

// list reads the manifest list, the first time that it is asked for.
func (v *View) list(ctx context.Context) ([]*manifest, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.Snapshot == nil {
		return nil, nil
	}
	if v.listed {
		return v.manifests, nil
	}
	if v.Snapshot.ManifestList == "" {
		return nil, fault.Refuse("the current snapshot of %s has no manifest list; run Spark's rewrite_manifests on the table", v.Name)
	}
	data, err := v.Store.Get(ctx, v.Snapshot.ManifestList)
	if err != nil {
		return nil, fmt.Errorf("read the manifest list of %s: %w", v.Name, err)
	}
	manifests, err := parseList(data, v.manifests)
	if err != nil {
		return nil, fault.Refuse("read %s: %w", v.Snapshot.ManifestList, err)
	}
	v.manifests, v.listed = manifests, true
	return manifests, nil
}

// parseList reads a manifest list, and takes over what is known of its manifests.
func parseList(data []byte, known []*manifest) ([]*manifest, error) {
	files, err := iceberg.ReadManifestList(bytes.NewReader(data))
	byPath := make(map[string]*contents, len(known))
	for _, m := range known {
		byPath[m.FilePath()] = m.contents
	}
	manifests := make([]*manifest, len(files))
	for i, f := range files {
		manifests[i] = &manifest{ManifestFile: f, contents: cmp.Or(byPath[f.FilePath()], &contents{})}
	}
	return manifests, err
}

// Files returns the snapshot's live data and delete files. The Files themselves are shared and must not be changed.
func (v *View) Files(ctx context.Context) ([]*datafile.File, error) {
	v.keepFiles.Store(true)
	manifests, err := v.list(ctx)
	if err != nil {
		return nil, err
	}
	each, err := inParallel(ctx, manifests, func(ctx context.Context, m *manifest) ([]*datafile.File, error) { return m.live(ctx, v.Table) })
	return slices.Concat(each...), err
}

// EachPath calls visit with the snapshot's manifest list, its manifests and its live files.
func (v *View) EachPath(ctx context.Context, visit func(uri string)) error {
	visit(v.Snapshot.ManifestList)
	manifests, err := v.list(ctx)
	if err != nil {
		return err
	}
	for _, m := range manifests {
		visit(m.FilePath())
	}
	files, err := v.Files(ctx)
	for _, f := range files {
		visit(f.Path)
	}
	return err
}

// inParallel calls read for parallelReads items at a time, and returns the results in order, or none and the first error.
func inParallel[T, R any](ctx context.Context, items []T, read func(context.Context, T) (R, error)) ([]R, error) {
	results := make([]R, len(items))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(parallelReads)
	for i, item := range items {
		g.Go(func() (err error) {
			results[i], err = read(ctx, item)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return results, nil
}

// Entries calls visit with each live file's whole manifest entry, column metrics included. Nothing is kept.
func (v *View) Entries(ctx context.Context, visit func(iceberg.ManifestEntry)) error {
	manifests, err := v.list(ctx)
	for _, m := range manifests {
		entries, err := m.entries(ctx, v.Store, true)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			visit(entry)
		}
	}
	return err
}

// MetadataPath returns the URI of a file in the table's metadata folder.
func (v *View) MetadataPath(name string) string {
	return lake.Join(v.Properties.Get(table.WriteMetadataPathKey, lake.Join(v.Metadata.Location(), "metadata")), name)
}
