package catalogs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
)

func contract(t *testing.T, s site) {
	for _, test := range []struct {
		name string
		run  func(*testing.T, site)
	}{
		{"tables are created, listed and dropped", testLifeOfATable},
		{"a drop never costs the files unasked", testDropKeepsFiles},
		{"racing creates make one table", testRacingCreates},
		{"a commit changes schema and properties", testCommit},
		{"a table goes back to earlier columns", testEarlierColumns},
		{"snapshots expire, but not one that was just tagged", testExpiry},
		{"a stale commit is refused", testStaleCommit},
		{"racing commits lose nothing", testRacingCommits},
		{"a position is saved again and again", testPositions},
		{"a status is published, and a request answered", testStatus},
		{"small files", testSmallFiles},
		{"large files", testLargeFiles},
		{"a position and a request for a gap can be stored", testOwnFiles},
		{"check passes and leaves nothing", testCheck},
		{"the output writes the right rows", testOutput},
		{"two writers keep each other's rows", testTwoWriters},
		{"a reload is swapped in", testReload},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, s) })
	}
}

var (
	idField    = iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64, Required: true}
	definition = lake.Definition{
		Schema: iceberg.NewSchemaWithIdentifiers(0, []int{1}, idField),
		Spec: iceberg.NewPartitionSpec(iceberg.PartitionField{
			SourceIDs: []int{1}, FieldID: 1000, Name: "id_bucket", Transform: iceberg.BucketTransform{NumBuckets: 4},
		}),
		Properties: iceberg.Properties{"format-version": "2", "write.upsert.enabled": "true", "comment": "订单"},
	}
)

// testOwnFiles covers the files that no ordinary commit writes, since a table bucket refuses names that it does not know.
func testOwnFiles(t *testing.T, s site) {
	cat := s.open(t)
	place := progress.InLake{Catalog: cat, Namespace: s.namespace, Pipeline: s.newName().Table}
	claim, err := place.Claim(t.Context())
	require.NoError(t, err)
	dropLater(t, cat, place.Name())
	require.NoError(t, claim.Save(t.Context(), []byte("here")))
	saved, err := place.Read(t.Context())
	require.NoError(t, err)
	require.Equal(t, "here", string(saved))

	loaded, err := cat.Load(t.Context(), place.Name())
	require.NoError(t, err)
	gap := lake.Join(loaded.Metadata.Location(), "metadata", commit.PauseFile)
	require.NoError(t, loaded.Store.Put(t.Context(), gap, []byte("please")))
	require.NoError(t, loaded.Store.Remove(t.Context(), gap))
}

func requireRefusal(t *testing.T, err error, text string) {
	t.Helper()
	require.ErrorContains(t, err, text)
	require.True(t, fault.IsRefusal(err), "not a refusal: %v", err)
}

// create makes a table that is dropped when the test ends.
func create(t *testing.T, cat lake.Catalog, name lake.Name) *lake.Table {
	t.Helper()
	created, err := cat.Create(t.Context(), name, definition)
	require.NoError(t, err)
	dropLater(t, cat, name)
	return created
}

func dropLater(t *testing.T, cat lake.Catalog, name lake.Name) {
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		last, err := cat.Load(ctx, name)
		if errors.Is(err, lake.ErrNoTable) {
			return
		}
		require.NoError(t, err)
		drop(t, cat, last)
		require.NoError(t, last.Store.Remove(ctx, list(t, last.Store, last.Metadata.Location())...))
	})
}

// drop lets the catalog delete the table's files, if it must.
func drop(t *testing.T, cat lake.Catalog, last *lake.Table) {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	err := cat.Drop(ctx, last.Name)
	if fault.IsRefusal(err) {
		_, err = cat.Commit(ctx, last, nil, []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{lake.AllowPurge: "true"})})
		require.NoError(t, err)
		err = cat.Drop(ctx, last.Name)
	}
	require.NoError(t, err)
}

func load(t *testing.T, cat lake.Catalog, name lake.Name) *lake.Table {
	t.Helper()
	loaded, err := cat.Load(t.Context(), name)
	require.NoError(t, err)
	return loaded
}

func list(t *testing.T, store lake.Store, dir string) (uris []string) {
	t.Helper()
	require.NoError(t, store.List(context.WithoutCancel(t.Context()), dir, func(o lake.Object) error {
		uris = append(uris, o.URI)
		return nil
	}))
	return uris
}

