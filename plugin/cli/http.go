package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gorilla/mux"
	"github.com/redpanda-data/benthos/v4/public/service"
	ucli "github.com/urfave/cli/v2"

	"github.com/dlc-iceberg/dlc-connect/plugin/internal/shim"
)

const (
	loopbackAddress = "127.0.0.1:4195"
	// addressVariable replaces the default of http.address, as a container needs.
	addressVariable = "DLC_HTTP_ADDRESS"
)

// server makes Benthos's HTTP server safe to leave as it comes.
type server struct {
	// streamsAPI says that the server will take and give out the configurations of streams.
	streamsAPI bool
	// streams is set once the streams command has started its pipelines.
	streams     atomic.Pointer[service.RunningStreamSummary]
	streamsMode bool
}

func (s *server) readFlags(c *ucli.Context) {
	s.streamsMode = c.Command.Name == "streams"
	s.streamsAPI = s.streamsMode && !c.Bool("no-api")
}

// defaultAddress ignores the variable where the streams API is served. Whoever reaches that API can run any
// pipeline, so only the configuration, which can also set a password, opens it to the network.
func (s *server) defaultAddress() string {
	if s.streamsAPI {
		return loopbackAddress
	}
	return cmp.Or(os.Getenv(addressVariable), loopbackAddress)
}

func (s *server) schema() *service.ConfigSchema {
	schema := service.GlobalEnvironment().FullConfigSchema(version())
	schema.SetFieldDefault(s.defaultAddress(), "http", "address")
	return schema
}

// guard puts filter before the endpoints. Benthos calls it before it adds those of the streams API.
func (s *server) guard(conf *service.ParsedConfig) error {
	if router := shim.Router(conf.Resources()); router != nil {
		router.Use(s.filter)
		return nil
	}
	enabled, _ := conf.FieldBool("http", "enabled")
	if enabled && s.streamsAPI {
		return errors.New("with this version of Benthos the streams API would give out passwords: start with --no-api")
	}
	if enabled {
		conf.Resources().Logger().Warn("With this version of Benthos /ready cannot name a blocked table, and /debug/config may show secrets")
	}
	return nil
}

func (s *server) started(streams *service.RunningStreamSummary) {
	if s.streamsMode {
		s.streams.Store(streams)
	}
}

func (s *server) filter(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Each route also stands below http.root_path.
		route, _ := mux.CurrentRoute(r).GetPathTemplate()
		switch {
		case strings.HasSuffix(route, "/streams/{id}") && r.Method == http.MethodGet:
			rewrite(w, r, next, scrubStream)
		case strings.HasSuffix(route, "/debug/config/json"):
			rewrite(w, r, next, scrubJSON)
		case strings.HasSuffix(route, "/debug/config/yaml"):
			rewrite(w, r, next, scrubYAML)
		case strings.HasSuffix(route, "/ready"):
			s.ready(w, r, next, route)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// ready says why an output is blocked. It also fails while a table is parked, or the input of a stream has
// given up, which Benthos takes for a stream that has done its work.
func (s *server) ready(w http.ResponseWriter, r *http.Request, next http.Handler, route string) {
	reply := httptest.NewRecorder()
	next.ServeHTTP(reply, r)
	// One stream's own endpoint answers in JSON, and already knows.
	allStreams := reply.Code == http.StatusOK && !json.Valid(reply.Body.Bytes())
	if streams := s.streams.Load(); allStreams && streams != nil && shim.Failed() && slices.ContainsFunc(streams.ConnectionStatuses(), stoppedInput) {
		http.Error(w, "the input of a stream has stopped: the log says why", http.StatusServiceUnavailable)
		return
	}
	if body := shim.ObjectToReady(route, reply.Body.Bytes()); body != nil && reply.Code == http.StatusOK {
		reply.Code = http.StatusServiceUnavailable
		send(w, reply, body)
		return
	}
	send(w, reply, shim.ExplainReady(route, reply.Body.Bytes()))
}

func stoppedInput(status service.ConnectionStatus) bool {
	return !status.Active() && slices.Contains(status.Path(), "input")
}

// rewrite passes the body of a successful reply through edit.
func rewrite(w http.ResponseWriter, r *http.Request, next http.Handler, edit func([]byte) ([]byte, error)) {
	reply := httptest.NewRecorder()
	next.ServeHTTP(reply, r)
	if reply.Code != http.StatusOK {
		send(w, reply, reply.Body.Bytes())
		return
	}
	body, err := edit(reply.Body.Bytes())
	if err != nil {
		// The error may quote the configuration.
		http.Error(w, "the configuration cannot be shown without its secrets", http.StatusInternalServerError)
		return
	}
	send(w, reply, body)
}

func send(w http.ResponseWriter, reply *httptest.ResponseRecorder, body []byte) {
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = w.Write(body)
}
