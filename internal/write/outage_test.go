package write_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

// longOutage is a catalog whose first commit fails after so long that another process has removed its files as orphans.
type longOutage struct {
	lake.Catalog
	writer  *writer
	removed int
}

func (c *longOutage) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	if c.removed > 0 {
		return c.Catalog.Commit(ctx, base, reqs, updates)
	}
	c.writer.Committers()[0].Clock = func() time.Time { return time.Now().Add(commit.MinOrphanAge) }
	return nil, errors.Join(errors.New("unreachable"), base.Store.List(ctx, lake.Join(base.Metadata.Location(), "data"), func(o lake.Object) error {
		c.removed++
		return base.Store.Remove(ctx, o.URI)
	}))
}

func TestFilesAreWrittenAgainAfterALongOutage(t *testing.T) {
	catalog := &longOutage{Catalog: laketest.Local(t)}
	w := writerOn(t, catalog, upsertBy("id"), "")
	catalog.writer = w
	w.write(put(`{"id":1}`))
	require.Equal(t, 1, catalog.removed)
	w.requireRows(`{"id":1}`)
}

// Partial updates and truncates read the table while a batch is worked out, and a failure there must not leave half a result.
func TestModelInAStorm(t *testing.T) {
	for seed := range uint64(16) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			m, reader := newModel(t, seed)
			m.partialMoves = true
			w := writerOn(t, laketest.Storm(reader.catalog, seed), *reader.target.Settings, reader.keys.Directory)
			for range 8 {
				parts := make([]write.Part, 1+m.IntN(60))
				for i := range parts {
					parts[i] = m.next()
				}
				w.writeAll(m.cut(parts))
				reader.requireRows(m.want()...)
				if m.IntN(3) == 0 {
					w = w.restart()
				}
			}
		})
	}
}

// lostReply is a catalog whose first commit lands unanswered, and which then cannot be read a number of times.
type lostReply struct {
	lake.Catalog
	outage int32
	lost   atomic.Bool
	left   atomic.Int32
}

func (c *lostReply) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	t, err := c.Catalog.Commit(ctx, base, reqs, updates)
	if c.lost.Swap(true) {
		return t, err
	}
	c.left.Store(c.outage)
	return nil, laketest.ErrStorm
}

func (c *lostReply) Load(ctx context.Context, name lake.Name) (*lake.Table, error) {
	if c.left.Add(-1) >= 0 {
		return nil, laketest.ErrStorm
	}
	return c.Catalog.Load(ctx, name)
}

func TestRenameIsMadeOnceThoughItsReplyIsLost(t *testing.T) {
	for name, c := range map[string]struct {
		renamed map[string]string
		want    string
	}{
		"swap":  {map[string]string{"a": "b", "b": "a"}, `{"id":1,"b":2,"a":3}`},
		"chain": {map[string]string{"a": "old", "b": "a"}, `{"id":1,"old":2,"a":3}`},
	} {
		// The longer outages outlast the commit's own attempts, so the batch is staged again.
		for _, outage := range []int32{0, 7, 10} {
			t.Run(fmt.Sprint(name, outage), func(t *testing.T) {
				t.Parallel()
				s := upsertBy("id")
				s.OnBadRow = config.DeadLetter
				reader := newWriter(t, s)
				reader.write(put(`{"id":1,"a":2,"b":3}`))
				rename := msg(change.Alter, "")
				rename.Changes[0].Statement = &change.Statement{Renamed: c.renamed}
				writerOn(t, &lostReply{Catalog: reader.catalog, outage: outage}, s, "").write(rename)
				reader.requireRows(c.want)
				require.Empty(t, reader.rowsOf(deadLetters))
			})
		}
	}
}

func TestSourcesKeyIsRenamedThoughTheReplyIsLost(t *testing.T) {
	catalog := &lostReply{Catalog: laketest.Local(t), outage: 7}
	def := tabletest.Orders(false)
	def.Schema = iceberg.NewSchema(0, def.Schema.Fields()...)
	def.Properties = iceberg.Properties{"format-version": "2", "write.upsert.enabled": "true"}
	_, err := catalog.Create(t.Context(), orders, def)
	require.NoError(t, err)
	w := writerOn(t, catalog, upsertBy(), "")
	catalog.lost.Store(true)
	w.write(from(&change.Shape{Key: []string{"id"}}, put(`{"id":1,"n":1}`)))
	catalog.lost.Store(false)
	rename := msg(change.Alter, "")
	rename.Changes[0].Statement = &change.Statement{Renamed: map[string]string{"id": "k"}}
	w.write(numbered(rename, &change.Stream{Pipeline: "p", Name: "s"}, 0, 0))
	w.write(from(&change.Shape{Key: []string{"k"}}, put(`{"k":1,"n":2}`)))
	w.requireRows(`{"k":1,"region":null,"n":2}`)
}
