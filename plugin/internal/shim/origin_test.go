package shim

import (
	"context"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/format"
)

// funcInput is an input made of a function.
type funcInput func() (*service.Message, error)

func (funcInput) Connect(context.Context) error { return nil }
func (funcInput) Close(context.Context) error   { return nil }

func (read funcInput) Read(context.Context) (*service.Message, service.AckFunc, error) {
	msg, err := read()
	return msg, func(context.Context, error) error { return nil }, err
}

func TestAnOriginKeepsItsAddressThroughProcessorsAndBrokers(t *testing.T) {
	for processor, keepsMetadata := range map[string]bool{
		"mapping: root = this":            true,
		"mapping: meta = metadata()":      true,
		"unarchive: {format: json_array}": true,
		"mapping: meta = deleted()":       false,
	} {
		origin := &change.Origin{}
		var arrived *service.Message
		env := writingTo(t, func(batch service.MessageBatch) error {
			arrived = batch[0]
			return nil
		})
		sent := false
		require.NoError(t, env.RegisterInput("one", noFields(), func(*service.ParsedConfig, *service.Resources) (service.Input, error) {
			return funcInput(func() (*service.Message, error) {
				if sent {
					return nil, service.ErrEndOfInput
				}
				sent = true
				return WithOrigin(service.NewMessage([]byte("[1]")), origin), nil
			}), nil
		}))
		yaml := "input: {one: {}, processors: [" + processor + "]}\noutput: {broker: {outputs: [drop: {}, probe: {}]}}"
		require.NoError(t, build(t, env, yaml).Run(t.Context()))
		require.Equal(t, keepsMetadata, format.OriginOf(arrived) == origin, processor)
		require.Same(t, origin, FirstOrigin(arrived), processor)
	}
}
