package write_test

import (
	"context"
	"sync"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/config"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/datafile"
	"github.com/dlc-iceberg/dlc-connect/internal/write"
)

func streamAt(epoch uint64) *change.Stream {
	return &change.Stream{Pipeline: "p", Name: "s", Generation: "g", Epoch: epoch}
}

// successor returns a second process, which has seen the table as it is now.
func (w *writer) successor() *writer {
	next := w.another()
	require.NoError(w.t, next.Validate(w.context(), next.target))
	return next
}

func TestANewOwnerThatStallsPutsNothingOldBack(t *testing.T) {
	for name, stale := range map[string]write.Part{"a value": put(`{"id":1,"v":"old"}`), "a delete": del(`{"id":1}`), "a truncate": truncate()} {
		t.Run(name, func(t *testing.T) {
			older, first, second := newWriter(t, upsertBy("id")), streamAt(1), streamAt(2)
			log := []write.Part{put(`{"id":1,"v":"first"}`), stale, put(`{"id":1,"v":"new"}`), put(`{"id":2,"v":"new"}`)}
			older.write(numbered(log[0], first, 0, 0))

			// The newer process stages its first batch, and the older one gets to the end before that is committed.
			newer := older.stalledBy(func() {
				for n := uint64(1); n < 4; n++ {
					older.write(numbered(log[n], first, n, n))
				}
			})
			for n := uint64(1); n < 4; n++ {
				newer.write(numbered(log[n], second, n, n))
			}
			newer.requireRows(`{"id":1,"v":"new"}`, `{"id":2,"v":"new"}`)
		})
	}
}

func TestABatchThatIsStagedWhenItsPartitionMovesIsNotCommitted(t *testing.T) {
	first, stream := newWriter(t, upsertBy("id")), streamAt(1)
	first.write(put(`{"id":0}`))
	w := first.stalledBy(func() {
		stream.Supersede()
		first.write(put(`{"id":1}`))
	})
	require.Len(t, w.try(numbered(put(`{"id":2}`), stream, 0, 0)), 1)
	w.requireRows(`{"id":0}`, `{"id":1}`)
}

func TestANewOwnerDoesNotSwapColumnsAgain(t *testing.T) {
	swap := msg(change.Alter, "")
	swap.Changes[0].Statement = &change.Statement{Renamed: map[string]string{"a": "b", "b": "a"}}
	older, first := newWriter(t, upsertBy("id")), streamAt(1)
	older.write(numbered(put(`{"id":1,"a":1,"b":2}`), first, 0, 0))
	newer := older.successor()
	older.write(numbered(swap, first, 1, 1))
	older.write(numbered(swap, first, 2, 2))
	second := streamAt(2)
	newer.write(numbered(swap, second, 1, 1))
	newer.write(numbered(swap, second, 2, 2))
	newer.requireRows(`{"id":1,"a":1,"b":2}`)
}

func TestClearingASourceGivesEachDataFileItsOwnDeleteFile(t *testing.T) {
	a, b := &change.Shape{Table: change.Table{Database: "a", Name: "t"}}, &change.Shape{Table: change.Table{Database: "b", Name: "t"}}
	s := upsertBy("id")
	s.SourceColumn, s.Encoding = "src", config.Equality
	w := newWriter(t, s)
	w.write(from(a, put(`{"id":1}`)), from(b, put(`{"id":1}`)))
	w.write(from(a, put(`{"id":2}`)), from(b, put(`{"id":2}`)))
	require.NoError(t, w.Control(w.context(), w.target, func(h write.Handle) error {
		_, err := h.Commit(w.context(), streamAt(1), func(*commit.View) (*write.Edit, error) { return &write.Edit{Clear: []change.Table{a.Table}}, nil })
		return err
	}))
	w.requireRows(`{"id":1,"src":"b.t"}`, `{"id":2,"src":"b.t"}`)

	var named []int
	_, deletes := w.outsider().Files()
	for _, f := range deletes {
		if f.Content == iceberg.EntryContentPosDeletes {
			positions, err := datafile.ReadPositions(t.Context(), w.view().Table, f)
			require.NoError(t, err)
			named = append(named, len(positions))
		}
	}
	require.Equal(t, []int{1, 1}, named)
}

// interposed is a catalog that lets something happen between the staging of a batch and its commit.
type interposed struct {
	lake.Catalog
	once      sync.Once
	meanwhile func()
}

func (c *interposed) Commit(ctx context.Context, base *lake.Table, requirements []table.Requirement, updates []table.Update) (*lake.Table, error) {
	c.once.Do(c.meanwhile)
	return c.Catalog.Commit(ctx, base, requirements, updates)
}

// stalledBy returns a second process, whose first commit waits for meanwhile.
func (w *writer) stalledBy(meanwhile func()) *writer {
	return writerOn(w.t, &interposed{Catalog: w.catalog, meanwhile: meanwhile}, *w.target.Settings, "")
}
