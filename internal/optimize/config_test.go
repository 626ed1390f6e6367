package optimize

import (
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dlc-iceberg/dlc-connect/internal/catalog"
)

func TestWrongSettingsAreNamed(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"optimize.engine must be":           func(c *Config) { c.Engine = "flink" },
		"optimize.cpu":                      func(c *Config) { c.CPU = -1 },
		"optimize.memory":                   func(c *Config) { c.Memory = 256 },
		"optimize.target_file_size":         func(c *Config) { c.TargetFileSize = 128 },
		"optimize.deleted_share":            func(c *Config) { c.DeletedShare = 30 },
		"must not exceed max_snapshots":     func(c *Config) { c.Snapshots.MaxCount = 2 },
		"min_age must be at least 24h":      func(c *Config) { c.Orphans.MinAge = time.Hour },
		"needs both column and max_age":     func(c *Config) { c.Lifecycle.Column = "at" },
		"spark.url must look like":          func(c *Config) { c.Engine = Spark },
		"spark.url has no effect":           func(c *Config) { c.Spark.URL = "hive2://spark" },
		"dlc.engine must name":              func(c *Config) { c.Engine = DLC },
		"needs catalog.type dlc":            func(c *Config) { c.Engine, c.DLC.Name = DLC, "spark" },
		"lifecycle.max_age must be whole d": func(c *Config) { c.Engine, c.Lifecycle.MaxAge = DLC, time.Hour },
	} {
		c := Defaults()
		spoil(&c)
		_, err := New(c, catalog.Config{}, slog.New(slog.DiscardHandler))
		require.ErrorContains(t, err, want)
	}
}

func TestSparkAddress(t *testing.T) {
	s, err := parseServer("jdbc:hive2://ada:p%40ss@spark/default?tls=true&http_path=/cliservice")
	require.NoError(t, err)
	require.Equal(t, []any{"spark", 10000, "ada", "p@ss", "http", "cliservice", "spark"}, []any{
		s.host, s.port, s.settings.Username, s.settings.Password, s.settings.TransportMode, s.settings.HTTPPath, s.settings.TLSConfig.ServerName,
	})
	for _, rest := range []string{":port", "?tls=yes", "?principal=hive", "/;transportMode=http", "?auth=nosasl&http_path=x"} {
		_, err := parseServer("hive2://ada:hunter2@spark" + rest)
		require.ErrorContains(t, err, "must look like")
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestSilentSparkTimesOutAndShowsNoPassword(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	for _, transport := range []string{"", "?http_path=cliservice"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			c := Defaults()
			c.Engine, c.Spark.Timeout, c.Spark.URL = Spark, 50*time.Millisecond, "hive2://ada:hunter2@"+listener.Addr().String()+transport
			_, err := newOptimizer(t, c).Check(t.Context())
			require.ErrorContains(t, err, "optimize.spark.timeout")
			require.NotContains(t, err.Error(), "hunter2")
		})
	}
}
