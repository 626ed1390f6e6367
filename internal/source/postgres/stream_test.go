package postgres

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBacklogKeepsOrderWithinItsBudget(t *testing.T) {
	buffer := make([]byte, backlogBudget/2)
	b := backlog{receive: func() ([]byte, error) {
		buffer[0]++
		return buffer, nil
	}}
	for position := range 2 {
		_, err := b.peek(position)
		require.NoError(t, err)
	}
	_, err := b.peek(2)
	require.ErrorIs(t, err, errTooFar)
	for want := range byte(3) {
		msg, err := b.next()
		require.NoError(t, err)
		require.Equal(t, want+1, msg[0])
	}
	require.Zero(t, b.size)
}