// addSnapshot commits a snapshot with no files, and a property named mark.
func addSnapshot(ctx context.Context, cat lake.Catalog, base *lake.Table, mark string) (*lake.Table, error) {
	snapshot := &table.Snapshot{
		SnapshotID: rand.Int64(), SequenceNumber: base.Metadata.LastSequenceNumber() + 1, TimestampMs: time.Now().UnixMilli(),
		ManifestList: lake.Join(base.Metadata.Location(), "metadata", mark+".avro"),
		Summary:      &table.Summary{Operation: table.OpAppend, Properties: iceberg.Properties{mark: "set"}},
	}
	if parent := base.Metadata.CurrentSnapshot(); parent != nil {
		snapshot.ParentSnapshotID = &parent.SnapshotID
	}
	return cat.Commit(ctx, base, []table.Requirement{table.AssertRefSnapshotID("main", snapshot.ParentSnapshotID)}, []table.Update{
		table.NewAddSnapshotUpdate(snapshot),
		table.NewSetSnapshotRefUpdate("main", snapshot.SnapshotID, table.BranchRef, 0, 0, 0),
		table.NewSetPropertiesUpdate(iceberg.Properties{mark: "set"}),
	})
}

func testLifeOfATable(t *testing.T, s site) {
	cat, name := s.open(t), s.newName()
	for _, missing := range []lake.Name{name, {Namespace: name.Table, Table: "orders"}} {
		_, err := cat.Load(t.Context(), missing)
		require.ErrorIs(t, err, lake.ErrNoTable)
		require.NoError(t, cat.Drop(t.Context(), missing))
	}
	names, err := cat.List(t.Context(), name.Table)
	require.NoError(t, err)
	require.Empty(t, names)

	created := create(t, cat, name)
	_, err = cat.Create(t.Context(), name, definition)
	require.ErrorIs(t, err, lake.ErrExists)
	loaded := load(t, s.open(t), name)
	require.Equal(t, created.Metadata.TableUUID(), loaded.Metadata.TableUUID())
	require.Equal(t, 2, loaded.Metadata.Version())
	require.Equal(t, "订单", loaded.Property("comment"))
	require.Equal(t, []iceberg.NestedField{idField}, loaded.Metadata.CurrentSchema().Fields())
	require.Equal(t, []int{1}, loaded.Metadata.CurrentSchema().IdentifierFieldIDs)
	require.Equal(t, definition.Spec.String(), loaded.Metadata.PartitionSpecs()[0].String())
	for _, namespace := range []string{name.Namespace, ""} {
		names, err = cat.List(t.Context(), namespace)
		require.NoError(t, err)
		require.Contains(t, names, name)
	}

	drop(t, cat, loaded)
	_, err = cat.Load(t.Context(), name)
	require.ErrorIs(t, err, lake.ErrNoTable)
	_, err = addSnapshot(t.Context(), cat, loaded, "after_drop")
	require.ErrorIs(t, err, fault.ErrConflict)
	create(t, cat, name)
	_, err = addSnapshot(t.Context(), cat, loaded, "to_namesake")
	require.ErrorIs(t, err, fault.ErrConflict)
}

func testDropKeepsFiles(t *testing.T, s site) {
	cat := s.open(t)
	created := create(t, cat, s.newName())
	uri := lake.Join(created.Metadata.Location(), "data", "rows.parquet")
	require.NoError(t, created.Store.Put(t.Context(), uri, []byte("rows")))

	dropErr := cat.Drop(t.Context(), created.Name)
	data, err := created.Store.Get(t.Context(), uri)
	require.NoError(t, err)
	require.Equal(t, "rows", string(data))
	_, err = cat.Load(t.Context(), created.Name)
	if s.alwaysPurges {
		requireRefusal(t, dropErr, "set schema_changes.drop_table to log")
		require.NoError(t, err)
		return
	}
	require.NoError(t, dropErr)
	require.ErrorIs(t, err, lake.ErrNoTable)
	require.NoError(t, created.Store.Remove(t.Context(), list(t, created.Store, created.Metadata.Location())...))
}

