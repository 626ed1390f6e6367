package shim

import (
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/fault"
)

func TestARefusalToConnectIsRetriedButLoggedOnce(t *testing.T) {
	attempts := 0
	env := withOutput(t, 1, func(*service.Resources) (service.BatchOutput, service.BatchPolicy) {
		return QuietConnect(funcOutput{
			write: func(service.MessageBatch) error { return nil },
			connect: func() error {
				attempts++
				if attempts < 3 {
					return fault.Refuse("no such table")
				}
				return nil
			},
		}), service.BatchPolicy{}
	})
	s := build(t, env, oneMessage+"output: {probe: {}}")
	require.NoError(t, s.Run(t.Context()))
	require.Equal(t, 3, attempts)
	require.Equal(t, 1, strings.Count(s.logged(), "no such table"))
}
