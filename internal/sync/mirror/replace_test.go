package mirror_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
	"github.com/dlc-iceberg/dlc-connect/internal/write/replacement"
)

// replacing returns the stream of a load with the given id.
func (s *stream) replacing(id string) *stream {
	next := &change.Stream{Pipeline: s.Pipeline, Name: s.Name, Generation: fmt.Sprint(id, s.Epoch), Epoch: s.Epoch, Replacement: id}
	return &stream{t: s.t, m: s.m, shape: s.shape, Stream: next}
}

func (s *stream) reload(id string) *stream {
	s.t.Helper()
	load := s.replacing(id)
	made, err := s.m.BeginReplacement(s.t.Context(), load.Stream, s.shape, feed.Past{Synced: true})
	require.NoError(s.t, err)
	require.True(s.t, made)
	return load
}

func (s *stream) finish() bool {
	s.t.Helper()
	swapped, err := s.m.FinishReplacement(s.t.Context(), s.Stream, s.shape)
	require.NoError(s.t, err)
	return swapped
}

// put writes each row in a commit of its own.
func (s *stream) put(rows string) {
	s.t.Helper()
	for row := range strings.FieldsSeq(rows) {
		s.write(s.insert(row))
	}
}

func viewOf(t *testing.T, catalog lake.Catalog) *commit.View {
	t.Helper()
	view, err := commit.Load(t.Context(), catalog, lake.Name{Namespace: "shop", Table: "t"})
	require.NoError(t, err)
	return view
}

// history returns the different states that the table's snapshots show, oldest first, each by its own schema.
func history(t *testing.T, catalog lake.Catalog) (states []string) {
	t.Helper()
	view := viewOf(t, catalog)
	snapshots, _ := view.Since(0)
	for _, s := range slices.Backward(snapshots) {
		at := view.At(s)
		for _, schema := range view.Metadata.Schemas() {
			if schema.ID == *s.SchemaID {
				at.Schema = schema
			}
		}
		if rows := tabletest.Rows(t, at); len(rows) > 0 || len(states) > 0 {
			states = append(states, strings.Join(slices.Sorted(slices.Values(rows)), " "))
		}
	}
	return slices.Compact(states)
}

// strays returns the data files in the table's folder that none of its snapshots names.
func strays(t *testing.T, catalog lake.Catalog) (paths []string) {
	t.Helper()
	view, named := viewOf(t, catalog), map[string]bool{}
	for _, s := range view.Metadata.Snapshots() {
		require.NoError(t, view.At(&s).EachPath(t.Context(), func(uri string) { named[uri] = true }))
	}
	require.NoError(t, view.Store.List(t.Context(), view.Metadata.Location(), func(o lake.Object) error {
		if !named[o.URI] && !strings.HasSuffix(o.URI, ".json") {
			paths = append(paths, o.URI)
		}
		return nil
	}))
	return paths
}

func TestReloadIsOneCommitAndTheOldTableStaysCurrent(t *testing.T) {
	for _, encoding := range []config.Encoding{config.Position, config.Equality} {
		t.Run(string(encoding), func(t *testing.T) {
			s := upserts()
			s.Encoding = encoding
			m := newMirror(t, laketest.Local(t), s, "")
			live := open(t, m, shape("t", "*id a"), 1)
			live.put(`{"id":1,"a":0}`)
			load := live.reload("r")
			load.put(`{"id":1,"a":1} {"id":2,"a":2} {"id":3,"a":3}`)
			live.write(live.insert(`{"id":2,"a":5}`), load.insert(`{"id":2,"a":5}`))
			require.True(t, load.finish())
			require.True(t, load.finish(), "a replay finds that the swap has landed")

			load.Replacement = ""
			load.seq--
			load.put(`{"id":2,"a":99} {"id":3,"a":6}`) // The first has the number of a change that the replacement had.
			require.Equal(t, []string{
				`{"id":1,"a":0}`, `{"id":1,"a":0} {"id":2,"a":5}`,
				`{"id":1,"a":1} {"id":2,"a":5} {"id":3,"a":3}`, `{"id":1,"a":1} {"id":2,"a":5} {"id":3,"a":6}`,
			}, history(t, m.Catalog))
			m.Sink.Close(t.Context())
			require.Empty(t, strays(t, m.Catalog))
		})
	}
}