func testPositions(t *testing.T, s site) {
	cat := s.open(t)
	place := progress.InLake{Catalog: cat, Namespace: s.namespace, Pipeline: s.newName().Table}
	dropLater(t, cat, place.Name())
	first, err := place.Claim(t.Context())
	require.NoError(t, err)
	for _, position := range []string{"one", "two"} {
		require.NoError(t, first.Save(t.Context(), []byte(position)))
	}
	second, err := place.Claim(t.Context())
	require.NoError(t, err)
	require.Equal(t, "two", string(second.State))
	require.ErrorContains(t, first.Save(t.Context(), []byte("stale")), fault.Superseded(place.Pipeline).Error())
	require.Len(t, load(t, cat, place.Name()).Metadata.Snapshots(), 1)
}

func testRacingCreates(t *testing.T, s site) {
	name := s.newName()
	var group errgroup.Group
	created := make([]*lake.Table, 3)
	for i := range created {
		cat := s.open(t)
		group.Go(func() (err error) {
			if created[i], err = cat.Create(t.Context(), name, definition); errors.Is(err, lake.ErrExists) {
				return nil
			}
			return err
		})
	}
	cat := s.open(t)
	dropLater(t, cat, name)
	require.NoError(t, group.Wait())
	created = slices.DeleteFunc(created, func(c *lake.Table) bool { return c == nil })
	require.NotEmpty(t, created)
	for _, c := range created {
		require.Equal(t, load(t, cat, name).Metadata.TableUUID(), c.Metadata.TableUUID())
	}
}

func testCommit(t *testing.T, s site) {
	cat, name := s.open(t), s.newName()
	note := iceberg.NestedField{ID: 2, Name: "note", Type: iceberg.PrimitiveTypes.String}
	long := strings.Repeat("x", 10_000)
	next, err := cat.Commit(t.Context(), create(t, cat, name), []table.Requirement{table.AssertCurrentSchemaID(0)}, []table.Update{
		table.NewAddSchemaUpdate(iceberg.NewSchemaWithIdentifiers(1, []int{1}, idField, note)),
		table.NewSetCurrentSchemaUpdate(-1),
		table.NewSetPropertiesUpdate(iceberg.Properties{"long": long}),
		table.NewRemovePropertiesUpdate([]string{"comment"}),
	})
	require.NoError(t, err)
	next, err = addSnapshot(t.Context(), cat, next, "first")
	require.NoError(t, err)

	loaded := load(t, s.open(t), name)
	require.Equal(t, next.MetadataLocation, loaded.MetadataLocation)
	require.Equal(t, next.Metadata.CurrentSnapshot().SnapshotID, loaded.Metadata.CurrentSnapshot().SnapshotID)
	require.Equal(t, []iceberg.NestedField{idField, note}, loaded.Metadata.CurrentSchema().Fields())
	require.Equal(t, long, loaded.Property("long"))
	require.Empty(t, loaded.Property("comment"))
}

func testStaleCommit(t *testing.T, s site) {
	cat, name := s.open(t), s.newName()
	base := create(t, cat, name)
	for _, mark := range []string{"first", "second"} {
		next, err := addSnapshot(t.Context(), cat, base, mark)
		require.NoError(t, err)
		_, err = addSnapshot(t.Context(), s.open(t), base, "stale")
		require.ErrorIs(t, err, fault.ErrConflict)
		require.False(t, fault.IsRefusal(err))
		base = next
	}
	loaded := load(t, cat, name)
	s.requireCommits(t, loaded, 2)
	require.Empty(t, loaded.Property("stale"))
}

func (s site) requireCommits(t *testing.T, loaded *lake.Table, n int) {
	t.Helper()
	require.EqualValues(t, n, loaded.Metadata.LastSequenceNumber())
	if !s.hidesHistory {
		require.Len(t, loaded.Metadata.Snapshots(), n)
	}
}

