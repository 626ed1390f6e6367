package link

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/sync/feed"
	"github.com/dlc-iceberg/dlc-connect/plugin/internal/pipeline"
)

func newInput(t *testing.T) *Input {
	in, err := NewInput(service.MockResources(), "dlc_kafka")
	require.NoError(t, err)
	return in
}

// offer constructs an output, and connects it unless it is nil.
func offer(in *Input, stream, label string, output *Output) *Offer {
	o := NewOffer(in.res, feed.Audit{})
	o.stream, o.label = stream, label
	o.Connect(output)
	return o
}

func TestFindTakesTheOnlyOutputOfTheStreamOrTheOneWithTheLabel(t *testing.T) {
	in, lake, audit := newInput(t), &Output{}, &Output{}
	offer(in, "another stream", "lake", &Output{})
	_, err := in.Find(t.Context(), "")
	require.ErrorIs(t, err, ErrNoOutput)

	offer(in, "", "lake", lake)
	second := offer(in, "", "audit", audit)
	_, err = in.Find(t.Context(), "")
	require.ErrorContains(t, err, "has 2 dlc_iceberg outputs")
	_, err = in.Find(t.Context(), "typo")
	require.ErrorContains(t, err, `has the label "typo"`)
	found, err := in.Find(t.Context(), "audit")
	require.NoError(t, err)
	require.Same(t, audit, found)

	second.Withdraw()
	found, err = in.Find(t.Context(), "")
	require.NoError(t, err)
	require.Same(t, lake, found)
}

func TestFindAndGroupWaitForOutputsToConnect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, lake, audit := newInput(t), &Output{}, &Output{}
		first, second := offer(in, "", "lake", nil), offer(in, "", "audit", nil)
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := in.Find(ended, "lake")
		require.ErrorIs(t, err, context.Canceled)

		go func() { synctest.Wait(); first.Connect(lake) }()
		found, err := in.Find(t.Context(), "lake")
		require.NoError(t, err)
		require.Same(t, lake, found)

		_, err = in.Group(ended, lake)
		require.ErrorIs(t, err, context.Canceled)
		go func() { synctest.Wait(); second.Connect(audit) }()
		_, err = in.Group(t.Context(), lake)
		require.NoError(t, err)
	})
}

func TestAnInputReadsWhatAnyOutputAudits(t *testing.T) {
	in := newInput(t)
	NewOffer(in.res, feed.Audit{Enabled: true, OldRows: true})
	NewOffer(in.res, feed.Audit{})
	require.Equal(t, feed.Audit{Enabled: true, OldRows: true}, in.Audit())
}

func TestAnAcknowledgementFromABufferCountsAsAFailureAndStopsTheInput(t *testing.T) {
	in := newInput(t)
	var reported error
	ack := in.Ack(func(failure error) { reported = failure })
	require.NoError(t, ack(t.Context(), nil))
	require.NoError(t, reported)
	require.NoError(t, in.Err())

	in.buffered = func() bool { return true }
	require.NoError(t, ack(t.Context(), nil))
	require.ErrorIs(t, reported, pipeline.ErrBuffer)
	require.ErrorIs(t, in.Err(), pipeline.ErrBuffer)
}
