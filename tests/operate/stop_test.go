package operate

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
)

func TestSIGTERMStoresExactlyWhatItAcknowledges(t *testing.T) {
	s := newSite(t)
	const records = 20_000
	values := make([]string, records)
	for i := range values {
		values[i] = id(i + 1)
	}
	s.send("orders", values...)
	// The batch that is in the processor at the signal must get through, however slow the machine.
	config := "shutdown_timeout: 3m\n" + s.http() + s.input(bareMetadata+", {sleep: {duration: 100us}}") + output(s.local())
	p := rig.Start(t, config)
	p.Until("some rows are stored", func() bool { return s.metric("dlc_rows_total") > 0 })
	p.Stop()
	stored := int(s.Committed(group))
	require.Less(t, stored, records, "the signal came too late to show anything")
	rig.RequireRows(t, ids(1, stored), rig.Scan(t, p.Config, "shop.orders"))

	p = rig.Start(t, s.http()+s.input(bareMetadata)+output(s.local()))
	s.waitAcknowledged(p, records)
	rig.RequireRows(t, ids(1, records), rig.Scan(t, p.Config, "shop.orders"))
}

func TestSIGTERMLeavesWhatCannotBeStoredUnacknowledged(t *testing.T) {
	for name, config := range map[string]func(*site) string{
		"blocked table": func(s *site) string { return s.yaml("create_table: false", noParking) },
		"long period":   func(s *site) string { return strings.Replace(s.yaml(), "50ms", "1h", 1) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.send("orders", id(1), id(2))
			p := rig.Start(t, config(s)+"shutdown_timeout: 2s\n")
			p.Until("the records are read", func() bool { return s.metric("input_received") == 2 })
			// Well below the output's own ten seconds of grace, which the timeout must cut short.
			if err := p.Terminate(8 * time.Second); err != nil {
				require.ErrorContains(t, err, "exit status 1")
			}
			require.Zero(t, s.Committed(group))

			p = rig.Start(t, s.yaml())
			s.waitAcknowledged(p, 2)
			rig.RequireRows(t, ids(1, 2), rig.Scan(t, p.Config, "shop.orders"))
		})
	}
}
