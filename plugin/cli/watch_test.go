package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/sync/status"
)

func TestEachStateIsWrittenForPeople(t *testing.T) {
	now := time.Now()
	o := &standing{
		Pipelines: []pipelineStatus{{ID: "shop", Running: true, Reported: new(now.Add(-3 * time.Second))}},
		Tables: []*tableStatus{
			{
				tableName: tableName{"shop", "notes"}, State: status.Parked, Rows: 5, LagSeconds: new(75.0), LastCommit: new(now.Add(-80 * time.Second)),
				Reason: "column \"day\" is\nbad", Mend: "dlc-connect table skip p.yaml shop.notes",
			},
			{
				tableName: tableName{"shop", "orders"}, State: status.Loading, Rows: 2500, LastCommit: &now,
				Load: &loadStatus{Rows: 2500, EstimatedRows: 10000, SecondsLeft: new(90.0)},
			},
			{tableName: tableName{"shop", "users"}, State: status.Following, Rows: 1200, RowsEstimated: true, LagSeconds: new(0.42)},
		},
	}
	var page strings.Builder
	w := aligned(&page)
	o.write(w, layout{now: now, bars: true})
	require.NoError(t, w.Flush())
	require.Equal(t, `Pipeline shop is running; it reported 3s ago

TABLE        STATE      ROWS    LAG    LAST COMMIT  LOAD
shop.notes   parked     5       1m15s  1m20s ago    -
shop.orders  loading    2,500   -      0s ago       █████░░░░░░░░░░░░░░░ 25% of ~10,000, 1m30s left
shop.users   following  ~1,200  0.4s   -            -

shop.notes is parked: "column \"day\" is\nbad"
  mend the cause, or run: dlc-connect table skip p.yaml shop.notes
`, page.String())
}

func TestManyTablesAreCutToTheScreen(t *testing.T) {
	const height = 24
	o := &standing{Pipelines: []pipelineStatus{{ID: "shop"}}}
	for i := range 2000 {
		o.Tables = append(o.Tables, &tableStatus{tableName: tableName{"shop", fmt.Sprint(i)}})
	}
	o.Tables[0].Reason, o.Tables[0].Mend = "why", "how"
	hidden := o.fit(height)
	require.Equal(t, 2000, hidden+len(o.Tables))
	var page strings.Builder
	o.write(&page, layout{hidden: hidden})
	require.Less(t, strings.Count(page.String(), "\n"), height-1)
	require.Contains(t, page.String(), "and 1,988 more")
}
