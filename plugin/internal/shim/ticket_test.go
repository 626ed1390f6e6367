package shim

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func text(msg *service.Message) string {
	body, _ := msg.AsBytes()
	return string(body)
}

// numbers is an input of the numbers from 1 to n.
func numbers(n int) string {
	return "input: {generate: {count: " + strconv.Itoa(n) + ", interval: '', mapping: root = counter()}}\n"
}

// ticketPolicy makes a batch of each message.
func ticketPolicy(t *testing.T, start Starter) service.BatchPolicy {
	policy, err := TicketPolicy(start)
	assert.NoError(t, err)
	policy.Count = 1
	return policy
}

func TestWritesStartInOrderAndEachBatchRedeemsItsOwnResult(t *testing.T) {
	const batches = 200
	var started int
	var redeemed atomic.Int64
	start := func(_ context.Context, batch service.MessageBatch) Result {
		started++
		assert.Equal(t, strconv.Itoa(started), text(batch[0]))
		assert.Error(t, batch[0].GetError())
		assert.Nil(t, ticketOf(batch), "a fallback must get the messages as they came")
		return func() (map[int]error, error) { return nil, errors.New(text(batch[0])) }
	}
	env := withOutput(t, 16, func(*service.Resources) (service.BatchOutput, service.BatchPolicy) {
		return funcOutput{write: func(batch service.MessageBatch) error {
			_, err := Redeem(batch)
			assert.EqualError(t, err, text(batch[0]))
			assert.NoError(t, batch[0].GetError())
			redeemed.Add(1)
			return nil
		}}, ticketPolicy(t, start)
	})
	yaml := numbers(batches) + `pipeline: {threads: 1, processors: [mapping: 'root = throw("no")']}` + "\noutput: {probe: {}}"
	require.NoError(t, build(t, env, yaml).Run(t.Context()))
	require.EqualValues(t, batches, redeemed.Load())
}

func TestABatchThatHasLostItsTicketOrAMessageFails(t *testing.T) {
	batch := service.MessageBatch{service.NewMessage(nil), service.NewMessage(nil)}
	carried, err := ticketer{func(context.Context, service.MessageBatch) Result { return nil }}.ProcessBatch(t.Context(), batch)
	require.NoError(t, err)
	for _, changed := range []service.MessageBatch{batch, carried[0][:1], carried[0][1:]} {
		_, err := Redeem(changed)
		require.ErrorIs(t, err, errNoTicket)
	}
}

func TestAUserCannotConfigureTheTicketProcessor(t *testing.T) {
	s := build(t, service.NewEnvironment(), "input: {generate: {count: 1, mapping: root = 1}, processors: [dlc_iceberg_ticket: {}]}\noutput: {drop: {}}")
	require.ErrorContains(t, s.Run(t.Context()), "remove it")
}
