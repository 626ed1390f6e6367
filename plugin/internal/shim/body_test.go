package shim

import (
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
)

func TestAStructuredMessageIsSpelledWithNothingLost(t *testing.T) {
	for value, want := range map[string]string{
		`1`:                           `{"v":1}`,
		`"NaN".number()`:              `{"v":"NaN"}`,
		`"ff".decode("hex").string()`: "{\"v\":\"\xff\"}",
	} {
		var body []byte
		env := writingTo(t, func(batch service.MessageBatch) (err error) {
			body, err = Body(batch[0])
			return err
		})
		require.NoError(t, build(t, env, "input: {generate: {count: 1, interval: '', mapping: 'root.v = "+value+"'}}\noutput: {probe: {}}").Run(t.Context()))
		require.Equal(t, want, string(body))
	}
}