func TestReloadOfAnAppendTableInFormatVersion1(t *testing.T) {
	s := config.Defaults()
	s.Properties = map[string]string{"format-version": "1"}
	m := newMirror(t, laketest.Local(t), s, "")
	live := open(t, m, shape("t", "a"), 1)
	live.put(`{"a":1}`)
	load := live.reload("r")
	load.put(`{"a":2} {"a":2} {"a":3} {"a":4}`)
	require.True(t, load.finish())
	require.Equal(t, 1, viewOf(t, m.Catalog).Metadata.Version())
	require.Equal(t, []string{`{"a":1}`, `{"a":2} {"a":2} {"a":3} {"a":4}`}, history(t, m.Catalog))
}

func TestReloadOfOneShardWhileAnotherAddsAColumn(t *testing.T) {
	s := upserts()
	s.SourceColumn = "s"
	m := newMirror(t, laketest.Local(t), s, "t")
	one, two := open(t, m, shape("t1", "*id"), 1), open(t, m, shape("t2", "*id"), 1)
	one.write(one.insert(`{"id":1}`), two.insert(`{"id":1}`))
	load := one.reload("r")
	load.put(`{"id":2}`)
	two.alter("*id b", nil)
	two.put(`{"id":2,"b":7}`)
	load.put(`{"id":3,"c":true}`)
	others := []string{`{"id":1,"s":"p/shop.t2","b":null,"c":null}`, `{"id":2,"s":"p/shop.t2","b":7,"c":null}`}
	requireRows(t, m.Catalog, "t", append(others, `{"id":1,"s":"p/shop.t1","b":null,"c":null}`)...)
	require.True(t, load.finish())
	requireRows(t, m.Catalog, "t", append(others, `{"id":2,"s":"p/shop.t1","b":null,"c":null}`, `{"id":3,"s":"p/shop.t1","b":null,"c":true}`)...)
}

func TestRenamedShardKeepsItsRowsUntilTheyAreLoadedAgain(t *testing.T) {
	s := upserts()
	s.SourceColumn = "s"
	m := newMirror(t, laketest.Local(t), s, "t")
	old := open(t, m, shape("old", "*id"), 1)
	old.put(`{"id":1}`)
	renamed := &stream{t: t, m: m, shape: shape("new", "*id"), Stream: &change.Stream{Pipeline: "p", Name: "shop.new", Generation: "g", Epoch: 1}}
	a := change.Alteration{SchemaChange: change.SchemaChange{Old: old.shape, New: renamed.shape}, Stream: old.Stream, Seq: 2, CanReload: true}
	require.NoError(t, m.Leave(t.Context(), a))
	a.Stream, a.Seq = renamed.Stream, 0
	opened, err := m.Alter(t.Context(), a)
	require.NoError(t, err)
	require.Equal(t, change.TableRenamed, opened.Stale)
	load := renamed.reload("r")
	load.put(`{"id":1} {"id":2}`)
	require.True(t, load.finish())
	require.Equal(t, []string{`{"id":1,"s":"p/shop.old"}`, `{"id":1,"s":"p/shop.new"} {"id":2,"s":"p/shop.new"}`}, history(t, m.Catalog))
}

