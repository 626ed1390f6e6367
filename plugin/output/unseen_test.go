package output_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/table/tabletest"
	"github.com/dlc-iceberg/dlc-connect/plugin/output"
)

func (s *site) build(yaml string) *service.Stream {
	b := service.NewStreamBuilder()
	require.NoError(s.t, b.SetYAML(yaml+"\nhttp: {enabled: false}"))
	b.SetLogger(slog.New(slog.NewTextHandler(s, nil)))
	stream, err := b.Build()
	require.NoError(s.t, err)
	return stream
}

func TestAStreamBuiltInGoStopsBeforeItAppliesShuffledChanges(t *testing.T) {
	s := newLoneSite(t)
	stream := s.build(s.lines(false, `{"id":1}`) + "pipeline: {processors: [noop: {}]}\nshutdown_timeout: 1s\noutput: " +
		s.iceberg(intoOrders+"write_mode: upsert, identifier_fields: [id], on_bad_row: dead_letter, batching: {count: 1}"))
	done := make(chan error, 1)
	go func() { done <- stream.Run(context.WithoutCancel(t.Context())) }()
	s.awaitLog("set pipeline.threads: 1")
	_ = stream.StopWithin(2 * time.Second) // It cannot stop cleanly, since its batch is never written.
	<-done
	names, err := s.catalog.List(t.Context(), "")
	require.NoError(t, err)
	require.Empty(t, names)
}

func TestAStreamBuiltInGoRejectsOnlyIntoAFallback(t *testing.T) {
	s := newSite(t)
	rejecting := s.iceberg(intoOrders + "on_bad_row: reject")
	for _, yaml := range []string{rejecting, "{fallback: [{reject: no}, " + rejecting + "]}"} {
		require.ErrorContains(t, s.build("input: {file: {paths: []}}\noutput: "+yaml).Run(t.Context()), "no `fallback`")
	}
}

// Newer versions of Benthos give each message its old context back after a processor, and in strict mode keep a
// batch from the output once its policy has formed it.
func TestNoBatchWaitsForOneThatLostItsContextOrNeverCame(t *testing.T) {
	s := newSite(t)
	conf, err := output.Spec().ParseYAML(`{catalog: {warehouse: "`+s.dir+`"}, `+intoOrders+"}", nil)
	require.NoError(t, err)
	res := service.MockResources()
	out, policy, _, err := output.Construct(conf, res)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	require.NoError(t, out.Connect(ctx))
	batcher, err := policy.NewBatcher(res)
	require.NoError(t, err)
	for i := range 12 {
		batcher.Add(service.NewMessage([]byte(`{"n":1}`)))
		batch, err := batcher.Flush(ctx)
		require.NoError(t, err)
		require.NoError(t, ctx.Err())
		if i%4 == 3 {
			require.NoError(t, out.WriteBatch(ctx, service.MessageBatch{batch[0].WithContext(context.Background())}))
		}
	}
	require.NoError(t, out.Close(ctx))
	require.Len(t, tabletest.Rows(t, s.view("shop.orders")), 12)
}
