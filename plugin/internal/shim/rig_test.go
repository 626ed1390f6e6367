package shim

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
)

// funcOutput is an output made of functions. connect may be nil.
type funcOutput struct {
	connect func() error
	write   func(service.MessageBatch) error
}

func (o funcOutput) Connect(context.Context) error {
	if o.connect == nil {
		return nil
	}
	return o.connect()
}

func (o funcOutput) WriteBatch(_ context.Context, batch service.MessageBatch) error {
	return o.write(batch)
}
func (funcOutput) Close(context.Context) error { return nil }

// stream is a real Benthos stream, with its endpoints and its log.
type stream struct {
	*service.Stream
	http.ServeMux
	mu  sync.Mutex
	log bytes.Buffer
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(p)
}

func (s *stream) logged() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

func (s *stream) get(path string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	s.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
	return reply
}

// noFields is the spec of a component that has no settings.
func noFields() *service.ConfigSpec {
	return service.NewConfigSpec().Field(service.NewIntField("unused").Default(0))
}

// withOutput returns an environment in which the output `probe` is what construct returns.
func withOutput(t *testing.T, inFlight int, construct func(*service.Resources) (service.BatchOutput, service.BatchPolicy)) *service.Environment {
	env := service.NewEnvironment()
	require.NoError(t, env.RegisterBatchOutput("probe", noFields(),
		func(_ *service.ParsedConfig, res *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
			output, policy := construct(res)
			return output, policy, inFlight, nil
		}))
	return env
}

// writingTo is withOutput for an output that takes one batch at a time.
func writingTo(t *testing.T, write func(service.MessageBatch) error) *service.Environment {
	return withOutput(t, 1, func(*service.Resources) (service.BatchOutput, service.BatchPolicy) {
		return funcOutput{write: write}, service.BatchPolicy{}
	})
}

func build(t *testing.T, env *service.Environment, yaml string) *stream {
	s := &stream{}
	b := env.NewStreamBuilder()
	require.NoError(t, b.SetYAML(yaml))
	b.SetLogger(slog.New(slog.NewTextHandler(s, nil)))
	b.SetHTTPMux(&s.ServeMux)
	var err error
	s.Stream, err = b.Build()
	require.NoError(t, err)
	return s
}

// oneMessage is the input of most tests.
const oneMessage = "input: {generate: {count: 1, interval: '', mapping: root = 1}}\n"
