package shim

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
)

var errBlocked = errors.New("table shop.orders is blocked")

func alwaysBlocked() (changed <-chan struct{}, cause error) { return nil, errBlocked }

func TestBlockedWritesFailReadyInTurnAndAreNeitherRepeatedNorLogged(t *testing.T) {
	const batches = 3
	finish := make(chan struct{})
	var writes atomic.Int64
	var wrapper atomic.Pointer[ready]
	env := withOutput(t, batches, func(res *service.Resources) (service.BatchOutput, service.BatchPolicy) {
		output := UnreadyWhile(alwaysBlocked, funcOutput{write: func(batch service.MessageBatch) error {
			writes.Add(1)
			// Only the parked write finishes, so that another has to take its place.
			for w := wrapper.Load().parked.Load(); w == nil || w.ticket != ticketOf(batch); w = wrapper.Load().parked.Load() {
				time.Sleep(time.Millisecond)
			}
			<-finish
			return nil
		}}, res)
		wrapper.Store(output.(*ready))
		return output, ticketPolicy(t, func(context.Context, service.MessageBatch) Result { return nil })
	})
	s := build(t, env, numbers(batches)+"output: {label: lake, probe: {}}")
	done := make(chan error, 1)
	go func() { done <- s.Run(t.Context()) }()
	var last *backgroundWrite
	for range batches {
		require.Eventually(t, func() bool {
			if writes.Load() < batches || wrapper.Load().parked.Load() == last {
				return false
			}
			reply := s.get("/ready")
			body := reply.Body.Bytes()
			return reply.Code == http.StatusServiceUnavailable && strings.Contains(string(body), "not connected") &&
				strings.Contains(string(ExplainReady("/ready", body)), errBlocked.Error())
		}, time.Minute, time.Millisecond)
		last = wrapper.Load().parked.Load()
		finish <- struct{}{}
	}
	require.NoError(t, <-done)
	require.EqualValues(t, batches, writes.Load())
	require.NotContains(t, s.logged(), "level=ERROR")
}

// park returns a wrapper whose one write is parked until finish is closed.
func park(t *testing.T) (r service.BatchOutput, batch service.MessageBatch, finish chan struct{}) {
	finish = make(chan struct{})
	r = UnreadyWhile(alwaysBlocked, funcOutput{write: func(service.MessageBatch) error { <-finish; return nil }}, service.MockResources())
	t.Cleanup(func() { require.NoError(t, r.Close(context.Background())) })
	batch = service.MessageBatch{service.NewMessage(nil)}
	require.ErrorIs(t, r.WriteBatch(t.Context(), batch), service.ErrNotConnected)
	return r, batch, finish
}

func TestConnectFailsOnceIfBenthosHasMissedThatAWriteIsParked(t *testing.T) {
	r, batch, finish := park(t)
	require.ErrorIs(t, r.WriteBatch(t.Context(), batch), service.ErrNotConnected)
	require.EqualError(t, r.Connect(t.Context()), errBlocked.Error())
	close(finish)
	require.NoError(t, r.Connect(t.Context()))
	require.NoError(t, r.WriteBatch(t.Context(), batch))
}

func TestABatchThatIsNotOfferedAgainFailsTheProcess(t *testing.T) {
	failed.Store(false)
	synctest.Test(t, func(t *testing.T) {
		r, _, finish := park(t)
		close(finish)
		require.NoError(t, r.Connect(t.Context()))
		require.False(t, Failed())
		time.Sleep(2 * reofferWithin)
		require.True(t, Failed())
	})
}
