package catalogs

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// echoPart reports one table, and refuses each request with its first key.
type echoPart struct{}

func (echoPart) Report(r *status.Report) {
	r.Sources = append(r.Sources, status.Source{Database: "商店", Name: "orders", State: status.Following})
}

func (echoPart) Handle(_ context.Context, r status.Request) error {
	return fault.Refuse("%s", r.Keys[0])
}

func testStatus(t *testing.T, s site) {
	place := status.Place{Catalog: s.open(t), Namespace: s.namespace, Pipeline: s.newName().Table}
	id, err := place.Ask(t.Context(), status.Request{Kind: status.Repair, Keys: [][]byte{[]byte(`{"id":1}`)}})
	require.NoError(t, err)
	dropLater(t, place.Catalog, place.Name())

	board := status.Board{Place: place, Parts: []status.Part{echoPart{}}, Log: slog.New(slog.DiscardHandler)}
	board.Catalog = s.open(t)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { board.Run(ctx) })
	require.True(t, rig.Poll(func() bool {
		view, err := place.View(t.Context())
		return err == nil && view.Running == 1 && len(view.Sources) == 1
	}))
	require.EqualError(t, place.Await(t.Context(), id), `{"id":1}`)
}
