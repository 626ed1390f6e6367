package shim

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
)

// gatherInto returns a Starter of pieces, and the sizes of the batches that it starts. Each batch's last message fails.
func gatherInto(life context.Context, g Gathering) (Starter, chan int) {
	sizes := make(chan int, 100)
	return g.Starter(life, func(_ context.Context, batch service.MessageBatch) Result {
		sizes <- len(batch)
		return func() (map[int]error, error) { return map[int]error{len(batch) - 1: errors.New("last")}, nil }
	}), sizes
}

// rowsOf returns a piece that holds a stream's changes from one number up to another.
func rowsOf(stream *change.Stream, from, to uint64) (piece service.MessageBatch) {
	for n := from; n < to; n++ {
		piece = append(piece, WithOrigin(service.NewMessage([]byte("row")), &change.Origin{Shape: &change.Shape{}, Stream: stream, Seq: n, Count: 1}))
	}
	return piece
}

func TestPiecesAreGatheredByThePolicyAndGetTheirOwnResults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		life, stop := context.WithCancel(t.Context())
		add, sizes := gatherInto(life, Gathering{Count: 10, Bytes: 1000, Period: time.Minute})
		stream := &change.Stream{}
		first, second := add(life, rowsOf(stream, 0, 3)), add(life, rowsOf(stream, 3, 13))
		require.Equal(t, 13, <-sizes)
		failed, _ := first()
		require.Empty(t, failed)
		failed, _ = second()
		require.Equal(t, map[int]error{9: errors.New("last")}, failed)

		began := time.Now()
		add(life, rowsOf(stream, 13, 20))
		require.Equal(t, 7, <-sizes, "the twentieth message fills the second batch")
		add(life, service.MessageBatch{service.NewMessage(make([]byte, 1000))})
		require.Equal(t, 1, <-sizes)
		add(life, rowsOf(stream, 20, 22))
		require.Equal(t, 2, <-sizes)
		require.Equal(t, time.Minute, time.Since(began))

		add(life, rowsOf(stream, 22, 23))
		stop()
		require.Equal(t, 1, <-sizes)
		require.Equal(t, time.Minute, time.Since(began))
	})
}

func TestChangesThatAreAwaitedDoNotWaitForThePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		add, sizes := gatherInto(t.Context(), Gathering{Bytes: 1000, Period: time.Minute, Database: true})
		stream, began := &change.Stream{}, time.Now()
		stream.Await(5)
		add(t.Context(), rowsOf(stream, 0, 2))
		add(t.Context(), rowsOf(stream, 2, 5))
		require.Equal(t, 5, <-sizes)
		require.Zero(t, time.Since(began))

		// These are awaited only once they have come, and a processor has dropped the last.
		add(t.Context(), rowsOf(stream, 5, 7))
		time.Sleep(10 * time.Second)
		require.Empty(t, sizes)
		stream.Await(8)
		require.Equal(t, 2, <-sizes)
		require.Less(t, time.Since(began), 11*time.Second)
	})
}

func TestAFiniteInputsLastBatchDoesNotWaitForThePeriod(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rows.csv")
	require.NoError(t, os.WriteFile(path, []byte("id\n1\n2\n"), 0o600))
	for input, want := range map[string]int64{
		"generate: {count: 3, interval: '', mapping: root = 1}":             3,
		"file: {paths: [PATH]}":                                             3,
		"file: {paths: [PATH], auto_replay_nacks: false}":                   3,
		"csv: {paths: [PATH]}":                                              2,
		"sequence: {inputs: [file: {paths: [PATH]}, csv: {paths: [PATH]}]}": 5,
		"broker: {inputs: [file: {paths: [PATH]}, csv: {paths: [PATH]}]}":   5,
	} {
		var written atomic.Int64
		g := Gathering{Bytes: 1000, Period: 24 * time.Hour, MayEnd: true}
		env := withOutput(t, 16, func(*service.Resources) (service.BatchOutput, service.BatchPolicy) {
			quick := &gatherer{Gathering: g, life: t.Context(), tick: time.Millisecond, lastStart: time.Now()}
			quick.start = func(_ context.Context, batch service.MessageBatch) Result {
				written.Add(int64(len(batch)))
				return func() (map[int]error, error) { return nil, nil }
			}
			policy, err := TicketPolicy(quick.add)
			assert.NoError(t, err)
			policy.Period = "1ms"
			return funcOutput{write: func(batch service.MessageBatch) error {
				_, err := Redeem(batch)
				return err
			}}, policy
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		yaml := fmt.Sprintf("input: {%s}\noutput: {probe: {}}", strings.ReplaceAll(input, "PATH", path))
		require.NoError(t, build(t, env, yaml).Run(ctx), input)
		cancel()
		require.Equal(t, want, written.Load(), input)
	}
}

func TestAnInputThatIsOnlySilentHasNotEnded(t *testing.T) {
	written := make(chan struct{})
	env := writingTo(t, func(service.MessageBatch) error {
		close(written)
		return nil
	})
	s := build(t, env, "input: {generate: {interval: 24h, mapping: root = 1}}\noutput: {probe: {}}")
	go func() { _ = s.Run(t.Context()) }()
	<-written
	require.Eventually(t, func() bool { return strings.Contains(stacks(), "generateReader).ReadBatch") }, time.Minute, time.Millisecond)
	require.False(t, InputsEnded())
	require.NoError(t, s.Stop(t.Context()))
}
