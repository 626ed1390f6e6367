package shim

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/gorilla/mux"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
)

// runCLI runs Benthos's command line, with the given stream's file as its last argument.
func runCLI(ctx context.Context, t *testing.T, env *service.Environment, yaml string, onParse func(*service.ParsedConfig) error, args ...string) {
	file := filepath.Join(t.TempDir(), "orders.yaml")
	require.NoError(t, os.WriteFile(file, []byte(yaml), 0o600))
	args = append(append([]string{"benthos"}, args...), "--set", "http.enabled=false", "--log.level", "off", file)
	status, err := service.RunCLIToCode(ctx, service.CLIOptSetArgs(args...), service.CLIOptSetEnvironment(env), service.CLIOptOnConfigParse(onParse))
	require.NoError(t, err)
	require.Zero(t, status)
}

func TestTheRouterIsFoundAndServesReady(t *testing.T) {
	var router *mux.Router
	runCLI(t.Context(), t, service.NewEnvironment(), oneMessage+"output: {drop: {}}", func(conf *service.ParsedConfig) error {
		router = Router(conf.Resources())
		return nil
	}, "run")
	require.NotNil(t, router)
	require.True(t, router.Match(httptest.NewRequest(http.MethodGet, "/ready", nil), &mux.RouteMatch{}))
	require.Nil(t, Router(service.MockResources()))
}
