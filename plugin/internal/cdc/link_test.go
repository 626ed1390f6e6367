package cdc

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/lake"
	"github.com/dlc-iceberg/dlc-connect/internal/lake/laketest"
	"github.com/dlc-iceberg/dlc-connect/internal/table/commit"
	_ "github.com/dlc-iceberg/dlc-connect/plugin/output"
)

type slowToBuild struct{}

func (slowToBuild) Close(context.Context) error { return nil }

func (slowToBuild) Process(_ context.Context, m *service.Message) (service.MessageBatch, error) {
	return service.MessageBatch{m}, nil
}

func init() {
	spec := service.NewConfigSpec().Field(service.NewDurationField("takes"))
	service.MustRegisterProcessor("slow_to_build", spec, func(conf *service.ParsedConfig, _ *service.Resources) (service.Processor, error) {
		takes, err := conf.FieldDuration("takes")
		time.Sleep(takes)
		return slowToBuild{}, err
	})
}

// runCached runs a stream that is built in Go, with its position in a folder.
func runCached(t *testing.T, positions, rest string) {
	b := service.NewStreamBuilder()
	require.NoError(t, b.SetYAML(fmt.Sprintf(`
logger: {level: none}
cache_resources: [{label: position, file: {directory: %q}}]
input: {counter_cdc: {dsn: "2", checkpoint_cache: position, pipeline_id: p}}
`, positions)+rest))
	stream, err := b.Build()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	require.NoError(t, stream.Run(ctx))
}

func TestAnOutputThatIsSlowToBuildStillGetsNumberedChanges(t *testing.T) {
	warehouse := t.TempDir()
	runCached(t, t.TempDir(), fmt.Sprintf(`
pipeline: {threads: 1, processors: [slow_to_build: {takes: 1500ms}]}
output: {dlc_iceberg: {catalog: {warehouse: %q}, batching: {period: 20ms}}}`, warehouse))
	view, err := commit.Load(t.Context(), laketest.LocalAt(t, warehouse), lake.Name{Namespace: "shop", Table: "orders"})
	require.NoError(t, err)
	require.Contains(t, view.Properties, "dlc-connect.streams.p")
}

func TestABufferInAStreamBuiltInGoMovesNoPosition(t *testing.T) {
	positions := t.TempDir()
	runCached(t, positions, "buffer: {memory: {}}\noutput: {drop: {}}")
	require.Len(t, deliver(t, positions, `dsn: "2", pipeline_id: p`), 2)
	saved, err := os.ReadDir(positions)
	require.NoError(t, err)
	require.NotEmpty(t, saved)
}