func TestNewKeyArrivesWithTheSwap(t *testing.T) {
	catalog := laketest.Local(t)
	live := open(t, newMirror(t, catalog, upserts(), ""), shape("t", "*id a"), 1)
	live.put(`{"id":1,"a":1}`)
	live.alter("id *a", nil)
	live.alter("id *b c", map[string]string{"a": "b"})
	requireRows(t, catalog, "t", `{"id":1,"a":1}`)

	m := newMirror(t, catalog, upserts(), "")
	live.m, live.Epoch = m, 2
	opened, err := m.Open(t.Context(), live.Stream, live.seq+1, live.shape)
	require.NoError(t, err)
	require.NotEmpty(t, opened.Stale)
	require.False(t, opened.TakesChanges)
	load := live.reload("r")
	load.put(`{"id":1,"b":1,"c":1} {"id":1,"b":2,"c":1} {"id":2,"b":2,"c":2,"d":true}`)
	require.True(t, load.finish())
	require.Equal(t, []string{`{"id":1,"a":1}`, `{"id":1,"b":1,"c":1,"d":null} {"id":2,"b":2,"c":2,"d":true}`}, history(t, catalog))
	require.Equal(t, []int{2}, viewOf(t, catalog).Schema.IdentifierFieldIDs)
}

func TestNewerProcessTakesOverAReplacement(t *testing.T) {
	for _, resumes := range []bool{true, false} {
		t.Run(fmt.Sprint("resumes ", resumes), func(t *testing.T) {
			catalog := laketest.Local(t)
			live := open(t, newMirror(t, catalog, upserts(), ""), shape("t", "*id"), 1)
			live.put(`{"id":0}`)
			older := live.reload("r")
			older.put(`{"id":1}`)

			newer := open(t, newMirror(t, catalog, upserts(), ""), live.shape, 2)
			want := `{"id":3}`
			if resumes {
				newer = newer.replacing("r")
				found, err := newer.m.ResumeReplacement(t.Context(), newer.Stream, newer.shape)
				require.NoError(t, err)
				require.True(t, found)
				want = `{"id":1} {"id":3}`
			} else {
				discarded := strays(t, catalog)
				require.NotEmpty(t, discarded)
				newer = newer.reload("another")
				newer.m.Sink.Committers()[0].Wait()
				require.Empty(t, strays(t, catalog))
			}
			failed, err := older.m.Sink.Write(t.Context(), []write.Part{older.insert(`{"id":2}`)})
			require.NoError(t, err)
			require.ErrorIs(t, failed[0], fault.ErrSuperseded)
			_, err = older.m.FinishReplacement(t.Context(), older.Stream, older.shape)
			require.ErrorIs(t, err, fault.ErrSuperseded)

			newer.put(`{"id":3}`)
			require.True(t, newer.finish())
			require.Equal(t, []string{`{"id":0}`, want}, history(t, catalog))
		})
	}
}

func TestReplacementThatLostFilesIsNotSwappedIn(t *testing.T) {
	for _, suffix := range []string{".parquet", ".avro"} {
		t.Run(suffix, func(t *testing.T) {
			m := newMirror(t, laketest.Local(t), upserts(), "")
			live := open(t, m, shape("t", "*id"), 1)
			live.put(`{"id":0}`)
			load := live.reload("r")
			load.put(`{"id":1}`)
			view := viewOf(t, m.Catalog)
			record, err := replacement.Of(view, live.shape.Table)
			require.NoError(t, err)
			files, err := record.Files(t.Context(), view)
			require.NoError(t, err)
			files = slices.DeleteFunc(files, func(path string) bool { return !strings.HasSuffix(path, suffix) })
			require.NotEmpty(t, files)
			require.NoError(t, view.Store.Remove(t.Context(), files...))

			// A process that has none of the files in memory must not be stuck on them.
			fresh := open(t, newMirror(t, m.Catalog, upserts(), ""), live.shape, 1).replacing("r")
			fresh.seq = load.seq
			fresh.put(`{"id":2}`)
			require.False(t, fresh.finish())
			load = fresh.reload("another")
			load.put(`{"id":1} {"id":2}`)
			require.True(t, load.finish())
			require.Equal(t, []string{`{"id":0}`, `{"id":1} {"id":2}`}, history(t, m.Catalog))
		})
	}
}
