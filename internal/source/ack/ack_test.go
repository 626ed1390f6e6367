package ack

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

type batch struct {
	Status
	n int
}

func TestOnlyTheUnbrokenRunIsRetired(t *testing.T) {
	for seed := range uint64(50) {
		var all []*batch
		for n := range 20 {
			all = append(all, &batch{n: n})
		}
		window := Window[*batch](slices.Clone(all))
		acked := make([]bool, len(all)+1)
		retired := 0
		for _, n := range rand.New(rand.NewPCG(seed, 0)).Perm(len(all)) {
			window.Ack(all[n])
			acked[n] = true
			firstUnacked := slices.Index(acked, false)
			require.Equal(t, all[retired:firstUnacked], window.Acked())
			window.Retire(func(b *batch) bool {
				require.Equal(t, retired, b.n)
				retired++
				return true
			})
			require.Equal(t, firstUnacked, retired)
		}
		require.Empty(t, window)
	}
}

func TestADeclinedBatchKeepsThoseAfterIt(t *testing.T) {
	window := Window[*batch]{{n: 0}, {n: 1}, {n: 2}}
	for _, b := range window {
		window.Ack(b)
	}
	window.Retire(func(b *batch) bool { return b.n != 1 })
	require.Len(t, window, 2)
	require.Equal(t, 1, window[0].n)
}

func TestAFailedBatchIsSentAgainAfterThoseBeforeItAndAGrowingPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := &batch{n: 0}, &batch{n: 1}
		window := Window[*batch]{first, second}
		var m Monitor
		queue := Queue[*batch]{Monitor: &m, MaySend: func(b *batch) bool { return window.MaySend(b) }}
		m.Lock()
		defer m.Unlock()
		queue.Push(second)
		pause := queue.Resend(queue.Take())

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		require.ErrorIs(t, m.Await(ctx, queue.Ready), context.DeadlineExceeded)
		window.Ack(first)
		window.Retire(func(*batch) bool { return true })
		require.Same(t, second, queue.Take())

		began := time.Now()
		longer := queue.Resend(second)
		require.Greater(t, longer, pause)
		require.NoError(t, m.Await(t.Context(), queue.Ready))
		require.Equal(t, longer, time.Since(began))
	})
}
