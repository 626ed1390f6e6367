package operate

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/dlctest"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/flaky"
)

func TestBlockedTableFailsReadyAndHoldsTheOthersBack(t *testing.T) {
	for _, inFlight := range []int{1, 4} {
		t.Run(fmt.Sprint(inFlight, " in flight"), func(t *testing.T) {
			s := newSite(t)
			p := rig.Start(t, s.http()+s.input(bareMetadata)+output(s.local(), noParking, fmt.Sprint("max_in_flight: ", inFlight)))
			s.send("orders", id(1))
			s.send("sound", id(1))
			s.waitAcknowledged(p, 2)
			s.waitReady(p)

			s.send("orders", `{"id":"one"}`)
			s.waitUnready(p, "table shop.orders is blocked: bad row")
			for n := 2; n <= 4; n++ {
				s.send("sound", id(n))
				retries := s.metric("dlc_retries_total", orders, `cause="refusal"`)
				p.Until("the row is tried again", func() bool { return s.metric("dlc_retries_total", orders) > retries })
			}
			s.waitUnready(p, "shop.orders")
			require.EqualValues(t, 1, s.metric("dlc_table_blocked", orders))
			require.Zero(t, s.metric("dlc_table_blocked", `table="shop.sound"`))
			require.EqualValues(t, 2, s.Committed(group))
			rig.RequireRows(t, ids(1, 1), rig.Scan(t, p.Config, "shop.sound"))
			require.LessOrEqual(t, strings.Count(p.Log(), "level=error"), 2)

			s.drop("orders")
			s.waitAcknowledged(p, 6)
			s.waitReady(p)
			require.Zero(t, s.metric("dlc_table_blocked"))
			rig.RequireRows(t, ids(1, 4), rig.Scan(t, p.Config, "shop.sound"))
			rig.RequireRows(t, rig.Rows(t, `{"id":"one"}`), rig.Scan(t, p.Config, "shop.orders"))
		})
	}
}

func TestCatalogThatIsDownFailsReady(t *testing.T) {
	s := newSite(t)
	var down atomic.Bool
	network := flaky.New(t, func([]byte) flaky.Fault {
		if down.Load() {
			return flaky.Dropped
		}
		return flaky.None
	})
	lake := dlctest.Start(t, dlctest.Behaviour{})
	catalog := strings.Replace(lake.YAML(), lake.URL, network.Route(lake.URL), 1)

	down.Store(true)
	p := rig.Start(t, s.http()+s.input(bareMetadata)+output(catalog, "table: orders")+"logger: {format: json}\n")
	s.waitUnready(p, `"error"`)
	down.Store(false)
	s.send("orders", id(1))
	s.waitAcknowledged(p, 1)
	s.waitReady(p)

	down.Store(true)
	for n := 2; n <= 20; n++ {
		s.send("orders", id(n))
	}
	s.waitUnready(p, "table shop.orders is blocked")
	require.Positive(t, s.metric("dlc_retries_total", orders, `cause="fault"`))
	require.EqualValues(t, 1, s.Committed(group))
	_, reply := s.call(http.MethodGet, "/ready", "")
	down.Store(false)
	s.waitAcknowledged(p, 20)
	s.waitReady(p)
	p.Stop()
	rig.RequireRows(t, ids(1, 20), ordersOn(t, lake))

	require.NotContains(t, p.Log()+reply, dlctest.SecretKey)
	for line := range strings.Lines(p.Log()) {
		require.True(t, json.Valid([]byte(line)), "printed around the logger: %s", line)
	}
}

func TestLogDoesNotGrowWithTheNumberOfCommits(t *testing.T) {
	s := newSite(t)
	p := rig.Start(t, s.yaml("write_mode: upsert", "identifier_fields: [id]", "optimize: {enabled: true, min_files: 2}"))
	for n := 1; n <= 20; n++ {
		s.send("orders", id(n))
		p.Until("the row is stored", func() bool { return s.metric("dlc_rows_total", orders) == float64(n) })
	}
	p.Stop()
	require.Contains(t, p.Log(), "Created table shop.orders")
	require.Contains(t, p.Log(), "Wrote 20 changes to shop.orders in 20 commits")
	require.LessOrEqual(t, strings.Count(p.Log(), "\n"), 12, p.Log())
	require.Equal(t, strings.Count(p.Log(), "\n"), strings.Count(p.Log(), "level=info"), p.Log())
}
