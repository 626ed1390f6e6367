package feed

import (
	"context"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
	"github.com/dlc-iceberg/dlc-connect/internal/sync/progress"
)

// BenchmarkEmit takes rows from Emit to their acknowledgement, with a checkpoint after every tenth.
func BenchmarkEmit(b *testing.B) {
	w := newWorld()
	f := New(Config{Settings: source.Settings{Pipeline: "p", Log: slog.New(slog.DiscardHandler)}, Pack: true})
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	running := make(chan struct{})
	f.Reader = readerFunc(func(ctx context.Context, _ []byte) error {
		close(running)
		<-ctx.Done()
		return nil
	})
	claim, err := progress.InCache{Cache: w, Pipeline: "p"}.Claim(ctx)
	require.NoError(b, err)
	go func() { _ = f.Run(ctx, claim, w) }()
	go func() {
		for batch, err := f.Next(ctx); err == nil; batch, err = f.Next(ctx) {
			f.Ack(batch, nil)
		}
	}()
	<-running
	_, err = f.Announce(ctx, orders)
	require.NoError(b, err)

	insert := change.Change{Shape: orders, Op: change.Insert, Row: []byte(`{"id":123456,"customer":"Ada Lovelace","total":"19.90"}`)}
	checkpoint := at(1)
	for n := 0; b.Loop(); n++ {
		if err := f.Emit(ctx, insert); err != nil {
			b.Fatal(err)
		}
		if n%10 == 0 {
			f.Checkpoint(checkpoint)
		}
	}
}
