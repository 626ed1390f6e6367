package shim

import (
	"errors"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
)

func TestAnInputThatGivesUpEndsItsStreamAndOnlyTheFlagSaysSo(t *testing.T) {
	failed.Store(false)
	env := service.NewEnvironment()
	reads := 0
	require.NoError(t, env.RegisterInput("broken", noFields(), func(_ *service.ParsedConfig, res *service.Resources) (service.Input, error) {
		return funcInput(func() (*service.Message, error) {
			reads++
			return nil, StopInput(res, res.Metrics().NewGauge("lag"), errors.New("the log is gone"))
		}), nil
	}))
	s := build(t, env, "input: {broken: {}}\noutput: {drop: {}}")
	require.NoError(t, s.Run(t.Context()))
	require.Equal(t, 1, reads)
	require.True(t, Failed())
	require.Contains(t, s.logged(), "The input has stopped: the log is gone")
}
