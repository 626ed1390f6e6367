package shim

import (
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheGoroutineProfileShowsThreadsBuffersAndConstruction(t *testing.T) {
	type sight struct{ building, built, threads, buffering bool }
	look := func(yaml string) (s sight) {
		env := withOutput(t, 1, func(*service.Resources) (service.BatchOutput, service.BatchPolicy) {
			s.building = BuildsStream()
			return funcOutput{write: func(service.MessageBatch) error {
				s.threads, s.buffering = RunsThreads(), RunsBuffer()
				s.built = assert.Eventually(t, func() bool { return !BuildsStream() }, time.Minute, time.Millisecond)
				return nil
			}}, service.BatchPolicy{}
		})
		require.NoError(t, build(t, env, oneMessage+yaml+"\noutput: {probe: {}}").Run(t.Context()))
		return s
	}
	require.Eventually(t, func() bool { return !RunsThreads() && !RunsBuffer() }, time.Minute, time.Millisecond, "other tests' streams end")
	require.Equal(t, sight{building: true, built: true}, look("pipeline: {threads: 1, processors: [noop: {}]}"))
	require.Equal(t, sight{building: true, built: true, threads: true, buffering: true}, look("buffer: {memory: {}}\npipeline: {processors: [noop: {}]}"))
}

func TestAFunctionThatBenthosHasRenamedIsNoticed(t *testing.T) {
	require.NoError(t, VerifyStacks())
	require.ErrorContains(t, verifyLinked(inThreads, "pipeline.(*Renamed)."), "no function's name starts with pipeline.(*Renamed).")
}
