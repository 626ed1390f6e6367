package catalogs

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/resttest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/weedtest"
)

func restSite(url string) site { return newSite(catalog.Config{Type: catalog.REST, URL: url}) }

// behind returns the site with a switch in front of its catalog.
func (s site) behind(t *testing.T, front resttest.Switch) site {
	s.URL = resttest.Front(t, s.URL, front)
	return s
}

func TestOldJavaREST(t *testing.T) {
	t.Parallel()
	s := restSite(resttest.StartOld(t))
	contract(t, s)
	t.Run("unused schemas stay, since Iceberg 1.5 cannot remove them", func(t *testing.T) { require.Equal(t, 17, schemasAfterChurn(t, s)) })
}

func TestReferenceREST(t *testing.T) {
	t.Parallel()
	reference := restSite(resttest.Start(t))
	for name, test := range map[string]func(*testing.T, site){
		"as it is":             testReference,
		"like Glue":            testGlue,
		"like S3 Tables":       testS3Tables,
		"like Nessie":          testNessie,
		"like Lakekeeper":      testLakekeeper,
		"like Databricks":      testUnity,
		"planning scans":       testServerPlanning,
		"a tag as it expires":  testTagDuringExpiry,
		"losing an old commit": testLostCommit,
	} {
		t.Run(name, func(t *testing.T) { test(t, reference) })
	}
}

func testReference(t *testing.T, s site) {
	contract(t, s)
	testCommitMishaps(t, s)
	t.Run("an order that is unset beside a writer stays unset", func(t *testing.T) { testOrderUnsetBesideAWriter(t, s) })
	t.Run("unused schemas go", func(t *testing.T) { require.Equal(t, 12, schemasAfterChurn(t, s)) })
	t.Run("namespaces nest", func(t *testing.T) {
		s.namespace = "eu.shop"
		testLifeOfATable(t, s)
	})
}

func testLakekeeper(t *testing.T, s site) { contract(t, s.behind(t, resttest.Lakekeeper())) }

func testNessie(t *testing.T, s site) {
	s = s.behind(t, resttest.Nessie())
	s.hidesHistory = true
	contract(t, s)
	testCommitMishaps(t, s)
	t.Run("no setting lets files be removed that other branches may need", func(t *testing.T) {
		view := land(t, newCommitter(t, s), func(*commit.View) *commit.Change {
			return &commit.Change{Properties: iceberg.Properties{"gc.enabled": "true"}}
		})
		require.False(t, view.GCEnabled())
		require.True(t, view.Resettable)
	})
	t.Run("merged order files stay for other branches", func(t *testing.T) { testMergedOrderFilesStay(t, s) })
	t.Run("a compaction is not taken for the table's whole history", func(t *testing.T) {
		c := newCommitter(t, s)
		land(t, c, emptySnapshot)
		compacted := land(t, c, func(*commit.View) *commit.Change {
			return &commit.Change{Replace: true, Summary: iceberg.Properties{"test": "compaction"}}
		})
		require.False(t, compacted.OnlyRewrittenSince(0))
	})
}

func testGlue(t *testing.T, s site) {
	s, warehouse := s.behind(t, resttest.Glue()), t.TempDir()
	contract(t, s.with("warehouse-location", warehouse))
	t.Run("a table goes below its namespace, or else in the warehouse", func(t *testing.T) {
		_, err := s.open(t).Create(t.Context(), s.newName(), definition)
		requireRefusal(t, err, "set warehouse-location in catalog.properties")

		cat, name := s.with("warehouse-location", warehouse).open(t), s.newName()
		require.Equal(t, lake.Join(warehouse, "shop.db", name.Table), create(t, cat, name).Metadata.Location())
		name.Namespace = resttest.GlueLocatedNamespace
		require.Regexp(t, "/located/"+name.Table+"$", create(t, cat, name).Metadata.Location())
	})
	t.Run("a table of another format is refused", func(t *testing.T) {
		cat, name := s.open(t), lake.Name{Namespace: s.namespace, Table: resttest.GlueHiveTable}
		_, err := cat.Load(t.Context(), name)
		requireRefusal(t, err, "not an Iceberg table")
		requireRefusal(t, cat.Drop(t.Context(), name), "not an Iceberg table")
	})
}

func testS3Tables(t *testing.T, s site) {
	s = s.behind(t, resttest.S3Tables())
	s.Storage = weedStorage(weedtest.Start(t, resttest.TableBucket))
	s.Storage.Endpoint = resttest.TableBucketFront(t, s.Storage.Endpoint)
	s.alwaysPurges = true
	contract(t, s)
}

