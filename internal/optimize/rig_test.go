package optimize

import (
	"context"
	"fmt"
	"log/slog"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
)

const position, equality = iceberg.EntryContentPosDeletes, iceberg.EntryContentEqDeletes

var encodings = map[string]iceberg.ManifestEntryContent{"position": position, "equality": equality}

func order(id, n int) string {
	return fmt.Sprintf(`{"id":%d,"region":%s,"n":%d}`, id, []string{`"eu"`, `"null"`, `null`}[id%3], n)
}

// orders returns the rows with the ids from first up to end, at every step.
func orders(first, end, step, n int) (rows []string) {
	for id := first; id < end; id += step {
		rows = append(rows, order(id, n))
	}
	return rows
}

func newTable(t *testing.T, partitioned bool) *tabletest.Table {
	return tabletest.Create(t, laketest.Local(t), tabletest.Orders(partitioned))
}

func newOptimizer(t *testing.T, c Config) *Optimizer {
	o, err := New(c.Unlimited(), catalog.Config{}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return o
}

func run(t *testing.T, tb *tabletest.Table, c Config, effort Effort) Work {
	t.Helper()
	work, err := newOptimizer(t, c).Run(t.Context(), tb.Committer, Options{Effort: effort})
	require.NoError(t, err)
	return work
}

func health(t *testing.T, tb *tabletest.Table) Health {
	t.Helper()
	h, err := Examine(t.Context(), Defaults(), tb.Fresh())
	require.NoError(t, err)
	return h
}

func setProperty(tb *tabletest.Table, key, value string) {
	tb.Update(table.NewSetPropertiesUpdate(iceberg.Properties{key: value}))
}

func sortBy(t *testing.T, tb *tabletest.Table, fields ...table.SortField) {
	order, err := table.NewSortOrder(1, fields)
	require.NoError(t, err)
	tb.Update(table.NewAddSortOrderUpdate(&order), table.NewSetDefaultSortOrderUpdate(-1))
}

func ascending(id int) table.SortField {
	return table.SortField{SourceIDs: []int{id}, Transform: iceberg.IdentityTransform{}, Direction: table.SortASC, NullOrder: table.NullsFirst}
}

func descending(id int) table.SortField {
	return table.SortField{SourceIDs: []int{id}, Transform: iceberg.IdentityTransform{}, Direction: table.SortDESC, NullOrder: table.NullsLast}
}

// overtaken is a catalog in which something else happens just before each commit.
type overtaken struct {
	lake.Catalog
	before func()
}

func (o *overtaken) Commit(ctx context.Context, base *lake.Table, reqs []table.Requirement, updates []table.Update) (*lake.Table, error) {
	o.before()
	return o.Catalog.Commit(ctx, base, reqs, updates)
}

// runOvertaken optimizes as a second process whose first commit loses to what meanwhile does.
func runOvertaken(t *testing.T, tb *tabletest.Table, c Config, meanwhile func()) error {
	t.Helper()
	done := false
	second := tabletest.Open(t, &overtaken{Catalog: tb.Catalog, before: func() {
		if !done {
			done = true
			meanwhile()
		}
	}})
	_, err := newOptimizer(t, c).Run(t.Context(), second.Committer, Options{Effort: Full})
	require.True(t, done, "nothing was committed")
	second.Wait()
	return err
}

func requireAbandoned(t *testing.T, err error) {
	t.Helper()
	require.ErrorIs(t, err, commit.ErrAbandon)
}

// requireSame is ElementsMatch for many rows.
func requireSame(t *testing.T, want, got []string) {
	t.Helper()
	surplus := map[string]int{}
	for _, row := range got {
		surplus[row]++
	}
	for _, row := range want {
		surplus[row]--
	}
	for row, n := range surplus {
		if n != 0 {
			t.Fatalf("want %d rows, got %d; %+d of %s", len(want), len(got), n, row)
		}
	}
}
