package operate

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dlctest"
)

const rounds = 6

func (s *site) command(args ...string) *rig.Pipeline {
	p := rig.StartCommand(s.t, exec.Command(rig.Binary(s.t), args...))
	p.WaitLaunch()
	return p
}

// twoOutputs writes each row to the local warehouse and to DLC, with the optimizer on.
func (s *site) twoOutputs(lake *dlctest.Server, round int) string {
	fields := fmt.Sprintf("namespace: shop, write_mode: upsert, identifier_fields: [id], optimize: {enabled: true}, batching: {period: %dms}", 50+round)
	return s.input("") + fmt.Sprintf(`
output:
  broker:
    outputs:
      - {label: near, dlc_iceberg: {%[1]s, %[2]s}}
      - {label: far, dlc_iceberg: {%[1]s, %[3]s}}
`, fields, s.local(), lake.YAML())
}

func (s *site) requireInBoth(lake *dlctest.Server, want []rig.Row) {
	rig.RequireRows(s.t, want, rig.Scan(s.t, rig.Config(s.t, output(s.local())), "shop.orders"))
	rig.RequireRows(s.t, want, ordersOn(s.t, lake))
}

type usage struct{ goroutines, files float64 }

func (s *site) usage() usage { return usage{s.metric("go_goroutines"), s.metric("process_open_fds")} }

// waitLevel allows for what comes and goes, which is less than one leak in each round would leave.
func (s *site) waitLevel(p *rig.Pipeline, before usage) {
	s.t.Helper()
	const slack = rounds - 3
	require.Positive(s.t, before.goroutines)
	var now usage
	defer func() {
		if s.t.Logf("before: %+v, now: %+v", before, now); s.t.Failed() {
			_, stacks := s.call(http.MethodGet, "/debug/pprof/goroutine?debug=1", "")
			s.t.Log(stacks)
		}
	}()
	p.Until("goroutines and open files are level", func() bool {
		now = s.usage()
		return now.goroutines <= before.goroutines+slack && now.files <= before.files+slack
	})
}

func (s *site) debugHTTP() string {
	return strings.Replace(s.http(), "}", ", debug_endpoints: true}", 1)
}

func TestStreamsComeAndGoAndLeakNothing(t *testing.T) {
	s := newSite(t)
	lake := dlctest.Start(t, dlctest.Behaviour{})
	p := s.command("streams", "--observability", rig.Config(t, s.debugHTTP()))
	s.waitReady(p)
	var before usage
	for round := 1; round <= rounds; round++ {
		status, reply := s.call(http.MethodPost, "/streams/orders", s.twoOutputs(lake, round))
		require.Equal(t, http.StatusOK, status, reply)
		s.send("orders", id(round))
		s.waitAcknowledged(p, int64(round))
		status, reply = s.call(http.MethodDelete, "/streams/orders", "")
		require.Equal(t, http.StatusOK, status, reply)
		if round == 1 {
			before = s.usage()
		}
	}
	s.waitLevel(p, before)
	require.EqualValues(t, rounds, s.metric("dlc_rows_total", `stream="orders"`, `label="far"`))
	p.Stop()
	s.requireInBoth(lake, ids(1, rounds))
}

func TestBlockedStreamLeavesTheOthersRunning(t *testing.T) {
	s := newSite(t)
	p := s.command("streams", "--observability", rig.Config(t, s.http()),
		rig.WriteFile(t, "sound.yaml", s.input("")+output(s.local())),
		rig.WriteFile(t, "stuck.yaml", strings.Replace(s.input(""), group, "other", 1)+output(s.local(), noParking, "table_prefix: missing_", "create_table: false")))
	s.send("orders", id(1))
	p.Until("a table is blocked", func() bool { return s.metric("dlc_table_blocked", `stream="stuck"`) == 1 })
	s.waitUnready(p, "streams stuck are not connected")
	s.send("orders", id(2))
	s.waitAcknowledged(p, 2)
	rig.RequireRows(t, ids(1, 2), rig.Scan(t, rig.Config(t, output(s.local())), "shop.orders"))
}

func TestConfigReloadsLoseNothingAndLeakNothing(t *testing.T) {
	s := newSite(t)
	lake := dlctest.Start(t, dlctest.Behaviour{})
	config := rig.Config(t, s.debugHTTP()+s.twoOutputs(lake, 0))
	p := s.command("run", "--watcher", config)
	s.send("orders", id(0))
	s.waitAcknowledged(p, 1)
	// The status tables are kept in the background, with goroutines and connections that the first count must include.
	p.Until("both outputs' status is kept", func() bool {
		out, _ := rig.Command(t, "status", config)
		return strings.Count(out, "following") == 2
	})
	before := s.usage()
	for round := 1; round <= rounds; round++ {
		require.NoError(t, os.WriteFile(config, []byte(s.debugHTTP()+s.twoOutputs(lake, round)), 0o600))
		p.WaitCount(rig.PartitionsAssigned, round+1)
		s.send("orders", id(round))
		s.waitAcknowledged(p, int64(round+1))
	}
	s.waitLevel(p, before)
	p.Stop()
	s.requireInBoth(lake, ids(0, rounds))
}

func TestOneTableIsFilledAgainWithoutTouchingTheRest(t *testing.T) {
	s := newSite(t)
	p := rig.Start(t, s.yaml())
	for n := 1; n <= 2; n++ {
		s.send("orders", id(n))
		s.send("sound", id(n))
		s.waitAcknowledged(p, int64(2*n))
	}
	p.Stop()

	s.drop("orders")
	s.rewind()
	p = rig.Start(t, s.yaml())
	s.waitAcknowledged(p, 4)
	rig.RequireRows(t, ids(1, 2), rig.Scan(t, p.Config, "shop.orders"))
	rig.RequireRows(t, ids(1, 2), rig.Scan(t, p.Config, "shop.sound"))
	require.Zero(t, s.metric("dlc_commit_duration_seconds_count", `table="shop.sound"`))
}
