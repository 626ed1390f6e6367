package shim

import (
	"context"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
)

func TestAComponentLearnsItsPath(t *testing.T) {
	var own *service.Resources
	env := withOutput(t, 1, func(res *service.Resources) (service.BatchOutput, service.BatchPolicy) {
		own = res
		return funcOutput{write: func(service.MessageBatch) error { return nil }}, service.BatchPolicy{}
	})
	require.NoError(t, build(t, env, oneMessage+"output: {fallback: [{reject: no}, {probe: {}}]}").Run(t.Context()))
	require.Equal(t, []string{"output", "fallback", "1"}, Path(own))
	require.Empty(t, Stream(own))
	require.NoError(t, Verify(own))
}

func TestResourcesWhosePlaceCannotBeReadAreRefusedUnlessMocked(t *testing.T) {
	require.NoError(t, Verify(service.MockResources()))
	if _, public := any(&service.Resources{}).(placed); !public {
		require.ErrorContains(t, Verify(&service.Resources{}), "does not work with this version of Benthos")
	}
}

func TestAComponentLearnsItsStreamInStreamsMode(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var id string
	env := withOutput(t, 1, func(res *service.Resources) (service.BatchOutput, service.BatchPolicy) {
		id = Stream(res)
		return funcOutput{write: func(service.MessageBatch) error { stop(); return nil }}, service.BatchPolicy{}
	})
	runCLI(ctx, t, env, oneMessage+"output: {probe: {}}", func(*service.ParsedConfig) error { return nil }, "streams")
	require.Equal(t, "orders", id)
}
