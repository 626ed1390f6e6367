package cdc

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/change"
	"github.com/dlc-iceberg/dlc-connect/internal/check"
	"github.com/dlc-iceberg/dlc-connect/internal/fault"
	"github.com/dlc-iceberg/dlc-connect/internal/source"
)

// counter is a database whose log holds as many inserts as its DSN says.
type counter struct {
	source.Scanner
	source.Recognizer
	source.Settings
}

func init() {
	Register(Input{
		Name:     "counter_cdc",
		Spec:     service.NewConfigSpec(),
		Identity: func(string) (string, error) { return "here", nil },
		New: func(_ *service.ParsedConfig, s source.Settings) (source.Source, error) {
			return counter{Settings: s}, nil
		},
	})
}

func (c counter) Run(ctx context.Context, state []byte, feed source.Feed) error {
	shape := &change.Shape{Table: change.Table{Server: c.Pipeline, Database: "shop", Name: "orders"}, Key: []string{"id"}}
	shape.Fields = []change.Field{{Name: "id", Type: iceberg.PrimitiveTypes.Int64}}
	if _, err := feed.Announce(ctx, shape); err != nil {
		return err
	}
	done, _ := strconv.Atoi(string(state))
	last, _ := strconv.Atoi(c.DSN)
	for id := done + 1; id <= last; id++ {
		if err := feed.Emit(ctx, change.Change{Shape: shape, Op: change.Insert, Row: fmt.Appendf(nil, `{"id":%d}`, id)}); err != nil {
			return err
		}
	}
	if err := feed.Save(ctx, source.Checkpoint{State: func() ([]byte, error) { return []byte(c.DSN), nil }}); err != nil {
		return err
	}
	return fault.Refuse("the log has ended")
}

func (counter) Check(context.Context) []check.Finding {
	return []check.Finding{check.Require(true, "version", "", ""), check.Require(false, "log", "it is off", "turn it on")}
}

func (counter) Tables(context.Context) ([]*change.Shape, error) { return nil, nil }

// deliver runs the input into an output that is not ours, and which fails its first batch.
func deliver(t *testing.T, dir, fields string) (got []string) {
	t.Helper()
	b := service.NewStreamBuilder()
	require.NoError(t, b.SetLoggerYAML("level: off"))
	require.NoError(t, b.AddCacheYAML(fmt.Sprintf("{label: position, file: {directory: %q}}", dir)))
	require.NoError(t, b.AddInputYAML("counter_cdc: {checkpoint_cache: position, "+fields+"}"))
	failed := false
	require.NoError(t, b.AddBatchConsumerFunc(func(_ context.Context, batch service.MessageBatch) error {
		if !failed {
			failed = true
			return errors.New("not yet")
		}
		for _, m := range batch {
			body, _ := m.AsBytes()
			meta := map[string]any{}
			_ = m.MetaWalkMut(func(key string, value any) error { meta[key] = value; return nil })
			got = append(got, fmt.Sprint(meta, " ", string(body)))
		}
		return nil
	}))
	stream, err := b.Build()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	require.NoError(t, stream.Run(ctx))
	return got
}

func TestAnotherOutputResumesFromTheCache(t *testing.T) {
	const meta = "map[database:shop operation:insert table:orders] "
	dir := t.TempDir()
	require.ElementsMatch(t, []string{meta + `{"id":1}`, meta + `{"id":2}`}, deliver(t, dir, `dsn: "2"`))
	require.Equal(t, []string{meta + `{"id":3}` + "\n"}, deliver(t, dir, `dsn: "3", pack: true`))
}

func TestCheckReportsTheServerAndAnEmptySelection(t *testing.T) {
	in, _ := Lookup("counter_cdc")
	conf, err := in.Spec.ParseYAML(`dsn: "0"`, nil)
	require.NoError(t, err)
	var report check.Report
	in.check(t.Context(), conf, &report)
	require.Len(t, report.Findings, 3)
	require.Equal(t, check.OK, report.Findings[0].Level)
	require.Equal(t, check.Finding{Level: check.Failure, Subject: "source log", Message: "it is off", Remedy: "turn it on"}, report.Findings[1])
	require.Equal(t, "no table is selected", report.Findings[2].Message)
}