func testUnity(t *testing.T, reference site) {
	s := reference.behind(t, resttest.Unity())
	cat, name := s.open(t), s.newName()
	want := play(t, s, name, modes["append"])
	rig.RequireRows(t, want, readRows(t, cat, name))
	requireRefusal(t, cat.Drop(t.Context(), name), "deletes the files")

	_, err := cat.Create(t.Context(), s.newName(), definition)
	requireRefusal(t, err, "set write_mode to append")

	existing := load(t, cat, create(t, reference.open(t), s.newName()).Name)
	deletes := &table.Snapshot{
		SnapshotID: 1, SequenceNumber: 1,
		Summary: &table.Summary{Operation: table.OpDelete, Properties: iceberg.Properties{"added-delete-files": "1"}},
	}
	_, err = cat.Commit(t.Context(), existing, nil, []table.Update{table.NewAddSnapshotUpdate(deletes)})
	requireRefusal(t, err, "set write_mode to append")
}

func testServerPlanning(t *testing.T, s site) {
	name := create(t, s.open(t), s.newName()).Name
	for route, field := range map[string]string{resttest.GetConfig: "overrides", resttest.LoadTable: "config"} {
		planning := s.behind(t, resttest.Switch{Answer: func(c *resttest.Call) resttest.Reply {
			reply := c.Pass()
			if c.Route == route {
				resttest.Child(reply.Body, field)["scan-planning-mode"] = "server"
			}
			return reply
		}})
		_, err := planning.open(t).Load(t.Context(), name)
		requireRefusal(t, err, "sets scan-planning-mode to server")
	}
}

// testTagDuringExpiry has another engine tag a snapshot while the request that removes it is on its way.
func testTagDuringExpiry(t *testing.T, s site) {
	for label, replyLost := range map[string]bool{"answered": false, "unanswered": true} {
		t.Run(label, func(t *testing.T) {
			other, name := s.open(t), s.newName()
			w := s.start(t, name, modes["position"])
			w.write(history[0]...)
			tagged := load(t, other, name).Metadata.CurrentSnapshot().SnapshotID
			w.write(history[1]...)
			w.stop()

			base := load(t, other, name)
			var raced atomic.Bool
			cat := s.behind(t, resttest.Switch{Answer: func(c *resttest.Call) resttest.Reply {
				if len(c.Updates("remove-snapshots")) == 0 || raced.Swap(true) {
					return c.Pass()
				}
				_, err := other.Commit(t.Context(), base, nil, []table.Update{table.NewSetSnapshotRefUpdate("audit", tagged, table.TagRef, 0, 0, 0)})
				assert.NoError(t, err)
				if reply := c.Pass(); !replyLost {
					return reply
				}
				return resttest.Failure(http.StatusGatewayTimeout, "CommitStateUnknownException", "timed out")
			}}).open(t)
			c := commit.NewCommitter(context.WithoutCancel(t.Context()), cat, commit.NewView(load(t, cat, name)))
			c.MaxSnapshots = 1
			land(t, c, emptySnapshot)
			c.Wait()
			require.True(t, raced.Load())

			view := commit.NewView(load(t, other, name))
			audit := view.Metadata.SnapshotByName("audit")
			require.NotNil(t, audit, "the tag is gone")
			require.Equal(t, tagged, audit.SnapshotID)
			rig.RequireRows(t, upserted(history[0]), scanRows(t, view.At(audit)))

			next := s.start(t, name, modes["position"])
			next.write(history[2]...)
			rig.RequireRows(t, wanted(w, next), readRows(t, other, name))
		})
	}
}

// testLostCommit has the server acknowledge a commit that it then does not keep.
func testLostCommit(t *testing.T, s site) {
	var (
		mu        sync.Mutex
		forgotten *resttest.Reply
		forget    atomic.Bool
	)
	cat := s.behind(t, resttest.Switch{Answer: func(c *resttest.Call) resttest.Reply {
		mu.Lock()
		defer mu.Unlock()
		if c.Route == resttest.LoadTable && forget.Load() {
			return *forgotten
		}
		reply := c.Pass()
		if c.Route == resttest.LoadTable {
			forgotten = &reply
		}
		return reply
	}}).open(t)
	base := create(t, cat, s.newName())
	_, err := addSnapshot(t.Context(), cat, base, "lost")
	require.NoError(t, err)

	forget.Store(true)
	_, err = cat.Load(t.Context(), base.Name)
	forget.Store(false)
	requireRefusal(t, err, "has lost a commit that it acknowledged")
}