func testRacingCommits(t *testing.T, s site) {
	const writers, each = 4, 3
	shared, name := s.open(t), s.newName()
	create(t, shared, name)
	var group errgroup.Group
	for w, cat := range []lake.Catalog{shared, shared, s.open(t), s.open(t)} {
		group.Go(func() error {
			for done := 0; done < each; {
				base, err := cat.Load(t.Context(), name)
				if err == nil {
					_, err = addSnapshot(t.Context(), cat, base, fmt.Sprintf("w%d_%d", w, done))
				}
				if err == nil {
					done++
				} else if !errors.Is(err, fault.ErrConflict) {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	loaded := load(t, shared, name)
	s.requireCommits(t, loaded, writers*each)
	for i := range writers * each {
		require.Equal(t, "set", loaded.Metadata.Properties()[fmt.Sprintf("w%d_%d", i/each, i%each)])
	}
}

func testSmallFiles(t *testing.T, s site) {
	created := create(t, s.open(t), s.newName())
	ctx, store, dir := t.Context(), created.Store, lake.Join(created.Metadata.Location(), "data")
	require.Empty(t, list(t, store, dir))
	var uris []string
	for _, path := range []string{"a.parquet", "day=2026-01-01/b.parquet", "name=a%2Fb+c/d.parquet"} {
		uri := lake.Join(dir, path)
		uris = append(uris, uri)
		for range 2 {
			require.NoError(t, store.Put(ctx, uri, []byte(uri)))
		}
		data, err := store.Get(ctx, uri)
		require.NoError(t, err)
		require.Equal(t, uri, string(data))
	}
	if created.ServerCleans {
		require.NoError(t, store.Remove(ctx, uris...))
		return
	}
	require.ElementsMatch(t, uris, list(t, store, dir))
	require.Empty(t, list(t, store, lake.Join(dir, "day")), "a directory is not a prefix")
	require.NoError(t, store.List(ctx, dir, func(o lake.Object) error {
		require.EqualValues(t, len(o.URI), o.Size)
		require.WithinDuration(t, time.Now(), o.Modified, time.Hour)
		return nil
	}))

	require.NoError(t, store.Remove(ctx, uris[1], uris[2], lake.Join(dir, "never.parquet")))
	require.Equal(t, uris[:1], list(t, store, dir))
	_, err := store.Get(ctx, uris[1])
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = store.Open(ctx, uris[1], 10)
	require.ErrorIs(t, err, fs.ErrNotExist)
}

// large takes a multipart upload.
var large = func() []byte {
	data := make([]byte, 9<<20+17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}()

func testLargeFiles(t *testing.T, s site) {
	created := create(t, s.open(t), s.newName())
	ctx, store, dir := t.Context(), created.Store, lake.Join(created.Metadata.Location(), "data")
	write := func(name string) lake.Upload {
		upload, err := store.Create(ctx, lake.Join(dir, name))
		require.NoError(t, err)
		_, err = io.Copy(upload, io.LimitReader(bytes.NewReader(large), int64(len(large))))
		require.NoError(t, err)
		return upload
	}
	write("aborted.parquet").Abort()
	kept := write("kept.parquet")
	require.NoError(t, kept.Close())
	kept.Abort()
	uri := lake.Join(dir, "kept.parquet")
	_, err := store.Get(ctx, lake.Join(dir, "aborted.parquet"))
	require.ErrorIs(t, err, fs.ErrNotExist)
	if !created.ServerCleans {
		require.Equal(t, []string{uri}, list(t, store, dir))
	}

	file, err := store.Open(ctx, uri, int64(len(large)))
	require.NoError(t, err)
	defer file.Close()
	for _, span := range [][2]int{{0, len(large)}, {5, 9}, {8<<20 - 3, 8<<20 + 100}, {len(large) - 8, len(large)}} {
		got := make([]byte, span[1]-span[0])
		_, err := file.ReadAt(got, int64(span[0]))
		require.NoError(t, err)
		require.True(t, bytes.Equal(large[span[0]:span[1]], got), "bytes %v", span)
	}
	n, err := file.ReadAt(make([]byte, 10), int64(len(large)-4))
	require.Equal(t, 4, n)
	require.ErrorIs(t, err, io.EOF)
}

func runCheck(t *testing.T, s site, names ...lake.Name) *check.Report {
	var report check.Report
	catalog.Check(t.Context(), s.Config, s.open(t), names, &report)
	return &report
}

func testCheck(t *testing.T, s site) {
	created := create(t, s.open(t), s.newName())
	location := created.Metadata.Location()
	before := list(t, created.Store, location)
	report := runCheck(t, s, created.Name, s.newName())
	require.Zero(t, report.Count(check.Failure), "%+v", report)
	tried := "written, read, listed and deleted in "
	if created.ServerCleans {
		tried = "written and read in "
	}
	require.Contains(t, fmt.Sprint(report), tried+location)
	require.Equal(t, before, list(t, created.Store, location))
}
