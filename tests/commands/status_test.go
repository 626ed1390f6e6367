package commands

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/dlc-iceberg/dlc-connect/tests/rig"
	"github.com/dlc-iceberg/dlc-connect/tests/rig/kafkatest"
)

// standing is what `status --json` prints.
type standing struct {
	Pipelines []struct {
		Running bool
		Waiting []struct{ Request, Table string }
	}
	Tables []tableStanding
}

type tableStanding struct {
	Namespace, Table, State, Reason, Mend string
	Stale                                 bool
	Rows                                  int
	LagSeconds                            *float64   `json:"lag_seconds"`
	LastCommit                            *time.Time `json:"last_commit"`
	Load                                  *struct{ Rows int }
}

// String lists each table's name, state and rows.
func (s standing) String() string {
	var tables []string
	for _, t := range s.Tables {
		tables = append(tables, fmt.Sprintf("%s.%s %s %d", t.Namespace, t.Table, t.State, t.Rows))
	}
	return strings.Join(tables, ", ")
}

func statusOf(t *testing.T, config string) (s standing) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(succeed(t, "status", "--json", config)), &s))
	return s
}

// awaitStatus waits until the pipeline runs, has no request left, and has the given tables.
func awaitStatus(t *testing.T, p *rig.Pipeline, want string) (s standing) {
	t.Helper()
	p.Until("the status is "+want, func() bool {
		s = statusOf(t, p.Config)
		return s.Pipelines[0].Running && len(s.Pipelines[0].Waiting) == 0 && s.String() == want
	})
	return s
}

// kafkaToLake writes each topic to the table of its name.
func kafkaToLake(t *testing.T, fields string) (*kafkatest.Cluster, string) {
	t.Parallel()
	k, _ := kafkatest.Fake(t, []kfake.Opt{kfake.SeedTopics(2, "clicks", "views")})
	return k, fmt.Sprintf(`
input: {dlc_kafka: {seed_brokers: [%q], topics: [clicks, views], consumer_group: lake, session_timeout: 6s}}
output: {dlc_iceberg: {catalog: {warehouse: %q}, namespace: web, table: '${! @kafka_topic }', batching: {period: 50ms}, %s}}`,
		k.Addr, t.TempDir(), fields)
}

func TestStatusFollowsAKafkaGroup(t *testing.T) {
	k, yaml := kafkaToLake(t, "write_mode: upsert, identifier_fields: [id]")
	require.Contains(t, succeed(t, "status", rig.Config(t, yaml)), "has not reported")
	k.Send("clicks", 0, `{"id":1}`, `{"id":2}`)
	first, second := rig.Start(t, yaml), rig.Start(t, yaml)
	awaitStatus(t, first, "web.clicks following 2")
	k.Send("clicks", 0, `{"id":2,"again":true}`)
	k.Send("views", 1, `{"id":1}`)
	first.WaitRows("web.clicks", rig.Rows(t, `{"id":1,"again":null} {"id":2,"again":true}`))
	s := awaitStatus(t, first, "web.clicks following 2, web.views following 1")
	require.WithinDuration(t, time.Now(), *s.Tables[0].LastCommit, time.Hour)
	require.Contains(t, succeed(t, "status", "--json", first.Config), `"consistent": null`)

	require.Contains(t, fail(t, "table", "reload", first.Config, "web.clicks"), "reset the group's offsets")
	require.Contains(t, fail(t, "table", "skip", first.Config, "web.clicks"), "is not parked")
	require.Contains(t, fail(t, "table", "skip", first.Config, "web.absent"), "has no table web.absent")

	watch, err := rig.Spawn(exec.Command(rig.Binary(t), "status", "--watch", first.Config))
	require.NoError(t, err)
	defer watch.Kill()
	first.Until("the status is drawn twice", func() bool { return strings.Count(watch.Log(), "web.views") >= 2 })
	require.NoError(t, watch.Terminate(time.Minute))

	first.Stop()
	require.True(t, statusOf(t, first.Config).Pipelines[0].Running)
	second.Stop()
	s = statusOf(t, first.Config)
	require.Equal(t, "web.clicks following 2, web.views following 1", s.String())
	require.True(t, s.Tables[0].Stale)
	require.Contains(t, succeed(t, "status", first.Config), "NOT RUNNING")
}

func TestAnyTableCanBeDroppedButOnlyOurInputsHaveAStatus(t *testing.T) {
	config := rig.Run(t, pipeline(t, t.TempDir(), `{"id":1}`, orders)).Config
	require.Contains(t, fail(t, "status", config), "only pipelines that read")
	require.Contains(t, fail(t, "table", "drop", config, "shop.order"), "there is no table shop.order")
	require.Contains(t, succeed(t, "table", "drop", config, "shop.orders"), "is dropped")
	require.Empty(t, succeed(t, "table", "list", config))
}

func TestAStartOffsetIsLinted(t *testing.T) {
	config := func(start string) string {
		return rig.Config(t, "input: {dlc_kafka: {seed_brokers: [localhost:9092], topics: [a], consumer_group: g, start_offset: "+start+"}}")
	}
	succeed(t, "lint", config("LATEST"), config("2027-01-01T00:00:00+08:00"), config(`"2027-01-01T00:00:00.5Z"`))
	require.Contains(t, fail(t, "lint", config(`"2027-01-01 00:00:00"`)), "a time with its zone")
}
