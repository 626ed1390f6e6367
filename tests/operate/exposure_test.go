package operate

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

// secretive has a secret in each kind of place, and each holds "hunter2". Its input never gives a row.
func (s *site) secretive() string {
	return fmt.Sprintf(`
input:
  stdin: {}
output:
  broker:
    outputs:
      - dlc_iceberg:
          namespace: shop
          catalog: {warehouse: %q, properties: {header.Authorization: Bearer hunter2a}}
          storage: {credentials: {id: someone, secret: "${SECRET:hunter2b}"}}
          table_properties: {team: sales, s3.secret-access-key: hunter2c}
          optimize: {enabled: false, spark: {url: "hive2://user:hunter2d@%s"}}
      - http_client:
          url: "http://%[2]s/rows?access_token=hunter2e"
          headers: {X-Api-Key: hunter2f}
          basic_auth: {enabled: true, username: someone, password: hunter2g}
`, s.warehouse, s.address)
}

func TestServerListensOnLoopbackByDefault(t *testing.T) {
	for _, yaml := range []string{"input: {stdin: {}}", "http: {debug_endpoints: true}"} {
		out, err := rig.Command(t, "echo", rig.WriteFile(t, "pipeline.yaml", yaml))
		require.NoError(t, err)
		assert.Contains(t, out, "address: 127.0.0.1:4195")
	}
}

func TestVariableMovesTheServer(t *testing.T) {
	s := newSite(t)
	config := rig.WriteFile(t, "pipeline.yaml", "input: {stdin: {}}")
	variables := rig.WriteFile(t, "pipeline.env", "DLC_HTTP_ADDRESS="+s.address+"\n")
	// A program that ignored the variable would listen elsewhere, so it is asked before it is started.
	out, err := rig.Command(t, "echo", "--env-file", variables, config)
	require.NoError(t, err)
	require.Contains(t, out, "address: "+s.address)
	s.waitReady(s.command("run", "--env-file", variables, config))
}

func TestEchoHidesSecrets(t *testing.T) {
	out, err := rig.Command(t, "echo", "--set", "logger.level=WARN", rig.Config(t, newSite(t).secretive()))
	require.NoError(t, err)
	assert.NotContains(t, out, "hunter2")
	assert.Contains(t, out, "team: sales")
	assert.Contains(t, out, "level: WARN")

	out, err = rig.Command(t, "echo", "--help")
	require.NoError(t, err)
	assert.Contains(t, out, "--resources")
	_, err = rig.Command(t, "echo", "absent.yaml")
	assert.ErrorContains(t, err, "absent.yaml")
}

func TestStreamsAPIHidesSecrets(t *testing.T) {
	s := newSite(t)
	p := s.command("streams", "--observability", rig.Config(t, s.http()), rig.WriteFile(t, "orders.yaml", s.secretive()))
	s.waitReady(p)
	for _, path := range []string{"/streams/orders", "/benthos/streams/orders"} {
		status, reply := s.call(http.MethodGet, path, "")
		require.Equal(t, http.StatusOK, status, reply)
		assert.NotContains(t, reply, "hunter2")
		assert.Contains(t, reply, `"team":"sales"`)
		var stream struct{ Active bool }
		require.NoError(t, json.Unmarshal([]byte(reply), &stream))
		assert.True(t, stream.Active)
	}
	status, _ := s.call(http.MethodGet, "/streams/absent", "")
	assert.Equal(t, http.StatusNotFound, status)
}

func TestDebugEndpointsHideSecrets(t *testing.T) {
	s := newSite(t)
	s.waitReady(rig.Start(t, s.debugHTTP()+s.secretive()))
	for _, path := range []string{"/debug/config/json", "/debug/config/yaml"} {
		_, reply := s.call(http.MethodGet, path, "")
		assert.NotContains(t, reply, "hunter2")
		assert.Contains(t, reply, "sales")
	}
}

func TestReadyQuotesNoRow(t *testing.T) {
	s := newSite(t)
	p := rig.Start(t, s.yaml("columns: [{name: id, type: INT}]"))
	s.send("orders", `{"id":"123-45-6789"}`)
	s.waitUnready(p, "table shop.orders is parked: bad row")
	for _, path := range []string{"/ready", "/metrics"} {
		_, reply := s.call(http.MethodGet, path, "")
		assert.NotContains(t, reply, "123-45-6789")
	}
	p.WaitMessage("123-45-6789")
}

// givingUp is a pipeline whose input stops on an error.
func (s *site) givingUp() string {
	file := rig.WriteFile(s.t, "rows.jsonl", id(1234567890)+"\n")
	return fmt.Sprintf("input: {file: {paths: [%q], scanner: {dlc_lines: {max_line_bytes: 12}}}}\n", file) + output(s.local(), "table: orders")
}

func TestWatchedPipelineWhoseInputGaveUpFailsReady(t *testing.T) {
	s := newSite(t)
	s.waitUnready(s.command("run", "--watcher", rig.Config(t, s.http()+s.givingUp())), "stream terminated")
}

func TestStreamWhoseInputGaveUpFailsReady(t *testing.T) {
	s := newSite(t)
	p := s.command("streams", "--observability", rig.Config(t, s.http()), rig.WriteFile(t, "orders.yaml", s.givingUp()))
	s.waitUnready(p, "the input of a stream has stopped")
	status, reply := s.call(http.MethodDelete, "/streams/orders", "")
	require.Equal(t, http.StatusOK, status, reply)
	s.waitReady(p)
}
