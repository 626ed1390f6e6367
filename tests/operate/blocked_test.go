package operate

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

func TestABadRowFailsReadyAndIsNoFailureToConnect(t *testing.T) {
	for name, c := range map[string]struct {
		ready string
		start func(s *site, field string) *rig.Pipeline
	}{
		"run": {"/ready", func(s *site, field string) *rig.Pipeline { return rig.Start(s.t, s.yaml(field)) }},
		"resource": {"/ready", func(s *site, field string) *rig.Pipeline {
			resource := strings.Replace(strings.TrimSpace(output(s.local(), field)), "output: {", "output_resources: [{label: lake, ", 1) + "]\n"
			return rig.Start(s.t, s.http()+s.input("")+resource+"output: {resource: lake}\n")
		}},
		"streams": {"/shop/ready", func(s *site, field string) *rig.Pipeline {
			return s.command("streams", "--observability", rig.Config(s.t, s.http()), rig.WriteFile(s.t, "shop.yaml", s.input("")+output(s.local(), field)))
		}},
	} {
		for state, field := range map[string]string{"parked": "spool_namespace: spools", "blocked": noParking} {
			t.Run(name+" "+state, func(t *testing.T) {
				s := newSite(t)
				p := c.start(s, field)
				s.send("orders", id(1))
				s.waitAcknowledged(p, 1)
				s.send("orders", `{"id":"one"}`)
				p.Until("the endpoint fails with the cause", func() bool {
					status, reply := s.call(http.MethodGet, c.ready, "")
					return status == http.StatusServiceUnavailable && strings.Contains(reply, "table shop.orders is "+state+": bad row")
				})
				s.drop("orders")
				s.waitAcknowledged(p, 2)
				s.waitReady(p)
				require.Zero(t, s.metric("output_connection_failed"))
				p.Stop()
				require.NotContains(t, p.Log(), "Failed to connect")
				require.Equal(t, 1, strings.Count(p.Log(), "level=error"), p.Log())
			})
		}
	}
}
