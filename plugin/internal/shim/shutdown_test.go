package shim

import (
	"context"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
)

type closeWatcher struct {
	funcOutput
	closed chan context.Context
}

func (o closeWatcher) Close(ctx context.Context) error {
	o.closed <- ctx
	return nil
}

func TestCloseHasNoDeadlineSoOneIsTakenFromTheConfiguration(t *testing.T) {
	output := closeWatcher{funcOutput{write: func(service.MessageBatch) error { return nil }}, make(chan context.Context, 1)}
	env := withOutput(t, 1, func(*service.Resources) (service.BatchOutput, service.BatchPolicy) {
		return output, service.BatchPolicy{}
	})
	var s Shutdown
	runCLI(t.Context(), t, env, oneMessage+"output: {probe: {}}\nshutdown_delay: 1ms\nshutdown_timeout: 40s", func(conf *service.ParsedConfig) error {
		s.Configure(conf)
		return nil
	}, "run")
	require.Equal(t, time.Millisecond+20*time.Second, s.patience)
	require.Nil(t, (<-output.closed).Done())
}
